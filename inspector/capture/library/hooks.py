"""The object that a library's rewritten code calls. Each hook is quick where no array is near."""

from __future__ import annotations

import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from inspector.capture import hooks
from inspector.capture.rewrite.sites import SITES, Kind, Site
from inspector.ir.tree import PLAIN_TYPES

if TYPE_CHECKING:
    from inspector.capture.library.listener import Listener

_PLAIN = frozenset({*PLAIN_TYPES, list, tuple, dict, set, frozenset, type})
_native_code: dict[int, types.CodeType] = {}


def call_natively(code: types.CodeType) -> None:
    """From now on, a call of a function with this code needs no closer look."""
    _native_code[id(code)] = code


def _listener() -> Listener | None:
    observer = hooks.current()
    if observer is None or not observer.is_listening or observer.library.is_deaf:
        return None
    return observer.library


def _asking(question: str) -> Callable[[Any, int, Any], Any]:
    """A hook that shows the listener any value but a plain one, and returns its answer."""

    def hook(self: Any, site_id: int, value: Any) -> Any:
        if type(value) in _PLAIN or (listener := _listener()) is None:
            return value
        return listener.guarded(getattr(listener, question), value, SITES[site_id], value)

    return hook


class LibraryHooks:
    item = _asking("item")
    rows = _asking("rows")
    test = _asking("test")
    read = _asking("read")
    meet = _asking("meet")

    def call(self, site_id: int, callee: Any) -> Any:
        """What to call in its place: itself, or a function that records the call."""
        kind = type(callee)
        function = callee.__func__ if kind is types.MethodType else callee
        if type(function) is types.FunctionType:
            if id(function.__code__) in _native_code:
                return callee
        elif kind is types.BuiltinFunctionType and type(callee.__self__) in _PLAIN:
            return callee
        if (listener := _listener()) is None or id(function) in listener.natives.by_id:
            return callee
        return listener.guarded(listener.callee, callee, SITES[site_id], callee)

    def operate(self, site_id: int, *operands: Any) -> Any:
        site = SITES[site_id]
        function = operator_function(site.kind, site.name)
        if not _PLAIN.issuperset(map(type, operands)) and (listener := _listener()):
            function = listener.guarded(listener.operator, function, site, function, operands)
        try:
            return function(*operands)
        except BaseException as error:
            hide_frame(error)
            raise

    def update(self, site_id: int, owner: Any) -> Any:
        """For `owner[key] += value` and `owner.name += value`."""
        return owner if _listener() is None else _Updated(site_id, owner)

    def begin(self, site_id: int, value: Any) -> Any:
        if listener := _listener():
            listener.guarded(listener.begin, None, SITES[site_id])
        return value

    def end(self, site_id: int, value: Any) -> Any:
        if listener := _listener():
            listener.guarded(listener.end, None, SITES[site_id], value)
        return value

    def name(self, site_id: int, value: Any) -> Any:
        if listener := _listener():
            listener.guarded(listener.name, None, SITES[site_id].pattern, value)
        return value

    def enter(self, site_id: int, *values: Any) -> bool:
        """True where a transform's recorded body stands in for the function."""
        if (observer := hooks.current()) is None:
            return False
        site = SITES[site_id]
        if not observer.is_listening:
            return observer.stand_ins.prepare_library(site, sys._getframe(1), values)
        if observer.graph.sizes.are_followed and not observer.library.is_deaf:
            observer.guarded(observer.library.enter_unsaved, None, site, values)
        if observer.is_listening and observer.entries.may_group(site):
            observer.guarded(observer.entries.enter_library, None, site, sys._getframe(1), values)
        return False

    def stand_in(self, site_id: int) -> Any:
        return hooks.HOOKS.stand_in(site_id)

    def returns(self, site_id: int, value: Any) -> Any:
        observer = hooks.current()
        if observer is not None and observer.entries.in_library and observer.is_listening:
            observer.guarded(observer.entries.note_result, None, sys._getframe(1), value)
        return value

    def leave(self, site_id: int, value: Any) -> Any:
        observer = hooks.current()
        if observer is not None and observer.is_listening:
            entries = observer.entries
            if entries.in_library and id(sys._getframe(1)) in entries.in_library:
                observer.guarded(entries.leave_library, None, sys._getframe(1))
        return value

    def __reduce__(self) -> str:
        return "LIBRARY_HOOKS"


LIBRARY_HOOKS = LibraryHooks()


@functools.cache
def operator_function(kind: Kind, name: str) -> Callable[..., Any]:
    return operator.attrgetter(name) if kind is Kind.ATTRIBUTE else getattr(operator, f"__{name}__")


def hide_frame(error: BaseException) -> None:
    """Drop the frame that handles this exception from its traceback. A bare `raise` adds none."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


class _Updated:
    """Hands out the old value in a wrapper whose operators pass through `operate`."""

    __slots__ = ("parts",)

    def __init__(self, site_id: int, owner: Any) -> None:
        object.__setattr__(self, "parts", (site_id, owner))

    def __getitem__(self, key: Any) -> Any:
        site_id, owner = object.__getattribute__(self, "parts")
        return _Old(SITES[site_id], LIBRARY_HOOKS.item(site_id, owner)[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        object.__getattribute__(self, "parts")[1][key] = value

    def __getattribute__(self, name: str) -> Any:
        site_id, owner = object.__getattribute__(self, "parts")
        return _Old(SITES[site_id], getattr(owner, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "parts")[1], name, value)


class _Old:
    def __init__(self, site: Site, value: Any) -> None:
        self._site, self._value = site, value

    def _update(self, other: Any) -> Any:
        return LIBRARY_HOOKS.operate(self._site.id, self._value, other)

    __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = _update
    __imod__ = __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ior__ = __ixor__ = _update
