"""Rules for NumPy's subscripts, for writes through them, and for writes through views."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import is_array
from inspector.ir.tree import leaves_of
from inspector.rules.numpy_values import as_array, cast
from inspector.rules.registry import Target, register


def has_mask(index: Any) -> bool:
    return any(
        type(leaf) is bool or (is_array(leaf) and leaf.dtype == np.bool_)
        for leaf in leaves_of(index)
    )


def reads_what_it_wrote(array: Any, index: Any, value: Any) -> bool:
    """Whether `array[index] = value` overwrites parts of `value` before it has read them.

    NumPy copies an overlapping value first, except between two rows with different strides.
    """
    if type(value) is not np.ndarray or value.ndim != 1 or not np.may_share_memory(array, value):
        return False
    target = array[index]
    if target.shape != value.shape or target.strides == value.strides or target.base is None:
        return False
    bounds = [np.lib.array_utils.byte_bounds(row) for row in (target, value)]
    low, size = min(start for start, _ in bounds), value.itemsize
    if target.itemsize != size or not np.may_share_memory(target, value):
        return False
    positions = np.arange((max(end for _, end in bounds) - low) // size)
    written, read = (
        np.lib.stride_tricks.as_strided(
            positions[(row.ctypes.data - low) // size :],
            row.shape,
            (row.strides[0] // size * positions.itemsize,),
        )
        for row in (target, value)
    )
    expected = read.copy()
    written[...] = read
    return not np.array_equal(written, expected)


def _checked(target: Target, shape: tuple[int, ...], index: Any) -> tuple[Any, ...]:
    """The index as a tuple that JAX takes. JAX would clamp what is out of range."""
    parts = list(index) if isinstance(index, tuple) else [index]
    skipped = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    axis = 0
    for position, part in enumerate(parts):
        if part is None or part is Ellipsis:
            axis += skipped if part is Ellipsis else 0
            continue
        if not isinstance(part, (slice, int)):
            parts[position] = positions = as_array(part).astype(np.int64)
            target.require((positions >= -shape[axis]) & (positions < shape[axis]))
        elif isinstance(part, int) and not -shape[axis] <= part < shape[axis]:
            raise IndexError(part)
        axis += 1
    return tuple(parts)


def _getitem(target: Target, array: Any, index: Any) -> Any:
    return array[_checked(target, array.shape, index)]


def _setitem(target: Target, array: Any, index: Any, value: Any) -> Any:
    if as_array(value).ndim == 0 and target.dtype.kind in "iu":
        # NumPy range-checks a scalar, where it wraps an array.
        value = [value]
    value = cast(target, value, target.dtype)
    if has_mask(index):
        mask = index.reshape(index.shape + (1,) * (array.ndim - index.ndim))
        return jnp.where(mask, value.reshape(()), array)
    parts = _checked(target, array.shape, index)
    shape = array[parts].shape
    value = jnp.broadcast_to(value.reshape(value.shape[max(value.ndim - len(shape), 0) :]), shape)
    if not any(is_array(part) and part.ndim for part in parts):
        return array.at[parts].set(value)
    if not value.size:
        return array
    # The last write to a position wins, where a scatter leaves the order open.
    order = jnp.arange(value.size).reshape(shape)
    winner = jnp.full(array.shape, -1).at[parts].max(order)
    return jnp.where(winner >= 0, value.ravel()[winner], array)


def _can_write(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    _, index, value = args
    if not has_mask(index):
        return True
    return type(index) is np.ndarray and not isinstance(value, (list, tuple)) and not np.ndim(value)


def _write_back(target: Target, base: Any, view: Any, viewer: Any) -> Any:
    """`target.function` is the original write. Applied to positions, it tells what goes where."""
    sources = np.full(base.shape, -1)
    target.function(sources, np.arange(math.prod(view.shape)).reshape(view.shape), viewer)
    return jnp.where(sources >= 0, view.ravel()[sources], base) if view.size else base


def _fill(target: Target, array: Any, value: Any) -> Any:
    return _setitem(target, array, ..., value)


def _fill_diagonal(target: Target, array: Any, value: Any) -> Any:
    return _setitem(target, array, (jnp.arange(min(array.shape)),) * array.ndim, value)


def register_rules() -> None:
    register(
        "ndarray.getitem",
        _getitem,
        "$array $index",
        accepts=lambda args, _: not has_mask(args[1]),
        may_raise=True,
    )
    register("ndarray.setitem", _setitem, "$a $index $value", accepts=_can_write, may_raise=True)
    register("ndarray.write_back", _write_back, None)
    register("ndarray.fill numpy.copyto", _fill, "$array $value")
    register(
        "numpy.fill_diagonal",
        _fill_diagonal,
        "$array $value",
        accepts=lambda args, _: not np.ndim(args[1]),
    )
