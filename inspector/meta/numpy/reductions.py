"""Rules for functions that reduce, accumulate, sort or take differences along axes."""

from __future__ import annotations

from typing import Any

from inspector.meta.numpy import sizes
from inspector.meta.numpy.rows import row
from inspector.meta.numpy.sizes import Shape, along, at_least, axes_of, refuse, replaced


def reduced(a: Shape, axis: Any = None, keepdims: Any = False, where: Shape = ()) -> Shape:
    if not a and axis in (0, -1):
        return a
    return sizes.without(sizes.fit(where, a), axes_of(axis, len(a)), keepdims)


def reduced_nonempty(
    a: Shape, axis: Any = None, keepdims: Any = False, where: Shape = (), initial: Any = None
) -> Shape:
    for index in axes_of(axis, len(a)) if a and initial is None else ():
        at_least(a[index], 1, "it has no result for an empty axis")
    return reduced(a, axis, keepdims, where)


def _averaged(
    a: Shape, axis: Any = None, weights: Shape | None = None, keepdims: Any = False
) -> Shape:
    if weights is not None:
        is_whole = len(weights) == len(a) and (
            axis is None or all(map(sizes.may_equal, a, weights))
        )
        sizes.same_shape(weights, a if is_whole else tuple(a[i] for i in axes_of(axis, len(a))))
    return reduced(a, axis, keepdims)


def _quantiles(a: Shape, q: Shape, axis: Any = None, keepdims: Any = False) -> Shape:
    return (*q, *reduced(a, axis, keepdims))


def _accumulated(a: Shape, axis: Any = None, include_initial: bool = False) -> Shape:
    a, axis = sizes.flat_unless(a, axis)
    return replaced(a, axis, a[axis] + include_initial)


def _sorted(a: Shape, axis: Any = -1) -> Shape:
    return sizes.flat_unless(a, axis)[0]


def _partitioned(a: Shape, kth: Any, axis: Any = -1) -> Shape:
    a, axis = sizes.flat_unless(a, axis)
    for k in sizes.as_tuple(kth) if 0 not in a else ():
        at_least(a[axis], sizes.larger(k + 1, -k), f"kth={k} is out of bounds")
    return a


def _differences(
    a: Shape, n: Any = 1, axis: Any = -1, prepend: Shape | None = None, append: Shape | None = None
) -> Shape:
    size = along(a, axis)
    extras = [extra for extra in (prepend, append) if extra is not None]
    if n == 0 or (extras and n < 1):
        return a
    for extra in extras:
        if extra:
            sizes.same_shape(replaced(a, axis, 1), replaced(extra, axis, 1))
        size += along(extra, axis) if extra else 1
    return replaced(a, axis, sizes.larger(size - at_least(n, 0), 0))


def _gradient(f: Shape, spacing: list[Shape], axis: Any = None, edge_order: int = 1) -> Shape:
    lengths = [at_least(f[index], edge_order + 1) for index in axes_of(axis, len(f))]
    for length, coordinates in zip(lengths, spacing, strict=False):
        sizes.same_shape((length,), coordinates or (length,))
    return f


def _integrated(y: Shape, x: Shape | None = None, axis: Any = -1) -> Shape:
    if x is not None:
        sizes.same_shape(x, (along(y, axis),) if len(x) == 1 else y)
    return replaced(y, axis)


def _variables(shape: Shape, rowvar: bool) -> tuple[Any, Any]:
    """How many variables there are, and how many observations of each."""
    if len(sizes.ranked(shape, 1, 2)) == 1:
        return 1, shape[0]
    if not rowvar and shape[0] < 2:
        refuse("NumPy's versions differ on a single row")
    return (shape[0], shape[1]) if rowvar else (shape[1], shape[0])


def _flat_differences(
    ary: Shape, to_end: Shape | None = None, to_begin: Shape | None = None
) -> Shape:
    ends = (sizes.count(end) for end in (to_begin, to_end) if end is not None)
    return (sum(ends, sizes.larger(sizes.count(ary) - 1, 0)),)


def _covariance(m: Shape, y: Shape | None = None, rowvar: bool = True) -> Shape:
    count, observations = _variables(m, rowvar)
    if y is not None:
        more, others = _variables(y, rowvar)
        count, observations = count + more, sizes.same(observations, others)
    return (count, count) if count >= 2 else refuse("a single variable gives a scalar")


def _log_sum(a: Shape, axis: Any = None, b: Shape = (), keepdims: Any = False) -> Shape:
    return reduced(sizes.broadcast(a, b) or (1,), axis, keepdims)


def register_rules() -> None:
    row(
        "numpy ndarray: sum prod; numpy: nansum nanprod",
        "$a axis dtype out keepdims initial $where",
        reduced,
    )
    row("numpy ndarray: mean; numpy: nanmean", "$a axis dtype out keepdims $where", reduced)
    row(
        "numpy ndarray: std var; numpy: nanstd nanvar",
        "$a axis dtype out ddof keepdims $where $mean correction",
        reduced,
    )
    row("numpy ndarray: any all", "$a axis out keepdims $where", reduced)
    row(
        "numpy ndarray: max min; numpy: amax amin nanmax nanmin",
        "$a axis out keepdims %initial $where",
        reduced_nonempty,
    )
    row(
        "numpy ndarray: argmax argmin; numpy: nanargmax nanargmin ptp",
        "$a axis out keepdims",
        reduced_nonempty,
    )
    row("numpy: count_nonzero", "$a axis keepdims", reduced)
    row("numpy: median nanmedian", "$a axis out overwrite_input keepdims", reduced, least=1)
    row("numpy: average", "$a axis $weights returned keepdims", _averaged)
    row(
        "numpy: quantile percentile nanquantile nanpercentile",
        "$a $q axis out overwrite_input method keepdims",
        _quantiles,
        least=1,
    )
    row(
        "numpy ndarray: cumsum cumprod; numpy: nancumsum nancumprod cumulative_sum cumulative_prod",
        "$a axis dtype out include_initial",
        _accumulated,
    )
    row("numpy ndarray: sort argsort", "$a axis kind order stable descending", _sorted)
    row("numpy: sort_complex", "$a", lambda a: a)
    row(
        "numpy ndarray: partition argpartition",
        "$a #kth axis kind order",
        _partitioned,
        instead={"kth": 0},
    )
    row("numpy: lexsort", "$keys axis", lambda keys: keys[1:])
    row("numpy: diff", "$a #n axis $prepend $append", _differences)
    row("numpy: ediff1d", "$ary $to_end $to_begin", _flat_differences)
    row("numpy: gradient", "$f $spacing... axis edge_order", _gradient, extent=3)
    row("numpy: trapezoid", "$y $x dx axis", _integrated)
    row("numpy: cov", "$m $y rowvar bias ddof $fweights $aweights dtype", _covariance, extent=2)
    row(
        "numpy: corrcoef",
        "$x $y rowvar dtype",
        lambda x, y=None, rowvar=True: _covariance(x, y, rowvar),
        extent=2,
    )
    row("scipy.special: logsumexp", "$a axis $b keepdims return_sign", _log_sum, least=1)
