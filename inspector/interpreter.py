"""The one walk over the IR. A pass is a subclass that overrides what it needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement


class Interpreter:
    """Runs statements in order, with one method for each kind.

    Groups run their bodies, and loops every iteration. A transform is one step, like a leaf:
    its body only describes it. Most passes override `apply` alone.
    """

    def __init__(self, values: dict[int, Any] | None = None) -> None:
        self.values = {} if values is None else values

    def run(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            getattr(self, statement.kind)(statement)

    def api(self, statement: Statement) -> None:
        self.step(statement)

    def method(self, statement: Statement) -> None:
        self.step(statement)

    def host(self, statement: Statement) -> None:
        self.step(statement)

    def transform(self, statement: Statement) -> None:
        self.step(statement)

    def call(self, statement: Statement) -> None:
        self.run(statement._children(unroll=True))

    def layer(self, statement: Statement) -> None:
        self.call(statement)

    def loop(self, statement: Statement) -> None:
        self.run(statement._children(unroll=True))

    def step(self, statement: Statement) -> None:
        outputs = self.apply(statement)
        for symbol, value in zip(statement._node.outputs, outputs, strict=True):
            self.values[symbol.id] = value

    def read(self, symbol: Symbol) -> Any:
        return self.values[symbol.id]

    def apply(self, statement: Statement) -> Sequence[Any]:
        """Return a value for each output of the statement."""
        raise NotImplementedError
