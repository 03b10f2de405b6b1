"""The quanters that come with the package."""

from __future__ import annotations

import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import QuantizationError
from inspector.quantization.base import Axes, Quanter, Range, divided, step_of
from inspector.quantization.factories import quanter
from inspector.quantization.histogram import Magnitudes

_FP8_TYPES = {"e4m3": jnp.float8_e4m3fn, "e5m2": jnp.float8_e5m2}
_CLIPPING_RATIOS = 2.0 ** (-np.arange(48) / 8)


@quanter("AbsMax")
class AbsMax(Quanter):
    """Symmetric, up to the largest magnitude."""


@quanter("MinMax")
class MinMax(Quanter):
    """Unsigned integers with a zero point, from the least value to the greatest. Zero is exact."""

    @property
    def format(self) -> str:
        return f"uint{self.bits}"

    def range(self, x: Any, axes: Axes) -> Range:
        return x.min(axes, keepdims=True), x.max(axes, keepdims=True)

    def grid(self, low: Any, high: Any) -> tuple[Any, Any]:
        low, high = jnp.minimum(low, 0), jnp.maximum(high, 0)
        scale = step_of(high - low, self._largest)
        return scale, jnp.round(divided(-low, scale)).astype(jnp.uint8)

    def encode(self, x: Any, scale: Any, zero_point: Any) -> Any:
        steps = jnp.round(divided(x, scale)) + zero_point.astype(x.dtype)
        return jnp.clip(steps, 0, self._largest).astype(jnp.uint8)

    @property
    def _largest(self) -> float:
        return float(2**self.bits - 1)


@quanter("MovingAverage")
class MovingAverage(Quanter):
    """Symmetric, up to a moving average of each batch's largest magnitude.

    Each batch keeps `momentum` of the average before it. Without calibration it is `AbsMax`.
    """

    def __init__(self, bits: int = 8, momentum: float = 0.9) -> None:
        super().__init__(bits)
        if not isinstance(momentum, numbers.Real) or not 0 <= momentum < 1:
            raise QuantizationError(f"momentum must be from 0 to below 1, not {momentum!r}.")
        self.momentum: float = float(momentum)

    def observe(self, x: np.ndarray[Any, Any]) -> None:
        high = float(abs(x).max())
        if self._seen is not None:
            high = self.momentum * self._seen[1] + (1 - self.momentum) * high
        self._seen = -high, high


class _FromHistogram(Quanter):
    _magnitudes: Magnitudes | None = None

    def observe(self, x: np.ndarray[Any, Any]) -> None:
        self._magnitudes = self._magnitudes or Magnitudes()
        self._magnitudes.add(x)

    def observed(self) -> Range | None:
        if self._magnitudes is None:
            return None
        high = self._limit(self._magnitudes) or self._magnitudes.largest
        return -high, high

    def _limit(self, magnitudes: Magnitudes) -> float:
        raise NotImplementedError


@quanter("Percentile")
class Percentile(_FromHistogram):
    """Symmetric, up to a percentile of the magnitudes, or to the largest if that is zero."""

    def __init__(
        self,
        bits: int = 8,
        percentile: float = 99.99,
        *,
        per: str | None = None,
        group_size: int | None = None,
    ) -> None:
        super().__init__(bits, per=per, group_size=group_size)
        if not isinstance(percentile, numbers.Real) or not 50 <= percentile <= 100:
            raise QuantizationError(f"percentile must be from 50 to 100, not {percentile!r}.")
        self.percentile: float = float(percentile)

    def range(self, x: Any, axes: Axes) -> Range:
        count = math.prod(x.shape[axis] for axis in axes)
        rows = jnp.moveaxis(abs(x), axes, tuple(range(-len(axes), 0))).reshape(-1, count)
        below, share = divmod(self.percentile / 100 * (count - 1), 1)
        # Sorting it all would take XLA a minute for a large matrix.
        top = jax.lax.top_k(rows, count - int(below))[0]
        high = top[:, -1] + share * (top[:, -min(2, top.shape[1])] - top[:, -1])
        high = jnp.where(high > 0, high, top[:, 0])
        high = high.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])
        return -high, high

    def _limit(self, magnitudes: Magnitudes) -> float:
        return magnitudes.quantile(self.percentile / 100)


@quanter("MSE")
class MSE(_FromHistogram):
    """Symmetric, clipped where the squared error is least: at 1 to 1/60 of the largest value."""

    def range(self, x: Any, axes: Axes) -> Range:
        largest = abs(x).max(axes, keepdims=True)
        ratios = jnp.asarray(_CLIPPING_RATIOS, x.dtype)

        def error(ratio: Any) -> Any:
            scale = step_of(ratio * largest, self._largest)
            steps = abs(x) / scale
            missed = steps - jnp.minimum(jnp.round(steps), self._largest)
            return ((missed * ratio) ** 2).sum(axes, keepdims=True)

        high = ratios[jax.lax.map(error, ratios).argmin(0)] * largest
        return -high, high

    def _limit(self, magnitudes: Magnitudes) -> float:
        values, counts = magnitudes.bins()
        scales = _CLIPPING_RATIOS[:, None] * (magnitudes.largest or 1) / self._largest
        missed = values - np.minimum(np.round(values / scales), self._largest) * scales
        return float(_CLIPPING_RATIOS[np.argmin(missed**2 @ counts)] * magnitudes.largest)


@quanter("FP8")
class FP8(Quanter):
    """Floats of 8 bits, `"e4m3"` or `"e5m2"`, scaled so that the largest magnitude just fits."""

    def __init__(
        self, format: str = "e4m3", *, per: str | None = None, group_size: int | None = None
    ) -> None:
        super().__init__(8, per=per, group_size=group_size)
        if not isinstance(format, str) or format not in _FP8_TYPES:
            raise QuantizationError(f'format must be "e4m3" or "e5m2", not {format!r}.')
        self._dtype = np.dtype(_FP8_TYPES[format])

    @property
    def format(self) -> str:
        return str(self._dtype)

    def encode(self, x: Any, scale: Any, zero_point: Any) -> Any:
        values = jnp.clip(divided(x, scale), -self._largest, self._largest).astype(self._dtype)
        # XLA may drop a conversion to fewer bits that is followed by the one back.
        return jax.lax.optimization_barrier(values)  # type: ignore[no-untyped-call]

    @property
    def _largest(self) -> float:
        return float(jnp.finfo(self._dtype).max)  # type: ignore[no-untyped-call]
