"""A library traces a function only to take the results that need none of its arguments."""

from __future__ import annotations

from typing import Any

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.staged import Staged
from inspector.capture.operations.staging import Stager
from inspector.capture.state.provenance import Operand
from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.ir.source import Span


class PartialEvaluation(Staged):
    """The statements behind those results are kept, and all others dropped."""

    def __init__(self, stager: Stager, callee: Any, span: Span) -> None:
        super().__init__(stager, callee, "", Arguments(stager.provenance, span, (), {}))

    def finish(self, result: Any) -> Symbol | None:
        # JAX returns each constant in a pair of its own class.
        parts = (leaf if isinstance(leaf, tuple) else (leaf,) for leaf in trees.leaves_of(result))
        symbols = (self._provenance.peek(Operand(leaf)) for part in parts for leaf in part)
        needed = {symbol.id for symbol in symbols if symbol}
        body = self._close().body
        self._graph.current.extend(_needed(body, needed))
        return None


def _needed(nodes: list[Node], needed: set[int]) -> list[Node]:
    kept: list[Node] = []
    for node in reversed(nodes):
        if node.operation.style == "group":
            kept[:0] = _needed(list(node.children()), needed)
        elif any(symbol.id in needed for symbol in node.outputs):
            needed.update(symbol.id for symbol in node.symbols())
            kept.insert(0, node)
    return kept
