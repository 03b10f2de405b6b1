"""Decide what to record for an operator, an attribute or a formatted string."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inspector.capture.functions import Follower
from inspector.capture.library.boundary import LibraryCall
from inspector.capture.operations import sequences
from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.call import Call
from inspector.capture.operations.measures import Computing, Measuring, guard_shapes
from inspector.capture.operations.pending import Followed, Holding, Lookup, Pending
from inspector.capture.operations.placement import is_plain
from inspector.capture.operations.recorded import Recorded
from inspector.capture.operations.saving import Saver
from inspector.capture.rewrite.syntax import COMPUTED_ATTRIBUTES
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.sizes import SizeShadow
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, is_generator, is_ndarray
from inspector.ir.nodes import Operation
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules.arrays import memory
from inspector.rules.effects import Callee, Effect
from inspector.rules.jax_internals import is_at_helper

_SIZES = frozenset({"shape", "size", "nbytes"})
_METADATA = frozenset({"ndim", "dtype", "itemsize", "device", "__class__"})
_JOINING = frozenset({"add", "mul", "or", "iadd", "imul", "ior"})
_SPECIAL: dict[str, Callable[..., Any]] = {
    "bool": bool,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}


@functools.cache
def operator_operation(name: str) -> Operation:
    return Operation(name, "operator", _SPECIAL.get(name) or getattr(operator, f"__{name}__"))


@functools.lru_cache(maxsize=512)
def _attribute_operation(name: str) -> Operation:
    return Operation(name, "attribute", operator.attrgetter(name))


_MATRIX_ATTRIBUTES = frozenset({"A", "A1", "H", "I"})


class Operators:
    def __init__(self, provenance: Provenance, follower: Follower, saver: Saver) -> None:
        self._saver = saver
        self._provenance = provenance
        self._follower = follower

    def _is_tracked(self, operand: Operand) -> bool:
        value, provenance = operand.value, self._provenance
        return (
            operand.shadow is not None or value in provenance.tracked or provenance.is_array(value)
        )

    def _is_size_or_constant(self, operand: Operand) -> bool:
        return type(operand.shadow) is SizeShadow or not self._is_tracked(operand)

    def record(
        self, span: Span, operation: Operation, effect: Effect, *operands: Operand
    ) -> Recorded:
        owner = (
            "ndarray" if any(self._provenance.is_array(o.value) for o in operands) else "operator"
        )
        kind = type(operands[0].value)
        if kind.__module__.startswith("jax") or packages.wraps_an_array(kind):
            owner = "jax"
        callee = Callee(operation, f"{owner}.{operation.name}", effect)
        return Recorded(callee, Arguments(self._provenance, span, operands, {}))

    def operator(self, name: str, operands: Sequence[Operand], span: Span) -> Pending | None:
        provenance = self._provenance
        kinds = [type(operand.value) for operand in operands]
        if PLAIN_TYPES.issuperset(kinds):
            if not any(map(self._is_tracked, operands)):
                return None
            if NUMBER_TYPES.issuperset(kinds) and all(map(self._is_size_or_constant, operands)):
                return Computing(provenance, operator_operation(name), operands, span)
        if kinds[0] in (list, tuple) and (
            pending := sequences.for_operator(provenance, name, operands, span)
        ):
            return pending
        first = operands[0].value
        if packages.derives(kinds[0]) and (pending := self._librarys(name, operands, span)):
            return pending
        if name in ("getitem", "setitem") and not provenance.is_array(first):
            return self._subscript(name, operands, span)
        is_users = [kind not in PLAIN_TYPES and self._follower.follow_class(kind) for kind in kinds]
        if any(map(packages.wraps_an_array, kinds)):
            return self.record(span, operator_operation(name), Effect.COMPUTES, *operands)
        if any(is_users) and not is_ndarray(first):
            return Followed(provenance, span, operands, must_enter=True)
        has_array = any(provenance.is_array(operand.value) for operand in operands)
        is_joined = name in _JOINING and any(kind in (list, tuple, dict) for kind in kinds)
        if is_joined and not any(is_ndarray(o.value) or hasattr(o.value, "aval") for o in operands):
            for operand in operands:
                if type(operand.value) in (list, tuple, dict):
                    provenance.open_up(operand.value, span)
                else:
                    provenance.steer(operand, span)
            return None
        if name in ("in", "not in") and isinstance(operands[1].value, (dict, set, frozenset)):
            provenance.steer(operands[0], span)
            return None
        effect = (
            Effect.SHOWS if kinds[0] is str and name in ("mod", "add", "iadd") else Effect.COMPUTES
        )
        if not has_array and any(
            kind not in PLAIN_TYPES and kind is not np.poly1d and trees.open_level(o.value) is None
            for kind, o in zip(kinds, operands, strict=True)
        ):
            effect = Effect.UNKNOWN
        return self.record(span, operator_operation(name), effect, *operands)

    def _librarys(self, name: str, operands: Sequence[Operand], span: Span) -> Pending | None:
        """An operator that a followed library's class defines. JAX's own take wrapped arrays."""
        kinds = [type(operand.value) for operand in operands]
        is_own = name in ("getitem", "setitem") or (name.startswith("i") and name != "invert")
        if packages.wraps_an_array(kinds[0]) and not is_own:
            return None
        self._follower.follow_class(kinds[0])
        call = Call(Operand(operator_operation(name).function), span, name, args=list(operands))
        return self._saver.around(
            call, lambda: LibraryCall(self._provenance, span, name, operands[1:])
        )

    def _on_memory(self, operation: Operation, span: Span, *operands: Operand) -> Recorded:
        callee = Callee(operation, operation.rule, Effect.COMPUTES)
        return Recorded(callee, Arguments(self._provenance, span, operands, {}))

    def _subscript(self, name: str, operands: Sequence[Operand], span: Span) -> Pending | None:
        provenance = self._provenance
        container, key = operands[0].value, operands[1].value
        kind = type(container)
        if type(container) is np.flatiter and container.base in provenance.tracked:
            return self._on_memory(memory.FLAT[name], span, Operand(container.base), *operands[1:])
        is_users = kind not in PLAIN_TYPES and self._follower.follow_class(kind)
        if is_users and type(getattr(kind, f"__{name}__", None)) is types.FunctionType:
            return Followed(provenance, span, operands)
        if is_at_helper(container):
            # The index stays in the helper until its method is called.
            if type(operands[1].shadow) is SizeShadow:
                # The last helper's array must not be kept alive.
                provenance.sweep()
                return Holding(provenance, "index", operands[1])
            provenance.drop_shadow(operands[1], span)
            return None
        builtins = (list, tuple, dict, str, bytes, range)
        is_builtin = kind in builtins or (
            issubclass(kind, builtins) and container not in provenance.tracked
        )
        if not is_builtin and (
            container in provenance.tracked or trees.open_level(container) is None
        ):
            effect = Effect.COMPUTES if is_plain(container) else Effect.UNKNOWN
            return self.record(span, operator_operation(name), effect, *operands)
        provenance.drop_shadow(operands[0], span)
        provenance.steer(operands[1], span)
        if kind in (list, tuple) and type(key) is int:
            key = key + len(container) if key < 0 else key
        elif kind is not dict or type(key) not in PLAIN_TYPES:
            key = _UNFOLLOWED
        if key is _UNFOLLOWED or container in provenance.tracked:
            provenance.open_up(container, span)
        if name == "getitem":
            return (
                Lookup(provenance, container, key) if provenance.holds_shadows(container) else None
            )
        if key is _UNFOLLOWED:
            provenance.escape(operands[2], span)
        else:
            provenance.remember(container, key, operands[2])
        return None

    def attribute(self, name: str, owner: Operand, span: Span) -> Pending | None:
        provenance, value = self._provenance, owner.value
        if not self._is_tracked(owner):
            if issubclass(type(value), (np.finfo, np.busdaycalendar)):
                return self.record(span, _attribute_operation(name), Effect.COMPUTES, owner)
            if name in _SIZES and packages.derives(type(value)):
                guard_shapes(provenance, value, span)
            if name == "__dict__":
                provenance.open_up(value, span)
            if provenance.holds_shadows(value) or self._follower.follow_class(type(value)):
                return Lookup(provenance, value, name)
            return None
        if name in _SIZES and provenance.is_array(value) and not provenance.measure(owner, span):
            return Measuring.of(provenance, owner, name)
        if name == "ndim":
            provenance.graph.sizes.note_rank(provenance.peek(owner))
        if name == "aval":
            guard_shapes(provenance, value, span)
        effect = self._attribute_effect(name, owner, span)
        recorded = effect and self.record(span, _attribute_operation(name), effect, owner)
        if recorded and name == "flat":
            # A subscript of it is recorded on the array itself.
            recorded.on_recorded = lambda _, node, __: setattr(node, "optional", 1)
        return recorded

    def _attribute_effect(self, name: str, owner: Operand, span: Span) -> Effect | None:
        provenance, value = self._provenance, owner.value
        if name in COMPUTED_ATTRIBUTES and (
            provenance.is_array(value) or type(value) in NUMBER_TYPES
        ):
            return Effect.COMPUTES
        if type(value) is np.matrix and name in _MATRIX_ATTRIBUTES:
            return Effect.COMPUTES
        is_field = type(value) is np.recarray and name in (value.dtype.names or ())
        if is_field and not hasattr(np.recarray, name):
            return Effect.COMPUTES
        if callable(getattr(type(value), name, None)) and name != "__class__":
            return None
        if not provenance.is_array(value):
            return Effect.UNKNOWN
        if name in _SIZES or name in _METADATA:
            return Effect.COMPUTES if provenance.measure(owner, span) and name in _SIZES else None
        return Effect.UNKNOWN if is_ndarray(value) else None

    def set_attribute(
        self, name: str, owner: Operand, stored: Operand, span: Span
    ) -> Pending | None:
        provenance, value = self._provenance, owner.value
        tracked = provenance.tracked.get(value)
        if is_ndarray(value) and tracked is not None and name in memory.SET_PART:
            return self._on_memory(memory.SET_PART[name], span, owner, stored)
        if is_ndarray(value) and tracked is not None:
            # Such as `a.shape = ...`: the array is no longer what its symbol says.
            provenance.forget(value, span)
            return None
        if packages.derives(type(value)):
            call = Call(Operand(setattr), span, "setattr", args=[owner, Operand(name), stored])
            return self._saver.around(
                call, lambda: LibraryCall(provenance, span, "setattr", [stored])
            )
        if self._follower.follow_class(type(value)) or trees.open_level(value) is not None:
            descriptor = getattr(type(value), name, None)
            is_plain = (
                descriptor is None
                or not hasattr(descriptor, "__set__")
                or type(descriptor) is types.MemberDescriptorType
            )
            if (
                is_plain
                and inspect.getattr_static(type(value), "__setattr__") is object.__setattr__
            ):
                provenance.remember(value, name, stored)
                return None
            provenance.open_up(value, span)
            return Followed(provenance, span, [stored])
        if tracked is None or is_generator(value):
            provenance.escape(stored, span)
            return None
        operation = Operation("setattr", "function")
        return self.record(span, operation, Effect.UNKNOWN, owner, Operand(name), stored)

    def format(self, operands: Sequence[Operand], span: Span) -> Pending | None:
        if not any(self._is_tracked(o) or type(o.value) not in PLAIN_TYPES for o in operands):
            return None
        return self.record(span, Operation("format", "function"), Effect.SHOWS, *operands)


_UNFOLLOWED = object()
