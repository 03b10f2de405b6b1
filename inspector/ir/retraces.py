"""The calls at which JAX traced a jitted function anew, and why."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from inspector.ir.folding import unfold
from inspector.ir.nodes import Node
from inspector.ir.sizes import Note
from inspector.ir.statement import Statement

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR


@dataclasses.dataclass(frozen=True, repr=False)
class Retrace:
    statement: Statement
    """The call, in the first iteration that had this reason."""
    reason: str
    """Such as "x changed shape from f32[3] to f32[4]"."""
    count: int = 1
    """How many of the statement's iterations had it."""

    def __str__(self) -> str:
        times = f" {self.count} times" if self.count > 1 else ""
        return f"{self.statement._where()} was traced again{times}: {self.reason}."

    __repr__ = __str__


def collect(ir: StatementIR) -> list[Retrace]:
    """One for each statement and reason, in program order."""
    found: dict[tuple[int, str], Retrace] = {}
    for statement, reason in _search(ir, ir._nodes, None, ()):
        known = found.get((statement.id, reason), Retrace(statement, reason, 0))
        found[statement.id, reason] = Retrace(known.statement, reason, known.count + 1)
    return list(found.values())


def _search(
    ir: StatementIR, nodes: list[Node], parent: Statement | None, indices: tuple[int, ...]
) -> Iterator[tuple[Statement, str]]:
    for node in nodes:
        if node.note.retrace:
            yield Statement(node, ir, parent, indices), node.note.retrace
        if not (node.body or node.runs):
            continue
        group = Statement(node, ir, parent, indices)
        yield from _search(ir, node.body, group, indices)
        for run in node.runs:
            # A reason is in a note of its call's own, so a later iteration has it as a binding.
            for offset, row in enumerate(run.bindings if run.varying else [()]):
                if offset == 0 or _has_reason(row):
                    inside = (*indices, run.first + offset)
                    yield from _search(ir, unfold(run, offset), group, inside)


def _has_reason(row: Iterable[Any]) -> bool:
    return any(type(value) is Note and value.retrace for value in row)
