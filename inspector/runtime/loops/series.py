"""A number that differs from one iteration to the next, as a formula or as a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspector.runtime.planning.tables import Table

_SAMPLE = 64


class Series(NamedTuple):
    """`base` plus `slopes` times the counters of the loops around it, outermost first.

    Without slopes it is `table`, at the number of iterations so far in all executions.
    """

    table: Table
    base: int = 0
    slopes: tuple[int, ...] | None = None

    @classmethod
    def fit(cls, table: Table, counters: Sequence[Table]) -> Series:
        if table.dtype.kind != "i":
            return cls(table)
        at = np.r_[: min(len(table), _SAMPLE), np.linspace(0, len(table) - 1, _SAMPLE).astype(int)]
        steps = np.stack([counter[at] for counter in counters], axis=1)
        slopes = np.linalg.lstsq(steps, table[at] - float(table[0]))[0].round().astype(np.int64)
        fitted = table[0] + sum(map(np.multiply, slopes, counters))
        if not np.array_equal(fitted, table):
            return cls(table)
        return cls(table, int(table[0]), tuple(slopes.tolist()))
