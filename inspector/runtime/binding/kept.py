"""The recorded value of one input, held strongly or weakly."""

from __future__ import annotations

import copy
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from inspector.errors import InputError
from inspector.ir.meta import is_array, is_generator, is_ndarray, is_tracer


def checksum(array: Any) -> int:
    plain = np.asarray(array)
    if plain.dtype.hasobject:
        return hash(tuple(map(id, plain.flat)) if plain.dtype.kind == "O" else repr(plain.tolist()))
    total = 0
    # In blocks, and once along a broadcast axis, so that no large copy is made.
    distinct = plain[(..., *(slice(None if stride else 1) for stride in plain.strides))]
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    block: Any
    for block in np.nditer(distinct, flags, buffersize=1 << 16):
        total = zlib.crc32(block.tobytes(), total)
    return total


def size_in_bytes(value: Any) -> int:
    return int(value.nbytes) if is_array(value) else 0


class Kept:
    """Within the budget, a private copy of what can change and a reference to what cannot.

    Past the budget, a weak reference, and for NumPy a checksum that tells whether it changed.
    """

    def __init__(self, value: Any, *, strongly: bool) -> None:
        self.nbytes = size_in_bytes(value) if strongly else 0
        self._lost = ""
        self._value: Any = None
        self._checksum: int | None = None
        self._original: Callable[[], Any] | None = None
        if is_tracer(value):
            self._lost, self.nbytes = "it was a JAX tracer", 0
        elif is_array(value) and not isinstance(value, np.generic):
            self._hold_array(value, strongly=strongly)
        else:
            self._value = copy.deepcopy(value) if is_generator(value) else copy.copy(value)
            self.nbytes = 0

    @classmethod
    def lost(cls, why: str) -> Kept:
        kept = cls(None, strongly=False)
        kept._lost = why
        return kept

    def _hold_array(self, array: Any, *, strongly: bool) -> None:
        if not strongly:
            self._original = weakref.ref(array)
            self._checksum = checksum(array) if is_ndarray(array) else None
        elif is_ndarray(array):
            # No weak reference to the original: `ndarray.resize` would raise.
            self._value = array.copy(order="K")
        else:
            self._original, self._value = weakref.ref(array), array

    def weaken(self) -> None:
        """Give the memory back to the budget. A JAX array stays usable while the user holds it."""
        if self.nbytes and self._original is None:
            self._lost = "its copy was dropped, by `release()` or to stay within the budget"
        if self.nbytes:
            self._value, self.nbytes = None, 0

    def holds(self, value: Any) -> bool:
        return self._value is value

    def before_donation(self, array: Any) -> None:
        if self.holds(array):
            self._value = array.copy()

    def get(self, name: str) -> Any:
        value = self._value
        problem = self._lost
        if value is None and self._original is not None:
            value = self._original()
            if value is None:
                problem = "it was held weakly, and has been deleted"
            elif self._checksum is not None and checksum(value) != self._checksum:
                problem = "it was held weakly, and has changed since"
        if isinstance(value, jax.Array) and value.is_deleted():
            problem = "it has been donated or deleted"
        if problem:
            raise InputError(
                f"The recorded value of the input {name} is gone: {problem}. Pass it to run()."
            )
        return value
