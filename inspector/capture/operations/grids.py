"""`np.fromfunction`, which only calls a function of the user's on `np.indices`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.call import Call
from inspector.capture.operations.operators import operator_operation
from inspector.capture.operations.pending import Followed
from inspector.capture.operations.recorded import Recorded
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir.meta import is_ndarray
from inspector.ir.nodes import Operation
from inspector.rules.effects import Callee, Effect

_INDICES = Callee(
    Operation("numpy.indices", "function", np.indices), "numpy.indices", Effect.COMPUTES
)
_ROW = Callee(operator_operation("getitem"), "ndarray.getitem", Effect.COMPUTES)


class OnGrid(Followed):
    def __init__(self, provenance: Provenance, call: Call) -> None:
        super().__init__(provenance, call.span, ())
        self._grid: list[Operand] = [call.args[1], call.kwargs.get("dtype", Operand(float))]

    @staticmethod
    def fits(call: Call) -> bool:
        return len(call.args) == 2 and call.kwargs.keys() <= {"dtype"}

    def given(self, values: Sequence[Any]) -> None:
        """The function has been entered, with the rows of the grid."""
        arguments, self._grid = self._grid, []
        rows = [row for value in values for row in (value if type(value) is tuple else [value])]
        grid = rows[0].base if arguments and rows and is_ndarray(rows[0]) else None
        if grid is None or grid in self._provenance.tracked:
            return
        self._record(_INDICES, arguments, grid)
        for axis, row in enumerate(rows[: len(grid)]):
            self._record(_ROW, [Operand(grid), Operand(axis)], row)

    def _record(self, callee: Callee, operands: list[Operand], result: Any) -> None:
        Recorded(callee, Arguments(self._provenance, self._span, operands, {})).finish(result)
