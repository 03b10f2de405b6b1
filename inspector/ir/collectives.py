"""What devices send to each other in a sharded program."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from inspector.ir.statement import Statement, select

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR


@dataclasses.dataclass(frozen=True)
class Traffic:
    """Like collectives of one statement.

    Attributes:
        kind: Such as `all-reduce`, `all-gather`, `all-to-all` or `collective-permute`.
        nbytes: The size of what one of them leaves on each device.
        count: How many run, over all iterations.
    """

    kind: str
    nbytes: int
    count: int

    def __str__(self) -> str:
        times = f" ×{self.count}" if self.count > 1 else ""
        return f"{self.kind} of {self.nbytes} bytes{times}"


@dataclasses.dataclass(frozen=True, repr=False)
class Collective(Traffic):
    """Communication that XLA inserts, with the `statement` that causes it."""

    statement: Statement

    def __str__(self) -> str:
        return f"{super().__str__()} at {self.statement._where()}"

    __repr__ = __str__


def collect(ir: StatementIR) -> list[Collective]:
    """In program order."""
    return [
        Collective(traffic.kind, traffic.nbytes, traffic.count, statement)
        for statement, _ in select(ir, lambda node: node.id in ir._traffic)
        for traffic in ir._traffic[statement.id]
    ]
