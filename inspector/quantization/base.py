"""The steps of a quanter, each of which a subclass may replace."""

from __future__ import annotations

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import QuantizationError

Axes = tuple[int, ...]
Range = tuple[Any, Any]


class Quanter:
    """Rounds to signed integers, symmetrically about zero. Each operand of a site has its own.

    An activation with one scale gets it from calibration, through `observe` and `observed`. All
    other scales come from `range` whenever the program runs.
    """

    bits: int = 8
    per: str = "tensor"
    group_size: int | None = None
    _seen: Range | None = None

    def __init__(self, bits: int = 8, *, per: str | None = None, group_size: int | None = None):
        if not _is_whole(bits) or not 2 <= bits <= 8:
            raise QuantizationError(f"bits must be a whole number from 2 to 8, not {bits!r}.")
        if per not in (None, "tensor", "channel", "group"):
            raise QuantizationError(f'per must be "tensor", "channel" or "group", not {per!r}.')
        if group_size is not None and not (_is_whole(group_size) and group_size > 0):
            raise QuantizationError(f"group_size must be a positive integer, not {group_size!r}.")
        per = per or ("tensor" if group_size is None else "group")
        if (per == "group") != (group_size is not None):
            raise QuantizationError('group_size goes with per="group", and with nothing else.')
        self.bits, self.per, self.group_size = int(bits), per, group_size and int(group_size)

    @property
    def format(self) -> str:
        """The name of what `encode` gives."""
        return f"int{self.bits}"

    def range(self, x: Any, axes: Axes) -> Range:
        """The least and the greatest value to represent, over `axes`, which stay with size 1."""
        high = abs(x).max(axes, keepdims=True)
        return -high, high

    def observe(self, x: np.ndarray[Any, Any]) -> None:
        """Sees the activation each time that calibration computes it."""
        low, high = (np.asarray(end).item() for end in self.range(x, tuple(range(x.ndim))))
        before = self._seen or (low, high)
        self._seen = min(before[0], low), max(before[1], high)

    def observed(self) -> Range | None:
        """The range after calibration. With None, `range` finds one in each run."""
        return self._seen

    def grid(self, low: Any, high: Any) -> tuple[Any, Any]:
        """The scale and the zero point for a range. Without a zero point, that is None."""
        return step_of(jnp.maximum(-low, high), self._largest), None

    def encode(self, x: Any, scale: Any, zero_point: Any) -> Any:
        """The values to store. Halves round to even, and what is out of range saturates."""
        steps = jnp.round(divided(x, scale))
        return jnp.clip(steps, -self._largest, self._largest).astype(jnp.int8)

    def decode(self, values: Any, scale: Any, zero_point: Any) -> Any:
        """What the stored values stand for."""
        values = values.astype(scale.dtype)
        return (values if zero_point is None else values - zero_point.astype(scale.dtype)) * scale

    @property
    def _largest(self) -> float:
        return float(2 ** (self.bits - 1) - 1)


def step_of(width: Any, steps: float) -> Any:
    """An empty range, as of weights that are all zero, gets the scale 1."""
    scale = divided(width, jnp.asarray(steps, width.dtype))
    return jnp.where(scale > 0, scale, 1)


def divided(x: Any, divisor: Any) -> Any:
    # XLA would multiply by the reciprocal, and so round some halves the other way.
    return x / jax.lax.optimization_barrier(jnp.broadcast_to(divisor, x.shape))  # type: ignore[no-untyped-call]


def _is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
