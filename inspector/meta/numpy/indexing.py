"""Rules for subscripts, and for functions that read or write at indices."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import makers, sizes
from inspector.meta.numpy.rows import row, rule
from inspector.meta.numpy.sizes import UNKNOWN, Shape, broadcast, larger, refuse, smaller
from inspector.meta.numpy.values import (
    array,
    as_meta,
    element_or_array,
    is_known,
    is_numeric,
    probe,
    shape_of,
    size_of,
    tiny,
)


def slice_length(part: slice, size: Any) -> Any:
    start, stop, step = map(size_of, (part.start, part.stop, part.step))
    step = 1 if step is None else step
    sizes.require(step != 0, "the step of a slice cannot be zero")
    given = (start, stop, step, size)
    if any(value is UNKNOWN for value in given):
        return UNKNOWN
    if not any(map(sizes.is_symbolic, given)):
        return len(range(size)[start:stop:step])
    if step > 0:
        first = 0 if start is None else start if start >= 0 else larger(size + start, 0)
        last = size if stop is None else smaller(stop, size) if stop >= 0 else size + stop
        return sizes.steps(last - first, step)
    first = size - 1 if start is None else smaller(start, size - 1) if start >= 0 else size + start
    last = -1 if stop is None else stop if stop >= 0 else larger(size + stop, -1)
    return sizes.steps(first - last, -step)


def check_bounds(index: Any, size: Any) -> None:
    """Of an integer index, or of those entries of an array of them that are known."""
    if isinstance(index, (tuple, list)):
        for part in index:
            check_bounds(part, size)
    elif type(index) is MetaInfo:
        if size == 0 and sizes.surely_at_least(sizes.count(shape_of(index)), 1):
            raise IndexError("an axis of size 0 has no valid index")
    elif isinstance(index, (np.ndarray, range)):
        ends = np.asarray([*index[:1], *index[-1:]] if isinstance(index, range) else index)
        check_bounds([int(ends.min()), int(ends.max())] if ends.size else [], size)
    elif size is not UNKNOWN and not -size <= size_of(index) < size:
        raise IndexError(f"the index {index} is out of bounds for an axis of size {size}")


def true_count(mask: Any) -> Any:
    if is_known(mask):
        return int(np.count_nonzero(mask))
    return 0 if 0 in shape_of(mask) else UNKNOWN


def kind_of(part: Any) -> str:
    """One of `new`, `rest`, `slice`, `integer`, `integers` and `mask`."""
    if part is None or part is ... or type(part) is slice:
        return "new" if part is None else "rest" if part is ... else "slice"
    if type(part) is int:
        return "integer"
    meta = as_meta(part)
    if meta.dtype.kind in "SU":
        refuse("it selects fields")
    if meta.dtype.kind == "b":
        return "mask"
    is_empty_list = isinstance(part, (list, tuple, range)) and 0 in meta.shape
    if meta.dtype.kind not in "iu" and not is_empty_list:
        raise IndexError(f"an index must be of integers or booleans, not {meta}")
    return "integers" if meta.shape else "integer"


def parts_of(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, tuple) else (index,)


def indexed(shape: Shape, index: Any) -> Shape:
    parts = parts_of(index)
    kinds = list(map(kind_of, parts))
    widths = [
        len(shape_of(part)) if kind == "mask" else int(kind not in ("new", "rest"))
        for part, kind in zip(parts, kinds, strict=True)
    ]
    if sum(widths) > len(shape) or kinds.count("rest") > 1:
        raise IndexError(f"there are too many indices for {len(shape)} axes")
    kept: list[Any] = []
    picked: list[tuple[int, int, Shape]] = []
    listed = []
    axis = 0
    for position, (part, kind, width) in enumerate(zip(parts, kinds, widths, strict=True)):
        covered = shape[axis : axis + (len(shape) - sum(widths) if kind == "rest" else width)]
        axis += len(covered)
        if kind in ("new", "rest"):
            kept += covered if kind == "rest" else [1]
        elif kind == "slice":
            kept.append(slice_length(part, *covered))
        elif kind == "mask":
            _check_mask(shape_of(part), covered)
            picked.append((position, len(kept), (true_count(part),)))
        else:
            listed.append((part, *covered))
            picked.append((position, len(kept), shape_of(part)))
    kept += shape[axis:]
    try:
        common = broadcast(*(found for _, _, found in picked))
    except ValueError as error:
        raise IndexError(f"among the indices, {error}") from None
    for part, size in listed:
        # NumPy does not look at arrays of indices that select nothing.
        if 0 not in common or not shape_of(part):
            check_bounds(part, size)
    is_adjacent = picked and picked[-1][0] - picked[0][0] == len(picked) - 1
    place = picked[0][1] if is_adjacent else 0
    return (*kept[:place], *common, *kept[place:])


def _check_mask(mask: Shape, covered: Shape) -> None:
    # NumPy lets an empty mask pass for any axis.
    if not all(a == 0 or sizes.may_equal(a, b) for a, b in zip(mask, covered, strict=True)):
        raise IndexError(f"a mask of shape {mask} does not match axes of sizes {covered}")


def _getitem(a: Any, index: Any) -> Any:
    if (maker := makers.subscripted(a)) is not None:
        return maker(index)
    if isinstance(a, (tuple, list, str)) or not getattr(a, "is_array", True):
        refuse("it subscripts something other than an array")
    meta, shape = as_meta(a), indexed(shape_of(a), index)
    if meta.holder == "jax":
        return dataclasses.replace(meta, shape=array(shape, int).shape, sharding=None)
    is_view = any(part is ... for part in parts_of(index))
    return array(shape, meta.dtype) if is_view else element_or_array(shape, meta.dtype)


def _setitem(a: Any, index: Any, value: Any) -> None:
    if getattr(a, "holder", "ndarray") != "ndarray" or not is_numeric(as_meta(a).dtype):
        refuse("it writes to something other than an array of numbers")
    target, shape = indexed(shape_of(a), index), shape_of(value)
    kinds = list(map(kind_of, parts_of(index)))
    if kinds == ["mask"] and len(shape_of(parts_of(index)[0])) == len(shape_of(a)) and shape[1:]:
        raise TypeError(f"a value of shape {shape} has too many axes to be written through a mask")
    sizes.fit_value(shape, target)
    if not shape or not target:
        probe(operator.setitem, np.empty(1, a.dtype), ... if "rest" in kinds else 0, tiny(value))


def taken(a: Shape, indices: Any, axis: Any = None, mode: str = "raise") -> Shape:
    a, axis = sizes.flat_unless(a, axis)
    shape = sizes.replaced(a, axis, *shape_of(indices))
    if mode == "raise" and 0 not in shape:
        check_bounds(indices, a[axis])
    return shape


def _taken_along(arr: Shape, indices: Any, axis: Any = -1) -> Shape:
    arr, axis = sizes.flat_unless(arr, axis)
    shape = shape_of(indices)
    sizes.require(len(shape) == len(arr), "the array and its indices differ in their axes")
    shape = broadcast(sizes.replaced(arr, axis, 1), shape)
    if 0 not in shape:
        check_bounds(indices, arr[axis])
    return shape


def _put(a: Shape, ind: Any, mode: str = "raise") -> Shape:
    return taken(a, ind, None, mode)


def _masked(a: Shape, mask: Shape) -> Shape:
    return (sizes.same(sizes.count(a), sizes.count(mask)),)


def _fill_diagonal(a: Shape) -> Shape:
    return a if len(sizes.ranked(a, 2)) == 2 else sizes.same_shape(*zip(a))


def register_rules() -> None:
    rule("ndarray jax: getitem", _getitem)
    rule("ndarray: setitem", _setitem)
    rule("ndarray: get_flat", lambda a, i: _getitem(array((sizes.count(shape_of(a)),), a.dtype), i))
    rule("ndarray: write_back", lambda base, value, viewer: None)
    row("numpy ndarray: take", "$a %indices axis out mode", taken)
    row("numpy: take_along_axis", "$arr %indices axis", _taken_along)
    row(
        "numpy: put_along_axis",
        "$arr %indices $values axis",
        lambda arr, indices, values, axis: sizes.fit_value(
            values, _taken_along(arr, indices, axis)
        ),
    )
    row(
        "numpy ndarray: choose",
        "%a @choices out mode",
        lambda a, choices: broadcast(shape_of(a), *choices),
    )
    row("numpy ndarray: put", "$a %ind $v mode", _put)
    row("numpy: putmask place", "$a $mask $values", _masked)
    row(
        "numpy: copyto",
        "$dst $src casting $where",
        lambda dst, src, where=(): sizes.fit_value(src, sizes.fit(where, dst)),
    )
    row("numpy: fill_diagonal", "$a $val wrap", _fill_diagonal)
    row("ndarray: fill", "$a $value", lambda value: sizes.ranked(value, 0, None))
    row("numpy: unravel_index", "$indices #shape order", lambda indices: indices, extent=2)
    row(
        "numpy: ravel_multi_index",
        "@multi_index #dims mode order",
        lambda multi_index: broadcast(*multi_index),
        extent=2,
    )
