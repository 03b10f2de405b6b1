"""A leaf's JAX primitives, as the viewer asks for them. docs/view-format.md describes them."""

from __future__ import annotations

from typing import Any

from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.ir.text import constant_text

MOST_PRIMITIVES = 200


def listing(ir: StatementIR, node_id: int) -> dict[str, Any]:
    """Of the first iteration that the node stands for."""
    leaves = (s for s in ir.walk() if s.id == node_id and s.kind in ("api", "method"))
    primitives = next((leaf.body for leaf in leaves), ())
    return {"count": len(primitives), "primitives": list(map(_row, primitives[:MOST_PRIMITIVES]))}


def _row(primitive: Statement) -> dict[str, str]:
    operands = (
        operand.name if type(operand) is Symbol else constant_text(operand)
        for operand in primitive._node.operands[:8]
    )
    return {
        "name": primitive.name,
        "results": ", ".join(symbol.name for symbol in primitive.outputs[:8]),
        "operands": ", ".join(operands),
        "meta": ", ".join(str(symbol.meta) for symbol in primitive.outputs[:8]),
    }
