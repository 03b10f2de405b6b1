"""The arrays that are alive at each statement: from their making to their last use."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from inspector.analysis.profile.accounts import Accountant
from inspector.analysis.profile.catalogue import Planned
from inspector.analysis.profile.lifetimes import Lifetimes
from inspector.analysis.profile.plans import Owner
from inspector.analysis.profile.report import Alive, Memory, Point
from inspector.analysis.profile.sizes import Assumed
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules.costs import primitive_costs
from inspector.rules.staged.programs import meta_of
from inspector.runtime.planning.tables import Row, Table

MOST_POINTS = 1000
MOST_LISTED = 1000
MOST_BYTES = 2**61
"""Curves are summed in 64 bits."""


class _Spans(NamedTuple):
    """Values by their places. One that shares another's memory has no bytes of its own."""

    nbytes: Table
    born: Table
    last: Table

    @classmethod
    def of(cls, nbytes: Table, born: Table, last: Table, source: Table) -> _Spans:
        """`source` is the value whose memory each has, or itself."""
        while ((root := source[source]) != source).any():
            source = root
        last = last.copy()
        np.maximum.at(last, source, last.copy())
        own = np.where(source == np.arange(len(source)), nbytes, 0)
        if own.sum(dtype=float) > MOST_BYTES:
            raise OverflowError
        return cls(own, born, last)

    def curve(self, steps: int) -> Table:
        changes = np.zeros(max(steps, 1) + 1, np.int64)
        np.add.at(changes, self.born, self.nbytes)
        np.add.at(changes, np.maximum(self.last, self.born) + 1, -self.nbytes)
        return np.cumsum(changes)[:steps]

    def alive(self, time: int) -> Table:
        """The largest first."""
        is_alive = (self.born <= time) & (time <= np.maximum(self.last, self.born))
        found = np.flatnonzero(is_alive & (self.nbytes > 0))
        return found[np.argsort(-self.nbytes[found], kind="stable")]


class Held(NamedTuple):
    maker: Owner
    meta: MetaInfo
    nbytes: int


@dataclasses.dataclass(frozen=True, eq=False)
class Interior:
    """What a transform holds beside its arguments, at each op. Nothing is taken to be fused."""

    curve: Table
    owners: list[Owner]
    alive: list[Held]
    """Where the curve is highest, the largest first."""


def interiors_of(statements: Iterable[Statement], accountant: Accountant) -> dict[int, Interior]:
    """By id, for the transforms that compute something. Like calls share one."""
    find = functools.cache(lambda planned: _Inside(planned, accountant.assumed).interior())
    found = ((s.id, find(accountant.plans[s.id])) for s in statements if s.id in accountant.plans)
    return {node_id: interior for node_id, interior in found if interior is not None}


class _Inside:
    """The lifetimes of a plan's values."""

    def __init__(self, planned: Planned, assumed: Assumed) -> None:
        self._planned, plan = planned, planned.plan
        count = len(plan.types)
        nbytes, born, last = (np.zeros(count, np.int64) for _ in range(3))
        source, ends = np.arange(count), list(range(len(plan.ops)))
        for op in reversed(plan.ops):
            if (around := op.block.parent) is not None:
                ends[around.number] = max(ends[around.number], ends[op.number])
        for op in plan.ops:
            last[[*op.inputs, *op.outputs]] = ends[op.number]
            for slot in op.outputs:
                born[slot] = op.number
                nbytes[slot] = assumed(planned.spell(primitive_costs.bytes_of(plan.types[slot])))
            if op.name in primitive_costs.RELABELLING:
                source[op.outputs[0]] = op.inputs[0]
        # A body's results are written into those of its loop.
        nbytes[[slot for block in plan.blocks[1:] for slot in block.results]] = 0
        last[plan.top.results] = max(len(plan.ops) - 1, 0)
        self._spans = _Spans.of(nbytes, born, last, source)

    def interior(self) -> Interior | None:
        plan = self._planned.plan
        if not (ops := [op for op in plan.ops if not op.blocks]):
            return None
        curve = self._spans.curve(len(plan.ops))[[op.number for op in ops]]
        alive = self._alive(ops[curve.argmax()].number)
        return Interior(curve, list(map(plan.owner, ops)), list(alive))

    def _alive(self, time: int) -> Iterator[Held]:
        plan, spell = self._planned.plan, self._planned.spell
        for slot in self._spans.alive(time)[:MOST_LISTED].tolist():
            aval = plan.types[slot]
            meta = dataclasses.replace(meta_of(aval), shape=tuple(map(spell, aval.shape)))
            yield Held(self._maker(slot), meta, int(self._spans.nbytes[slot]))

    def _maker(self, slot: int) -> Owner:
        """What a loop returns goes by the statement in its body that made it."""
        plan = self._planned.plan
        op = plan.makers[slot]
        inner = op.blocks[-1].results[op.outputs.index(slot)] if op.blocks else None
        return self._maker(inner) if inner in plan.makers else plan.owner(op)


class Survey:
    def __init__(
        self,
        ir: StatementIR,
        lifetimes: Lifetimes,
        accountant: Accountant,
        interiors: Mapping[int, Interior],
    ) -> None:
        self._ir, self._lifetimes, self._accountant = ir, lifetimes, accountant
        self._inputs = {symbol.id: symbol for symbol in (*ir.inputs, *ir.params)}
        self._interiors = interiors
        self._row_at, self._execution_at = (np.zeros(lifetimes.steps, np.int64) for _ in range(2))
        self._is_shown = np.zeros(lifetimes.steps, bool)
        for number, row in enumerate(lifetimes.rows):
            self._row_at[row.clock] = number
            self._execution_at[row.clock] = np.arange(len(row.clock))
            self._is_shown[row.clock] = not (row.node.implicit or row.node.is_guard)
        self._spans = self._find_spans()
        self._around = self._spans.curve(lifetimes.steps)
        """At a transform, without what it makes."""
        self._curve = self._around.copy()
        for row in lifetimes.rows:
            if inside := self._inside_of(row):
                made = (self._spans.nbytes[lifetimes.places(table)] for table in row.outputs)
                self._around[row.clock] -= sum(made)
                self._curve[row.clock] = self._around[row.clock] + inside.curve.max()

    def _inside_of(self, row: Row) -> Interior | None:
        return self._interiors.get(row.node.id)

    def _find_spans(self) -> _Spans:
        lifetimes, accountant = self._lifetimes, self._accountant
        count, places = len(lifetimes.ids), lifetimes.places
        nbytes, born, source = (
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.arange(count),
        )
        last, given = lifetimes.last.copy(), places(np.array(list(self._inputs), np.int64))
        last[given] = last[places(lifetimes.outputs)] = lifetimes.steps - 1
        nbytes[given] = [accountant.assumed(s.meta.nbytes) for s in self._inputs.values()]
        for row in lifetimes.rows:
            node = accountant.seen.sized.get(row.node.id, row.node)
            written = dict(enumerate(node.writes, len(node.outputs) - len(node.writes)))
            shared = accountant.views.get(node.id, {}) | written
            for output, (symbol, table) in enumerate(zip(node.outputs, row.outputs, strict=True)):
                own = places(table)
                nbytes[own], born[own] = accountant.assumed(symbol.meta.nbytes), row.clock
                operand = row.operands[shared[output]] if output in shared else None
                if operand is not None:
                    source[own] = places(operand)
        return _Spans.of(nbytes, born, last, source)

    def memory(self) -> Memory:
        shown = np.flatnonzero(self._is_shown)
        if not len(shown):
            held = sum(self._accountant.assumed(s.meta.nbytes) for s in self._inputs.values())
            return Memory(held, None, [], [])
        peak = int(shown[self._curve[shown].argmax()])
        statement, inside = self._at(peak)
        alive = list(self._alive(peak, is_opened=inside is not None))
        if inside is not None:
            position = int(inside.curve.argmax())
            alive += [self._held(statement, *found) for found in inside.alive]
            statement = self._accountant.places.within(statement, inside.owners[position])
        alive.sort(key=lambda array: -array.nbytes)
        timeline = list(self._timeline(shown, peak))
        return Memory(int(self._curve[peak]), statement, alive[:MOST_LISTED], timeline)

    def _at(self, time: int) -> tuple[Statement, Interior | None]:
        row = self._lifetimes.rows[self._row_at[time]]
        return row.instance(self._execution_at[time]), self._inside_of(row)

    def _alive(self, time: int, *, is_opened: bool) -> Iterator[Alive]:
        spans = self._spans
        for place in spans.alive(time)[:MOST_LISTED].tolist():
            number, nbytes = int(self._lifetimes.ids[place]), int(spans.nbytes[place])
            if number in self._inputs:
                yield Alive(self._inputs[number].name, self._inputs[number].meta, nbytes, None)
            elif not (is_opened and spans.born[place] == time):
                maker = self._at(spans.born[place])[0]
                symbol = next(s for s in maker._node.outputs if s.id == number)
                yield Alive(_name(symbol, maker), symbol.meta, nbytes, maker)

    def _held(self, transform: Statement, owner: Owner, meta: MetaInfo, nbytes: int) -> Alive:
        maker = self._accountant.places.within(transform, owner)
        symbol = next((s for s in maker._node.outputs if s.meta.admits(meta)), None)
        return Alive(_name(symbol, maker), meta, nbytes, maker)

    def _timeline(self, shown: Table, peak: int) -> Iterator[Point]:
        """A transform's first call and the one at the peak are opened. Others show their most."""
        rows = self._lifetimes.rows
        opened = {peak, *(int(row.clock[0]) for row in rows if self._inside_of(row))}
        times = np.union1d(shown[_thinned(self._curve[shown], MOST_POINTS)], [peak])
        opened &= set(times.tolist())
        for time in times.tolist():
            statement, inside = self._at(time)
            if inside is None or time not in opened:
                yield Point(statement, int(self._curve[time]))
                continue
            most = MOST_POINTS if time == peak else max(MOST_POINTS // len(opened), 2)
            for position in _thinned(inside.curve, most).tolist():
                inner = self._accountant.places.within(statement, inside.owners[position])
                yield Point(inner, int(self._around[time] + inside.curve[position]))


def _thinned(curve: Table, most: int) -> Table:
    """The positions of the lowest and the highest value in each stretch."""
    if len(curve) <= most:
        return np.arange(len(curve))
    edges = np.linspace(0, len(curve), most // 2 + 1).astype(int).tolist()
    stretches = [(start, curve[start:stop]) for start, stop in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    return np.unique([start + n for start, s in stretches for n in (s.argmin(), s.argmax())])


def _name(symbol: Symbol | None, maker: Statement) -> str:
    is_named = symbol is not None and symbol.name and not symbol.name.startswith("%")
    return symbol.name if symbol and is_named else maker.span.one_line(40)
