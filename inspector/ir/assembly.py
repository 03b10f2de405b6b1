"""Turn freshly recorded nodes into the numbered, folded nodes of an IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from inspector.ir.folding import fold
from inspector.ir.nodes import Node, Symbol, walk_nodes


def prune(nodes: list[Node], needed: set[int]) -> None:
    """Drop empty groups and unused implicit nodes. Adds the ids of all used symbols to `needed`."""
    kept = []
    for node in reversed(nodes):
        for run in reversed(node.runs):
            prune(run.body, needed)
        node.runs = [run for run in node.runs if run.body]
        prune(node.body, needed)
        if node.optional:
            _drop_optional(node, needed)
        if _matters(node, needed):
            needed.update(symbol.id for symbol in node.symbols())
            kept.append(node)
    nodes[:] = reversed(kept)


def _drop_optional(node: Node, needed: set[int]) -> None:
    first = len(node.outputs) - node.optional
    kept = [i for i, symbol in enumerate(node.outputs) if i < first or symbol.id in needed]
    node.outputs = tuple(node.outputs[i] for i in kept)
    node.picks, node.optional = tuple(node.picks[i] for i in kept), 0
    node.implicit = not kept


def _matters(node: Node, needed: set[int]) -> bool:
    if node.operation.style == "group":
        return bool(node.body or node.runs or node.outputs)
    if node.implicit and not node.is_guard and node.raised is None:
        return any(symbol.id in needed for symbol in node.outputs)
    return True


def leaves(nodes: list[Node]) -> Iterator[Node]:
    return (node for node in walk_nodes(nodes) if node.operation.style != "group")


def ancestors(nodes: Iterable[Node], target: Node) -> list[Node]:
    """The groups around `target`, outermost first."""
    pending = [(node, list[Node]()) for node in nodes]
    while pending:
        node, above = pending.pop()
        if node is target:
            return above
        if node.body or node.runs:
            chain = [*above, node]
            pending += [(child, chain) for child in node.children()]
    return []


def finish(nodes: list[Node], inputs: Iterable[Symbol]) -> None:
    """Number the symbols, name the temporaries, fold the loops and give each node its id."""
    for position, symbol in enumerate(inputs):
        symbol.id = -1 - position
    _Numbering().visit(nodes)
    fold(nodes)
    for position, node in enumerate(walk_nodes(nodes)):
        node.id = position


class _Numbering:
    def __init__(self) -> None:
        self._symbols = 0
        self._temporaries = 0

    def visit(self, nodes: list[Node]) -> None:
        for node in nodes:
            node.start = self._symbols
            is_group = node.operation.style == "group"
            if is_group:
                self._define(node)
            self.visit(node.body)
            self._iterations(node)
            if not is_group:
                self._define(node)
            node.stop = self._symbols

    def _iterations(self, loop: Node) -> None:
        before = highest = self._temporaries
        for run in loop.runs:
            # Temporaries repeat their names in each iteration, as variables do.
            self._temporaries, run.start = before, self._symbols
            self.visit(run.body)
            run.stride = self._symbols - run.start
            highest = max(highest, self._temporaries)
        self._temporaries = highest

    def _define(self, node: Node) -> None:
        for symbol in node.outputs:
            symbol.id = self._symbols
            self._symbols += 1
            if not symbol.name:
                self._temporaries += 1
                symbol.name = f"%{self._temporaries}"
