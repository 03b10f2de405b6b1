"""Take out of a loop the host statements that need nothing from its compiled ones."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from inspector.ir.nodes import Symbol
from inspector.runtime.planning.selection import only
from inspector.runtime.planning.tables import Repeat, Row, Step, rows_of

_MOST_BYTES = 256 << 20
"""Of the results, which are all kept until the loop runs."""


def split(repeat: Repeat, compiles: Callable[[Row], bool]) -> tuple[list[Step], list[Step]]:
    """The loop that runs ahead on the host, such as for random draws, and the loop that is left."""
    rows = list(rows_of(repeat.body))
    wanted = [row for row in rows if not compiles(row) or _is_guard_of_python(row)]
    if not wanted:
        return [], [repeat]
    makers = _makers(rows)
    ahead: set[Row] = set()
    for row in wanted:
        needed = _ancestors(row, makers)
        # A device may fuse a multiplication and an addition, and so round otherwise than Python.
        is_inexact = any(_is_float(operand) for other in needed for operand in other.node.operands)
        if all(other.node.place == "host" for other in needed) and (
            is_inexact or not compiles(row)
        ):
            ahead |= needed
    if _bytes(ahead) > _MOST_BYTES * len(repeat.counts):
        return [], [repeat]
    return only([repeat], ahead), only([repeat], set(rows) - ahead)


def _is_guard_of_python(row: Row) -> bool:
    return row.node.is_guard and not any(symbol.meta.is_array for symbol in row.node.symbols())


def _is_float(operand: object) -> bool:
    return operand.meta.dtype == "float" if type(operand) is Symbol else type(operand) is float


def _makers(rows: list[Row]) -> dict[Row, set[Row]]:
    """For each row, those whose results it reads in any iteration."""
    tables = [(position, table) for position, row in enumerate(rows) for table in row.outputs]
    low = min((table[0] for _, table in tables), default=0)
    high = max((table[-1] for _, table in tables), default=0)
    maker = np.full(high - low + 1, -1)
    for position, table in tables:
        maker[table - low] = position
    return {
        row: {
            rows[position]
            for table in row.reads()
            for position in np.unique(maker[table[(low <= table) & (table <= high)] - low])
            if position >= 0
        }
        for row in rows
    }


def _ancestors(row: Row, makers: dict[Row, set[Row]]) -> set[Row]:
    found, pending = {row}, [row]
    while pending:
        pending += (new := makers[pending.pop()] - found)
        found |= new
    return found


def _bytes(rows: set[Row]) -> int:
    sizes = ((row, symbol.meta.nbytes) for row in rows for symbol in row.node.outputs)
    return sum(len(row.which) * size for row, size in sizes if isinstance(size, int))
