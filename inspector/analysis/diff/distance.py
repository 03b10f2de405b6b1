"""How far two values lie apart."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.analysis import rounding
from inspector.ir.meta import NUMBER_TYPES, is_array
from inspector.runtime.sharding import transfer

_BLOCK = 1 << 16


class Distance(NamedTuple):
    error: float
    """The largest absolute difference. It is infinite where only one side is finite."""
    magnitude: float
    """That of the largest finite element of either."""
    finer: float
    coarser: float
    """The epsilons of their dtypes; 0 for integers."""

    @property
    def relative(self) -> float:
        return self.error / self.magnitude if self.magnitude else self.error


def distance(old: Any, new: Any) -> Distance | None:
    """None unless both are numbers or arrays of them, of one shape."""
    a, b = _numbers(old), _numbers(new)
    if a is None or b is None or a.shape != b.shape:
        return None
    finer, coarser = sorted(map(rounding.epsilon, (a, b)))
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    error = magnitude = 0.0
    a, b = a.reshape(-1), b.reshape(-1)
    for start in range(0, a.size, _BLOCK):
        ours, theirs = a[start : start + _BLOCK], b[start : start + _BLOCK]
        own = _of_block(ours.astype(wide, copy=False), theirs.astype(wide, copy=False))
        # Integers past 2**53 may differ though their floats do not.
        is_hidden = not (coarser or own[0]) and bool((ours != theirs).any())
        error, magnitude = max(error, own[0], float(is_hidden)), max(magnitude, own[1])
    return Distance(error, magnitude, finer or coarser, coarser)


def _of_block(x: Any, y: Any) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        errors, sizes = np.abs(x - y), np.maximum(np.abs(x), np.abs(y))
    if math.isfinite(largest := float(sizes.max())):
        return float(errors.max()), largest
    finite = np.isfinite(sizes)
    agrees = (finite | (x == y) | (np.isnan(x) & np.isnan(y))).all()
    error = float(errors.max(initial=0.0, where=finite)) if agrees else math.inf
    return error, float(sizes.max(initial=0.0, where=finite))


def _numbers(value: Any) -> Any:
    if not (is_array(value) or type(value) in NUMBER_TYPES):
        return None
    if isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(transfer.local(value) if isinstance(value, jax.Array) else value)
    return array if array.dtype.kind in "biu" or rounding.is_inexact(array) else None
