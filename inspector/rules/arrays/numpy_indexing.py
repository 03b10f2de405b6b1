"""Rules for NumPy's subscripts, and for writes through them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import is_array
from inspector.ir.tree import leaves_of
from inspector.rules.arrays.numpy_values import as_array, cast
from inspector.rules.registry import Target, register

_FEW_KEYS = 32


def has_mask(index: Any) -> bool:
    return any(
        type(leaf) is bool or (is_array(leaf) and leaf.dtype == np.bool_)
        for leaf in leaves_of(index)
    )


def reads_what_it_wrote(array: Any, index: Any, value: Any) -> bool:
    """Whether `array[index] = value` overwrites parts of its operands before it reads them.

    NumPy copies an overlapping value first, except between two rows with different strides.
    It does not copy a mask.
    """
    is_mask = type(index) is np.ndarray and index.dtype == np.bool_ and index is not array
    if is_mask and np.shares_memory(array, index):
        return True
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


def indexed_axes(shape: tuple[int, ...], parts: Sequence[Any]) -> Iterator[tuple[int, int]]:
    """The position of each part that indexes an axis, and that axis."""
    skipped = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    axis = 0
    for position, part in enumerate(parts):
        if part is Ellipsis:
            axis += skipped
        elif part is not None:
            yield position, axis
            axis += 1


def _checked(target: Target, shape: tuple[int, ...], index: Any) -> tuple[Any, ...]:
    """The index as a tuple that JAX takes. JAX would clamp what is out of range."""
    parts = list(index) if isinstance(index, tuple) else [index]
    for position, axis in indexed_axes(shape, parts):
        part = parts[position]
        if not isinstance(part, (slice, int)):
            parts[position] = positions = as_array(part).astype(np.int64)
            target.require((positions >= -shape[axis]) & (positions < shape[axis]))
        elif isinstance(part, int) and not -shape[axis] <= part < shape[axis]:
            raise IndexError(part)
    return tuple(parts)


class Masked(NamedTuple):
    """A subscript with one mask, as a plain one on the array with the mask's axes merged."""

    shape: tuple[int, ...]
    parts: tuple[Any, ...]
    mask: Any
    axis: int
    """Where the mask's axis is in the result."""

    @classmethod
    def parse(cls, shape: tuple[int, ...], index: Any) -> Masked | None:
        """Of its arrays, only the shapes and dtypes are read."""
        parts = index if type(index) is tuple else (index,)
        picking = [i for i, part in enumerate(parts) if not _is_basic(part)]
        others = [i for i in picking if not _is_integer(parts[i])]
        if len(others) != 1 or not _is_mask(mask := parts[position := others[0]]):
            return None
        named = sum(part is not None and part is not Ellipsis for part in parts)
        before, rank = parts[:position], len(mask.shape)
        skipped = (len(shape) - named - rank + 1) * any(part is Ellipsis for part in before)
        start = skipped + sum(part is not None and part is not Ellipsis for part in before)
        axis = skipped + sum(part is None or type(part) is slice for part in before)
        if axis and picking[-1] - picking[0] >= len(picking):
            # NumPy moves the axis to the front.
            return None
        merged = (*shape[:start], -1, *shape[start + rank :])
        return cls(merged, (*before, slice(None), *parts[position + 1 :]), mask, axis)

    def read(self, target: Target, array: Any) -> Any:
        """What it would give if the mask were true throughout."""
        return read(target, array.reshape(self.shape), self.parts)

    def write(self, target: Target, array: Any, value: Any) -> Any:
        """`value` broadcasts to what `read` gives."""
        old = self.read(target, array)
        mask = self.mask.reshape(-1, *[1] * (old.ndim - self.axis - 1))
        new = jnp.where(mask, _fitted(value, old.shape), old)
        return write(target, array.reshape(self.shape), self.parts, new).reshape(array.shape)


def _is_basic(part: Any) -> bool:
    return part is None or part is Ellipsis or type(part) is slice


def _is_mask(part: Any) -> bool:
    return bool(getattr(part, "shape", ())) and part.dtype == np.bool_


def _is_integer(part: Any) -> bool:
    is_scalar = getattr(part, "shape", None) == ()
    return type(part) is int or (is_scalar and np.dtype(part.dtype).kind in "iu")


def _is_supported(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return not has_mask(args[1]) or Masked.parse(np.shape(args[0]), args[1]) is not None


def read(target: Target, array: Any, index: Any) -> Any:
    return array[_checked(target, array.shape, index)]


def _fitted(value: Any, shape: tuple[int, ...]) -> Any:
    return jnp.broadcast_to(value.reshape(value.shape[max(value.ndim - len(shape), 0) :]), shape)


def write(target: Target, array: Any, index: Any, value: Any) -> Any:
    # NumPy range-checks a scalar, where it wraps an array.
    is_checked = as_array(value).ndim == 0 and target.dtype.kind in "iu"
    value = cast(target, [value] if is_checked else value, target.dtype)
    if has_mask(index):
        return _write_masked(target, array, index, value)
    parts = _checked(target, array.shape, index)
    is_fancy = any(is_array(part) and part.ndim for part in parts)
    can_conflict = is_fancy and value.size > 1
    value = _fitted(value, array[parts].shape)
    if not value.size:
        return array
    if _is_everything(array.shape, parts):
        # Without its simplifier, XLA's CPU compiler can die of a scatter that has no index.
        return value.reshape(array.shape)
    if can_conflict:
        parts = _last_writers(array.shape, parts)
    return array.at[parts].set(value, mode="drop" if can_conflict else None)


def _is_everything(shape: tuple[int, ...], parts: tuple[Any, ...]) -> bool:
    return all(
        type(parts[position]) is slice and _is_whole(parts[position], shape[axis])
        for position, axis in indexed_axes(shape, parts)
    )


def _is_whole(part: slice, size: Any) -> bool:
    if JAX_DIMENSION in map(type, (size, part.start, part.stop, part.step)):
        return part.start in (None, 0) and part.stop in (None, size) and part.step in (None, 1)
    return range(size)[part] == range(size)


def _write_masked(target: Target, array: Any, index: Any, value: Any) -> Any:
    masked = Masked.parse(array.shape, index)
    assert masked is not None
    axis = masked.axis - masked.read(target, array).ndim
    if value.ndim >= -axis and value.shape[axis] != 1:
        # It has one entry for each selected element.
        ranks = jnp.cumsum(masked.mask.ravel()) - 1
        target.require(masked.mask.sum() == value.shape[axis])
        if not value.size:
            return array
        value = jnp.take(value, ranks, axis, mode="clip")
    return masked.write(target, array, value)


def _last_writers(shape: tuple[int, ...], parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Move out of range each write that a later one replaces: a scatter leaves the order open."""
    fancy = [
        (position, shape[axis])
        for position, axis in indexed_axes(shape, parts)
        if is_array(parts[position]) and parts[position].ndim
    ]
    flat, size = jnp.zeros((), np.int64), 1
    for position, length in fancy:
        flat = flat * length + jnp.where(parts[position] < 0, length, 0) + parts[position]
        size *= length
    position, length = fancy[0]
    kept = jnp.where(_is_last(flat.ravel(), size).reshape(flat.shape), parts[position], length)
    return (*parts[:position], kept, *parts[position + 1 :])


def _is_last(keys: Any, limit: int) -> Any:
    """Whether no later key is equal, at a cost that follows the number of keys."""
    order = jnp.arange(keys.size)
    if keys.size <= _FEW_KEYS:
        return ~((keys[:, None] == keys) & (order[:, None] < order)).any(axis=1)
    if limit <= _FEW_KEYS * keys.size:
        return jnp.zeros(limit, order.dtype).at[keys].max(order)[keys] == order
    ranked = jnp.argsort(keys, stable=True)
    ends = jnp.append(keys[ranked[1:]] != keys[ranked[:-1]], True)
    return jnp.zeros(keys.size, bool).at[ranked].set(ends, unique_indices=True)


def _fill(target: Target, array: Any, value: Any) -> Any:
    return write(target, array, ..., value)


def _fill_diagonal(target: Target, array: Any, value: Any) -> Any:
    return write(target, array, (jnp.arange(min(array.shape)),) * array.ndim, value)


def _open_mesh(target: Target, *indices: Any) -> tuple[Any, ...]:
    pairs = zip(indices, target.outputs, strict=True)
    return tuple(as_array(index).reshape(meta.shape) for index, meta in pairs)


def register_rules() -> None:
    register("numpy.ix_", _open_mesh, "$indices...", accepts=lambda args, _: not has_mask(args))
    options = {"accepts": _is_supported, "may_raise": True}
    register("ndarray.getitem", read, "$array $index", **options)
    register("ndarray.setitem", write, "$a $index $value", **options)
    register("ndarray.fill numpy.copyto", _fill, "$array $value")
    register(
        "numpy.fill_diagonal",
        _fill_diagonal,
        "$array $value",
        accepts=lambda args, _: not np.ndim(args[1]),
    )
