"""How many parameters a statement holds, and how many bytes it computes."""

from __future__ import annotations

import collections
import dataclasses
import functools
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from inspector.ir import dimensions
from inspector.ir.nodes import Node, Run, Symbol
from inspector.ir.source import Span
from inspector.ir.weights import Weights, bound_outside

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR

Amount = int | str
_Shape = tuple[Any, ...]
_Batches = dict[int, _Shape]
"""The axes that `vmap` hides from a value, by the id of the transform that hides them."""


@dataclasses.dataclass(slots=True)
class Totals:
    weights: dict[int, Symbol] = dataclasses.field(default_factory=dict)
    computed: dict[_Shape, int] = dataclasses.field(default_factory=dict)
    """For each shape, the bytes that all arrays of that shape have for one element."""

    @property
    def param_count(self) -> Amount:
        return _sum(collections.Counter(s.meta.shape for s in self.weights.values()))

    @property
    def param_bytes(self) -> Amount:
        sizes: dict[_Shape, int] = collections.Counter()
        for symbol in self.weights.values():
            sizes[symbol.meta.shape] += symbol.meta.dtype.itemsize
        return _sum(sizes)

    @property
    def activation_bytes(self) -> Amount:
        return _sum(self.computed)

    def add(self, other: Totals, times: int = 1, axes: _Shape = ()) -> None:
        self.weights.update(other.weights)
        for shape, size in other.computed.items():
            self.computed[axes + shape] = self.computed.get(axes + shape, 0) + size * times


def _sum(scales: dict[_Shape, int]) -> Amount:
    """An array whose size depends on the data is left out."""
    sizes: dict[Any, int] = collections.Counter()
    for shape, scale in scales.items():
        sizes[_product(shape)] += scale
    constant = sum(size * scale for size, scale in sizes.items() if type(size) is int)
    formulas = [f"{scale}*({size})" for size, scale in sizes.items() if type(size) is str]
    return (dimensions.total([constant, *formulas]) or 0) if formulas else constant


_product = functools.lru_cache(maxsize=4096)(dimensions.product)
_ledgers: weakref.WeakKeyDictionary[StatementIR, Ledger] = weakref.WeakKeyDictionary()


def ledger(ir: StatementIR) -> Ledger:
    """It is kept with the IR, whose metas must not change afterwards."""
    if ir not in _ledgers:
        _ledgers[ir] = Ledger(ir)
    return _ledgers[ir]


class Ledger:
    """Each stored node is visited once, however many iterations it stands for."""

    def __init__(self, ir: StatementIR) -> None:
        self.weights = Weights(ir)
        self._batches: dict[int, _Batches] = {}
        self._lengths: dict[Span, _Shape] = {}
        self._find_hidden_axes(ir._nodes, None, frozenset())
        self._groups: dict[Node, Totals] = {}
        self._runs: dict[Run, Totals] = {}
        self._is_stored = True
        self.whole = self.of_all(ir._nodes)
        self._is_stored = False

    def of(self, node: Node) -> Totals:
        """Of a stored node, or of its copy in a later iteration."""
        return self.of_all([node])

    def of_run(self, loop: Node, position: int) -> Totals:
        run = loop.runs[position]
        if run in self._runs:
            return self._runs[run]
        totals = self.of_all(run.body)
        if run.count > 1:
            totals.computed = {shape: size * run.count for shape, size in totals.computed.items()}
        if self.weights:
            for symbol in [s for s in totals.weights.values() if s.id >= run.start]:
                later = range(symbol.id, symbol.id + run.count * run.stride, run.stride or 1)
                totals.weights.update(dict.fromkeys(later, symbol))
            self._hold(totals, bound_outside(loop, run))
        if self._is_stored:
            self._runs[run] = totals
        return totals

    def of_all(self, nodes: list[Node]) -> Totals:
        totals = Totals()
        for node in nodes:
            if node.body or node.runs:
                totals.add(self._groups.get(node) or self._of_group(node))
            elif not (node.implicit or node.operation.style in ("group", "guard")):
                self._add_leaf(totals, node)
        return totals

    def _of_group(self, node: Node) -> Totals:
        totals = Totals()
        totals.add(self.of_all(node.body), axes=self._lengths.get(node.span, ()) * _scans(node))
        for position in range(len(node.runs)):
            totals.add(self.of_run(node, position))
        if node.kind == "transform" and node.operation.style != "group" and self.weights:
            # Outside, its function's parameters go by what it was given, or by what it returns.
            returns_weights = any(map(self.weights.__contains__, node.outputs))
            totals.weights = {
                number: symbol
                for number, symbol in totals.weights.items()
                if number < node.start or not (returns_weights or self.weights.is_alias(symbol))
            }
            self._hold(totals, node.symbols())
            for symbol in filter(self.weights.__contains__, node.outputs):
                totals.weights[symbol.id] = symbol
                # Inside, it was counted as a result like any other.
                if totals.computed.get(symbol.meta.shape, 0) >= symbol.meta.dtype.itemsize:
                    totals.computed[symbol.meta.shape] -= symbol.meta.dtype.itemsize
        if self._is_stored:
            self._groups[node] = totals
        return totals

    def _add_leaf(self, totals: Totals, node: Node) -> None:
        if self.weights and not node.backward:
            self._hold(totals, (*node.symbols(), *node.outputs))
        # A write in place takes no new memory.
        for symbol in node.outputs[: len(node.picks)] if node.writes else node.outputs:
            meta = symbol.meta
            if meta.is_array and symbol.id not in totals.weights:
                shape = self._hidden_axes(symbol) + meta.shape
                totals.computed[shape] = totals.computed.get(shape, 0) + meta.dtype.itemsize

    def _hold(self, totals: Totals, symbols: Iterable[Symbol]) -> None:
        totals.weights.update((symbol.id, symbol) for symbol in symbols if symbol in self.weights)

    def _hidden_axes(self, symbol: Symbol) -> _Shape:
        if not self._batches:
            return ()
        return tuple(size for axes in self._batches_of(symbol).values() for size in axes)

    def _find_hidden_axes(
        self, nodes: list[Node], transform: Node | None, mapping: frozenset[int]
    ) -> None:
        """Under `vmap` and `scan`, statements show one example and one step."""
        for node in nodes:
            is_group = node.operation.style == "group"
            if is_group and transform is not None:
                self._pass_in(node, transform)
            if node.kind == "transform":
                is_mapping = "vmap" in node.operation.name and not node.backward
                self._find_hidden_axes(
                    node.body, node, mapping | {node.id} if is_mapping else mapping
                )
            elif is_group:
                self._find_hidden_axes(list(node.children()), transform, mapping)
            if mapping and not is_group:
                batches = {
                    key: axes
                    for symbol in node.symbols()
                    for key, axes in self._batches_of(symbol).items()
                    if key in mapping
                }
                self._batches.update((symbol.id, batches) for symbol in node.outputs if batches)

    def _batches_of(self, symbol: Symbol) -> _Batches:
        return self._batches.get(self.weights.stored_id(symbol), {})

    def _pass_in(self, group: Node, transform: Node) -> None:
        for inner, outer in zip(group.outputs, group.operands, strict=False):
            if type(outer) is not Symbol:
                continue
            batches = self._batches_of(outer)
            lost = collections.Counter(outer.meta.shape) - collections.Counter(inner.meta.shape)
            if lost and _scans(transform):
                self._lengths[transform.span] = outer.meta.shape[:1]
            elif lost and "vmap" in transform.operation.name:
                batches = batches | {transform.id: tuple(lost.elements())}
            if batches:
                self._batches[inner.id] = batches


def _scans(node: Node) -> bool:
    name = node.operation.name
    return node.kind == "transform" and (name.endswith(("scan", "lax.map")) or "scan(" in name)
