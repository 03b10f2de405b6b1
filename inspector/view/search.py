"""What a viewer needs to search the statements that its view model withholds."""

from __future__ import annotations

from typing import Any

from inspector.ir.nodes import GROUP_KINDS
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.view import fields
from inspector.view.census import census


def index(ir: StatementIR) -> dict[str, Any]:
    """Statements that read alike share a row. `row_of` has each id's row, or -1."""
    known = census(ir)
    rows: dict[tuple[Any, ...], int] = {}
    row_of = [-1] * len(known.nodes)
    for node_id in sorted(known.shown):
        node = known.nodes[node_id]
        results = () if node.operation.style == "group" else node.outputs
        label = Statement(node).name if node.kind in GROUP_KINDS else fields.label(results)
        kinds = (traffic.kind for traffic in ir._traffic.get(node_id, ()))
        operation = " ".join([fields.operation(node), *kinds])
        words = node.kind, label, operation, fields.expression(node)
        row = (*words, fields.metas(results), node.span.file, node.span.line)
        row_of[node_id] = rows.setdefault(row, len(rows))
    return {"rows": list(map(list, rows)), "row_of": row_of}
