"""Record what a library's code does with arrays, as its hooks report it."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from inspector.capture.library.boundary import LibraryCall, guard_numbers
from inspector.capture.library.hooks import hide_frame, operator_function
from inspector.capture.library.partial import PartialEvaluation
from inspector.capture.library.routes import Route, route_of, without_wrappers
from inspector.capture.observe.iteration import Iteration
from inspector.capture.operations.call import Call, decorated_call, python_function
from inspector.capture.operations.measures import guard_shapes
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.recorded import Recorded
from inspector.capture.operations.stops import with_copies
from inspector.capture.rewrite.sites import Kind, Pattern, Site
from inspector.capture.rewrite.syntax import COMPUTED_ATTRIBUTES, star_position
from inspector.capture.state.identity import IdentityMap
from inspector.capture.state.provenance import Operand
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.origins import is_generated
from inspector.ir.source import Span
from inspector.rules import jax_internals

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

Begin = Callable[[list[Operand], dict[str, Operand], Span], Pending | None]


class Listener:
    def __init__(self, observer: Observer) -> None:
        self.guarded = observer.guarded
        self.natives: IdentityMap[bool] = IdentityMap()
        """The functions and classes whose calls need no closer look."""
        self._observer = observer
        self._provenance = observer.provenance
        self._follower = observer.follower
        self._iteration = Iteration(observer)

    @property
    def is_deaf(self) -> bool:
        """What runs inside one recorded statement is that statement's own business."""
        return isinstance(self._observer.top, Recorded)

    def _span(self, site: Site) -> Span:
        """A library's inner workings are shown on the line that set them going."""
        top = self._observer.top
        is_inner = site.scope.kind != "layer" and isinstance(top, Pending)
        return top.site.span if is_inner and isinstance(top, Pending) and top.site else site.span

    def meet(self, site: Site, value: Any) -> Any:
        """Hook a function that has just been defined, under whatever decorators it has."""
        wrapped = value
        while wrapped is not None:
            self._follower.meet(wrapped)
            is_function = type(wrapped) is types.FunctionType
            wrapped = (vars(wrapped) if is_function else trees.attributes(wrapped)).get(
                "__wrapped__"
            )
        return value

    def callee(self, site: Site, callee: Any) -> Any:
        """What to call in its place."""
        answer = self._answer(site, callee)
        function = callee.__func__ if type(callee) is types.MethodType else callee
        is_code = isinstance(function, (type, types.FunctionType, types.BuiltinFunctionType))
        if answer is callee and is_code and route_of(callee) is not Route.VARIES:
            self.natives[function] = True
        return answer

    def _answer(self, site: Site, callee: Any) -> Any:
        owner = callee.__self__ if type(callee) in _BOUND else None
        if is_array(owner) or jax_internals.at_target(owner):
            return self._recording(site, callee, always=False)
        self._follower.meet(decorated_call(callee))
        function = python_function(decorated_call(callee))[0]
        function = function and without_wrappers(function, self._follower.is_followed)
        if function is not None and self._follower.is_users(function):
            is_followed = self._follower.follow(function) or is_generated(function.__code__)
            return callee if is_followed else self._recording(site, callee, always=True)
        if function is not None and self._follower.is_librarys(function):
            return callee
        route = route_of(decorated_call(callee))
        if route in (Route.RECORD, Route.RECORD_IF_TRACKED):
            return self._recording(site, callee, always=route is Route.RECORD)
        if route is Route.VARIES:
            self._note_varying()
        elif route is not Route.NATIVE:
            return functools.partial(getattr(self, f"_{route.name.lower()}"), site, callee)
        return callee

    def _note_varying(self) -> None:
        top = self._observer.top
        if isinstance(top, LibraryCall):
            top.note_varying()

    def _recording(self, site: Site, callee: Any, *, always: bool) -> Callable[..., Any]:
        # Python's own functions, such as `sorted`, do not look into the objects around an array.
        is_deep = callee is not copy.copy and getattr(callee, "__module__", "") != "builtins"

        def begin(args: list[Operand], kwargs: dict[str, Operand], span: Span) -> Pending | None:
            method = site.name.rpartition(".")[2] if "." in site.name else ""
            call = Call(Operand(callee), span, site.name, None, method, args, kwargs)
            call.callee = Operand(decorated_call(callee))
            if callee is getattr:
                return self._attribute(args[1].value, args[0], span)
            given = [call.owner, *(operand.value for operand in call.operands)]
            if not (always or self._has_tracked(given if is_deep else _outermost(given))):
                return None
            return self._observer.calls.begin_in_library(call)

        if callee is sum:
            return lambda items, *start: self._perform(site, begin, sum, list(items), *start)
        return functools.partial(self._perform, site, begin, callee)

    def _has_tracked(self, values: Sequence[Any]) -> bool:
        tracked = self._provenance.tracked
        return any(
            leaf in tracked or jax_internals.at_target(leaf) or _is_foreign_data(leaf)
            for leaf in trees.leaves_of(values)
        )

    def _attribute(self, name: str, owner: Operand, span: Span) -> Pending | None:
        is_computed = name in COMPUTED_ATTRIBUTES and _is_array_like(owner.value)
        if is_computed and self._has_tracked([owner.value]):
            return self._observer.calls.operators.attribute(name, owner, span)
        return None

    def operator(self, site: Site, function: Any, operands: Sequence[Any]) -> Any:
        """What to call in the operator's place."""
        for operand in operands:
            self._follower.follow_class(type(operand))
        name = site.name or "getitem"
        is_own_method = name.startswith("i") and name != "invert" and not is_array(operands[0])
        if not any(map(_is_array_like, operands)) or (
            is_own_method and _is_array_like(operands[0])
        ):
            return function

        def begin(args: list[Operand], kwargs: dict[str, Operand], span: Span) -> Pending | None:
            if site.kind is Kind.ATTRIBUTE:
                return self._attribute(name, args[0], span)
            return self._operator(name, args, span)

        return functools.partial(self._perform, site, begin, function)

    def _operator(self, name: str, args: list[Operand], span: Span) -> Pending | None:
        is_recorded = self._has_tracked([operand.value for operand in args])
        return self._observer.calls.operators.operator(name, args, span) if is_recorded else None

    def item(self, site: Site, owner: Any) -> Any:
        if not is_array(owner):
            self._follower.follow_class(type(owner))
            return owner
        begin: Begin = lambda args, _, span: self._operator("getitem", args, span)  # noqa: E731
        getitem = operator_function(Kind.OPERATOR, "getitem")
        return _Subscripted(owner, functools.partial(self._perform, site, begin, getitem, owner))

    def rows(self, site: Site, value: Any) -> Any:
        if not is_array(value):
            self._follower.follow_class(type(value))
        elif self._has_tracked([value]):
            return self._iteration.iterable(Operand(value), self._span(site))
        return value

    def test(self, site: Site, value: Any) -> Any:
        if is_array(value) and self._has_tracked([value]):
            self._observer.expressions.uses.check_truth(Operand(value), self._span(site))
        return value

    def read(self, site: Site, value: Any) -> Any:
        if is_array(value) and self._has_tracked([value]):
            self._provenance.steer(Operand(value), self._span(site))
        return value

    def enter_unsaved(self, site: Site, values: Sequence[Any]) -> None:
        """Python called a library's function unseen, so it will not run again for other sizes."""
        guard_shapes(self._provenance, list(filter(is_array, values)), self._span(site))

    def begin(self, site: Site) -> None:
        self._observer.push(LibraryCall(self._provenance, site.span, site.name), site)

    def end(self, site: Site, result: Any) -> None:
        self._observer.pop(site, result)

    def name(self, pattern: Pattern, value: Any) -> None:
        if isinstance(pattern, str):
            self._observer.entries.name_in_layer(pattern, value)
        elif pattern and type(value) is tuple and star_position(pattern) is None:
            for part, item in zip(pattern, value, strict=False):
                self.name(part, item)

    def _perform(
        self, site: Site, begin: Begin, function: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        observer, mark = self._observer, None
        if observer.is_active and not self.is_deaf:
            mark = self.guarded(self._begin, None, site, begin, args, kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            if mark is not None and observer.is_active:
                self.guarded(observer.abort, None, mark, error)
            hide_frame(error)
            raise
        if mark is not None and observer.is_active:
            if getattr(observer.top, "stops_gradients", False):
                result = self.guarded(with_copies, result, self._provenance, result)
            self.guarded(self._finish, None, mark, result)
        return result

    def _begin(
        self, site: Site, begin: Begin, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Site | None:
        span = self._span(site)
        guard_shapes(self._provenance, [args, kwargs], span)
        self._provenance.is_in_library = True
        try:
            pending = begin([*map(Operand, args)], {k: Operand(v) for k, v in kwargs.items()}, span)
        finally:
            self._provenance.is_in_library = False
        if pending is None:
            return None
        mark = Site(-1, Kind.CALL, span, site.scope, 0)
        self._observer.push(pending, mark)
        return mark

    def _finish(self, mark: Site, result: Any) -> None:
        top = self._observer.top
        if isinstance(top, Recorded) and self._did_nothing(top, result):
            self._observer.abort(mark, None)
            return
        shadow = self._observer.pop(mark, result)
        if not is_array(result):
            guard_numbers(self._provenance, Operand(result, shadow), mark.span)

    def _did_nothing(self, call: Recorded, result: Any) -> bool:
        """Layers ask JAX about dtypes, and convert all their operands to the ones they have."""
        if not _is_jax_array(result):
            is_function = call.callee.is_jax and call.callee.operation.style == "function"
            return is_function and not _holds_array(result)
        tracked, given = self._provenance.tracked, call.arguments.leaves
        if any(result is leaf for leaf in given):
            return True
        source = tracked.get(given[0]) if call.callee.name in _CONVERSIONS else None
        if source and _is_jax_array(given[0]) and jax.typeof(result) == jax.typeof(given[0]):
            tracked[result] = source
            return True
        return False

    def _map(self, site: Site, mapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and self._observer.is_active:
            args = (self.guarded(self.callee, args[0], site, args[0]), *args[1:])
        try:
            return mapper(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    def _iterate(self, site: Site, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._observer.is_active:
            args = tuple(self.guarded(self.rows, value, site, value) for value in args)
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    def _abstract(self, site: Site, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        observer, was_active = self._observer, self._observer.is_active
        if was_active:
            self.guarded(self._guard_reachable, None, site, args[:1])
            was_active, observer.is_listening = observer.is_listening, False
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            observer.is_listening |= was_active

    def _guard_reachable(self, site: Site, functions: Sequence[Any]) -> None:
        span = self._span(site)
        reach = self._observer.calls.reach(span, set())
        reach.opens_libraries = False
        for operand in reach.walk(functions).operands:
            guard_numbers(self._provenance, operand, span)

    def _partial(self, site: Site, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        def begin(args: list[Operand], kwargs: dict[str, Operand], span: Span) -> Pending:
            return PartialEvaluation(self._observer.calls.stager, function, span)

        return self._perform(site, begin, function, *args, **kwargs)


_CONVERSIONS = ("jax.numpy.asarray", "jax.numpy.astype", "jax.Array.astype")
_BOUND = (types.MethodType, types.BuiltinFunctionType)


def _is_jax_array(value: Any) -> bool:
    return is_array(value) and not MetaInfo.of(value).is_numpy


def _is_foreign_data(value: Any) -> bool:
    """A JAX array or a pandas column, say, which a library's own NumPy code did not make."""
    return hasattr(type(value), "__array__") and not issubclass(
        type(value), (np.ndarray, np.generic)
    )


def _outermost(values: Sequence[Any]) -> list[Any]:
    items = (value if type(value) in (list, tuple) else [value] for value in values)
    return [item for some in items for item in some if _is_array_like(item)]


def _holds_array(value: Any) -> bool:
    return any(map(is_array, trees.leaves_of(value)))


def _is_array_like(value: Any) -> bool:
    return is_array(value) or packages.wraps_an_array(type(value))


class _Subscripted:
    def __init__(self, owner: Any, getitem: Callable[[Any], Any]) -> None:
        self._owner, self._getitem = owner, getitem

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._getitem(key)
        except BaseException as error:
            hide_frame(error)
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        self._owner[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._owner[key]
