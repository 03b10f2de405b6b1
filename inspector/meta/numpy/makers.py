"""Rules for functions that make arrays from sizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import sizes
from inspector.meta.numpy.rows import row, rule
from inspector.meta.numpy.sizes import UNKNOWN, Shape, as_shape, count, larger, refuse
from inspector.meta.numpy.values import array, as_meta, is_known, probe, shape_of, size_of, tiny


def _range_length(start: Any, stop: Any, step: Any) -> Any:
    given = (start, stop, step)
    if any(shape_of(value) or as_meta(value).dtype.kind not in "biuf" for value in given):
        refuse("its bounds are not real numbers")
    if any(type(value) is MetaInfo for value in given):
        return UNKNOWN
    sizes.require(step != 0, "its step is zero")
    if is_known(given):
        return max(math.ceil((stop - start) / step), 0)
    if any(is_known(value) and value != int(value) for value in given):
        refuse("it takes fractional steps over a symbolic size")
    start, stop, step = (int(value) if is_known(value) else value for value in given)
    return sizes.steps(stop - start, step) if step > 0 else sizes.steps(start - stop, -step)


def _arange(start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> MetaInfo:
    start, stop = (0, start) if stop is None else (start, stop)
    given = (start, stop, 1 if step is None else step)
    length = _range_length(*given)
    if dtype is None:
        dtype = probe(np.arange, *(np.ones((), as_meta(value).dtype)[()] for value in given)).dtype
    return array((length,), dtype)


def _spaced(
    start: Shape, stop: Shape, num: Any = 50, retstep: bool = False, axis: int = 0
) -> Shape | list[Shape]:
    ends = sizes.broadcast(start, stop)
    index = sizes.axis_of(axis, len(ends) + 1)
    shape = (*ends[:index], *as_shape(num), *ends[index:])
    if retstep and num < 2:
        refuse("it has no step")
    return [shape, ends] if retstep else shape


def _like(a: Shape, shape: Any = None) -> Shape:
    return a if shape is None else as_shape(shape)


def _matrix(N: Any, M: Any = None) -> Shape:  # noqa: N803 - NumPy's names
    return as_shape((N, N if M is None else M))


def _sparse(shape: Shape) -> list[Shape]:
    return [sizes.replaced((1,) * len(shape), axis, size) for axis, size in enumerate(shape)]


def _indices(dimensions: Any, sparse: bool = False) -> Shape | list[Shape]:
    return _sparse(as_shape(dimensions)) if sparse else (len(dimensions), *as_shape(dimensions))


def _mesh(xi: list[Shape], sparse: bool = False, indexing: str = "xy") -> list[Shape]:
    whole = tuple(map(count, xi))
    shapes = _sparse(whole) if sparse else [whole] * len(xi)
    return [(*s[1::-1], *s[2:]) for s in shapes] if indexing == "xy" else shapes


def _open_mesh(args: list[Any]) -> list[Shape]:
    if any(as_meta(indices).dtype == bool for indices in args):
        refuse("it is given masks")
    return _sparse(tuple(sizes.ranked(shape_of(indices), 1, None)[0] for indices in args))


def _lower_triangle(n: Any, k: Any = 0, m: Any = None) -> Any:
    """How many elements are on or below a diagonal."""

    def triangle(side: Any) -> Any:
        side = larger(side, 0)
        return side * (side + 1) // 2

    m = n if m is None else m
    return triangle(n + k) - triangle(k) - triangle(n + k - m) + triangle(k - m)


def _upper_triangle(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _lower_triangle(n if m is None else m, -k, n)


def _sliced_range(part: Any) -> MetaInfo:
    """What a slice stands for in `mgrid` or `r_`. An imaginary step is a number of points."""
    if type(part.step) is complex:
        return array((int(abs(part.step)),), float)
    return _arange(0 if part.start is None else part.start, part.stop, part.step)


def _grid(index: Any, *, sparse: bool) -> Any:
    parts = index if type(index) is tuple else (index,)
    if any(type(part) is not slice or part.stop is None for part in parts):
        refuse("its ranges are not slices with an end")
    ranges = list(map(_sliced_range, parts))
    if type(index) is not tuple:
        return ranges[0]
    dtype, shape = np.result_type(*(r.dtype for r in ranges)), tuple(shape_of(r)[0] for r in ranges)
    if sparse:
        return tuple(array(part, dtype) for part in _sparse(shape))
    return array((len(shape), *shape), dtype)


def _concatenator(index: Any, *, columns: bool) -> MetaInfo:
    parts = index if type(index) is tuple else (index,)
    if any(isinstance(part, str) for part in parts):
        refuse("it has a directive")
    items = [_sliced_range(part) if type(part) is slice else part for part in parts]
    shapes = [shape_of(item) or (1,) for item in items]
    shapes = [(*shape, 1) if columns and len(shape) == 1 else shape for shape in shapes]
    axis = -1 if columns else 0
    common = sizes.same_shape(*(sizes.replaced(shape, axis, 1) for shape in shapes))
    dtype = probe((np.c_ if columns else np.r_).__getitem__, tuple(map(tiny, items))).dtype
    return array(sizes.replaced(common, axis, sum(shape[axis] for shape in shapes)), dtype)


_SUBSCRIPTED: dict[int, Callable[[Any], Any]] = {
    id(np.mgrid): functools.partial(_grid, sparse=False),
    id(np.ogrid): functools.partial(_grid, sparse=True),
    id(np.r_): functools.partial(_concatenator, columns=False),
    id(np.c_): functools.partial(_concatenator, columns=True),
}


def subscripted(owner: Any) -> Callable[[Any], Any] | None:
    """The rule for one of NumPy's objects that make an array when they are subscripted."""
    return _SUBSCRIPTED.get(id(owner))


def _window(M: Any, beta: Any = None) -> MetaInfo:  # noqa: N803 - NumPy's name
    return array((larger(size_of(M), 0),), float)


def register_rules() -> None:
    row("numpy: zeros ones empty", "#shape dtype order", lambda shape: _like((), shape))
    row(
        "numpy: full",
        "#shape $fill_value dtype order",
        lambda shape, fill_value: sizes.fit_value(fill_value, as_shape(shape)),
    )
    row("numpy: zeros_like ones_like empty_like", "$a dtype order subok #shape", _like)
    row(
        "numpy: full_like",
        "$a $fill_value dtype order subok #shape",
        lambda a, fill_value, shape=None: sizes.fit_value(fill_value, _like(a, shape)),
    )
    rule("numpy: arange", _arange)
    row("numpy: linspace", "$start $stop #num endpoint retstep dtype axis", _spaced, extent=2)
    row("numpy: logspace", "$start $stop #num endpoint base dtype axis", _spaced)
    row("numpy: geomspace", "$start $stop #num endpoint dtype axis", _spaced)
    row("numpy: eye tri", "#N #M #k dtype order", _matrix)
    row("numpy: identity", "#n dtype", lambda n: as_shape((n, n)))
    row(
        "numpy: vander",
        "$x #N increasing",
        lambda x, N=None: _matrix(sizes.ranked(x, 1, None)[0], N),  # noqa: N803
    )
    row("numpy: indices", "#dimensions dtype sparse", _indices)
    row("numpy: meshgrid", "$xi... copy sparse indexing", _mesh)
    row("numpy: ix_", "%args...", _open_mesh)
    row("numpy: diag_indices_from", "$arr", lambda arr: sizes.same_shape(*zip(arr)))
    row("numpy: diag_indices", "#n ndim", lambda n: (larger(n, 0),))
    row("numpy: tril_indices", "#n #k #m", lambda n, k=0, m=None: (_lower_triangle(n, k, m),))
    row("numpy: triu_indices", "#n #k #m", lambda n, k=0, m=None: (_upper_triangle(n, k, m),))
    row(
        "numpy: tril_indices_from",
        "$arr #k",
        lambda arr, k=0: (_lower_triangle(arr[0], k, arr[-1]),),
    )
    row(
        "numpy: triu_indices_from",
        "$arr #k",
        lambda arr, k=0: (_upper_triangle(arr[0], k, arr[-1]),),
    )
    rule("numpy: hanning hamming blackman bartlett kaiser", _window)
    row("numpy.fft scipy.fft: fftfreq", "#n d", lambda n: (sizes.at_least(n, 1),))
    row("numpy.fft scipy.fft: rfftfreq", "#n d", lambda n: (sizes.at_least(n, 1) // 2 + 1,))
