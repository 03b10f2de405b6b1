"""Turn recorded nodes into the pruned, numbered and folded nodes of an IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from inspector.ir import columns
from inspector.ir.folding import UNNAMED, absorb
from inspector.ir.nodes import Node, Run, Symbol, walk_nodes
from inspector.ir.sizes import DROPPED

_DIVIDING = frozenset(
    prefix + name
    for name in ("truediv", "floordiv", "mod", "divmod", "lshift", "rshift")
    for prefix in ("", "i")
)
_PARTIAL = frozenset({"pow", "ipow", "int", "round", "min", "max"})


class Assembly:
    """Loops may have been folded as they ran, and so the nodes are only whole after `finish`."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self._folded = columns.FoldedIds(nodes)
        self._later: dict[int, tuple[Symbol, int, columns.Steps]] = {}
        """Symbols of iterations that are not stored, each with the id of the one that is."""
        columns.spread(nodes)

    def is_folded(self, symbol: Symbol) -> bool:
        """Whether it is defined in a body that stands for several iterations."""
        return bool(self._folded.locate(symbol.id)[1])

    def prune(self, results: Iterable[Symbol]) -> set[int]:
        """Drop empty groups and unused implicit nodes. Returns the ids of all used symbols."""
        needed: set[int] = set()
        waiting: dict[int, Node] = {}
        pending: list[Any] = list(results)
        for node in walk_nodes(self.nodes):
            if _is_dispensable(node):
                waiting.update((symbol.id, node) for symbol in node.outputs)
            else:
                pending += node.operands
        for symbol in columns.symbols_in(pending):
            stored = self._folded.stored_id(symbol.id)
            if stored != symbol.id:
                self.follow([symbol])
            if stored not in needed:
                needed.add(stored)
                if stored in waiting:
                    pending += waiting[stored].operands
        _sweep(self.nodes, needed)
        return needed

    def follow(self, symbols: Iterable[Symbol]) -> None:
        """Number these too, without keeping them: one that is pruned gets the id `DROPPED`."""
        for symbol in symbols:
            if symbol.id >= 0:
                self._later[id(symbol)] = symbol, *self._folded.locate(symbol.id)

    def finish(self, inputs: Iterable[Symbol]) -> None:
        """Number the symbols, name the temporaries, fold the loops and give each node its id."""
        for position, symbol in enumerate(inputs):
            symbol.id = -1 - position
        numbering = _Numbering()
        numbering.visit(self.nodes)
        for symbol, stored, steps in self._later.values():
            if (first := numbering.by_old_id.get(stored)) is not None:
                symbol.id, symbol.name = first.id, first.name
                for run, offset in steps:
                    symbol.id += offset * run.stride
            else:
                symbol.id = DROPPED
        self._later.clear()
        _fold(self.nodes)
        for position, node in enumerate(walk_nodes(self.nodes)):
            node.id = position


def _is_dispensable(node: Node) -> bool:
    if node.operation.style == "group" or node.is_guard or node.raised is not None:
        return False
    return (node.implicit and not _may_steer(node)) or 0 < node.optional == len(node.outputs)


def _may_steer(node: Node) -> bool:
    """Whether Python's arithmetic could raise, or give another type, on other numbers."""
    name = node.operation.name
    if node.place != "host" or not any(columns.read_by(node)):
        return False
    if name in _DIVIDING:
        return any(type(operand) not in (int, float) for operand in node.operands[1:])
    return name in _PARTIAL or name.startswith(("math.", "cmath."))


def _sweep(nodes: list[Node], needed: set[int]) -> None:
    kept = []
    for node in nodes:
        if node.runs:
            for run in node.runs:
                _sweep(run.body, needed)
            node.runs = [run for run in node.runs if run.body]
        if node.body:
            _sweep(node.body, needed)
        if node.operation.style == "group" and not (node.body or node.runs or node.outputs):
            continue
        if not _is_dispensable(node) or any(symbol.id in needed for symbol in node.outputs):
            kept.append(node)
            if node.optional:
                _drop_optional(node, needed)
    nodes[:] = kept


def _drop_optional(node: Node, needed: set[int]) -> None:
    first = len(node.outputs) - node.optional
    kept = [i for i, symbol in enumerate(node.outputs) if i < first or symbol.id in needed]
    node.outputs = tuple(node.outputs[i] for i in kept)
    node.picks, node.optional = tuple(node.picks[i] for i in kept), 0


def _fold(nodes: list[Node]) -> None:
    for node in nodes:
        if not (node.body or node.runs):
            continue
        _fold(node.body)
        merged: list[Run] = []
        for run in node.runs:
            _fold(run.body)
            columns.gather(run)
            if not (merged and _end_alike(merged[-1], run) and absorb(merged[-1], run)):
                merged.append(run)
        node.runs = merged


def _end_alike(run: Run, later: Run) -> bool:
    """A quick test, since most runs that are still apart differ in their shapes."""
    ours, theirs = (r.body[-1].outputs if r.body else () for r in (run, later))
    return not (ours and theirs) or ours[0].meta.shape == theirs[0].meta.shape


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


class _Numbering:
    def __init__(self) -> None:
        self.by_old_id: dict[int, Symbol] = {}
        self._symbols = 0
        self._temporaries = 0

    def visit(self, nodes: list[Node]) -> None:
        for node in nodes:
            node.start, node.model = self._symbols, None
            is_group = node.operation.style == "group"
            if is_group:
                self._define(node)
            if node.body or node.runs:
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
            self._symbols = run.start + run.count * run.stride
            highest = max(highest, self._temporaries)
        self._temporaries = highest

    def _define(self, node: Node) -> None:
        for symbol in node.outputs:
            self.by_old_id[symbol.id] = symbol
            symbol.id = self._symbols
            self._symbols += 1
            if symbol.name in ("", UNNAMED):
                self._temporaries += 1
                symbol.name = f"%{self._temporaries}"
