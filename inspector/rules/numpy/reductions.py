"""Rules for sums, extremes and statistics."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.rules.numpy.rows import (
    FINITE,
    FINITE_IF_COMPLEX,
    NONEMPTY,
    RAISES,
    REAL,
    Function,
    Given,
    dtype_of,
    gives_floats,
    row,
    rule,
)
from inspector.rules.registry import Target


def along_last(a: Any, axis: Any) -> Any:
    """The array with the given axes, or all, merged into its last."""
    axes = np.lib.array_utils.normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [index for index in range(a.ndim) if index not in axes]
    shape = (*(a.shape[index] for index in kept), math.prod(a.shape[index] for index in axes))
    return a.transpose(*kept, *axes).reshape(shape)


def extreme(function: Function, a: Any, initial: Any = None, **options: Any) -> Any:
    """Some of XLA's reductions drop NaN."""
    result = function(a, initial=initial, **options)
    if a.dtype.kind != "f":
        return result
    has_nan = jnp.isnan(a).any(**options) | (initial is not None and jnp.isnan(initial))
    return jnp.where(has_nan, np.nan, result)


def _ptp(a: Any, **options: Any) -> Any:
    return extreme(jnp.max, a, **options) - jnp.min(a, **options)


def _position_among_numbers(function: Function, target: Target, a: Any, **options: Any) -> Any:
    position = function(a, **options)
    target.require(position >= 0)
    return position


def _spread(function: Function, target: Target, a: Any, **options: Any) -> Any:
    # `dtype` may widen it, and the result of a complex array is real.
    return function(a.astype(np.result_type(a.dtype, target.dtype)), **options)


def _average(target: Target, a: Any, **options: Any) -> Any:
    result = jnp.average(a, **options)
    if not options.get("returned"):
        return result
    return result[0], jnp.broadcast_to(result[1], target.shape)


def _cov(target: Target, m: Any, y: Any = None, **options: Any) -> Any:
    for name in ("fweights", "aweights"):
        if options.get(name) is not None:
            target.require(options[name] >= 0)
    return jnp.cov(m, y, **options).reshape(target.shape)


def _has_plain_rows(given: Given) -> bool:
    """NumPy's versions differ on a single row of observations."""
    shapes = [np.shape(given[name]) for name in ("m", "x", "y") if given.get(name) is not None]
    has_counts = given.get("fweights") is None or dtype_of(given["fweights"]).kind in "iu"
    return has_counts and all(shape and 1 not in shape for shape in shapes)


def _has_initial(given: Given) -> bool:
    """With `initial=None`, a sum of nothing raises."""
    return given.get("initial", 0) is not None


def _is_float_mean(given: Given) -> bool:
    is_narrowed = given.get("dtype") is not None and np.iscomplexobj(given["a"])
    return gives_floats(given) and not is_narrowed


def register_rules() -> None:
    partial = functools.partial
    total = "&a axis -dtype out keepdims &initial $where"
    row("numpy ndarray: sum; numpy: nansum", total, when=_has_initial)
    row("numpy ndarray: prod; numpy: nanprod", total, FINITE_IF_COMPLEX, when=_has_initial)
    row("numpy ndarray: cumsum; numpy: nancumsum", "&a axis -dtype out")
    row("numpy ndarray: cumprod; numpy: nancumprod", "&a axis -dtype out", FINITE_IF_COMPLEX)
    running = "&x ; axis -dtype out include_initial"
    row("numpy: cumulative_sum cumulative_prod", running, FINITE_IF_COMPLEX)
    row("numpy ndarray: any all", "$a axis out keepdims ; $where", REAL)
    row("numpy: count_nonzero", "$a axis ; keepdims")

    extremes = "&a axis out keepdims &initial $where"
    row("numpy ndarray: max; numpy: amax", extremes, REAL, partial(extreme, jnp.max))
    row("numpy ndarray: min; numpy: amin", extremes, REAL, partial(extreme, jnp.min))
    row("numpy: nanmax nanmin", "&a axis out keepdims", REAL)
    row("numpy: ptp", "&a axis out keepdims", REAL, _ptp)
    row("numpy ndarray: argmax argmin", "$a axis out ; keepdims", REAL)
    for name in ("nanargmax", "nanargmin"):
        position = partial(_position_among_numbers, getattr(jnp, name))
        rule(f"numpy: {name}", "$a axis out ; keepdims", position, REAL | RAISES)

    mean = "&a axis -dtype out keepdims ; $where"
    row("numpy ndarray: mean; numpy: nanmean", mean, FINITE_IF_COMPLEX, when=_is_float_mean)
    for name in ("var", "std", "nanvar", "nanstd"):
        rule(
            f"numpy: {name}" if "nan" in name else f"numpy ndarray: {name}",
            "~a axis -dtype out ddof keepdims ; $where",
            partial(_spread, getattr(jnp, name)),
            FINITE,
            _is_float_mean,
        )
    rule("numpy: average", "&a axis &weights returned ; keepdims", _average, FINITE | RAISES)
    rule(
        "numpy: cov",
        "&m &y rowvar bias ddof $fweights ^aweights ; -dtype",
        _cov,
        NONEMPTY | FINITE | RAISES,
        _has_plain_rows,
    )
    row("numpy: corrcoef", "&x &y rowvar ; -dtype", NONEMPTY | FINITE, when=_has_plain_rows)
