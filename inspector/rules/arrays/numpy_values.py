"""NumPy's conversions, for values that JAX is tracing."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import is_tracer
from inspector.ir.tree import leaves_of
from inspector.rules.registry import Target

_SUPPORTED = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefdFD")
_PYTHON_TYPES: dict[str, type] = {"i": int, "f": float, "c": complex}
OUTER_PROMOTES_WEAKLY = np.add.outer(np.int8(1), 1).dtype == np.int8
"""Whether `ufunc.outer` takes a Python number as the ufunc does, which NumPy 2.6 does."""


class NoFaithfulRuleError(Exception):
    """A rule found, while compiling, that it cannot vouch for this case."""


def is_supported(dtype: Any) -> bool:
    return dtype in _SUPPORTED


def python_type(value: Any) -> type | None:
    """The type of a Python number, which NumPy promotes weakly. Traced ones are weakly typed."""
    if type(value) in (int, float, complex):
        return type(value)
    if is_tracer(value) and jax.typeof(value).weak_type:
        return _PYTHON_TYPES.get(value.dtype.kind)
    return None


def as_array(value: Any) -> Any:
    """`np.asarray`, also for nested lists of traced values."""
    if isinstance(value, jax.Array):
        return jax.lax.convert_element_type(value, value.dtype)
    if not any(isinstance(leaf, jax.Array) for leaf in leaves_of(value)):
        return jnp.asarray(np.asarray(value))
    parts = [as_array(part) for part in value]
    dtype = np.result_type(*(part.dtype for part in parts))
    return jnp.stack([part.astype(dtype) for part in parts])


def cast(target: Target, value: Any, dtype: Any) -> Any:
    """`astype`, vouching only for values that every platform converts alike."""
    dtype = np.dtype(dtype)
    if type(value) in (int, float, complex):
        return jnp.asarray(np.asarray(value, dtype))
    from_python = python_type(value) is not None or isinstance(value, (list, tuple))
    array = as_array(value)
    if array.dtype.kind == "c" and dtype.kind != "c":
        array = array != 0 if dtype.kind == "b" else array.real
    if dtype.kind in "iu" and array.dtype != dtype:
        limits = np.iinfo(dtype)
        if array.dtype.kind == "f":
            # These limits are powers of two, and so exact in 32 bits.
            wide = array.astype(np.result_type(array.dtype, np.float32))
            target.require((wide >= float(limits.min)) & (wide < float(limits.max + 1)))
        elif from_python and array.dtype.kind in "iu":
            own = np.iinfo(array.dtype)
            low, high = np.array([max(limits.min, own.min), min(limits.max, own.max)], array.dtype)
            target.require((array >= low) & (array <= high))
    return array.astype(dtype)


def require_finite(target: Target, *arrays: Any) -> None:
    for array in arrays:
        target.require(jnp.isfinite(array))
