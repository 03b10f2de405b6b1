"""A program as tables: each stored statement once, with a column over its executions per operand.

The planner works on these with NumPy, so that its cost hardly grows with a loop's trip count.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from inspector.interpreter import Interpreter
from inspector.ir import columns
from inspector.ir.nodes import Node, Run, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import Program
from inspector.runtime.binding.equality import same_value

Table: TypeAlias = np.ndarray[Any, Any]
Site: TypeAlias = tuple[Any, str]


@dataclasses.dataclass(eq=False, slots=True)
class Row:
    """A leaf. Each table has an entry for each of its executions, in program order."""

    sources: list[Statement]
    """The stored statements that it stands for. They differ in sizes and constants only."""
    which: Table
    indices: Table
    clock: Table
    """Counts the executions of all leaves."""
    operands: list[Table | None]
    """Symbols' ids, or the constants themselves as objects, or None for one that never changes."""
    outputs: list[Table]

    @property
    def statement(self) -> Statement:
        return self.sources[int(self.which[0])]

    @property
    def node(self) -> Node:
        return self.statement._node

    @property
    def site(self) -> Site:
        return self.node.span, self.node.operation.name

    def reads(self) -> list[Table]:
        return [table for table in self.operands if table is not None and table.dtype != object]

    def take(self, at: Table) -> Row:
        operands = [None if table is None else table[at] for table in self.operands]
        settled = {
            position: table[0]
            for position, table in enumerate(operands)
            if table is not None and table.dtype == object and _is_fixed(table)
        }
        sources, which = self.sources, self.which[at]
        if settled:
            used, which = np.unique(which, return_inverse=True)
            sources = [_with_constants(sources[source], settled) for source in used]
            operands = [None if p in settled else table for p, table in enumerate(operands)]
        outputs = [table[at] for table in self.outputs]
        return Row(sources, which, self.indices[at], self.clock[at], operands, outputs)

    def constants(self, position: int) -> Table:
        table = self.operands[position]
        return _filled(self.node.operands[position], len(self.which)) if table is None else table

    def shapes(self, position: int, *, of_output: bool = False) -> Table:
        """An operand's or an output's shape in each execution."""
        used, which = np.unique(self.which, return_inverse=True)
        nodes = (self.sources[source]._node for source in used)
        shapes = [(n.outputs if of_output else n.operands)[position].meta.shape for n in nodes]
        shapes = [[-1 if size is None else size for size in shape] for shape in shapes]
        return np.array(shapes, np.int64).reshape(len(used), -1)[which]

    def instance(self, execution: int) -> Statement:
        """With the symbols, the constants and the path of that execution."""
        stored = self.sources[self.which[execution]]
        return _in_iteration(stored, tuple(self.indices[execution].tolist()))


@dataclasses.dataclass(eq=False, slots=True)
class Repeat:
    """Like iterations of `loop`. The body's tables run over all of them, in all executions."""

    loop: Statement
    body: list[Step]
    counts: Table

    @property
    def firsts(self) -> Table:
        """Where each execution begins in the body's tables."""
        firsts: Table = np.cumsum(self.counts) - self.counts
        return firsts

    @property
    def executions(self) -> Table:
        """For each iteration, its execution."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def iterations(self) -> Table:
        """For each iteration, its number in its execution."""
        numbers: Table = np.arange(self.counts.sum()) - np.repeat(self.firsts, self.counts)
        return numbers

    @property
    def is_uniform(self) -> bool:
        return bool((self.counts == self.counts[0]).all())

    def take(self, at: Table) -> Repeat:
        return self.part(self.firsts[at], self.counts[at])

    def part(self, firsts: Table, counts: Table) -> Repeat:
        """Ranges of its iterations, as executions."""
        at = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
        return Repeat(self.loop, [step.take(at) for step in self.body], counts)

    def unrolled(self) -> list[Step]:
        """For a uniform one."""
        if self.counts[0] == 1:
            return self.body
        return [step.take(self.firsts + k) for k in range(self.counts[0]) for step in self.body]


Step: TypeAlias = Row | Repeat


def rows_of(steps: Sequence[Step]) -> Iterator[Row]:
    for step in steps:
        if isinstance(step, Row):
            yield step
        else:
            yield from rows_of(step.body)


def end_of(step: Step) -> Table:
    """The clock of its last leaf, in each execution."""
    if isinstance(step, Row):
        return step.clock
    ends: Table = end_of(step.body[-1])[np.cumsum(step.counts) - 1]
    return ends


def concatenate(steps: Sequence[Any]) -> Step:
    """The executions of like steps, one step's after the other's."""
    first = steps[0]
    if isinstance(first, Repeat):
        body = [concatenate(like) for like in zip(*(step.body for step in steps), strict=True)]
        return Repeat(first.loop, body, np.concatenate([step.counts for step in steps]))
    sources: list[Statement] = []
    which = []
    for row in steps:
        which.append(row.which + len(sources))
        sources += row.sources
    return Row(
        sources,
        np.concatenate(which),
        np.concatenate([row.indices for row in steps]),
        np.concatenate([row.clock for row in steps]),
        [_concatenate_operand(steps, position) for position in range(len(first.operands))],
        [np.concatenate(tables) for tables in zip(*(row.outputs for row in steps), strict=True)],
    )


def _concatenate_operand(rows: Sequence[Row], position: int) -> Table | None:
    constant = rows[0].node.operands[position]
    if all(
        row.operands[position] is None and same_constant(constant, row.node.operands[position])
        for row in rows
    ):
        return None
    return np.concatenate([row.constants(position) for row in rows])


def same_constant(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) in PLAIN_TYPES:
        # repr tells 0.0 from -0.0.
        return bool(a == b) and (bool(a) or repr(a) == repr(b))
    if type(a) is Program:
        return a.is_like(b)
    return a.is_like(b, same_constant) if type(a) is Composite else same_value(a, b)


def _is_fixed(constants: Table) -> bool:
    return all(map(functools.partial(same_constant, constants.flat[0]), constants.flat))


def _with_constants(statement: Statement, constants: dict[int, Any]) -> Statement:
    operands = tuple(constants.get(p, o) for p, o in enumerate(statement._node.operands))
    node = dataclasses.replace(statement._node, operands=operands)
    return Statement(node, statement._ir, statement.parent, statement.indices)


def _filled(value: Any, count: int) -> Table:
    return np.fromiter([value] * count, object, count)


def _in_iteration(stored: Statement, indices: tuple[int, ...]) -> Statement:
    if stored.parent is None or stored.indices == indices:
        return stored
    parent = _in_iteration(stored.parent, indices[: len(stored.parent.indices)])
    nodes, ir = parent._node.body, stored._ir
    assert ir is not None
    for run, own in zip(parent._node.runs, stored.parent._node.runs, strict=True):
        if own.first == stored.indices[-1]:
            nodes = ir._unfold(run, indices[-1] - run.first)
            break
    return Statement(next(node for node in nodes if node.id == stored.id), ir, parent, indices)


def tabulate(ir: StatementIR) -> list[Step]:
    tabulation = _Tabulation()
    tabulation.run(ir._top())
    return tabulation.steps


class _Tabulation(Interpreter):
    """Walks each body once. A table is first an array with an axis for each run around it."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self._runs: list[Run] = []
        self._axes: list[int | None] = []
        """For each loop around, its run's place in `_runs`, if that has several iterations."""
        self._spread: dict[int, Node] = {}
        self._clock = 0

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(run.count for run in self._runs)

    def call(self, statement: Statement) -> None:
        self.run(statement._children(unroll=False))

    def loop(self, statement: Statement) -> None:
        node = statement._node
        if node.id not in self._spread and any(run.varying for run in node.runs):
            columns.spread(twins := [_shallow_copy(node)])
            self._spread.update((twin.id, twin) for twin in walk_nodes(twins))
        self.run(statement._wrap(node.body, statement.indices))
        for run, twin in zip(node.runs, self._spread.get(node.id, node).runs, strict=True):
            self._repeat(statement, run, twin)

    def _repeat(self, loop: Statement, run: Run, twin: Run) -> None:
        outer, start, executions = self.steps, self._clock, math.prod(self._shape)
        self.steps = []
        self._axes.append(len(self._runs) if run.count > 1 else None)
        self._runs += [twin] * (run.count > 1)
        self.run(loop._wrap(run.body, (*loop.indices, run.first)))
        if self._axes.pop() is not None:
            self._runs.pop()
            period = self._clock - start
            self._clock = start + run.count * period
            for row in rows_of(self.steps):
                clock = row.clock.reshape(executions, run.count, -1)
                clock += np.arange(run.count)[:, None] * period
        outer.append(Repeat(loop, self.steps, np.full(executions, run.count)))
        self.steps = outer

    def step(self, statement: Statement) -> None:
        node, count = statement._node, math.prod(self._shape)
        indices = np.empty((*self._shape, len(self._axes)), np.int64)
        indices[...] = statement.indices
        for level, axis in enumerate(self._axes):
            if axis is not None:
                indices[..., level] += self._counter(axis)
        spread = self._spread.get(node.id, node).operands
        self.steps.append(
            Row(
                [statement],
                np.zeros(count, np.int64),
                indices.reshape(count, len(self._axes)),
                np.full(count, self._clock),
                list(map(self._operand, node.operands, spread)),
                [self._flat(self._ids(symbol, len(self._runs))) for symbol in node.outputs],
            )
        )
        self._clock += 1

    def _operand(self, stored: Any, spread: Any) -> Table | None:
        if type(stored) is Symbol:
            return self._flat(self._ids(spread, len(self._runs)))
        if type(spread) is not columns.Column:
            return None
        table = self._constants(spread)
        return None if _is_fixed(table) else self._flat(table)

    def _flat(self, table: Table) -> Table:
        return np.broadcast_to(table, self._shape).ravel() if self._runs else table.reshape(1)

    def _counter(self, axis: int) -> Table:
        return self._along(np.arange(self._runs[axis].count), axis)

    def _along(self, values: Table, axis: int) -> Table:
        return values.reshape([-1 if other == axis else 1 for other in range(len(self._runs))])

    def _ids(self, operand: Any, depth: int) -> Table:
        """Only the outer `depth` runs shift the symbols that they define."""
        if type(operand) is Symbol:
            stored = np.full((1,) * len(self._runs), operand.id)
        else:
            depth = self._runs.index(operand.run)
            if columns.Column in map(type, operand.values):
                return _stacked([self._ids(value, depth) for value in operand.values], depth)
            stored = self._along(np.array([symbol.id for symbol in operand.values]), depth)
        ids = stored
        for axis, run in enumerate(self._runs[:depth]):
            ids = ids + (stored >= run.start) * (self._counter(axis) * run.stride)
        return ids

    def _constants(self, operand: Any) -> Table:
        if type(operand) is not columns.Column:
            return _filled(operand, 1).reshape((1,) * len(self._runs))
        axis = self._runs.index(operand.run)
        if columns.Column in map(type, operand.values):
            return _stacked(list(map(self._constants, operand.values)), axis)
        return self._along(np.fromiter(operand.values, object, len(operand.values)), axis)


def _stacked(tables: list[Table], axis: int) -> Table:
    shape = np.broadcast_shapes(*{table.shape for table in tables})
    return np.concatenate([np.broadcast_to(table, shape) for table in tables], axis)


def _shallow_copy(node: Node) -> Node:
    """For `spread`, which replaces operands and bindings but changes neither."""
    copy = node.bare_copy(node.operands)
    copy.id, copy.body = node.id, list(map(_shallow_copy, node.body))
    copy.runs = [dataclasses.replace(r, body=list(map(_shallow_copy, r.body))) for r in node.runs]
    return copy
