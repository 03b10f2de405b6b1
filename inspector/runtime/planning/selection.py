"""Decide which statements a replay needs, or why there can be none."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inspector.errors import ReplayError
from inspector.ir.findings import explain
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules import registry
from inspector.runtime.planning.tables import Repeat, Row, Step, Table, rows_of, tabulate


@dataclasses.dataclass
class Selection:
    steps: list[Step]
    pins: dict[Symbol, Statement]
    """Inputs that must keep their recorded values, each with the guard that demands it."""
    needed: set[int]
    last_use: Table
    """By id, the clock of the last leaf that reads or makes a symbol. Inputs count from the end."""


class _Leaf(NamedTuple):
    """All executions of a row as one. Each symbol goes by the id of its first execution."""

    row: Row
    node: Node
    reads: set[int]
    makes: list[int]


def select(ir: StatementIR) -> Selection:
    """Keep what the outputs and the guards need, and whatever could raise on other values."""
    steps, given = tabulate(ir), (*ir.inputs, *ir.params)
    rows = list(rows_of(steps))
    lowest = min((symbol.id for symbol in given), default=0)
    stored = np.r_[: ir._nodes[-1].stop if ir._nodes else 0, lowest:0]
    for row in rows:
        for table in row.outputs:
            stored[table] = table[0]
    leaves = [_leaf(row, stored) for row in rows]
    computable = _computable(leaves, {symbol.id for symbol in given})
    need = _Need({int(stored[symbol.id]) for symbol in ir.outputs}, computable)
    need.spread(leaves)
    if blocker := next((row for row in rows if row in need.blockers), None):
        # The earliest one: those after it often only inherit its fault.
        reason, hint = explain(blocker.node)
        raise ReplayError(f"Cannot replay {blocker.statement._where()}. {reason} {hint}")
    if leaked := {i for i in need.symbols if i >= 0} - computable:
        read = (*ir.outputs, *(s for row in need.rows for s in row.node.symbols()))
        name = next((s.name for s in read if stored[s.id] in leaked), "a value")
        raise ReplayError(f"Cannot replay {ir.name}: {name} leaked out of a JAX transform.")
    pins = {symbol: need.pinned[symbol.id] for symbol in given if symbol.id in need.pinned}
    steps = only(steps, need.rows)
    needed = need.symbols | {symbol.id for symbol in pins}
    return Selection(steps, pins, needed, _last_use(ir, steps, len(stored)))


def only(steps: Sequence[Step], rows: set[Row]) -> list[Step]:
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Row):
            kept += [step] * (step in rows)
        elif body := only(step.body, rows):
            kept.append(Repeat(step.loop, body, step.counts))
    return kept


def _leaf(row: Row, stored: Table) -> _Leaf:
    reads = {number for table in row.reads() for number in stored[table].tolist()}
    return _Leaf(row, row.node, reads, [int(table[0]) for table in row.outputs])


def _computable(leaves: list[_Leaf], inputs: set[int]) -> set[int]:
    known = inputs.union(*(leaf.makes for leaf in leaves if leaf.node.place != "nowhere"))
    count = -1
    # Only a loop can lead backwards, and takes a further pass.
    while count != len(known):
        count = len(known)
        for leaf in leaves:
            if not leaf.reads <= known:
                known.difference_update(leaf.makes)
    return known


class _Need:
    def __init__(self, outputs: set[int], computable: set[int]) -> None:
        self.symbols = outputs
        self.pinned: dict[int, Statement] = {}
        self.rows: set[Row] = set()
        self.blockers: set[Row] = set()
        self._computable = computable

    def spread(self, leaves: list[_Leaf]) -> None:
        sizes = None
        while sizes != (sizes := (len(self.symbols), len(self.pinned))):
            for leaf in reversed(leaves):
                self._visit(leaf)

    def _visit(self, leaf: _Leaf) -> None:
        row, node, reads, makes = leaf
        if node.is_guard and node.operation.name == "unchanged":
            self.pinned.update(dict.fromkeys(reads, row.statement))
            return
        if guard := next((self.pinned[made] for made in makes if made in self.pinned), None):
            if node.place == "nowhere" and node.cause != "shown":
                self.blockers.add(row)
            self.pinned.update(dict.fromkeys(reads, guard))
        if row in self.rows:
            return
        wanted = node.is_guard or not self.symbols.isdisjoint(makes)
        if wanted and node.place == "nowhere":
            self.blockers.add(row)
        if wanted or (_may_raise(node) and reads <= self._computable):
            self.symbols |= reads
            self.rows.add(row)


def _may_raise(node: Node) -> bool:
    if node.place == "nowhere":
        return False
    if node.settings.jax and node.operation.style == "function":
        # A scalar may set the result's shape, as in `jnp.arange(n)`, which must then be checked.
        return node.place == "host" or any(not s.meta.shape for s in node.symbols())
    dtypes = [symbol.meta.dtype for symbol in node.symbols() if not node.settings.jax]
    if any(type(dtype) is str and dtype == "int" for dtype in dtypes):
        # A Python integer may not fit the array that it meets.
        return True
    rule = registry.lookup(node.operation.rule)
    return node.place == "host" or (rule is not None and rule.may_raise)


def _last_use(ir: StatementIR, steps: list[Step], count: int) -> Table:
    last = np.full(count, -1)
    for row in rows_of(steps):
        for table in (*row.reads(), *row.outputs):
            np.maximum.at(last, table, row.clock)
    last[[symbol.id for symbol in ir.outputs]] = np.iinfo(last.dtype).max
    return last
