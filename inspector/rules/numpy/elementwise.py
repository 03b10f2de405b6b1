"""Rules for the functions that work element by element and are no ufuncs."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.rules.arrays.numpy_values import as_array, cast, python_type
from inspector.rules.numpy import ufuncs
from inspector.rules.numpy.rows import (
    FINITE,
    FINITE_IF_COMPLEX,
    FINITE_OPERANDS,
    NONEMPTY,
    REAL,
    dtype_of,
    row,
    rule,
)
from inspector.rules.registry import Target


def _clip(target: Target, a: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    low, high = named.get("min", a_min), named.get("max", a_max)
    for bound, function in ((low, jnp.maximum), (high, jnp.minimum)):
        if type(bound) is int and a.dtype.kind in "iu":
            limits = np.iinfo(a.dtype)
            is_idle = bound <= limits.min if function is jnp.maximum else bound >= limits.max
        else:
            is_idle = bound is None
        a = a if is_idle else function(a, cast(target, bound, a.dtype))
    return jnp.broadcast_to(a, target.shape)


def round_to(target: Target, a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind == "c":
        return jax.lax.complex(*(round_to(target, part, decimals) for part in (a.real, a.imag)))
    if a.dtype.kind != "f":
        wide = a.astype(np.float64)
        return a if decimals >= 0 else cast(target, round_to(target, wide, decimals), a.dtype)
    if decimals == 0:
        return jnp.rint(a)
    scale = a.dtype.type(10.0 ** abs(decimals))
    return jnp.rint(a * scale) / scale if decimals > 0 else jnp.rint(a / scale) * scale


def _nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "c":
        fills = [None if fill is None else jnp.real(fill) for fill in (nan, posinf, neginf)]
        return jax.lax.complex(*(_nan_to_num(part, *fills) for part in (x.real, x.imag)))
    if x.dtype.kind != "f":
        return x
    limits = np.finfo(x.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return jnp.select([jnp.isnan(x), x == np.inf, x == -np.inf], [nan, high, low], x)


def _isclose(
    target: Target, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    if python_type(b) is None:
        b = as_array(b)
        b = b.astype(np.result_type(b.dtype, 1.0))
    elif python_type(b) is int:
        b = b * 1.0
    dtype = ufuncs.loop_dtypes("subtract", (a, b))[0]
    x, y = cast(target, a, dtype), cast(target, b, dtype)
    is_close = ((abs(x - y) <= atol + rtol * abs(y)) & jnp.isfinite(y)) | (x == y)
    return is_close | (jnp.isnan(x) & jnp.isnan(y)) if equal_nan else is_close


def _angle(target: Target, z: Any, deg: bool = False) -> Any:
    angle = jnp.arctan2(jnp.imag(z).astype(target.dtype), jnp.real(z).astype(target.dtype))
    return angle * (180 / np.pi) if deg else angle


def _polyval(target: Target, p: Any, x: Any) -> Any:
    def step(total: Any, coefficient: Any) -> tuple[Any, None]:
        return total * x + coefficient, None

    return jax.lax.scan(step, jnp.zeros(target.shape, target.dtype), p, unroll=16)[0]


def _polyadd(a1: Any, a2: Any, sign: int = 1) -> Any:
    size = max(a1.size, a2.size)
    a1, a2 = (jnp.pad(a.ravel(), (size - a.size, 0)) for a in (a1, a2))
    return a1 + a2 if sign > 0 else a1 - a2


def _polyder(p: Any, m: int = 1) -> Any:
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1).astype(p.dtype)
    return p


def _packbits(a: Any, **options: Any) -> Any:
    return jnp.packbits(jnp.atleast_1d(a != 0), **options)


def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:  # noqa: N803
    columns = len(x) if N is None else N
    powers = jnp.cumprod(jnp.where(np.arange(columns) > 0, x[:, None], 1), axis=1)
    return powers if increasing else powers[:, ::-1]


def register_rules() -> None:
    rule("numpy: clip", "&a %a_min %a_max out ; %min %max", _clip, REAL)
    rule("ndarray: clip", "&a %min %max out", _clip, REAL)
    rule(
        "numpy ndarray: round; numpy: around",
        "$a decimals out",
        round_to,
        when=lambda given: (
            given.get("out") is None or given["out"].dtype == dtype_of(given["a"]) != np.float16
        ),
    )
    row("numpy: fix", "&x out", REAL, jnp.trunc)
    row("numpy ndarray: real imag", "$val")
    row("ndarray: conj conjugate", "$a")
    row("numpy: iscomplex isreal", "$x")
    row("numpy: isposinf isneginf", "$x out")
    row("numpy: sinc", "&x", REAL | FINITE | FINITE_OPERANDS)
    row("numpy: i0", "&x", REAL | FINITE)
    rule("numpy: angle", "$z deg", _angle)
    row("numpy: nan_to_num", "$x -copy &nan &posinf &neginf", function=_nan_to_num)
    rule("numpy: isclose", "%a %b $rtol $atol equal_nan", _isclose, REAL)
    rule(
        "numpy: polyval",
        "&p &x",
        _polyval,
        NONEMPTY | FINITE_IF_COMPLEX,
        lambda given: np.ndim(given["p"]) == 1,
    )
    for name, sign in (("polyadd", 1), ("polysub", -1)):
        row(
            f"numpy: {name}",
            "&a1 &a2",
            function=lambda a1, a2, sign=sign: _polyadd(a1, a2, sign),
            when=lambda given: all(np.ndim(p) == 1 for p in given.values()),
        )
    row("numpy: polyder", "&p m", REAL, _polyder, lambda given: np.ndim(given["p"]) == 1)
    row("numpy: packbits", "$a axis bitorder", NONEMPTY, _packbits)
    row("numpy: unpackbits", "$a axis count bitorder", NONEMPTY, when=lambda g: np.ndim(g["a"]) > 0)
    row("numpy: vander", "&x N increasing", REAL, _vander)
