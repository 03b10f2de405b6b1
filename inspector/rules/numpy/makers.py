"""Rules for the functions that make or convert arrays."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.dimensions import JAX_DIMENSION
from inspector.rules.arrays.numpy_values import as_array, cast, require_finite
from inspector.rules.numpy.rows import FINITE, RAISES, REAL, Given, dtype_of, row, rule, unfused
from inspector.rules.registry import Target, register

_SCALARS = """
    bool float16 float32 float64 complex64 complex128 int8 int16 int32 int64
    uint8 uint16 uint32 uint64
"""
# On whole numbers JAX's are exact, and they take the symbolic sizes of an export.
_COUNTING: dict[Any, Any] = {np.arange: jnp.arange, np.eye: jnp.eye, np.identity: jnp.identity}


def _constant(target: Target, *args: Any, **kwargs: Any) -> Any:
    sizes = [*args, *(value for key, value in kwargs.items() if key != "dtype")]
    is_symbolic = JAX_DIMENSION in map(type, sizes)
    if is_symbolic and target.function in _COUNTING and {*map(type, sizes)} <= {int, JAX_DIMENSION}:
        return _COUNTING[target.function](*args, **kwargs)
    return target.function(*args, **kwargs)


def _convert(target: Target, a: Any) -> Any:
    return a.reshape(target.shape)


def _checked_finite(target: Target, a: Any) -> Any:
    require_finite(target, a)
    return a


def _full(target: Target, *_: Any, fill_value: Any, **__: Any) -> Any:
    return jnp.broadcast_to(cast(target, fill_value, target.dtype), target.shape)


def spaced(start: Any, stop: Any, num: int, endpoint: bool = True) -> Any:
    """`np.linspace` along a new first axis, with the same roundings."""
    start, stop = jnp.broadcast_arrays(start, stop)
    steps = max(num - 1 if endpoint else num, 1)
    counts = jnp.arange(num, dtype=start.dtype).reshape((-1,) + (1,) * start.ndim)
    step = (stop - start) / steps
    offsets = jnp.where((step == 0).any(), counts / steps * (stop - start), counts * step)
    points = unfused(offsets) + start
    return points.at[-1].set(stop) if endpoint and num > 1 else points


def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    axis: int = 0,
) -> Any:
    points = jnp.moveaxis(spaced(start, stop, num, endpoint), 0, axis)
    return (points, (stop - start) / (num - endpoint)) if retstep else points


def _logspace(start: Any, stop: Any, base: Any = 10.0, **options: Any) -> Any:
    return base ** _linspace(start, stop, **options)


def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, axis: int = 0) -> Any:
    sign = jnp.sign(start)
    points = sign * 10.0 ** spaced(jnp.log10(start * sign), jnp.log10(stop * sign), num, endpoint)
    points = points.at[:1].set(start)
    return jnp.moveaxis(points.at[-1].set(stop) if endpoint and num > 1 else points, 0, axis)


def _has_float_points(given: Given) -> bool:
    is_float = given.get("dtype") is None or np.dtype(given["dtype"]).kind == "f"
    return is_float and not np.ndim(given.get("base", 10))


def _frequencies(function: Any, target: Target, *, n: int, d: Any = 1.0) -> Any:
    target.require(d != 0 if isinstance(d, jax.Array) else np.True_)
    return np.rint(function(n) * n) * (1.0 / (n * d))


def _by_shape(function: Any, arr: Any, **options: Any) -> Any:
    return function(np.broadcast_to(0, arr.shape), **options)


def _unless_constant(function: Any, target: Target, *args: Any, **kwargs: Any) -> Any:
    """NumPy's own result is exact to the last bit."""
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((args, kwargs))):
        floats = [as_array(end).astype(np.float64) for end in args]
        return function(*floats, **{k: v for k, v in kwargs.items() if k != "dtype"})
    return target.function(*args, **kwargs)


def register_rules() -> None:
    partial = functools.partial
    register("numpy.constant", _constant, None)

    rule("numpy: array", "&object -dtype ; -copy -order -subok -ndmin", _convert)
    rule("numpy: asarray asanyarray", "&a -dtype -order ; -copy", _convert)
    rule("numpy: ascontiguousarray asfortranarray", "&a -dtype", _convert)
    rule("numpy: asarray_chkfinite", "&a -dtype", _checked_finite, RAISES)
    rule("numpy: astype", "&x -dtype ; -copy", _convert)
    rule(
        "ndarray: astype",
        "&a -dtype -order -casting -subok -copy",
        _convert,
        when=lambda given: given.get("casting") != "same_value",
    )
    rule(f"numpy: {_SCALARS}", "&x", _convert)
    rule("numpy ndarray: copy", "&a -order", _convert)

    like = "-dtype -order -subok -shape"
    for name, value in (("zeros", 0), ("empty", 0), ("ones", 1)):
        rule(f"numpy: {name}", "-shape -dtype -order", partial(_full, fill_value=value))
        rule(f"numpy: {name}_like", f"%a {like}", partial(_full, fill_value=value))
    rule("numpy: full", "-shape %fill_value -dtype -order", _full)
    rule(
        "numpy: full_like",
        f"%a %fill_value {like}",
        lambda target, a, fill_value: _full(target, fill_value=fill_value),
    )

    for name, function, options in (
        ("linspace", _linspace, "retstep dtype axis"),
        ("logspace", _logspace, "%base dtype axis"),
        ("geomspace", _geomspace, "dtype axis"),
    ):
        rule(
            f"numpy: {name}",
            f"%start %stop num endpoint {options}",
            partial(_unless_constant, function),
            REAL | FINITE | RAISES if name == "geomspace" else REAL | FINITE,
            _has_float_points,
        )
    for name in ("fftfreq", "rfftfreq"):
        rule(
            f"numpy.fft scipy.fft: {name}",
            "n ^d",
            partial(_frequencies, getattr(np.fft, name)),
            REAL | RAISES,
            lambda given: dtype_of(given.get("d", 1.0)).itemsize == 8,
        )
    for name in ("diag", "tril", "triu"):
        function = getattr(np, f"{name}_indices_from")
        row(f"numpy: {name}_indices_from", "$arr k", function=partial(_by_shape, function))
    row("numpy: meshgrid", "$xi... ; indexing sparse -copy")
