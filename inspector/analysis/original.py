"""A whole program run by the original libraries."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from inspector.errors import InspectorError
from inspector.interpreter import Interpreter
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.runtime.running.evaluation import Native


class Lifetimes(Interpreter):
    """Finds, for each symbol, the number of the last step that names it."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0

    def step(self, statement: Statement) -> None:
        node = statement._node
        self.steps += 1
        for symbol in (*node.symbols(), *node.outputs):
            self.values[symbol.id] = self.steps


class Original(Native):
    """Skips what cannot run, and lets go of each value after its last use unless it is `kept`."""

    def __init__(self, ir: StatementIR, inputs: dict[int, Any], kept: Collection[int]) -> None:
        super().__init__(dict(inputs))
        self._ir, self._kept = ir, kept
        self._steps = 0
        self.failure: tuple[Statement, InspectorError] | None = None
        """The statement that raised, or the guard that failed. Nothing runs after it."""
        lifetimes = Lifetimes()
        lifetimes.run(ir._top())
        self._last_steps = lifetimes.values

    def compute(self) -> None:
        self.run(self._ir._top())

    def step(self, statement: Statement) -> None:
        node = statement._node
        self._steps += 1
        is_pin = node.is_guard and node.operation.name == "unchanged"
        can_run = node.place != "nowhere" and all(s.id in self.values for s in node.symbols())
        if can_run and not is_pin and self.failure is None:
            try:
                super().step(statement)
            except InspectorError as error:
                self.failure = statement, error
            else:
                self.observe(statement, [self.read(symbol) for symbol in node.outputs])
        for symbol in (*node.symbols(), *node.outputs):
            if self._last_steps[symbol.id] == self._steps and symbol.id not in self._kept:
                self.forget(symbol.id)

    def observe(self, statement: Statement, results: Sequence[Any]) -> None:
        """Sees each statement that ran, while its operands are still there."""

    def forget(self, symbol_id: int) -> None:
        self.values.pop(symbol_id, None)
