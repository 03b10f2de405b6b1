"""Which elements of a value are not finite."""

from __future__ import annotations

import cmath
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.analysis.values.summary import Array, as_numbers, as_reals, extent
from inspector.ir.meta import MetaInfo

FINITE, NAN, INFINITE = 0, 1, 2
# Most functions are defined there, and it cancels with few constants.
_STAND_IN = 0.4375


def is_inexact(value: Any) -> bool:
    """It takes abstract values too."""
    dtype = getattr(value, "dtype", None)
    if dtype is None:
        return isinstance(value, (float, complex))
    return isinstance(dtype, np.dtype) and bool(jnp.issubdtype(dtype, np.inexact))


def is_finite(value: Any) -> bool:
    if isinstance(value, (float, complex)):
        return cmath.isfinite(value)
    if not isinstance(value, (jax.Array, np.ndarray, np.generic)) or not is_inexact(value):
        return True
    if isinstance(value, jax.Array) and next(iter(value.devices())).platform != "cpu":
        with jax.enable_x64(True):
            return bool(_is_finite_on_device(value))
    return bool(np.isfinite(np.asarray(value)).all())


@jax.jit
def _is_finite_on_device(array: Any) -> Any:
    return jnp.isfinite(array).all()


def kinds(value: Any) -> Array:
    """`FINITE`, `NAN` or `INFINITE` for each element."""
    array = as_numbers(value)
    if array is None or array.dtype.kind not in "fc":
        return np.zeros(getattr(value, "shape", ()), np.int8)
    return np.asarray(~np.isfinite(array) * np.int8(INFINITE) - np.isnan(array), np.int8)


def healed(value: Any, where: Array | None = None) -> Any:
    """With an ordinary number at those elements, or by default at all that are not finite."""
    if isinstance(value, jax.Array):
        with jax.enable_x64(True):
            return _healed(value, where)
    array = np.array(value)
    array[~np.isfinite(array) if where is None else where] = _STAND_IN
    return array if isinstance(value, np.ndarray) else type(value)(array[()])


@jax.jit
def _healed(array: Any, where: Any) -> Any:
    return jnp.where(~jnp.isfinite(array) if where is None else where, _STAND_IN, array)


def range_of(value: Any) -> str:
    """As in `0 to 3.5, 25% zeros, 1% NaN`."""
    array = as_reals(value)
    if array is None or not array.size:
        return "no elements" if array is not None else "no numbers"
    return extent("", MetaInfo.of(value), array)[0].range
