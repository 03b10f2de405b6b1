"""The values of all statements, inside transforms too, as the program runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from inspector.analysis.stepping.walker import Walker
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement


def results(
    ir: StatementIR, values: dict[int, Any], device: Any = None
) -> Iterator[tuple[Statement, list[Any]]]:
    """Each statement that is no group, in each execution, with None for a result not to be had.

    A statement in a scan comes once for each of its iterations.
    """
    walker = Walker(ir, values, device=device)
    for event in walker.events(f"Running {ir.name}"):
        if not event.is_gradient:
            yield event.statement, event.arrays
    if walker.failure is not None:
        raise walker.failure[1]
