"""Statistics of one array, with a histogram and a slice that is small enough to draw."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import InputError
from inspector.ir.meta import MetaInfo

BINS = 32
MOST_CELLS = 48
"""Along each axis of a slice."""

Array = np.ndarray[Any, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Slice:
    """The last two axes at one index of the others."""

    index: tuple[int, ...]
    cells: Array
    """Of two axes. A cell that covers several elements has a NaN if any is, else the largest."""
    steps: tuple[int, int]
    """How many elements a cell covers along each axis."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The range and the moments are of the finite elements, and None without any.

    Complex elements count by their magnitude. `zeros`, `nans` and `infinities` are shares.
    """

    name: str
    meta: MetaInfo
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    zeros: float = 0.0
    nans: float = 0.0
    infinities: float = 0.0
    histogram: tuple[int, ...] = ()
    """Bins of equal width from `min` to `max`."""
    slice: Slice | None = None

    @property
    def range(self) -> str:
        """As in `0 to 3.5, 25% zeros, 1% NaN`."""
        parts = []
        if self.min is not None:
            parts.append(f"{self.min:.4g}" + f" to {self.max:.4g}" * (self.min != self.max))
        shares = {"zeros": self.zeros * (self.min != self.max), "NaN": self.nans}
        shares["infinite"] = self.infinities
        parts += [f"{percent(share)} {what}" for what, share in shares.items() if share]
        return ", ".join(parts) or "no numbers"

    def __str__(self) -> str:
        has_spread = self.min != self.max
        moments = f"; mean {self.mean:.4g}, std {self.std:.4g}" if has_spread else ""
        return f"{self.name} {self.meta}: {self.range}{moments}".lstrip()

    __repr__ = __str__


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0.995 <= share < 1:
        return ">99%"
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def summarize(name: str, value: Any, index: Sequence[int] | None = None) -> Summary:
    """Without an `index`, the slice is the first with a NaN or an infinity, if any has one."""
    meta, elements = MetaInfo.of(value), as_reals(value)
    if elements is None or not elements.size:
        return Summary(name, meta)
    summary, finite = extent(name, meta, elements)
    is_notable = np.isnan(elements) if summary.nans else np.isinf(elements)
    summary = dataclasses.replace(summary, slice=_slice(elements, index, is_notable))
    low, high = summary.min, summary.max
    if low is None or high is None:
        return summary
    # In units of the largest, no sum or square overflows.
    unit = max(abs(low), abs(high)) or 1.0
    scaled = np.divide(finite, unit, dtype=np.float64)
    width = high / unit - low / unit
    bins = (scaled - low / unit) / width * BINS if width else np.zeros(finite.size)
    counts = np.bincount(np.minimum(bins.astype(np.intp), BINS - 1))
    return dataclasses.replace(
        summary,
        mean=float(scaled.mean()) * unit,
        std=float(scaled.std()) * unit,
        histogram=tuple(counts.tolist()),
    )


def extent(name: str, meta: MetaInfo, elements: Array) -> tuple[Summary, Array]:
    """A summary with only the range and the shares, and the finite elements."""
    is_finite = np.isfinite(elements)
    finite = elements.ravel() if is_finite.all() else elements[is_finite]
    nans = np.count_nonzero(np.isnan(elements))
    summary = Summary(
        name,
        meta,
        min=float(finite.min()) if finite.size else None,
        max=float(finite.max()) if finite.size else None,
        zeros=float(finite.size - np.count_nonzero(finite)) / elements.size,
        nans=float(nans) / elements.size,
        infinities=float(elements.size - finite.size - nans) / elements.size,
    )
    return summary, finite


def as_numbers(value: Any) -> Array | None:
    """On the host, in a dtype that NumPy computes with. None for keys, text and objects."""
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.extended):
        return None
    if not isinstance(value, (jax.Array, np.ndarray, np.generic, int, float, complex)):
        return None
    array = np.asarray(value)
    if array.dtype.kind in "biufc" and array.dtype.isbuiltin == 1:
        return array
    is_number = jnp.issubdtype(array.dtype, np.number)
    return array.astype(np.float32) if is_number and array.dtype.kind != "m" else None


def as_reals(value: Any) -> Array | None:
    array = as_numbers(value)
    if array is None or array.dtype.kind != "c":
        return array
    with np.errstate(all="ignore"):
        return np.where(np.isnan(array), np.nan, np.abs(array))


def _slice(elements: Array, index: Sequence[int] | None, is_notable: Array) -> Slice:
    leading = elements.shape[:-2]
    if index is None:
        index = np.unravel_index(np.argmax(is_notable), elements.shape)[:-2]  # type: ignore[assignment]
    assert index is not None
    if len(index) != len(leading) or not all(
        -size <= i < size for i, size in zip(index, leading, strict=True)
    ):
        raise InputError(f"{tuple(index)} is no index of the leading axes, which are {leading}.")
    index = tuple(int(i) % size for i, size in zip(index, leading, strict=True))
    cells = np.atleast_2d(elements[index]).astype(np.float64)
    down, across = (math.ceil(size / MOST_CELLS) for size in cells.shape)
    for axis, step in enumerate((down, across)):
        starts = np.arange(0, cells.shape[axis], step)
        with np.errstate(invalid="ignore"):
            low, high = (end.reduceat(cells, starts, axis) for end in (np.minimum, np.maximum))
        cells = np.where(-low > high, low, high)
    return Slice(index, cells, (down, across))
