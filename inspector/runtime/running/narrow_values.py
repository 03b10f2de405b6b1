"""Narrow NumPy's arrays before they travel, which halves the transfer."""

from __future__ import annotations

from typing import Any

import numpy as np

from inspector.rules.mixed.narrowing import NARROWER
from inspector.runtime.running.host import Values


class NarrowValues(Values):
    """What a compiled part sees of `values`, which keeps the originals for the host."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def __getitem__(self, symbol_id: int) -> Any:
        value = self._values[symbol_id]
        if not isinstance(value, (np.ndarray, np.generic)) or value.dtype not in NARROWER:
            return value
        try:
            with np.errstate(all="ignore", over="raise"):
                return np.asarray(value).astype(NARROWER[value.dtype])
        except FloatingPointError:
            raise OverflowError("a number is too large for 32 bits") from None

    def __setitem__(self, symbol_id: int, value: Any) -> None:
        self._values[symbol_id] = value
