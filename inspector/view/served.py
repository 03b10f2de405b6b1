"""What a view leaves to the kernel. docs/view-format.md describes the answers."""

from __future__ import annotations

from collections.abc import Sequence

from inspector.ir.program import StatementIR
from inspector.view import hlo, overlays, source
from inspector.view.census import census
from inspector.view.fields import Fields
from inspector.view.hierarchy import Hierarchy

ROWS_IN_A_PAGE = 500
_ROOM = {False: 40_000, True: 1_200_000}
"""The bytes of nodes in an answer: for a group that opens, and for one that opens all through."""


def contents(
    ir: StatementIR,
    wanted: Sequence[int],
    withheld: Sequence[int],
    *,
    reach: int | None,
    is_deep: bool,
    overlay_names: Sequence[str],
    answer_id: str | None = None,
) -> Fields:
    """Of the `wanted` groups. `withheld` has all that the viewer lacks, where edges must end."""
    whole = source.kept(ir)
    if whole is None or any(i not in whole.hierarchy.by_id for i in (*wanted, *withheld)):
        return {}
    hierarchy = whole.hierarchy
    groups = [hierarchy.by_id[i] for i in wanted]
    target = None if reach is None else hierarchy.find(reach)
    children = [child for group in groups for child in hierarchy.children(group)]
    nodes = whole.select(ir, children, _ROOM[is_deep], [target] if target else [])
    closed = [part for part, node in nodes.items() if "withheld" in node]
    closed += [hierarchy.by_id[i] for i in {*withheld} - {*wanted}]
    most = overlays.MOST_ENTRIES + len(nodes)
    return {
        "nodes": list(nodes.values()),
        "edges": whole.edges(closed, touching=groups),
        "overlays": whole.figures(ir, nodes, whole.overlays_of(answer_id, overlay_names), most),
    }


def text_page(ir: StatementIR, row: int | None, node_id: int) -> Fields:
    """The page that holds a row, or else the row of a node."""
    whole = source.kept(ir)
    if whole is None:
        return {}
    rows = whole.rows(ir)
    if row is None:
        row = next((i for i, (own, _) in enumerate(rows) if own == node_id), 0)
    start = max(row, 0) // ROWS_IN_A_PAGE * ROWS_IN_A_PAGE
    return {"start": start, "rows": list(map(list, rows[start : start + ROWS_IN_A_PAGE]))}


def optimized_hlo(ir: StatementIR, node_id: int) -> Fields:
    part = Hierarchy(ir._nodes, census(ir)).find(node_id)
    return hlo.optimized(part.statement(ir)) if part and part.role == "statement" else {}
