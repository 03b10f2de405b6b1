"""The hooks of an abstract trace, which also put stand-ins in the place of values."""

from __future__ import annotations

import functools
import operator
import re
import types
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from inspector.capture.abstract.copies import PrivateCopies, is_struct, replaced
from inspector.capture.abstract.sandbox import Sandbox
from inspector.capture.abstract.substitutes import is_callee
from inspector.capture.observe.expressions import Expressions
from inspector.capture.operations.operators import operator_operation
from inspector.capture.operations.recorded import Recorded
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.errors import AbstractValueError
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_generator, is_tracer
from inspector.ir.origins import is_user_module
from inspector.meta.numpy import makers
from inspector.meta.numpy import unfilled as arrays
from inspector.meta.numpy.values import is_numeric
from inspector.rules.custom import table as custom
from inspector.rules.effects import Effect
from inspector.rules.names import public_name

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_MAKES_A_BUFFER = re.compile(r"\b(zeros|ones|empty|full)(_like)?$")
_MAKES_STRUCTS = re.compile(r"\b(ShapeDtypeStruct|(filter_)?eval_shape)$")
_METHODS = (types.MethodType, types.BuiltinFunctionType)
_RESULTS = (Kind.CALL, Kind.OPERATOR)


class _Shown:
    """Stands for a tracer in an f-string, whatever its format."""

    def __init__(self, tracer: Any) -> None:
        self._text = f"<abstract {MetaInfo.of(tracer)}>"

    def __format__(self, spec: str) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._text


class _DeferredSubscript:
    """Stands for `np.mgrid`, `np.r_` and their like, until the subscript that follows."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, index: Any) -> Any:
        return arrays.deferred(operator.getitem)(self._owner, index)


class AbstractExpressions(Expressions):
    def __init__(self, observer: Observer, sandbox: Sandbox, copies: PrivateCopies) -> None:
        super().__init__(observer)
        self._sandbox, self._copies = sandbox, copies
        self.made_structs = False
        self.has_unfilled = False

    def see(self, site: Site, frame: types.FrameType, value: Any, getter: Any) -> Any:
        if type(value) not in trees.PLAIN_TYPES and not is_tracer(value):
            value = self._before(site, frame, value)
        is_costly = type(value) is np.ndarray and self._ends_a_costly_operator(site, frame, value)
        value = super().see(site, frame, value, getter)
        if site.begins is not None:
            self._check_unknown_call()
        if is_costly:
            # The statement has the real operand, and only the operator gets this one.
            return arrays.unfilled(value.shape, value.dtype)
        if makers.subscripted(value) and _is_subscripted(site):
            return _DeferredSubscript(value)
        if type(value) in trees.PLAIN_TYPES:
            return value
        if is_tracer(value):
            is_formatted = site.parent is not None and site.parent.kind is Kind.FORMAT
            return _Shown(value) if is_formatted else value
        self.has_unfilled |= type(value) is arrays.Unfilled
        if (
            site.kind is Kind.CALL
            and site.use is not Use.ARGUMENT
            and _MAKES_STRUCTS.search(site.name)
        ):
            return self._as_inputs(site, value)
        return _deferred(value) if is_callee(site) else value

    def _before(self, site: Site, frame: types.FrameType, value: Any) -> Any:
        if site.kind is Kind.NAME and site.storage == "global":
            return self._private(frame.f_globals, site.name, value)
        if site.kind is Kind.ATTRIBUTE and (activation := self._observer.activation(site, frame)):
            owner = activation.slots[site.operands[0]].value
            if type(owner) is types.ModuleType and is_user_module(owner):
                return self._private(vars(owner), site.name, value)
        if type(value) is np.ndarray and site.kind in _RESULTS and self._is_data(site, value):
            return arrays.unfilled(value.shape, value.dtype)
        return value

    def _ends_a_costly_operator(self, site: Site, frame: types.FrameType, right: Any) -> bool:
        """Two small arrays that kept their values can make a large one, as in `i[:, None] - i`."""
        binary = site.begins
        if binary is None or binary.kind is not Kind.OPERATOR or binary.operands[1:] != (site,):
            return False
        activation = self._observer.activation(site, frame)
        left = activation and activation.slots.get(binary.operands[0])
        if not left or type(left.value) is not np.ndarray or binary.name == "getitem":
            return False
        return arrays.is_costly(operator_operation(binary.name), (left.value, right))

    def _private(self, namespace: dict[str, Any], name: str, value: Any) -> Any:
        if self._sandbox.protect(namespace).get(name) is not value:
            return value
        namespace[name] = private = self._copies.of(value)
        self._variables.note_copy(namespace, name)
        return private

    def _is_data(self, site: Site, array: Any) -> bool:
        """Few integers may be sizes or split points, and so keep their values."""
        if array in self._provenance.tracked or not is_numeric(array.dtype):
            return False
        is_few = array.dtype.kind in "iu" and array.size <= arrays.MOST_COMPUTED_ELEMENTS
        return not is_few or bool(_MAKES_A_BUFFER.search(site.name))

    def _as_inputs(self, site: Site, value: Any) -> Any:
        value = replaced(value, is_struct, self._copies.tracer)
        leaves: list[trees.Leaf] = []
        paths = trees.paths(trees.flatten(value, leaves), site.binds.name if site.binds else "")
        for path, leaf in zip(paths, leaves, strict=True):
            if is_tracer(leaf.value) and leaf.value not in self._provenance.tracked:
                self._variables.adopt(leaf.value, path or site.name)
                self.made_structs = True
        return value

    def _check_unknown_call(self) -> None:
        """An unknown library would take an unfilled array for one of zeros."""
        call = self._observer.top
        if type(call) is Recorded and call.callee.effect is Effect.UNKNOWN:
            given = next(filter(arrays.is_unfilled, call.arguments.leaves), None)
            if given is not None:
                self._observer.is_listening = True
                name = call.callee.operation.name
                raise AbstractValueError(arrays.lacking_values(name, given))


def _is_subscripted(site: Site) -> bool:
    parent = site.parent
    return parent is not None and parent.name == "getitem" and parent.operands[0] is site


def _deferred(callee: Any) -> Any:
    """In its place, what finds the shape of a NumPy result and does not compute it."""
    callee = custom.unwrapped(callee)
    if custom.op_under(callee) is not None:
        return functools.partial(_without_running, callee)
    # By type, since asking a layer for an attribute may set it up.
    if type(callee) in _METHODS and _is_numpys(callee.__self__):
        return arrays.deferred(callee)
    if callee is np.fromfunction:
        return _from_function
    name = public_name(callee) or ""
    if name.startswith(("numpy.", "scipy.")) and not isinstance(callee, type):
        return arrays.deferred(callee)
    return functools.partial(_with_tracers, callee) if name.startswith("jax.numpy.") else callee


def _without_running(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(callee) is functools.partial:
        return _without_running(callee.func, *callee.args, *args, **(callee.keywords | kwargs))
    if any(isinstance(leaf, jax.Array) for leaf in trees.leaves_of((args, kwargs))):
        return _with_tracers(custom.op_for(callee), *args, **kwargs)
    return arrays.deferred(callee)(*args, **kwargs)


def _is_numpys(owner: Any) -> bool:
    return is_generator(owner) or type(owner) is np.ndarray


def _from_function(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    kwargs.pop("like", None)
    return function(*arrays.deferred(np.indices)(shape, dtype=dtype), **kwargs)


def _with_tracers(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """JAX would copy an unfilled array to convert it."""
    if not any(map(arrays.is_unfilled, trees.leaves_of((args, kwargs)))):
        return function(*args, **kwargs)
    args, kwargs = arrays.mapped(arrays.for_jax, args, kwargs)
    return function(*args, **kwargs)
