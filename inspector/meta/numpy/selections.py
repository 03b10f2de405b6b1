"""Rules for functions whose results have a size that may depend on the data."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import indexing, sizes
from inspector.meta.numpy.rows import Row, row, rule
from inspector.meta.numpy.sizes import UNKNOWN, Shape, count, flat_unless, refuse, replaced
from inspector.meta.numpy.values import as_meta, is_known, is_number, shape_of, size_of
from inspector.rules.registry import expand, lookup_meta, register_meta

_ALSO_IN_JAX = (
    "jax.numpy: nonzero flatnonzero argwhere where unique unique_values unique_counts "
    "unique_inverse unique_all extract compress bincount repeat delete trim_zeros union1d "
    "intersect1d setdiff1d setxor1d; jax.Array: nonzero compress repeat"
)
_WHERE = Row(
    "$condition $x $y",
    lambda condition, x=None, y=None: (UNKNOWN,) if x is None else sizes.broadcast(condition, x, y),
)


def _unique(
    ar: Shape,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
) -> Shape | list[Shape]:
    found = (UNKNOWN,) if axis is None else replaced(ar, axis, UNKNOWN)
    inverse = ar if axis is None else (sizes.along(ar, axis),)
    extras = [(UNKNOWN,)] * return_index + [inverse] * return_inverse + [(UNKNOWN,)] * return_counts
    return [found, *extras] if extras else found


def _compressed(condition: Any, a: Shape, axis: Any = None) -> Shape:
    sizes.ranked(shape_of(condition), 1, None)
    return replaced(*flat_unless(a, axis), indexing.true_count(condition))


def _repeated(a: Shape, repeats: Any, axis: Any = None) -> Shape:
    a, axis = flat_unless(a, axis)
    given = sizes.fit(shape_of(repeats), (a[axis],)) and shape_of(repeats)
    if type(repeats) is MetaInfo:
        return replaced(a, axis, UNKNOWN)
    times = sizes.as_shape(size_of(repeats))
    return replaced(a, axis, count((a[axis], *times)) if count(given) == 1 else sum(times))


def _deleted(arr: Shape, obj: Any, axis: Any = None) -> Shape:
    arr, axis = flat_unless(arr, axis)
    size, kind = arr[axis], indexing.kind_of(obj)
    (gone, *_) = indexing.indexed((size,), list(obj) if type(obj) is tuple else obj) or (1,)
    if kind == "integers" and count(shape_of(obj)) not in (0, 1):
        # An index that is repeated deletes one element.
        indices = np.ravel(obj) if is_known(obj) else None
        if indices is not None and type(size) is int:
            indices = indices % size
        is_certain = indices is not None and (indices.min() >= 0 or indices.max() < 0)
        gone = len(np.unique(indices)) if indices is not None and is_certain else UNKNOWN
    elif kind == "integers":
        gone = count(shape_of(obj))
    return replaced(arr, axis, size - gone)


def _inserted(arr: Shape, obj: Any, values: Shape, axis: Any = None) -> Shape:
    arr, axis = flat_unless(arr, axis)
    kind = indexing.kind_of(obj)
    if kind not in ("integer", "integers"):
        refuse("its positions are not integers")
    for position in sizes.as_tuple(size_of(obj)) if type(obj) is not MetaInfo else ():
        if position is not UNKNOWN and not -arr[axis] <= position <= arr[axis]:
            raise IndexError(f"the index {position} is out of bounds")
    added = count(shape_of(obj))
    if kind == "integer" or (values and added < 2):
        values = sizes.padded(values, len(arr))
        if kind == "integer":
            values = (*values[1 : axis + 1], values[0], *values[axis + 1 :])
        added = values[axis]
    sizes.fit_value(values, replaced(arr, axis, added))
    return replaced(arr, axis, arr[axis] + added)


def _bincount(x: Shape, weights: Shape | None = None) -> Shape:
    sizes.same_shape(sizes.ranked(x, 1, None), weights or x)
    if weights and x[0] is not UNKNOWN and x[0] < 1:
        refuse("the dtype of no weights is a special case")
    return (UNKNOWN,)


def _bin_count(bins: Any) -> Any:
    if isinstance(bins, str):
        return UNKNOWN
    edges = sizes.ranked(shape_of(bins), 0, 1)
    return sizes.larger(edges[0] - 1, 0) if edges else sizes.at_least(size_of(bins), 1)


def _histogram(a: Shape, bins: Any = 10, weights: Shape | None = None) -> list[Shape]:
    sizes.same_shape(a, a if weights is None else weights)
    return [(_bin_count(bins),), shape_of(bins) or (_bin_count(bins) + 1,)]


def _histogram2d(x: Shape, y: Shape, bins: Any = 10, weights: Shape | None = None) -> list[Shape]:
    sizes.same_shape(x, y, weights or x)
    is_pair = isinstance(bins, (tuple, list)) and len(bins) == 2
    if not is_pair and any(size < 3 for size in shape_of(bins)):
        refuse("its bins are ambiguous")
    m, n = map(_bin_count, bins if is_pair else (bins, bins))
    return [(m, n), (m + 1,), (n + 1,)]


def _with_few_bins(found: Row, function: Any, position: int, *args: Any, **kwargs: Any) -> Any:
    """The number of bins has no say in the dtypes, but their edges have."""

    def few(bins: Any) -> Any:
        if position == 2 and isinstance(bins, (tuple, list)) and len(bins) == 2:
            return [few(part) for part in bins]
        is_count = isinstance(bins, str) or not shape_of(bins)
        return 1 if is_count else np.arange(3).astype(as_meta(bins).dtype)

    bins = args[position] if len(args) > position else kwargs.get("bins", 10)
    instead = {"bins": few(bins), "range": None}
    return dataclasses.replace(found, instead=instead)(function, *args, **kwargs)


def _in_jax(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """JAX gives NumPy's shapes, but promotes in its own way and may have no 64-bit types."""
    last = name.rpartition(".")[2]
    given = [*args, *kwargs.values()]
    if last == "where" and len(given) > 1:
        refuse("JAX can infer it")
    numpys = lookup_meta(f"{'ndarray' if name.startswith('jax.Array') else 'numpy'}.{last}")
    assert numpys is not None
    result = numpys(*args, **kwargs)
    weights = kwargs.get("weights", args[1] if len(args) > 1 else None)
    if last == "bincount" and weights is not None:
        return _for_jax(result, as_meta(weights).dtype)
    if last.endswith("1d") and type(result) is MetaInfo and last != "setdiff1d":
        dtypes = [as_meta(part).dtype for part in given[:2] if not is_number(part)]
        return _for_jax(result, jax.numpy.result_type(*dtypes))
    if type(result) is MetaInfo:
        return _for_jax(result, result.dtype)
    parts = (_for_jax(part, part.dtype) for part in result)
    return getattr(type(result), "_make", tuple)(parts)


def _for_jax(meta: MetaInfo, dtype: Any) -> MetaInfo:
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    return MetaInfo(meta.shape, dtype, not MetaInfo((), dtype).is_floating)


def register_rules() -> None:
    rule("numpy: where", functools.partial(_WHERE, np.where))
    row("numpy ndarray: nonzero", "$a", lambda a: sizes.ranked(a, 1) and (UNKNOWN,))
    row("numpy: flatnonzero", "$a", lambda: (UNKNOWN,))
    row("numpy: argwhere", "$a", lambda a: (UNKNOWN, len(a)))
    row(
        "numpy: unique",
        "$ar return_index return_inverse return_counts axis equal_nan sorted",
        _unique,
    )
    row("numpy: unique_values unique_counts", "$x", lambda: (UNKNOWN,))
    row("numpy: unique_inverse", "$x", lambda x: _unique(x, False, True))
    row("numpy: unique_all", "$x", lambda x: _unique(x, True, True, True))
    row("numpy: union1d setdiff1d setxor1d", "$ar1 $ar2 assume_unique", lambda: (UNKNOWN,))
    row("numpy: intersect1d", "$ar1 $ar2 assume_unique return_indices", lambda: (UNKNOWN,))
    row("numpy: extract", "$condition $arr", lambda: (UNKNOWN,))
    row("numpy: compress", "%condition $a axis", _compressed)
    row("ndarray: compress", "$a %condition axis", _compressed)
    row(
        "numpy: trim_zeros",
        "%filt trim",
        lambda filt: (UNKNOWN,) * len(filt.shape) if hasattr(filt, "shape") else refuse("a list"),
    )
    row("numpy ndarray: repeat", "$a %repeats axis", _repeated)
    row("numpy: delete", "$arr %obj axis", _deleted, instead={"obj": 0})
    row("numpy: insert", "$arr %obj $values axis", _inserted, instead={"obj": 0})
    row("numpy: bincount", "$x $weights #minlength", _bincount)
    histograms = (
        (np.histogram, 1, Row("$a %bins range density $weights", _histogram)),
        (np.histogram2d, 2, Row("$x $y %bins range density $weights", _histogram2d)),
        (
            np.histogram_bin_edges,
            1,
            Row("$a %bins range $weights", lambda a, bins=10: _histogram(a, bins)[1]),
        ),
    )
    for function, position, found in histograms:
        rule(
            f"numpy: {function.__name__}",
            functools.partial(_with_few_bins, found, function, position),
        )
    for name in expand(_ALSO_IN_JAX):
        register_meta(name, functools.partial(_in_jax, name))
