"""Rows wired into statements over registers, which stand for a symbol in each execution."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.loops import templates
from inspector.runtime.loops.series import Series
from inspector.runtime.loops.writer import UnfoldableError, Writer
from inspector.runtime.planning.tables import Repeat, Row, Site, Step, Table, end_of, rows_of

NONE = np.iinfo(np.int64).min
"""In a table of ids: that execution reads nothing here."""
_LONGEST_LAG = 8
_MOST_FINALS = 2


@dataclasses.dataclass
class Facts:
    """What all the blocks of one plan share. Symbols are looked up by id."""

    born: Table
    """The clock of the leaf that makes a symbol; -1 if it is there before any loop begins."""
    last_use: Table
    static: set[Site]
    """Statements that turned out to need their constants while compiling."""
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)
    speed: Speed = EXACT


@dataclasses.dataclass(eq=False)
class Carry:
    """`symbol` starts as `initial`, or as zeros, and after the loop holds the last `following`."""

    symbol: Symbol
    initial: Symbol | None
    following: Symbol


class Stack(NamedTuple):
    """Arrays that go into a loop or come out of it, one an iteration, along a first axis."""

    symbol: Symbol
    item: MetaInfo
    ids: list[Table]
    """For each execution of the outermost loop."""


class Pick(NamedTuple):
    stack: Symbol
    position: Any
    symbol: Symbol


class Put(NamedTuple):
    stack: Symbol
    position: Any
    symbol: Symbol


class Block(Writer):
    """Straight-line code. What it does not make is among its `reads`."""

    def __init__(self, facts: Facts, counters: Sequence[Table]) -> None:
        super().__init__(facts.numbers, counters, facts.static)
        self.facts = facts
        self.reads: list[tuple[Symbol, Table]] = []
        self.made: list[tuple[Symbol, Table]] = []
        self._steps: list[tuple[Table, Row | Loop, Sequence[Symbol]]] = []
        self._known: dict[int, list[tuple[Symbol, Table]]] = {}

    def add_row(self, row: Row) -> None:
        operands = [
            self.resolve(table, operand) if type(operand) is Symbol and table is not None else None
            for operand, table in zip(row.node.operands, row.operands, strict=True)
        ]
        outputs = templates.write(self, row, operands)
        self._steps.append((row.clock, row, outputs))
        self.made += zip(outputs, row.outputs, strict=True)

    def add_loop(self, loop: Loop) -> None:
        loop.links = [(inner, self.resolve(table, inner)) for inner, table in loop.reads]
        if any(outer.id in self.extents for _, outer in loop.links):
            raise UnfoldableError("it reads an array whose size changes", loop.repeat)
        self.instructions.append(loop)
        self._steps.append((end_of(loop.repeat), loop, ()))
        self.made += loop.finals

    def resolve(self, table: Table, like: Symbol) -> Symbol:
        """The register that holds the symbols of `table`, wherever that names one."""
        at = np.flatnonzero(table != NONE)
        if at[0]:
            candidates = [entry for entries in self._known.values() for entry in entries]
        else:
            candidates = self._known.get(int(table[0]), [])
        for symbol, known in candidates:
            if np.array_equal(known[at], table[at]):
                return symbol
        symbol = self._local(table, at) or self._from_outside(table, at, like)
        self._known.setdefault(int(table[0]), []).append((symbol, table))
        return symbol

    def _maker(self, execution: int, symbol_id: int) -> tuple[Row | Loop | None, Sequence[Symbol]]:
        born = self.facts.born[symbol_id]
        position = bisect.bisect_left(self._steps, born, key=lambda step: step[0][execution])
        return self._steps[position][1:] if position < len(self._steps) else (None, ())

    def _local(self, table: Table, at: Table) -> Symbol | None:
        maker, outputs = self._maker(at[0], table[at[0]])
        if isinstance(maker, Loop):
            return maker.final(table, at)
        pairs = zip(outputs, maker.outputs, strict=True) if maker else ()
        return next((s for s, made in pairs if np.array_equal(made[at], table[at])), None)

    def _from_outside(self, table: Table, at: Table, like: Symbol) -> Symbol:
        self.reads.append((symbol := self.register(like.name, like.meta), table))
        return symbol


class Loop(Block):
    """A folded loop. Its reads and its finals have an entry for each execution of it."""

    def __init__(self, facts: Facts, repeat: Repeat, outer: Loop | None = None) -> None:
        executions = repeat.executions
        around = outer.counters if outer else [np.arange(len(repeat.counts))]
        super().__init__(facts, [*(counter[executions] for counter in around), repeat.iterations])
        self.repeat = repeat
        self.count, self.first = (Series.fit(t, around) for t in (repeat.counts, repeat.firsts))
        self.carries: list[Carry] = []
        self.lag = 1
        """The most iterations that a value is carried."""
        self.links: list[tuple[Symbol, Symbol]] = []
        """Each of its reads, with the register of the block around it."""
        self.finals: list[tuple[Symbol, Table]] = []
        self.root: Loop = outer.root if outer else self
        self.stacked_in: list[Stack] = []
        self.stacked_out: list[Stack] = []
        self._executions = executions
        self._starts = _start_of(repeat.body[0])
        self._ends = end_of(repeat.body[-1])
        self._open: list[tuple[Carry, Table]] = []
        try:
            self._wire()
        except UnfoldableError as error:
            error.loop = error.loop or repeat
            raise

    def _wire(self) -> None:
        for step in self.repeat.body:
            if isinstance(step, Row):
                self.add_row(step)
            else:
                self.add_loop(Loop(self.facts, step, self))
        while self._open:
            carry, table = self._open.pop()
            carry.following = self._whole(self.resolve(table, carry.symbol))
        if self.root is self:
            self._hand_on()

    def spare(self, array: Symbol) -> Symbol:
        self.carries.append(carry := Carry(self.register("spare", array.meta), None, array))
        self.lag = max(self.lag, 2)
        return carry.symbol

    def _whole(self, symbol: Symbol) -> Symbol:
        if symbol.id in self.extents or symbol.meta.is_sized_by_data:
            raise UnfoldableError(f"{symbol.name} is kept, and its size changes", self.repeat)
        return symbol

    def _iteration_of(self, ids: Table, executions: Table) -> Table:
        """Where in those executions the symbols are made, or -1."""
        born = self.facts.born[ids]
        found = np.searchsorted(self._ends, born).clip(max=len(self._ends) - 1)
        is_inside = (self._starts[found] <= born) & (born <= self._ends[found])
        return np.where(is_inside & (self._executions[found] == executions), found, -1)

    def _from_outside(self, table: Table, at: Table, like: Symbol) -> Symbol:
        executions = self._executions[at]
        made_in = self._iteration_of(table[at], executions)
        if (made_in >= 0).any():
            return self._carried(table, like, (at - made_in)[made_in >= 0])
        each = np.full(len(self.repeat.counts), NONE)
        each[executions] = table[at]
        if np.array_equal(each[executions], table[at]):
            return super()._from_outside(each, at, like)
        return self._picked(table, at, like)

    def _carried(self, table: Table, like: Symbol, lags: Table) -> Symbol:
        if lags.min() < 1 or lags.max() > _LONGEST_LAG or lags.min() != lags.max():
            raise UnfoldableError(f"{like.name} comes from iterations at varying distances")
        self.lag = max(self.lag, int(lags[0]))
        firsts = self.repeat.firsts
        symbol = self._whole(self.register(like.name, like.meta))
        carry = Carry(symbol, None, symbol)
        if (table[firsts] != NONE).any():
            carry.initial = super()._from_outside(table[firsts], firsts, like)
        following = np.roll(table, -1)
        following[firsts - 1] = NONE
        self.carries.append(carry)
        self._open.append((carry, following))
        return symbol

    def _picked(self, table: Table, at: Table, like: Symbol) -> Symbol:
        root = self.root
        begins = root._starts[root.repeat.firsts]
        if (self.facts.born[table[at]] >= begins[self.counters[0][at]]).any():
            raise UnfoldableError(f"each iteration reads another {like.name}")
        stack, position = self._stack(table, at, self._whole(like), spare=0)
        root.stacked_in.append(stack)
        self.instructions.append(Pick(stack.symbol, position, item := self.register_like(like)))
        return item

    def _stack(self, table: Table, at: Table, like: Symbol, spare: int) -> tuple[Stack, Any]:
        """The iterations that name no symbol get the last position."""
        bounds = np.searchsorted(self.counters[0][at], np.arange(1, len(self.root.repeat.counts)))
        found = [np.unique(ids, return_inverse=True) for ids in np.split(table[at], bounds)]
        size = max(len(ids) for ids, _ in found) + spare
        positions = np.full(len(table), size - 1)
        positions[at] = np.concatenate([inverse for _, inverse in found])
        meta = dataclasses.replace(like.meta, shape=(size, *like.meta.shape))
        stack = Stack(self.register(like.name, meta), like.meta, [ids for ids, _ in found])
        return stack, self.number(positions)

    def final(self, table: Table, at: Table) -> Symbol | None:
        """The register that holds these symbols after the loop, if the loop makes them."""
        made_in = self._iteration_of(table[at], at)
        if (made_in < 0).any():
            return None
        distances = (self.repeat.firsts + self.repeat.counts - 1)[at] - made_in
        inside = np.full(len(self._ends), NONE)
        inside[made_in] = table[at]
        is_regular = distances.min() == distances.max() < _LONGEST_LAG
        symbol = self._local(inside, made_in) if is_regular else None
        if symbol is None:
            raise UnfoldableError("the results of its iterations are gathered", self.repeat)
        for _ in range(distances[0] + 1):
            carry = next((carry for carry in self.carries if carry.following is symbol), None)
            if carry is None:
                carry = Carry(self.register_like(self._whole(symbol)), None, symbol)
                self.carries.append(carry)
            symbol = carry.symbol
        return symbol

    def _hand_on(self) -> None:
        """Give each symbol that is used after the loop a final register, or a place in a stack."""
        ends = end_of(self.repeat)
        for block in self.loops():
            executions = block.counters[0]
            for symbol, table in block.made:
                at = np.flatnonzero(self.facts.last_use[table] > ends[executions])
                if len(at) and not self._keep_finals(table[at], executions[at]):
                    spare = int(len(at) < len(table))
                    stack, position = block._stack(table, at, block._whole(symbol), spare)
                    self.stacked_out.append(stack)
                    block.instructions.append(Put(stack.symbol, position, symbol))

    def _keep_finals(self, ids: Table, executions: Table) -> bool:
        ranks = np.searchsorted(executions, executions, "right") - np.arange(len(ids)) - 1
        if ranks.max() >= _MOST_FINALS:
            return False
        finals = []
        for rank in range(ranks.max() + 1):
            table = np.full(len(self.repeat.counts), NONE)
            table[at := executions[ranks == rank]] = ids[ranks == rank]
            try:
                finals.append((self.final(table, at), table))
            except UnfoldableError:
                return False
        self.finals += [(symbol, table) for symbol, table in finals if symbol]
        return True

    def loops(self) -> Iterator[Loop]:
        """Itself, and all those inside it."""
        yield self
        for instruction in self.instructions:
            if isinstance(instruction, Loop):
                yield from instruction.loops()


def _start_of(step: Step) -> Table:
    if isinstance(step, Row):
        return step.clock
    starts: Table = _start_of(step.body[0])[step.firsts]
    return starts


def birth_clocks(steps: Sequence[Step], count: int) -> Table:
    born = np.full(count, -1)
    for row in rows_of(steps):
        for table in row.outputs:
            born[table] = row.clock
    return born
