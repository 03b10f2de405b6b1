"""When each value of a program is made and last read, found without unfolding its loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.runtime.planning.tables import Table, _Tabulation, rows_of


class _ValuesOnly(_Tabulation):
    """Constants have no lifetime, and those of a loaded trace cannot all be compared."""

    def _operand(self, stored: Any, spread: Any) -> Table | None:
        return super()._operand(stored, spread) if type(stored) is Symbol else None


class Lifetimes:
    """Times count the executions of leaves. Each table has an entry for each of `ids`."""

    def __init__(self, ir: StatementIR) -> None:
        tabulation = _ValuesOnly()
        tabulation.run(ir._top())
        self.rows = list(rows_of(tabulation.steps))
        self.steps = sum(len(row.clock) for row in self.rows)
        given = np.array([symbol.id for symbol in (*ir.inputs, *ir.params)], np.int64)
        self.outputs = np.array([symbol.id for symbol in ir.outputs], np.int64)
        uses = [(table, row.clock) for row in self.rows for table in (*row.reads(), *row.outputs)]
        self.ids: Table = np.unique(np.concatenate([given, self.outputs, *(t for t, _ in uses)]))
        self.last: Table = np.full(len(self.ids), -1)
        if uses:
            tables, clocks = map(np.concatenate, zip(*uses, strict=True))
            np.maximum.at(self.last, self.places(tables), clocks)

    def places(self, ids: Table) -> Table:
        return np.searchsorted(self.ids, ids)

    def outliving(self, start: int, stop: int, time: int) -> list[int]:
        """The ids in a range that are read at `time` or later."""
        first, end = self.places(np.array([start, stop]))
        found: list[int] = self.ids[first:end][self.last[first:end] >= time].tolist()
        return found
