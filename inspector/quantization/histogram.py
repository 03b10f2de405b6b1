"""The magnitudes of any number of batches, in fixed memory."""

from __future__ import annotations

from typing import Any

import numpy as np

# The leading bits of a float32 are its bin, so that bins are 0.4% wide at every magnitude and
# one outlier costs the other values no resolution.
_DROPPED_BITS = 15
_BINS = 1 << (31 - _DROPPED_BITS)


class Magnitudes:
    def __init__(self) -> None:
        self.largest = 0.0
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, x: np.ndarray[Any, Any]) -> None:
        sizes = np.abs(x, dtype=np.float32).ravel()
        self._counts += np.bincount(sizes.view(np.int32) >> _DROPPED_BITS, minlength=_BINS)
        self.largest = max(self.largest, float(sizes.max()))

    def bins(self) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
        """The middle of each bin that is not empty, and its count."""
        filled = np.flatnonzero(self._counts).astype(np.int32)
        middles = ((filled << _DROPPED_BITS) + (1 << _DROPPED_BITS - 1)).view(np.float32)
        middles = np.where(filled, middles, 0).astype(np.float64)
        middles[-1] = self.largest
        return middles, self._counts[filled]

    def quantile(self, share: float) -> float:
        """Between two values it interpolates, as `np.quantile` does."""
        values, counts = self.bins()
        ends = np.cumsum(counts)
        rank, part = divmod(share * (ends[-1] - 1), 1)
        below, above = values[np.searchsorted(ends, [rank, min(rank + 1, ends[-1] - 1)], "right")]
        return float(below + part * (above - below))
