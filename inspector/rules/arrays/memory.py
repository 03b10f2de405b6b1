"""How NumPy arrays lie in memory, and the writes that reach one array through another."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.nodes import Operation, Symbol
from inspector.rules.arrays import numpy_indexing
from inspector.rules.arrays.numpy_values import NoFaithfulRuleError, cast
from inspector.rules.registry import Target, register


class Extent(NamedTuple):
    """Where an array's elements are, in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any

    @classmethod
    def of(cls, array: Any) -> Extent:
        strides = (s * (n > 1) for s, n in zip(array.strides, array.shape, strict=True))
        return cls(array.__array_interface__["data"][0], array.shape, tuple(strides), array.dtype)

    def addresses(self) -> Any:
        grids = np.indices(self.shape, sparse=True)
        offsets = sum(grid * stride for grid, stride in zip(grids, self.strides, strict=True))
        return np.ravel(self.address + offsets)

    def overlaps_itself(self) -> bool:
        reach = self.dtype.itemsize
        axes = zip(self.strides, self.shape, strict=True)
        for stride, size in sorted((abs(stride), size) for stride, size in axes if size > 1):
            if stride < reach:
                return bool((np.diff(np.sort(self.addresses())) < self.dtype.itemsize).any())
            reach += stride * (size - 1)
        return False

    def beside(self, other: Extent) -> tuple[Extent, Extent] | None:
        """Both, wherever they were allocated. None if their elements can overlap in part."""
        offset = other.address - self.address
        steps = (offset, *self.strides, *other.strides)
        if self.dtype != other.dtype or any(step % self.dtype.itemsize for step in steps):
            return None
        return self._replace(address=0), other._replace(address=offset)


@dataclasses.dataclass(eq=False)
class Overlap:
    """Writes to the input `source` also change the input `target`."""

    source: Symbol
    target: Symbol
    extents: tuple[Extent, Extent] | None
    """None in a run where they are separate."""
    is_bystander: bool = False
    """Whether the code never read `target`."""

    def positions(self) -> tuple[Any, Any]:
        """Of the shared elements, in the flattened source and in the flattened target."""
        if self.extents is None:
            return np.arange(0), np.arange(0)
        source, target = (extent.addresses() for extent in self.extents)
        order = np.argsort(source)
        found = order[np.minimum(np.searchsorted(source, target, sorter=order), source.size - 1)]
        shared = np.flatnonzero(source[found] == target)
        return found[shared], shared


def _overlay(array: Any, source: Any, overlap: Overlap) -> None:
    read, written = overlap.positions()
    array.flat[written] = source.flat[read]


def _lower_overlay(target: Target, array: Any, source: Any, overlap: Overlap) -> Any:
    read, written = overlap.positions()
    if not read.size:
        return array
    block = _as_block(read, source.shape)
    return _put(array, written, source.ravel()[read] if block is None else source[block])


def _as_block(positions: Any, shape: tuple[int, ...]) -> tuple[slice, ...] | None:
    """Slices that take these flat positions, in their order."""
    block = []
    for along in np.unravel_index(positions, shape) if shape else ():
        first, last = int(along[0]), int(along[-1])
        step = int(along[np.argmax(along != first)]) - first or 1
        block.append(slice(first, last + step if last + step >= 0 else None, step))
    taken = np.arange(math.prod(shape)).reshape(shape)[*block, ...]
    return tuple(block) if np.array_equal(taken.ravel(), positions) else None


def _put(array: Any, positions: Any, values: Any) -> Any:
    """Only where the positions are irregular do they become a table in the program."""
    if not array.ndim:
        # Without its simplifier, XLA's CPU compiler dies of a scatter into a scalar.
        return values.reshape(())
    for shape in (array.shape, (array.size,)):
        if (block := _as_block(positions, shape)) is not None:
            shaped = array.reshape(shape)
            return shaped.at[block].set(values.reshape(shaped[block].shape)).reshape(array.shape)
    if np.unique(positions).size < positions.size:
        raise NoFaithfulRuleError("the view overlaps itself")
    return array.ravel().at[positions].set(values.ravel(), unique_indices=True).reshape(array.shape)


def _write_back(base: Any, view: Any, viewer: Callable[[Any], Any]) -> None:
    """By position, because for this copy of the base the view may be a copy."""
    base.flat[viewer(np.arange(base.size).reshape(base.shape))] = view


def _lower_write_back(target: Target, base: Any, view: Any, viewer: Callable[[Any], Any]) -> Any:
    if not view.size:
        return base
    positions = np.squeeze(viewer(np.arange(base.size).reshape(base.shape)))
    # With its transpositions undone, a view is mostly a block of the base.
    seconds = (np.moveaxis(positions, axis, -1).flat[1] for axis in range(positions.ndim))
    order = np.argsort([-abs(second - positions.flat[0]) for second in seconds]).tolist()
    values = view.reshape(positions.shape).transpose(order)
    return _put(base, positions.transpose(order).ravel(), values)


def _set_real(array: Any, value: Any) -> None:
    array.real = value


def _set_imag(array: Any, value: Any) -> None:
    array.imag = value


def _lower_set_real(target: Target, array: Any, value: Any) -> Any:
    real = jnp.broadcast_to(cast(target, value, array.real.dtype), array.shape)
    return jax.lax.complex(real, array.imag) if array.dtype.kind == "c" else real


def _lower_set_imag(target: Target, array: Any, value: Any) -> Any:
    imag = jnp.broadcast_to(cast(target, value, array.real.dtype), array.shape)
    return jax.lax.complex(array.real, imag)


def _get_flat(array: Any, index: Any) -> Any:
    return array.flat[index]


def _set_flat(array: Any, index: Any, value: Any) -> None:
    array.flat[index] = value


def _lower_get_flat(target: Target, array: Any, index: Any) -> Any:
    return numpy_indexing.read(target, array.ravel(), index)


def _lower_set_flat(target: Target, array: Any, index: Any, value: Any) -> Any:
    shape = _lower_get_flat(target, array, index).shape
    if shape and (values := cast(target, value, array.dtype)).size != 1:
        # `flat` repeats a value that is too short, where a subscript would broadcast it.
        if not values.size:
            return array
        value = jnp.resize(values, shape)
    return numpy_indexing.write(target, array.ravel(), index, value).reshape(array.shape)


def _operation(function: Callable[..., Any]) -> Operation:
    name = function.__name__.removeprefix("_")
    return Operation(name, "function", function, f"ndarray.{name}")


OVERLAY, WRITE_BACK = _operation(_overlay), _operation(_write_back)
SET_PART = {"real": _operation(_set_real), "imag": _operation(_set_imag)}
FLAT = {"getitem": _operation(_get_flat), "setitem": _operation(_set_flat)}


def _is_plain_index(args: Any, kwargs: Any) -> bool:
    return type(args[1]) is not tuple and not numpy_indexing.has_mask(args[1])


def register_rules() -> None:
    register(OVERLAY.rule, _lower_overlay, None)
    register(WRITE_BACK.rule, _lower_write_back, None)
    register(SET_PART["real"].rule, _lower_set_real, "$array $value")
    register(SET_PART["imag"].rule, _lower_set_imag, "$array $value")
    options = {"accepts": _is_plain_index, "may_raise": True}
    register(FLAT["getitem"].rule, _lower_get_flat, "$array $index", **options)
    register(FLAT["setitem"].rule, _lower_set_flat, "$array $index $value", **options)
