"""Functions of JAX arrays for slices that move, and for arrays padded to their greatest size."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax


def read_window(array: Any, *starts: Any, spans: Sequence[int]) -> Any:
    if all(type(start) is int for start in starts):
        return lax.slice(array, starts, [a + b for a, b in zip(starts, spans, strict=True)])
    starts = tuple(jnp.asarray(start, "int32") for start in starts)
    return lax.dynamic_slice(array, starts, spans, allow_negative_indices=False)


def write_window(array: Any, window: Any, *starts: Any) -> Any:
    if window.shape == array.shape:
        return window
    starts = tuple(jnp.asarray(start, "int32") for start in starts)
    return lax.dynamic_update_slice(array, window, starts, allow_negative_indices=False)


def read_slice(
    array: Any, *starts: Any, spans: Sequence[int], steps: Sequence[int], shape: Sequence[int]
) -> Any:
    window = read_window(array, *starts, spans=spans)
    return window[tuple(slice(None, None, step) for step in steps)].reshape(shape)


def write_slice(
    array: Any,
    value: Any,
    *starts: Any,
    spans: Sequence[int],
    steps: Sequence[int],
    shape: Sequence[int],
) -> Any:
    value = jnp.asarray(value).astype(array.dtype)
    value = jnp.broadcast_to(value.reshape(value.shape[max(value.ndim - len(shape), 0) :]), shape)
    if not value.size:
        return array
    window = value.reshape([-(-span // abs(step)) for span, step in zip(spans, steps, strict=True)])
    window = jnp.flip(window, [axis for axis, step in enumerate(steps) if step < 0])
    if window.shape != tuple(spans):
        gaps = [(0, 0, abs(step) - 1) for step in steps]
        is_written = lax.pad(jnp.ones(window.shape, bool), False, gaps)
        spread = lax.pad(window, jnp.zeros((), window.dtype), gaps)
        window = jnp.where(is_written, spread, read_window(array, *starts, spans=spans))
    return write_window(array, window, *starts)


def copy_border(spare: Any, array: Any, *starts: int, spans: Sequence[int]) -> Any:
    """`spare`, with all of `array` that lies outside the window."""
    for axis, (start, span) in enumerate(zip(starts, spans, strict=True)):
        for low, high in ((0, start), (start + span, array.shape[axis])):
            if low < high:
                border = lax.slice_in_dim(array, low, high, axis=axis)
                spare = lax.dynamic_update_slice_in_dim(spare, border, low, axis)
    return spare


def whole_product(matrix: Any, vector: Any, *, starts: Any, spans: Any, axis: int) -> Any:
    """A window of `matrix` times a masked vector, along `axis`, without a copy of the window.

    It is right if it is finite: then so is all that the vector's zeros were to leave out.
    """
    vector = jnp.pad(vector, (starts[axis], matrix.shape[axis] - starts[axis] - spans[axis]))
    whole = jnp.matmul(*((matrix, vector) if axis else (vector, matrix)), precision="highest")
    return whole[starts[1 - axis] :][: spans[1 - axis]]


def mask(array: Any, fill: Any, *bounds: Any, axes: Sequence[int]) -> Any:
    """`bounds` has a start and a stop for each of the axes. All beyond them becomes `fill`."""
    shape = jnp.broadcast_shapes(jnp.shape(array), jnp.shape(fill))
    inside = []
    for axis, start, stop in zip(axes, bounds[::2], bounds[1::2], strict=True):
        positions = lax.broadcasted_iota("int32", shape, axis % len(shape))
        inside.append((positions >= start) & (positions < stop))
    return jnp.where(functools.reduce(jnp.logical_and, inside), array, fill)


def extend(array: Any, start: Any, stop: Any) -> Any:
    """The first and the last entry that count are repeated into the padding."""
    return array[jnp.clip(jnp.arange(len(array)), start, stop - 1)]


def count_from(start: Any, step: Any, *, size: int) -> Any:
    return start + step * jnp.arange(size)


def spread(array: Any, *bounds: Any, axes: Sequence[int], over: Any, ddof: int, root: bool) -> Any:
    """The variance over the axes `over`, or its root, of what lies within the bounds."""
    counts = mask(jnp.ones(array.shape, bool), False, *bounds, axes=axes)
    count = counts.sum(over, keepdims=True)
    mean = jnp.where(counts, array, 0).sum(over, keepdims=True) / jnp.maximum(count, 1)
    squares = jnp.where(counts, array - mean, 0) ** 2
    variance = squares.sum(over) / jnp.maximum(count.squeeze(over) - ddof, 0)
    return jnp.sqrt(variance) if root else variance


def shift(array: Any, distance: Any, *, axis: int) -> Any:
    return jnp.roll(array, distance, axis)


def reshape(array: Any, *, shape: Sequence[int]) -> Any:
    return array.reshape(shape)


def rescale_mean(mean: Any, count: Any, *, padded: int) -> Any:
    return mean * padded / count


def rebase_position(position: Any, offset: Any) -> Any:
    """Where all values equal the padding, the first position is in that."""
    return jnp.maximum(position - offset, 0)
