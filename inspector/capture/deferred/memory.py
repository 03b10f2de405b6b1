"""The user's NumPy memory, and where its newest contents are: here, on the device or on tape."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from inspector.capture.deferred import windows
from inspector.ir.meta import MetaInfo

POISONS = bool(os.environ.get("GRAPH_INSPECTOR_POISON"))
"""For tests, so that reading an unfilled array gives a wrong answer for sure."""
_POISON = 0x7F
_HUGE_BYTES = 1 << 30
"""Of a larger array, such as a mapped file, only the parts that are used go to the device."""


class Buffer(weakref.ref[Any]):
    """One allocation. Its value has `meta`, and lies in memory with `strides`."""

    __slots__ = (
        "bounds", "is_behind", "is_foreign", "key", "meta", "on_device", "on_tape", "sharding",
        "strides",
    )  # fmt: skip
    key: int
    meta: MetaInfo
    strides: tuple[int, ...]
    bounds: tuple[int, int] | None
    on_tape: int | None
    on_device: Any
    is_behind: bool
    """The host's memory lacks the newest value."""
    is_foreign: bool
    """Its memory may be reached through another owner too."""
    sharding: Any

    def host(self) -> Any:
        owner = self()
        assert owner is not None
        if owner.shape == self.meta.shape and owner.strides == self.strides:
            return owner
        return np.ndarray(self.meta.shape, self.meta.dtype, owner.ravel("K"), 0, self.strides)

    def extent(self) -> tuple[int, int]:
        if self.bounds is None:
            self.bounds = np.lib.array_utils.byte_bounds(self.host())
        return self.bounds

    def is_whole(self, array: Any) -> bool:
        """For an array in this buffer."""
        meta = self.meta
        return bool(
            array.shape == meta.shape
            and array.strides == self.strides
            and array.dtype == meta.dtype
        )

    def locate(self, array: Any) -> tuple[windows.Window, str] | None:
        """With "real" or "imag" for a view of that part of a complex array."""
        dtype, part = self.meta.dtype, ""
        size = dtype.itemsize
        offset, rest = divmod(array.ctypes.data - self.extent()[0], size)
        if array.dtype != dtype:
            if dtype.kind != "c" or array.dtype != np.finfo(dtype).dtype or rest % (size // 2):
                return None
            part, rest = "imag" if rest else "real", 0
        strides = array.strides
        if rest or any(stride % size for stride in strides):
            return None
        own = tuple(stride // size for stride in self.strides)
        given = tuple(stride // size for stride in strides)
        window = windows.locate(self.meta.shape, own, offset, array.shape, given)
        return window and (window, part)


class Memory:
    """Knows only the buffers that the device or the tape has a copy of."""

    def __init__(self) -> None:
        self.buffers: dict[int, Buffer] = {}
        self._foreign: dict[int, Buffer] = {}
        self._sharded: dict[int, tuple[weakref.ref[Any], Any]] = {}
        buffers, foreign = self.buffers, self._foreign

        def forget(buffer: Buffer) -> None:
            for table in (buffers, foreign):
                if table.get(buffer.key) is buffer:
                    del table[buffer.key]

        self.forget = forget

    def shard(self, array: Any, sharding: Any) -> None:
        """Whenever this array goes to the device, it goes in parts."""
        owner = _root(array)
        home = owner if _covers(array, owner) else array
        self._sharded[id(home)] = weakref.ref(array), sharding

    def allocate(self, meta: MetaInfo, strides: tuple[int, ...]) -> tuple[Any, Buffer]:
        array = np.ndarray(meta.shape, meta.dtype, strides=strides)
        if POISONS:
            array.ravel("K").view(np.uint8)[:] = _POISON
        buffer = self._add(array, meta, strides)
        buffer.is_behind = True
        return array, buffer

    def _add(self, owner: Any, meta: MetaInfo, strides: tuple[int, ...]) -> Buffer:
        buffer = Buffer(owner, self.forget)
        buffer.key, buffer.meta, buffer.strides = id(owner), meta, strides
        buffer.on_tape = buffer.on_device = buffer.bounds = buffer.sharding = None
        buffer.is_behind = buffer.is_foreign = False
        self.buffers[id(owner)] = buffer
        return buffer

    def buffer_of(self, array: Any) -> Buffer:
        """A new one has no value on the device or on tape."""
        if (buffer := self.buffers.get(id(array))) is not None:
            return buffer
        owner = _root(array)
        is_named = bool(self._sharded) and self._named(id(array))[0] is array
        buffer = None if is_named else self.buffers.get(id(owner))
        if buffer is not None and (not buffer.is_foreign or is_dense(owner)):
            return buffer
        is_crumb = owner.nbytes > max(_HUGE_BYTES, 16 * array.nbytes)
        if is_named or is_crumb or not is_dense(owner):
            owner = array
        named, sharding = self._named(id(owner))
        # After `np.arange(12).reshape(3, 4)`, the device should have the matrix.
        shown = array if _covers(array, owner) else owner
        shown = named if named is not None and _covers(named, owner) else shown
        buffer = self._add(owner, MetaInfo.of(shown), shown.strides)
        buffer.sharding = sharding if shown is named else None
        if owner.base is not None or not is_dense(owner):
            buffer.is_foreign = True
            self._foreign[id(owner)] = buffer
        return buffer

    def _named(self, key: int) -> tuple[Any, Any]:
        reference, sharding = self._sharded.get(key, (None, None))
        return (reference() if reference else None), sharding

    def overlapping(self, array: Any) -> list[Buffer]:
        """All that may share memory with it."""
        owner = _root(array)
        own = self.buffers.get(id(owner))
        found = [] if own is None else [own]
        if owner.base is None and not self._foreign:
            return found
        others = self._foreign if owner.base is None else self.buffers
        bounds = np.lib.array_utils.byte_bounds(array)
        return found + [b for b in _within(bounds, others) if b is not own]

    def aliases(self, buffer: Buffer) -> list[Buffer]:
        """Other buffers in the same memory."""
        others = self.buffers if buffer.is_foreign else self._foreign
        return [b for b in _within(buffer.extent(), others) if b is not buffer] if others else []

    def clear(self) -> None:
        # `ndarray.resize` refuses an array that has a weak reference.
        self.buffers.clear()
        self._foreign.clear()


def _within(bounds: tuple[int, int], buffers: dict[int, Buffer]) -> Iterator[Buffer]:
    for buffer in list(buffers.values()):
        if (owner := buffer()) is not None:
            low, high = buffer.extent()
            del owner
            if low < bounds[1] and bounds[0] < high:
                yield buffer


def _root(array: Any) -> Any:
    while type(base := array.base) is np.ndarray:
        array = base
    return array


def is_dense(array: Any) -> bool:
    """Whether it has no gaps, repeats or reversed axes."""
    if array.flags.forc:
        return True
    pitch = array.itemsize
    for stride, size in sorted(zip(array.strides, array.shape, strict=True)):
        if size > 1 and stride != pitch:
            return False
        pitch *= size
    return True


def _covers(array: Any, owner: Any) -> bool:
    is_alike = array.size == owner.size and array.dtype == owner.dtype
    return array is owner or (is_alike and array.flags.c_contiguous and is_dense(owner))
