"""Rules for sorting, searching, quantiles and histograms."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.rules.arrays.numpy_values import as_array, require_finite
from inspector.rules.numpy.makers import spaced
from inspector.rules.numpy.reductions import along_last
from inspector.rules.numpy.rows import (
    FINITE,
    NONEMPTY,
    RAISES,
    REAL,
    Given,
    dtype_of,
    in_common,
    row,
    rule,
)
from inspector.rules.registry import Target

_PICKS = {"lower": jnp.floor, "higher": jnp.ceil, "nearest": jnp.rint}


def _sort(target: Target, a: Any, axis: int | None = -1) -> Any:
    if a.dtype.kind == "c":
        target.require(~jnp.isnan(a))
    return jnp.sort(a, axis=axis)


def _argsort(
    target: Target, a: Any, axis: int | None = -1, kind: Any = None, stable: Any = None
) -> Any:
    a, axis = (a.ravel(), 0) if axis is None or not a.ndim else (a, axis)
    order = jnp.argsort(a, axis=axis, stable=True)
    if not stable and (kind or "quick")[0].lower() not in "sm":
        # NumPy's order of equal elements depends on the processor.
        ordered = jnp.moveaxis(jnp.take_along_axis(a, order, axis), axis, 0)
        target.require((ordered[1:] != ordered[:-1]) & ~jnp.isnan(ordered[:-1]))
    return order


def _lexsort(keys: Any, axis: int = -1) -> Any:
    return jnp.lexsort([as_array(key) for key in keys], axis=axis)


def _searchsorted(target: Target, a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    if sorter is not None:
        target.require((sorter >= 0) & (sorter < len(a)))
        a = a[sorter]
    a, v = in_common(a, v)
    # In an unsorted array, the answer depends on the steps of the search.
    target.require((a[1:] >= a[:-1]) | jnp.isnan(a[1:]))
    return jnp.searchsorted(a, v, side=side)


def _digitize(target: Target, x: Any, bins: Any, right: bool = False) -> Any:
    rises = bins[-1] >= bins[0]
    target.require(~jnp.isnan(bins))
    found = _searchsorted(
        target, jnp.where(rises, bins, bins[::-1]), x, "left" if right else "right"
    )
    return jnp.where(rises, found, len(bins) - found)


def _isin(element: Any, test_elements: Any, invert: bool = False) -> Any:
    element, tests = in_common(element, test_elements.ravel())
    if len(tests) <= 64:
        return (element[..., None] == tests).any(-1) != invert
    tests = jnp.sort(tests)
    return (
        tests[jnp.minimum(jnp.searchsorted(tests, element), len(tests) - 1)] == element
    ) != invert


def _compares_exactly(given: Given) -> bool:
    kinds = {dtype_of(given[name]).kind for name in ("element", "test_elements")}
    return kinds != {"i", "u"}


def _interp(target: Target, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    target.require(xp[1:] > xp[:-1])
    require_finite(target, xp, fp)
    start = jnp.clip(jnp.searchsorted(xp, x, side="right") - 1, 0, len(xp) - 2)
    slope = (fp[start + 1] - fp[start]) / (xp[start + 1] - xp[start])
    inside = jnp.where(x == xp[-1], fp[-1], slope * (x - xp[start]) + fp[start])
    outside = [fp[0] if left is None else left, fp[-1] if right is None else right]
    return jnp.select([x < xp[0], x > xp[-1]], outside, inside)


def _quantile(
    target: Target,
    a: Any,
    q: Any,
    axis: Any = None,
    method: str = "linear",
    *,
    whole: float,
    skips_nan: bool,
) -> Any:
    q = q.reshape(-1) / whole
    target.require((q >= 0) & (q <= 1))
    rows = jnp.sort(along_last(a, axis), axis=-1)
    last = (~jnp.isnan(rows)).sum(-1, keepdims=True) - 1
    position = jnp.maximum(last, 0) * q

    def at(index: Any) -> Any:
        return jnp.take_along_axis(rows, jnp.minimum(index.astype(int), jnp.maximum(last, 0)), -1)

    if method in _PICKS:
        result = at(_PICKS[method](position))
    elif method == "median":
        low, high = at(jnp.floor(position)), at(jnp.ceil(position))
        result = jnp.where(last % 2 == 0, low, (low + high) / 2)
    else:
        below = jnp.floor(position)
        low, high = at(below), at(below + 1)
        share = position - below if method == "linear" else (position > below) / 2
        require_finite(target, jnp.nan_to_num(low, posinf=np.inf, neginf=np.inf))
        require_finite(target, jnp.nan_to_num(high, posinf=np.inf, neginf=np.inf))
        result = low + (high - low) * share
    if not skips_nan and a.dtype.kind == "f":
        result = jnp.where(jnp.isnan(rows[..., -1:]), np.nan, result)
    return jnp.moveaxis(result, -1, 0).reshape(target.shape)


def _is_known_method(given: Given) -> bool:
    """A pick turns on the last bit of the position, which NumPy may compute in the data's dtype."""
    method, dtypes = given.get("method", "linear"), [dtype_of(given[name]) for name in "aq"]
    is_wide = all(dtype.itemsize == 8 for dtype in dtypes)
    return dtypes[0].kind != "b" and (
        (method == "linear" and (dtypes[0].kind == "f" or dtypes[0].itemsize >= 4))
        or (is_wide and method in (*_PICKS, "midpoint"))
    )


def _bin_edges(target: Target, a: Any, bins: Any = 10, range: Any = None, **_: Any) -> Any:
    if np.ndim(bins):
        edges = as_array(bins)
        target.require(edges[1:] >= edges[:-1])
        return edges
    low, high = (a.min(), a.max()) if range is None else range
    require_finite(target, a if range is None else range)
    target.require(low <= high)
    margin = (low == high) * 0.5
    edges = spaced(low - margin, high + margin, bins + 1)
    target.require(edges[1:] > edges[:-1])
    return edges


def _histogram(
    target: Target, a: Any, weights: Any = None, density: Any = None, **options: Any
) -> Any:
    edges = _bin_edges(target, a, **options)
    values, bounds = in_common(a.ravel(), edges)
    count = len(edges) - 1
    slots = jnp.where(values == bounds[-1], count, jnp.searchsorted(bounds, values, side="right"))
    amounts = jnp.ones(a.size, int) if weights is None else weights.ravel()
    require_finite(target, amounts)
    totals = jnp.zeros(count + 2, amounts.dtype).at[slots].add(amounts)[1:-1]
    return totals / jnp.diff(edges).astype(float) / totals.sum() if density else totals, edges


def _has_wide_edges(given: Given) -> bool:
    data = [given[name] for name in ("a", "range", "weights") if given.get(name) is not None]
    return not isinstance(given.get("bins"), str) and all(dtype_of(x).itemsize == 8 for x in data)


def register_rules() -> None:
    partial = functools.partial
    rule("numpy ndarray: sort", "$a axis -kind ; -stable", _sort)
    rule("numpy: sort_complex", "&a", _sort)
    rule("numpy ndarray: argsort", "$a axis kind ; stable", _argsort, REAL)
    row("numpy: lexsort", "%keys axis", REAL | NONEMPTY, _lexsort, lambda g: np.ndim(g["keys"]) > 1)
    rule("numpy ndarray: searchsorted", "$a $v side $sorter", _searchsorted, REAL | NONEMPTY)
    rule("numpy: digitize", "$x $bins right", _digitize, REAL | NONEMPTY | RAISES)
    row("numpy: isin", "$element $test_elements ; invert", REAL, _isin, _compares_exactly)
    rule(
        "numpy: interp",
        "^x ^xp ^fp ^left ^right",
        _interp,
        REAL,
        lambda given: np.size(given["xp"]) > 1,
    )
    for prefix in ("", "nan"):
        quantile = partial(_quantile, skips_nan=bool(prefix))
        median = partial(quantile, q=np.array(0.5), method="median", whole=1)
        rule(f"numpy: {prefix}median", "&a axis out ; -keepdims", median, REAL | NONEMPTY)
        for name, whole in (("quantile", 1), ("percentile", 100)):
            rule(
                f"numpy: {prefix}{name}",
                "&a ^q axis out ; method -keepdims",
                partial(quantile, whole=whole),
                REAL | NONEMPTY | RAISES,
                _is_known_method,
            )
    traits = REAL | NONEMPTY | RAISES | FINITE
    for name, function, more in (
        ("histogram", _histogram, "density $weights"),
        ("histogram_bin_edges", _bin_edges, ""),
    ):
        rule(f"numpy: {name}", f"$a bins ^range {more}", function, traits, _has_wide_edges)
        rule(
            f"numpy: {name}/edges",
            f"$a $bins ^range {more}",
            lambda target, a, bins, function=function, **rest: function(
                target, a, bins=bins, **rest
            ),
            traits,
            lambda given: _has_wide_edges(given) and np.ndim(given.get("bins", 10)) == 1,
        )
