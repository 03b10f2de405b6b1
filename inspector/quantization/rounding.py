"""A quanter at work on one operand: the function of a `quantize` statement."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import QuantizationError
from inspector.ir.meta import MetaInfo
from inspector.quantization.base import Axes, Quanter, Range
from inspector.quantization.factories import Factory


class Encoded(NamedTuple):
    values: Any
    scale: Any
    zero_point: Any


class Scheme:
    """One operand's instance of a quanter, and what calibration has taught it."""

    def __init__(self, factory: Factory, role: str, site: str) -> None:
        self.factory, self.role, self.site = factory, role, site
        self.quanter = factory.make()
        self.has_steps = isinstance(self.quanter, Quanter)
        """Else it is a plain callable."""
        self.range: Range | None = None
        self._has_observed = False

    @property
    def observes(self) -> bool:
        """The rows of an activation change with the batch, so only one scale can be calibrated."""
        if self.has_steps:
            return self.role == "activation" and self.quanter.per == "tensor"
        return hasattr(self.quanter, "observe")

    def observe(self, x: np.ndarray[Any, Any]) -> None:
        self._has_observed = True
        self.quanter.observe(x)

    def settle(self) -> bool:
        """Ends calibration. False if that has seen nothing but zeros, or nothing at all."""
        if not (self.has_steps and self.observes):
            return self._has_observed or not self.observes
        found = self.quanter.observed() if self._has_observed else None
        self.range = found if found is not None and any(found) else None
        return self._has_observed and (found is None or self.range is not None)

    @property
    def likeness(self) -> Hashable:
        """Equal for those that round alike."""
        return self if self.observes else self.factory

    def __str__(self) -> str:
        if not self.has_steps:
            return repr(self.factory)
        grains = {"channel": " per channel", "group": f" per {self.quanter.group_size}"}
        return f"{self.quanter.format}{grains.get(self.quanter.per, '')}"


@dataclasses.dataclass(frozen=True, repr=False)
class Rounding:
    """`axes` are those that the product sums over. Groups lie along the last of them."""

    scheme: Scheme
    axes: Axes

    def __repr__(self) -> str:
        return str(self.scheme)

    def __call__(self, x: Any) -> Any:
        if not x.size:
            return x
        fixed, quanter = jax.lax.stop_gradient(x), self.scheme.quanter
        if self.scheme.has_steps:
            encoded = self._encoded(fixed)
            # Integers cannot hold a NaN, which must not vanish.
            rounded = jnp.where(jnp.isnan(fixed), fixed, quanter.decode(*encoded).reshape(x.shape))
        else:
            rounded = jnp.asarray(quanter(fixed))
        if rounded.shape != x.shape:
            raise QuantizationError(f"it turned {MetaInfo.of(x)} into {MetaInfo.of(rounded)}.")
        return straight_through(x, rounded.astype(x.dtype))

    def encode(self, x: Any) -> Encoded:
        """A scale has the rank of `x`, with one entry for each group along the grouped axis."""
        values, *grid = self._encoded(x)
        shape = self._scale_shape(x.shape)
        scale, zero_point = (None if part is None else part.reshape(shape) for part in grid)
        return Encoded(values.reshape(x.shape), scale, zero_point)

    def _encoded(self, x: Any) -> Encoded:
        quanter, axes = self.scheme.quanter, self.axes
        x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        if quanter.per == "group":
            axis, size = axes[-1], quanter.group_size
            x = x.reshape(*x.shape[:axis], x.shape[axis] // size, size, *x.shape[axis + 1 :])
            axes = (axis + 1,)
        elif quanter.per == "tensor":
            axes = tuple(range(x.ndim))
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        ends = self.scheme.range or quanter.range(x, axes)
        grid = quanter.grid(*(jnp.broadcast_to(jnp.asarray(end, x.dtype), shape) for end in ends))
        return Encoded(quanter.encode(x, *grid), *grid)

    def _scale_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        quanter = self.scheme.quanter
        if quanter.per == "group":
            axis = self.axes[-1]
            return (*shape[:axis], shape[axis] // quanter.group_size, *shape[axis + 1 :])
        is_whole = quanter.per == "tensor"
        return tuple(1 if is_whole or axis in self.axes else n for axis, n in enumerate(shape))

    def check(self, meta: MetaInfo) -> None:
        """Raises an error that names the site, where compiling would bury it."""
        scheme, size = self.scheme, meta.shape[self.axes[-1]]
        subject = f"{scheme.factory!r} cannot round the {scheme.role} {meta} of {scheme.site}"
        if scheme.has_steps and size % (scheme.quanter.group_size or 1):
            fitting = [n for n in range(2, min(size, 256) + 1) if size % n == 0][-5:] or [size]
            raise QuantizationError(
                f"{subject}: the group size does not divide the {size} elements that the product "
                f"sums over. Some that do: {', '.join(map(str, fitting))}. "
                f"To leave the site out, add paths={{{scheme.site!r}: None}}."
            )
        try:
            with jax.enable_x64(meta.dtype.itemsize == 8):
                jax.eval_shape(self.__call__, meta.to_struct())
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise QuantizationError(f"{subject}: {cause}") from error

    def stored_bytes(self, meta: MetaInfo) -> int:
        """With the values packed, each scale in float32 and each zero point in a byte."""
        bits = getattr(self.scheme.quanter, "bits", 8 * meta.dtype.itemsize)
        packed = math.ceil(math.prod(meta.shape) * bits / 8)
        if not self.scheme.has_steps or not packed:
            return int(packed)
        with jax.enable_x64(meta.dtype.itemsize == 8):
            _, scale, zero_point = jax.eval_shape(self.encode, meta.to_struct())
        return int(packed + scale.size * (4 + (zero_point is not None)))


@jax.custom_jvp
def straight_through(x: Any, rounded: Any) -> Any:
    return rounded


@straight_through.defjvp
def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
    return straight_through(*primals), tangents[0]


def quantize(x: Any, rounding: Rounding) -> Any:
    return rounding(jnp.asarray(x))


@functools.cache
def for_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a statement that was NumPy's, which keeps its 64 bits and gives NumPy's arrays."""

    def call(*operands: Any) -> Any:
        with jax.enable_x64(True):
            return jax.tree.map(_as_numpy, function(*operands))

    return call


def _as_numpy(array: Any) -> Any:
    return array if isinstance(array, jax.core.Tracer) else np.array(array)[()]
