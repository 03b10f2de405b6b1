"""Private copies of the user's variables, with stand-ins that have no values for their arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from inspector.capture.abstract.sandbox import Sandbox
from inspector.capture.state import snapshot
from inspector.capture.state.snapshot import Copies, Slot, Snapshots
from inspector.ir.meta import MetaInfo, is_generator, is_tracer
from inspector.ir.tree import Leaf
from inspector.meta.numpy.unfilled import is_unfilled, unfilled
from inspector.meta.numpy.values import is_numeric
from inspector.rules import effects, jax_internals


def is_struct(value: Any) -> bool:
    return type(value) is jax.ShapeDtypeStruct


class PrivateCopies:
    """Made inside JAX's trace. JAX arrays cannot change, and there nothing computes on them."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._at_top_level = jax_internals.current_trace()
        self._snapshots = Snapshots(_slot_if(_needs_a_stand_in))
        self._copies = Copies(lambda slot: self._stand_in(slot.value))
        self._stand_ins: dict[int, Any] = {}
        self._classes: set[type] = set()

    def of(self, value: Any) -> Any:
        """What was shared stays shared, over all calls."""
        with self._at_top_level():
            private = self._copies.build(self._snapshots.take(value))
        while kind := next((k for k in self._snapshots.classes if k not in self._classes), None):
            self._classes.add(kind)
            self._sandbox.protect(kind)
            for owner, name, data in snapshot.class_data(kind):
                if self._sandbox.protect(owner).get(name) is data:
                    self._sandbox.replace(owner, name, self.of(data))
        return private

    def _stand_in(self, value: Any) -> Any:
        if id(value) not in self._stand_ins:
            self._stand_ins[id(value)] = self._new_stand_in(value), value
        return self._stand_ins[id(value)][0]

    def _new_stand_in(self, value: Any) -> Any:
        if is_struct(value):
            return self.tracer(value)
        if type(value) in (np.ndarray, np.memmap) and is_numeric(value.dtype):
            return unfilled(value.shape, value.dtype)
        return copy.deepcopy(value)

    def tracer(self, struct: Any) -> Any:
        """It may be asked for inside a transform, and has to outlive that."""
        dtype: Any = jax.dtypes.canonicalize_dtype(struct.dtype, allow_extended_dtype=True)
        with self._at_top_level():
            if struct.weak_type:
                return jax.numpy.full(struct.shape, np.zeros((), dtype).item())
            return jax.numpy.zeros(struct.shape, dtype)


def _needs_a_stand_in(value: Any) -> bool:
    is_own_generator = is_generator(value) and value is not effects.GLOBAL_GENERATOR
    return issubclass(type(value), np.ndarray) or is_struct(value) or is_own_generator


def _slot_if(test: Callable[[Any], bool]) -> Callable[[Leaf], Slot | None]:
    return lambda leaf: Slot(None, leaf.value) if test(leaf.value) else None


def replaced(value: Any, test: Callable[[Any], bool], new: Callable[[Any], Any]) -> Any:
    """The value itself, unless one of its leaves passes the test."""
    if not any(test(leaf.value) for _, leaf in snapshot.walk(value, (), {})):
        return value
    return Copies(lambda slot: new(slot.value)).build(Snapshots(_slot_if(test)).take(value))


def with_structs(value: Any) -> Any:
    """A result that may leave the trace."""
    return replaced(
        value, lambda x: is_tracer(x) or is_unfilled(x), lambda x: MetaInfo.of(x).to_struct()
    )
