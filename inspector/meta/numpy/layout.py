"""Rules for functions that convert, reshape, join, split or repeat arrays."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import indexing, sizes
from inspector.meta.numpy.rows import row, rule
from inspector.meta.numpy.sizes import (
    UNKNOWN,
    Shape,
    along,
    at_least,
    axes_of,
    axis_of,
    count,
    padded,
    ranked,
    refuse,
    replaced,
    require,
)
from inspector.meta.numpy.values import array, as_meta, is_known, items_of, shape_of, size_of


def _like(a: Any, shape: Shape) -> MetaInfo:
    meta = as_meta(a)
    return array(
        shape, meta.dtype, "scalar" if meta.holder == "scalar" and not shape else "ndarray"
    )


def _reshape(a: Any, shape: Any, order: str = "C", *, copy: Any = None) -> MetaInfo:
    total, wanted = count(shape_of(a)), sizes.as_tuple(size_of(shape))
    free = [axis for axis, size in enumerate(wanted) if size is not UNKNOWN and size < 0]
    reason = f"{total} elements do not fit the shape {wanted}"
    require(len(free) < 2, "only one size can be left open")
    if free:
        rest = count(replaced(wanted, free[0]))
        at_least(rest, 1, reason)
        require(sizes.may_equal(total % rest, 0), reason)
        return _like(a, replaced(wanted, free[0], total // rest))
    require(sizes.may_equal(total, count(wanted)), reason)
    return _like(a, wanted)


def _reshape_method(a: Any, first: Any, /, *rest: Any, **options: Any) -> MetaInfo:
    return _reshape(a, (first, *rest) if rest else first, **options)


def _squeeze(a: Any, axis: Any = None) -> MetaInfo:
    shape = shape_of(a)
    if not is_known(axis):
        refuse("the value of `axis` is unknown")
    if axis is None:
        axes = tuple(i for i, size in enumerate(shape) if size < 2 and size > 0)
    else:
        axes = axes_of(axis, len(shape)) if shape else ()
        require(all(sizes.may_equal(shape[i], 1) for i in axes), "only a size of 1 can be dropped")
    return _like(a, sizes.without(shape, axes))


def _view(a: Any, dtype: Any) -> MetaInfo:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        refuse("it changes the class of an array")
    meta, shape, dtype = as_meta(a), shape_of(a), np.dtype(dtype)
    if dtype.shape or not dtype.itemsize:
        refuse(f"the size of {dtype} is not fixed")
    if dtype.itemsize != meta.dtype.itemsize:
        length = ranked(shape, 1)[-1] * meta.dtype.itemsize
        require(sizes.may_equal(length % dtype.itemsize, 0), f"its rows do not divide into {dtype}")
        shape = replaced(shape, -1, length // dtype.itemsize)
    return array(shape, dtype, meta.holder)


def _transposed(a: Shape, axes: Any = None) -> Shape:
    order = range(len(a))[::-1] if axes is None else axes_of(axes, len(a))
    require(len(order) == len(a), "the axes do not match the array")
    return tuple(a[axis] for axis in order)


def _swapped(a: Shape, axis1: Any = -1, axis2: Any = -2) -> Shape:
    return replaced(replaced(a, axis1, along(a, axis2)), axis2, along(a, axis1))


def _moved(a: Shape, source: Any, destination: Any) -> Shape:
    sources, places = axes_of(source, len(a)), axes_of(destination, len(a))
    moved = dict(zip(places, sources, strict=True))
    rest = iter(sizes.without(a, sources))
    return tuple(a[moved[axis]] if axis in moved else next(rest) for axis in range(len(a)))


def _rolled_axis(a: Shape, axis: int, start: int = 0) -> Shape:
    axis, start = axis_of(axis, len(a)), start + len(a) * (start < 0)
    return _moved(a, axis, start - (axis < start))


def _expanded(a: Shape, axis: Any) -> Shape:
    rank = len(a) + len(sizes.as_tuple(axis))
    axes, rest = axes_of(axis, rank), iter(a)
    return tuple(1 if index in axes else next(rest) for index in range(rank))


def _with_rank(rank: int, a: Shape) -> Shape:
    return (*padded(a, 2), 1) if rank == 3 and len(a) < 3 else padded(a, rank)


def _each_with_rank(rank: int, arys: list[Shape]) -> Any:
    shapes = [_with_rank(rank, shape) for shape in arys]
    return shapes[0] if len(shapes) == 1 else shapes


def joined(arrays: list[Shape], axis: Any = 0) -> Shape:
    require(arrays, "there is nothing to join")
    if axis is None:
        return (sum(map(count, arrays)),)
    common = sizes.same_shape(*(replaced(ranked(shape, 1), axis, 1) for shape in arrays))
    return replaced(common, axis, sum(along(shape, axis) for shape in arrays))


def _stacked(arrays: list[Shape], axis: Any = 0) -> Shape:
    require(arrays, "there is nothing to stack")
    return replaced(_expanded(sizes.same_shape(*arrays), axis), axis, len(arrays))


def _side_by_side(tup: list[Shape]) -> Shape:
    return joined([padded(shape, 1) for shape in tup], int(len(tup[0]) > 1) if tup else 0)


def _as_columns(tup: list[Shape]) -> Shape:
    return joined([shape if len(shape) > 1 else (count(shape), 1) for shape in tup], 1)


def _block(arrays: Any) -> MetaInfo:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if type(part) is list and part else 0

    def leaves(part: Any) -> list[MetaInfo]:
        return [m for p in part for m in leaves(p)] if type(part) is list else [as_meta(part)]

    def assemble(part: Any, level: int) -> Shape:
        require((type(part) is list) == (level > 0), "its lists are nested unevenly")
        if not level:
            return padded(shape_of(part), rank)
        return joined([assemble(inner, level - 1) for inner in part], -level)

    metas = leaves(arrays)
    rank = max([depth(arrays), *(len(meta.shape) for meta in metas)])
    return array(assemble(arrays, depth(arrays)), np.result_type(*(meta.dtype for meta in metas)))


def _split(ary: Any, indices_or_sections: Any, axis: Any = 0, *, is_even: bool = True) -> list[Any]:
    shape, cuts = shape_of(ary), size_of(indices_or_sections)
    if not is_known(axis) or not isinstance(cuts, (int, tuple)):
        refuse("the number of parts or their axis is unknown")
    size = along(shape, axis)
    if isinstance(cuts, tuple):
        bounds = itertools.pairwise(
            (None, *(MetaInfo.of(0) if c is UNKNOWN else c for c in cuts), None)
        )
        lengths = [indexing.slice_length(slice(*pair), size) for pair in bounds]
    elif is_even:
        require(sizes.may_equal(size % at_least(cuts, 1), 0), f"it has no {cuts} equal parts")
        lengths = [size // cuts] * cuts
    else:
        lengths = [(size + cuts - 1 - part) // cuts for part in range(at_least(cuts, 1))]
    return [_like(ary, replaced(shape, axis, length)) for length in lengths]


def _split_along(axis: int, least: int, ary: Any, indices_or_sections: Any) -> list[Any]:
    return _split(ary, indices_or_sections, min(axis, len(ranked(shape_of(ary), least)) - 1))


def _unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    if not is_known(axis):
        refuse("the value of `axis` is unknown")
    return tuple(items_of(_like(x, _moved(shape_of(x), axis, 0))))


def _resized(new_shape: Any) -> Shape:
    return sizes.as_shape(new_shape)


def _tiled(A: Shape, reps: Any) -> Shape:  # noqa: N803 - NumPy's name
    return multiplied(A, sizes.as_shape(reps))


def multiplied(a: Shape, b: Shape) -> Shape:
    return tuple(map(count, zip(padded(a, len(b)), padded(b, len(a)), strict=True)))


def _padded(array: Shape, pad_width: Any, mode: str = "constant") -> Shape:
    widths = np.broadcast_to(np.array(pad_width, object), (len(array), 2))
    extra = [sum(sizes.as_shape(pair)) for pair in widths]
    for size, added in zip(array, extra, strict=True):
        if mode not in ("constant", "empty") and added != 0:
            at_least(size, 1, "an empty axis cannot be extended")
    return tuple(size + added for size, added in zip(array, extra, strict=True))


def diagonal(a: Shape, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Shape:
    axes = axes_of((axis1, axis2), len(ranked(a, 2)))
    rows, columns = a[axes[0]] - sizes.larger(-offset, 0), a[axes[1]] - sizes.larger(offset, 0)
    return (*sizes.without(a, axes), sizes.larger(sizes.smaller(rows, columns), 0))


def _diag(v: Shape, k: Any = 0) -> Shape:
    return diagonal(v, k) if len(ranked(v, 1, 2)) == 2 else (v[0] + sizes.larger(k, -k),) * 2


def _windows(x: Shape, window_shape: Any, axis: Any = None) -> Shape:
    window = sizes.as_shape(window_shape)
    for index, size in zip(
        sizes.as_tuple(range(len(x)) if axis is None else axis), window, strict=True
    ):
        x = replaced(x, index, at_least(along(x, index), size) - size + 1)
    return (*x, *window)


def _rotated(m: Shape, k: int = 1, axes: Any = (0, 1)) -> Shape:
    return _swapped(m, *axes) if k % 2 else ranked(m, 2)


def _register_conversions() -> None:
    row(
        "numpy: array",
        "$object dtype copy order subok ndmin",
        lambda object, ndmin=0: padded(object, ndmin),
    )
    row("numpy: asarray asanyarray asarray_chkfinite", "$a dtype order copy", lambda a: a)
    row("numpy: ascontiguousarray asfortranarray", "$a dtype", lambda a: padded(a, 1))
    row("numpy: require", "$a dtype requirements", lambda a: a)
    row("numpy ndarray: copy", "$a order subok", lambda a: a)
    row("numpy ndarray: astype", "$a dtype order casting subok copy", lambda a: a)
    row("ndarray: byteswap", "$a inplace", lambda a: a)
    row(
        "numpy: bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 "
        "longdouble complex64 complex128 longlong ulonglong; ml_dtypes: bfloat16",
        "$value",
        lambda value=(): value,
    )
    rule("ndarray: view", lambda a, dtype=None: as_meta(a) if dtype is None else _view(a, dtype))


def _register_axes() -> None:
    rule("numpy: reshape", _reshape)
    rule("ndarray: reshape", _reshape_method)
    rule("numpy ndarray: squeeze", _squeeze)
    rule("ndarray: T", lambda a: _like(a, shape_of(a)[::-1]))
    rule("ndarray: mT", lambda a: _like(a, _swapped(ranked(shape_of(a), 2))))
    row("numpy ndarray: ravel; ndarray: flatten", "$a order", lambda a: (count(a),))
    row("numpy: transpose permute_dims", "$a axes", _transposed)
    row(
        "ndarray: transpose",
        "$a axes...",
        lambda a, axes: _transposed(a, axes[0] if len(axes) == 1 else axes or None),
    )
    row("numpy ndarray: swapaxes", "$a axis1 axis2", _swapped)
    row("numpy numpy.linalg: matrix_transpose", "$a", lambda a: _swapped(ranked(a, 2)))
    row("numpy: moveaxis", "$a source destination", _moved)
    row("numpy: rollaxis", "$a axis start", _rolled_axis)
    row("numpy: expand_dims", "$a axis", _expanded)
    for rank in (1, 2, 3):
        row(f"numpy: atleast_{rank}d", "$arys...", functools.partial(_each_with_rank, rank))
    row(
        "numpy: broadcast_to",
        "$array #shape subok",
        lambda array, shape: sizes.fit(array, sizes.as_shape(shape)),
    )
    row("numpy: broadcast_arrays", "$args... subok", lambda args: sizes.broadcast(*args))
    row("numpy: flip fliplr flipud", "$m axis", lambda m: m)
    row("numpy: roll", "$a #shift axis", lambda a: a)
    row("numpy: rot90", "$m k axes", _rotated)
    row("numpy: tril triu", "$m #k", lambda m: m * 2 if len(m) == 1 else m)
    row("numpy ndarray: diagonal", "$a #offset axis1 axis2", diagonal)
    row("numpy.linalg: diagonal", "$a #offset", lambda a, offset=0: diagonal(a, offset, -2, -1))
    row("numpy: diag", "$v #k", _diag)
    row("numpy: diagflat", "$v #k", lambda v, k=0: _diag((count(v),), k))
    row("numpy.lib.stride_tricks: sliding_window_view", "$x #window_shape axis writeable", _windows)


def _register_joins() -> None:
    join = functools.partial(row, joins=True)
    join("numpy: concatenate concat", "@arrays axis out dtype casting", joined)
    join("numpy: stack", "@arrays axis out dtype casting", _stacked)
    join("numpy: hstack", "@tup dtype casting", _side_by_side)
    join("numpy: vstack", "@tup dtype casting", lambda tup: joined([padded(s, 2) for s in tup]))
    join("numpy: dstack", "@tup", lambda tup: joined([_with_rank(3, s) for s in tup], 2))
    join("numpy: column_stack", "@tup", _as_columns)
    row(
        "numpy: append",
        "$arr $values axis",
        lambda arr, values, axis=None: joined([arr, values], axis),
    )
    rule("numpy: block", _block)
    rule("numpy: split", _split)
    rule("numpy: array_split", functools.partial(_split, is_even=False))
    for name, axis, least in (("vsplit", 0, 2), ("hsplit", 1, 1), ("dsplit", 2, 3)):
        rule(f"numpy: {name}", functools.partial(_split_along, axis, least))
    rule("numpy: unstack", _unstack)
    row("numpy: tile", "$A #reps", _tiled)
    row("numpy: resize", "$a #new_shape", _resized)
    row(
        "numpy: pad",
        "$array #pad_width mode constant_values end_values stat_length reflect_type",
        _padded,
    )


def register_rules() -> None:
    _register_conversions()
    _register_axes()
    _register_joins()
