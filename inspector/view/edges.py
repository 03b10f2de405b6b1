"""Which stored statement feeds which, over all iterations of their loops."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inspector.ir.folding import unfold
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import data_symbols, passed_in

# Like iterations are wired alike, so a loop's first ones and its last tell it all.
SAMPLED_ITERATIONS = 3

Link = tuple[int, int, Symbol, bool]
"""A source, a target, the value, and whether that comes from an earlier iteration."""


def lifted(links: Iterable[Link], owners: Sequence[int]) -> list[dict[str, Any]]:
    """One edge for each pair of nodes. `owners` has the node that shows each statement."""
    edges: dict[tuple[int, int], dict[str, Any]] = {}
    for source, target, symbol, is_carried in links:
        start = owners[source] if source >= 0 else source
        end = owners[target] if target >= 0 else target
        if start == end:
            continue
        edge = edges.get((start, end))
        if edge is None:
            edge = edges[start, end] = {"from": start, "to": end, "meta": symbol.meta.text}
            edge |= {"stop_gradient": True} | ({"carried": True} if is_carried else {})
        if not symbol.meta.stop_gradient:
            edge.pop("stop_gradient", None)
    return list(edges.values())


class Wiring:
    def __init__(self, ir: StatementIR, shown: set[int]) -> None:
        # Weakly, so that a wiring can be kept for as long as its IR lives.
        self._ir: StatementIR = weakref.proxy(ir)
        self._shown = shown
        self._chains: dict[int, tuple[Node, ...]] = {}
        """For each symbol, the node that defines it, after the groups around that node."""
        self._reads: list[tuple[Node, Symbol, bool]] = []
        """Each reader, what it reads, and whether that comes from an earlier iteration."""
        self._outer: dict[int, Symbol] = {}
        self._seeded: set[int] = set()
        self._earlier_iterations: list[range] = []
        self._exports: dict[int, dict[str, Symbol]] = collections.defaultdict(dict)
        self._has_backward = False
        self._visit(ir._nodes, ())
        backward = [n for n in walk_nodes(ir._nodes) if n.backward] if self._has_backward else []
        read = {symbol for _, symbol, _ in self._reads} if backward else set()
        # The gradients leave a backward pass as its transform's results, which are other symbols.
        for symbol in (s for node in backward for s in node.outputs if s not in read):
            chain = self._chain(symbol)
            self._export(symbol, tuple(group for group in chain if not group.backward))
        for symbol in ir.outputs:
            self._export(symbol, ())

    def _visit(self, nodes: list[Node], around: tuple[Node, ...]) -> None:
        for node in nodes:
            inside, is_scope = (*around, node), node.operation.style == "group"
            if node.backward:
                self._has_backward = True
            if is_scope:
                self._chains.update((symbol.id, inside) for symbol in node.outputs)
                self._outer.update((inner.id, self.outer(s)) for inner, s in passed_in(node))
            first_inside = len(self._reads)
            if node.body:
                self._visit(node.body, inside)
            if not is_scope:
                self._read(node, around, first_inside)
                for symbol in node.outputs:
                    self._chains[symbol.id] = inside
            for run in node.runs:
                count = run.count
                for offset in (*range(min(count - 1, SAMPLED_ITERATIONS)), count - 1):
                    earlier = range(node.start, run.start + offset * run.stride)
                    self._earlier_iterations.append(earlier)
                    self._visit(unfold(run, offset), inside)
                    self._earlier_iterations.pop()

    def _read(self, node: Node, around: tuple[Node, ...], first_inside: int) -> None:
        # What a transform's own statements read needs no edge to the transform as well.
        inside = {symbol for _, symbol, _ in self._reads[first_inside:]} if node.body else ()
        for operand in data_symbols(node) if node.backward else node.operands:
            if type(operand) is not Symbol:
                continue
            symbol = self._outer.get(operand.id, operand)
            self._export(symbol, around)
            if symbol not in inside:
                is_carried = False
                for ids in self._earlier_iterations:
                    is_carried = is_carried or symbol.id in ids
                self._reads.append((node, symbol, is_carried))
        if node.backward and not any(data_symbols(node)) and not self._is_seeded(around):
            self._reads.append((node, node.operands[-1], False))

    def _is_seeded(self, around: tuple[Node, ...]) -> bool:
        """A backward pass begins at the forward result, and only that link is drawn."""
        whole = next(group for group in around if group.backward)
        is_seeded = whole.id in self._seeded
        self._seeded.add(whole.id)
        return is_seeded

    def outer(self, symbol: Symbol) -> Symbol:
        """For a parameter of a transform's function, what the transform was given."""
        return self._outer.get(symbol.id, symbol)

    def _chain(self, symbol: Symbol) -> tuple[Node, ...]:
        if symbol.id not in self._chains and symbol.id >= 0:
            producer = self._ir.producer(symbol)
            self._chains[symbol.id] = tuple(s._node for s in producer._chain()) if producer else ()
        return self._chains.get(symbol.id, ())

    def _export(self, symbol: Symbol, around: tuple[Node, ...]) -> None:
        chain = self._chains.get(symbol.id) or self._chain(symbol)
        depth = len(chain) - 2
        if depth < 0 or (depth < len(around) and chain[depth] is around[depth]):
            return
        for group in chain[:-1]:
            if symbol.meta.is_array and not any(
                group.id == other.id and group.start == other.start for other in around
            ):
                self._exports[group.id].setdefault(symbol.name, symbol)

    def results(self, node: Node) -> list[Symbol]:
        if node.operation.style == "group":
            return list(self._exports[node.id].values())
        return list(node.outputs)

    def is_named_in_loop(self, symbol: Symbol, name: str) -> bool:
        """A loop's own variables stay bound after it, but are no result to point out."""
        return symbol.name == name and any(node.kind == "loop" for node in self._chain(symbol))

    def _origins(self, symbol: Symbol, inputs: dict[int, int]) -> Iterator[tuple[int, Symbol]]:
        """Look through implicit statements, which have no node."""
        pending, seen = [symbol], set[int]()
        while pending and len(seen) < 1000:
            symbol = pending.pop()
            if symbol.id in seen:
                continue
            seen.add(symbol.id)
            chain = self._chain(symbol)
            if symbol.id in inputs:
                yield inputs[symbol.id], symbol
            elif chain and chain[-1].id in self._shown:
                yield chain[-1].id, symbol
            elif chain:
                is_write_back = chain[-1].writes
                pending += list(chain[-1].symbols())[-1:] if is_write_back else chain[-1].symbols()

    def ends(self, symbols: Iterable[Symbol], inputs: dict[int, int]) -> dict[int, Symbol]:
        """Where several symbols have one end, one that carries a gradient stands for them."""
        ordered = sorted(symbols, key=lambda symbol: not symbol.meta.stop_gradient)
        return {end: s for s in ordered for end, _ in self._origins(s, inputs)}

    def links(self, inputs: dict[int, int]) -> list[Link]:
        """`inputs` has the node of each input symbol."""
        links: list[Link] = []
        shown, chains = self._shown, self._chains
        for node, symbol, is_carried in self._reads:
            if node.id not in shown:
                continue
            chain = chains.get(symbol.id)
            if chain and (source := chain[-1].id) in shown:
                links.append((source, node.id, symbol, is_carried or source > node.id))
                continue
            for source, origin in self._origins(symbol, inputs):
                # A view that was derived again is new, though the write behind it is not.
                is_old = origin.id >= 0 and (is_carried or source > node.id)
                links.append((source, node.id, origin, is_old))
        return links
