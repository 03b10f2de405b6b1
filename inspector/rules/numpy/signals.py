"""Rules for differences, Fourier transforms and convolutions."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.fft
import jax.scipy.signal
import numpy as np

from inspector.rules.numpy.rows import (
    FINITE,
    FINITE_IF_COMPLEX,
    FINITE_OPERANDS,
    NONEMPTY,
    RAISES,
    REAL,
    Function,
    Given,
    dtype_of,
    option,
    row,
    rule,
)
from inspector.rules.registry import Target


def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = np.lib.array_utils.normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    steps = spacings if len(spacings) == len(axes) else (spacings or (jnp.ones(()),)) * len(axes)
    slopes = [
        jnp.moveaxis(_slope(jnp.moveaxis(f, index, -1), step, edge_order), -1, index)
        for index, step in zip(axes, steps, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis. `spacing` is one distance, or the coordinates."""
    steps = jnp.diff(spacing) if spacing.ndim else jnp.full(f.shape[-1] - 1, spacing)
    steps = steps.astype(f.real.dtype)
    rises, before, after = jnp.diff(f) / steps, steps[:-1], steps[1:]
    if spacing.ndim:
        inner = (after * rises[..., :-1] + before * rises[..., 1:]) / (before + after)
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * spacing).astype(steps.dtype)
    first, last = rises[..., :1], rises[..., -1:]
    if edge_order == 2:
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return jnp.concatenate([first, inner, last], -1)


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = jnp.moveaxis(y, axis, -1)
    if x is not None:
        dx = jnp.diff(x if x.ndim == 1 else jnp.moveaxis(x, axis % y.ndim - y.ndim, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)


def _does_not_wrap(given: Given) -> bool:
    """NumPy adds and subtracts integers in their own dtype."""
    dtypes = [dtype_of(given[name]) for name in ("y", "x") if given.get(name) is not None]
    is_wide = all(dtype.kind in "fc" or dtype == np.int64 for dtype in dtypes)
    return is_wide and not np.ndim(given.get("dx", 1))


def _transform(name: str, a: Any, **options: Any) -> Any:
    return getattr(jnp.fft, name)(a.astype(np.result_type(a.dtype, np.float32)), **options)


def _has_few_axes(given: Given) -> bool:
    """XLA transforms up to three axes at once."""
    axes = given.get("axes") or given.get("s") or np.shape(given.get("a", given.get("x")))
    return 0 < len(axes) <= 3 and given.get("axes") != ()


def _convolution(function: Function, target: Target, a: Any, v: Any, **options: Any) -> Any:
    """JAX convolves only floats. They hold sums of integers exactly up to 2 ** 53."""
    if target.dtype.kind in "fc":
        return function(a, v, **options)
    a, v = a.astype(float), v.astype(float)
    target.require(abs(a).sum() * abs(v).max() < 2.0**53)
    return function(a, v, **options).astype(np.int64)


def _convolve_1d(function: Function, a: Any, v: Any, **options: Any) -> Any:
    return function(jnp.atleast_1d(a), jnp.atleast_1d(v), **options)


def _convolve_nd(name: str, in1: Any, in2: Any, mode: str = "full") -> Any:
    """SciPy's modes are all cut from the full result."""
    if name.startswith("correlate"):
        in2 = jnp.flip(in2).conj()
    if name in ("fftconvolve", "oaconvolve"):
        full = jax.scipy.signal.fftconvolve(in1, in2)
    else:
        large, small = (in1, in2) if in1.size >= in2.size else (in2, in1)
        padding = [(size - 1, size - 1) for size in small.shape]
        full = jax.lax.conv_general_dilated(
            large[None, None], jnp.flip(small)[None, None], (1,) * large.ndim, padding
        )[0, 0]
    if mode == "full":
        return full
    cuts = []
    for m, n in zip(in1.shape, in2.shape, strict=True):
        size = m if mode == "same" else abs(m - n) + 1
        start = (m + n - 1 - size + (name == "correlate2d")) // 2
        cuts.append(slice(start, start + size))
    return full[tuple(cuts)]


def _are_signals(given: Given) -> bool:
    shapes = [np.shape(given[name]) for name in ("in1", "in2")]
    is_cut_alike = given.get("mode") != "valid" or all(1 not in shape for shape in shapes)
    is_numeric = all(dtype_of(given[name]).itemsize >= 4 for name in ("in1", "in2"))
    return 0 < len(shapes[0]) <= 3 and is_cut_alike and is_numeric


def _are_real_if_valid(given: Given) -> bool:
    """In that mode SciPy may swap the operands, and then conjugates the other one."""
    is_complex = any(np.iscomplexobj(given[name]) for name in ("in1", "in2"))
    return _are_signals(given) and not (is_complex and given.get("mode") == "valid")


def _register_transforms() -> None:
    for name in "fft ifft rfft irfft hfft ihfft".split():  # noqa: SIM905
        function = functools.partial(_transform, name)
        row(f"numpy.fft: {name}", "~a n axis norm", NONEMPTY | FINITE, function)
        row(f"scipy.fft: {name}", "~x n axis norm ; -workers", NONEMPTY | FINITE, function)
        for many in () if "h" in name else (f"{name}2", f"{name}n"):
            function, traits = functools.partial(_transform, many), NONEMPTY | FINITE
            when = _has_few_axes if many.endswith("n") else None
            row(f"numpy.fft: {many}", "~a s axes norm", traits, function, when)
            row(f"scipy.fft: {many}", "~x s axes norm ; -workers", traits, function, when)
    for name in ("fftshift", "ifftshift"):
        row(f"numpy.fft scipy.fft: {name}", "$x axes", function=getattr(jnp.fft, name))


def register_rules() -> None:
    partial = functools.partial
    _register_transforms()
    row("numpy: diff", "&a n axis &prepend &append")
    row("numpy: ediff1d", "&ary &to_end &to_begin")
    row("numpy: gradient", "&f ^varargs... ; axis edge_order", FINITE, _gradient)
    row("numpy: trapezoid", "&y &x &dx axis", FINITE_IF_COMPLEX, _trapezoid, _does_not_wrap)
    row(
        "numpy: unwrap",
        "&p &discont axis ; &period",
        REAL | NONEMPTY | FINITE,
        when=lambda given: dtype_of(given["p"]).kind == "f",
    )
    modes = option("mode", "full", "same", "valid")
    for name in ("convolve", "correlate"):
        function = partial(_convolution, partial(_convolve_1d, getattr(jnp, name)))
        rule(f"numpy: {name}", "&a &v mode", function, NONEMPTY | FINITE, modes)
    for names, more in (
        ("convolve correlate", "-method"),
        ("convolve2d correlate2d fftconvolve oaconvolve", ""),
    ):
        for name in names.split():
            rule(
                f"scipy.signal: {name}",
                f"&in1 &in2 mode {more}",
                partial(_convolution, partial(_convolve_nd, name)),
                NONEMPTY | FINITE | FINITE_OPERANDS,
                _are_real_if_valid if name == "correlate2d" else _are_signals,
            )
    row(
        "scipy.signal: detrend",
        "&data axis type",
        REAL | NONEMPTY | FINITE | RAISES,
        jax.scipy.signal.detrend,
        option("type", "linear", "constant"),
    )
