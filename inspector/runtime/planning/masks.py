"""Find the statements on masked selections that can compile, as in `a[m] = f(a[m])`.

A region is all that is linked by values whose size depends on the data. It compiles if every
statement in it can, under equal masks, and no such value is an output or leaves its iteration.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from inspector.ir.nodes import Node, Run, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules.arrays import selections
from inspector.rules.mixed import precision

# How many statements back two masks are compared.
_DEPTH = 8


@dataclasses.dataclass(eq=False)
class _Region:
    nodes: list[Node]
    compiles: bool


@dataclasses.dataclass
class _Selected:
    maker: Node
    run: Run | None
    masks: tuple[Symbol, ...]
    """Each selects from what the one before it has left."""


def place(ir: StatementIR) -> None:
    """Put each region on the device or on the host. Its metas stay as recorded."""
    if not any(s.meta.is_sized_by_data for node in walk_nodes(ir._nodes) for s in node.outputs):
        return
    search = _Search(ir)
    search.visit(ir._nodes, None)
    search.keep_on_host(ir.outputs)
    for node, region in search.regions.items():
        if region.compiles:
            node.place, node.cause = "device", None
            node.operation = node.operation._replace(rule=selections.rule_name(node))
            if node.kind == "host":
                node.kind = "api" if node.operation.style == "function" else "method"
        elif node.place == "device" and not node.settings.jax:
            node.place = "host"
    ir._unfold.cache_clear()


class _Search:
    def __init__(self, ir: StatementIR) -> None:
        self.regions: dict[Node, _Region] = {}
        self._ir = ir
        self._selected: dict[int, _Selected] = {}
        self._makers: dict[int, Node] = {}
        self._by_id: dict[int, Node] = {}

    def visit(self, nodes: list[Node], run: Run | None) -> None:
        for node in nodes:
            if node.kind == "transform":
                self.keep_on_host(s for inner in walk_nodes([node]) for s in inner.symbols())
                continue
            self.visit(node.body, run)
            for inner in node.runs:
                self.visit(inner.body, inner)
                self.keep_on_host({operand for row in inner.bindings for operand in _symbols(row)})
            if node.operation.style != "group":
                self._makers.update((symbol.id, node) for symbol in node.outputs)
                if node.implicit or node.cause:
                    self._keep_counts_on_host(node)
                if selections.involves(node):
                    self._add(node, run)

    def keep_on_host(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            maker = self._ir.producer(symbol) if symbol.meta.is_sized_by_data else None
            if maker is not None and maker.id in self._by_id:
                self.regions[self._by_id[maker.id]].compiles = False

    def _keep_counts_on_host(self, reader: Node) -> None:
        """A length that Python goes on to use is a break, wherever it is computed."""
        for symbol in reader.symbols():
            maker = self._makers.get(symbol.id)
            if maker is not None and maker in self.regions and selections.is_count(maker):
                self.regions[maker].compiles = False

    def _add(self, node: Node, run: Run | None) -> None:
        statement = Statement(node)
        is_plain = not (node.settings.numpy_errors or node.is_guard or node.raised)
        compiles = (
            is_plain
            and node.place != "nowhere"
            and (node.cause in (None, "sized") or selections.is_count(node))
        )
        compiles = compiles and precision.option_in(node.contexts) is None
        self.regions[node] = _Region([node], compiles and selections.can_lower(statement))
        self._by_id[node.id] = node
        chains = []
        for symbol in (s for s in node.symbols() if s.meta.is_sized_by_data):
            source = self._selected.get(symbol.id)
            if source is None or source.run is not run:
                self.regions[node].compiles = False
                self.keep_on_host([symbol])
            else:
                chains.append(source.masks)
                self._join(source.maker, node)
        region = self.regions[node]
        mask = selections.mask_of(statement) if region.compiles else None
        own = () if mask is None else (mask,)
        if node.writes and own:
            chains.append(own)
        if not all(self._are_equal(chains[0], other, _DEPTH) for other in chains[1:]):
            region.compiles = False
        masks = (*chains[0], *own) if chains else own
        self._selected.update((symbol.id, _Selected(node, run, masks)) for symbol in node.outputs)

    def _join(self, a: Node, b: Node) -> None:
        small, large = sorted((self.regions[a], self.regions[b]), key=lambda r: len(r.nodes))
        if small is not large:
            large.nodes += small.nodes
            large.compiles &= small.compiles
            self.regions.update(dict.fromkeys(small.nodes, large))

    def _are_equal(self, operands: tuple[Any, ...], others: tuple[Any, ...], depth: int) -> bool:
        """In a loop's first iteration. The compiled program checks that the masks are equal."""
        return len(operands) == len(others) and all(
            self._is_equal(a, b, depth) for a, b in zip(operands, others, strict=True)
        )

    def _is_equal(self, a: Any, b: Any, depth: int) -> bool:
        if type(a) is not Symbol or type(b) is not Symbol:
            return a is b or (type(a) is type(b) and type(a) in PLAIN_TYPES and a == b)
        if a.id == b.id:
            return True
        first, second = self._makers.get(a.id), self._makers.get(b.id)
        if first is None or second is None or first is second or not depth:
            return False
        return (
            (first.operation, first.form, first.picks)
            == (second.operation, second.form, second.picks)
            and first.outputs.index(a) == second.outputs.index(b)
            and self._are_equal(first.operands, second.operands, depth - 1)
        )


def _symbols(operands: Iterable[Any]) -> Iterable[Symbol]:
    return (operand for operand in operands if type(operand) is Symbol)
