"""Arrange a program into parts that compile, and loops that the host drives."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from inspector.ir.statement import Statement
from inspector.rules import python_numbers
from inspector.runtime import platforms
from inspector.runtime.evaluation import uses_x64
from inspector.runtime.loops import hoisting, merging, templates
from inspector.runtime.loops.blocks import Block, Facts, Loop, birth_clocks
from inspector.runtime.loops.writer import UnfoldableError
from inspector.runtime.selection import Selection
from inspector.runtime.speed import EXACT, Speed
from inspector.runtime.tables import Repeat, Row, Site, Step, Table, end_of, rows_of

logger = logging.getLogger("inspector")

LONGEST_PART = 1500
"""In NumPy statements. XLA's compile time grows faster than the program."""
_JAX_WEIGHT = 0.15
"""A JAX model is one program for longer, as it would be under `jax.jit`."""
_LOOP_WEIGHT = 20
_MOST_OPERANDS = 256
_SMALL_BYTES = 4096


class Folded(NamedTuple):
    """`ahead` runs on the host first, and `whole` has all the statements in their order."""

    loop: Loop
    ahead: list[Step]
    whole: Repeat


class Driven(NamedTuple):
    """A loop that the host runs. Its parts compile once, for all iterations."""

    repeat: Repeat
    stages: list[Stage]


@dataclasses.dataclass(eq=False)
class Part:
    """Host statements, one compiled program, and host statements that need its results."""

    before: list[Step] = dataclasses.field(default_factory=list)
    compiled: list[Row | Loop] = dataclasses.field(default_factory=list)
    after: list[Step] = dataclasses.field(default_factory=list)
    in_order: list[Step] = dataclasses.field(default_factory=list)
    weight: float = 0

    @functools.cached_property
    def ends(self) -> Table:
        return end_of(self.in_order[-1])


Stage: TypeAlias = Part | Driven


@dataclasses.dataclass
class Lessons:
    """What turned out not to compile on one platform, by site."""

    platform: str = "cpu"
    obstacles: dict[Statement, platforms.Obstacle | None] = dataclasses.field(default_factory=dict)
    """For each statement that was examined."""
    on_host: set[Site] = dataclasses.field(default_factory=set)
    static: set[Site] = dataclasses.field(default_factory=set)
    """It may, with its constants known."""
    unfolded: set[int] = dataclasses.field(default_factory=set)


class Planner:
    def __init__(self, selection: Selection, lessons: Lessons, speed: Speed = EXACT) -> None:
        self._lessons, self._speed = lessons, speed
        steps, last_use = merging.merge(selection.steps), selection.last_use
        born = birth_clocks(steps, len(last_use))
        self.facts = Facts(born, last_use, lessons.static, speed=speed)
        self.unfolded: dict[Statement, str] = {}
        """The long loops that did not fold, each with the reason."""
        self._note_irregular(steps)
        self.stages = self._stages(steps)

    def _note_irregular(self, steps: Sequence[Step]) -> None:
        weights: dict[Statement, float] = {}
        for step in steps:
            if isinstance(step, Repeat):
                weights[step.loop] = weights.get(step.loop, 0) + _weight(step.body)
        for loop, weight in weights.items():
            if weight > LONGEST_PART:
                self.unfolded[loop] = "its iterations run different statements"

    def _stages(self, steps: Sequence[Step]) -> list[Stage]:
        partition = _Partition()
        for unit in self._arrange(steps):
            if isinstance(unit, Driven):
                partition.add_driven(unit)
            elif isinstance(unit, Folded):
                partition.add_folded(unit)
            else:
                partition.add_row(unit, on_device=self._compiles_alone(unit))
        return [stage for stage in partition.stages if isinstance(stage, Driven) or stage.in_order]

    def _has_rule(self, row: Row) -> bool:
        is_safe = row.site not in self._lessons.on_host and not templates.may_crash_xla(row)
        return row.node.place == "device" and is_safe and self._platform_takes(row)

    def _platform_takes(self, row: Row) -> bool:
        platform, known, node = self._lessons.platform, self._lessons.obstacles, row.node
        # What JAX's own statements lack shows when they compile. Only a loss of precision does not.
        is_examined = not node.settings.jax or (platform == "tpu" and uses_x64(node))
        if platform == "cpu" or not is_examined:
            return True
        if row.statement not in known:
            known[row.statement] = platforms.find(node, platform, self._speed)
        return known[row.statement] is None

    def _compiles_alone(self, row: Row) -> bool:
        is_gathering = len(row.operands) > _MOST_OPERANDS and row.node.kind != "transform"
        if not self._has_rule(row) or (is_gathering and len(row.outputs) == 1):
            return False
        count = len(row.which)
        return count == 1 or templates.can_write(row, Block(self.facts, [np.arange(count)]))

    def _compiles_in_a_loop(self, row: Row) -> bool:
        is_arithmetic = row.site not in self._lessons.on_host and python_numbers.can_lower(row.node)
        if is_arithmetic and platforms.takes_numbers(row.node, self._lessons.platform, self._speed):
            return True
        return self._has_rule(row)

    def _arrange(self, steps: Sequence[Step]) -> Iterator[Row | Folded | Driven]:
        for step in steps:
            if isinstance(step, Row):
                yield step
            elif _is_short(step):
                yield from self._arrange(step.unrolled())
            else:
                yield from self._arrange_loop(step)

    def _arrange_loop(self, repeat: Repeat) -> Iterator[Row | Folded | Driven]:
        ahead, rest = hoisting.split(repeat, self._compiles_in_a_loop)
        rows = list(rows_of(rest))
        stuck = next((row for row in rows if not self._compiles_in_a_loop(row)), None)
        if stuck is not None or all(row.node.place == "host" for row in rows):
            reason = f"{stuck.statement._where()} runs on the host" if stuck else None
            yield self._driven(repeat, reason)
            return
        folded, last = repeat, []
        if self._keeps_temporaries(repeat):
            folded = repeat.part(repeat.firsts, repeat.counts - 1)
            last = repeat.part(repeat.counts - 1, np.ones(1, int)).body
            ahead, rest = hoisting.split(folded, self._compiles_in_a_loop)
        try:
            loop = self._fold(ahead, rest[0])
        except UnfoldableError as error:
            if _can_unroll(repeat):
                logger.debug("The loop %s is unrolled, since %s", repeat.loop._where(), error)
                yield from self._arrange(repeat.unrolled())
            else:
                yield self._driven(repeat, str(error))
            return
        yield Folded(loop, ahead, folded)
        yield from self._arrange(last)

    def _driven(self, repeat: Repeat, reason: str | None) -> Driven:
        if reason and _unrolled_weight(repeat) > LONGEST_PART:
            self.unfolded.setdefault(repeat.loop, reason)
        return Driven(repeat, self._stages(repeat.body))

    def _keeps_temporaries(self, repeat: Repeat) -> bool:
        """Then the last iteration runs apart, so that the others need not store them."""
        if len(repeat.counts) > 1 or repeat.counts[0] < 2:
            return False
        last_use, end, size = self.facts.last_use, end_of(repeat)[0], 0
        first_end = end_of(repeat.body[-1])[0]
        for row in rows_of(repeat.body):
            for symbol, table in zip(row.node.outputs, row.outputs, strict=True):
                if len(table) > 1 and last_use[table[-1]] > end >= last_use[table[0]]:
                    if templates.changes_size(row) or symbol.meta.is_sized_by_data:
                        return True
                    is_carried = last_use[table[row.clock <= first_end]].max() > first_end
                    size += 0 if is_carried else int(symbol.meta.nbytes)  # type: ignore[arg-type]
        return size > _SMALL_BYTES

    def _fold(self, ahead: list[Step], repeat: Step) -> Loop:
        """Inner loops that stand in the way are unrolled."""
        assert isinstance(repeat, Repeat)
        early = [table for row in rows_of(ahead) for table in row.outputs]
        facts = (
            dataclasses.replace(self.facts, born=self.facts.born.copy()) if early else self.facts
        )
        for table in early:
            facts.born[table] = -1
        unrolled = set(self._lessons.unfolded)
        if repeat.loop.id in unrolled:
            raise UnfoldableError("the types of its variables change")
        while True:
            repeat = Repeat(repeat.loop, list(_inlined(repeat.body, unrolled)), repeat.counts)
            try:
                loop = Loop(facts, repeat)
            except UnfoldableError as error:
                inner = error.loop
                if inner is None or inner is repeat or inner.loop.id in unrolled:
                    raise
                if not _can_unroll(inner):
                    raise
                unrolled.add(inner.loop.id)
                continue
            weights = [s for s in loop.stacked_in if s.item.holder == "jax"]
            if weights and _can_unroll(repeat):
                raise UnfoldableError("stacking its arrays would copy them in every run")
            return loop


def parts_of(stages: Sequence[Stage]) -> Iterator[Part]:
    for stage in stages:
        yield from parts_of(stage.stages) if isinstance(stage, Driven) else [stage]


def _is_short(repeat: Repeat) -> bool:
    return repeat.is_uniform and repeat.counts[0] < merging.FEWEST_ITERATIONS


def _inlined(steps: Sequence[Step], loops: set[int]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Row):
            yield step
        elif _is_short(step) or (step.loop.id in loops and _can_unroll(step)):
            yield from _inlined(step.unrolled(), loops)
        else:
            yield Repeat(step.loop, list(_inlined(step.body, loops)), step.counts)


def _weight(steps: Sequence[Step]) -> float:
    return sum(
        _LOOP_WEIGHT * (not _is_short(step)) + _weight(step.body)
        if isinstance(step, Repeat)
        else (_JAX_WEIGHT if step.node.settings.jax else 1)
        for step in steps
    )


def _unrolled_weight(repeat: Repeat) -> float:
    return int(repeat.counts.max()) * _weight(repeat.body)


def _can_unroll(repeat: Repeat) -> bool:
    return repeat.is_uniform and _unrolled_weight(repeat) <= LONGEST_PART


class _Partition:
    """Cuts only where a compiled statement needs a host statement that waits for the same part.

    Symbols go by their ids in the first execution.
    """

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._begin()

    def _begin(self) -> None:
        self._part = Part()
        self.stages.append(self._part)
        self._inside: set[int] = set()
        self._waiting: set[int] = set()

    def add_driven(self, driven: Driven) -> None:
        self.stages.append(driven)
        self._begin()

    def add_row(self, row: Row, *, on_device: bool) -> None:
        reads, makes = _first_ids(row.reads()), _first_ids(row.outputs)
        if on_device:
            is_masked = any(symbol.meta.is_sized_by_data for symbol in row.node.symbols())
            self._make_room(reads, 0 if is_masked else _weight([row]))
            self._part.compiled.append(row)
            self._inside |= makes
        elif reads & self._inside or reads & self._waiting:
            self._part.after.append(row)
            self._waiting |= makes
        else:
            self._part.before.append(row)
        self._part.in_order.append(row)

    def add_folded(self, folded: Folded) -> None:
        loop = folded.loop
        on_host = [table for row in rows_of(folded.ahead) for table in row.reads()]
        on_host += [stack.ids[0] for stack in loop.stacked_in]
        if any(
            not ids.isdisjoint(t.tolist()) for t in on_host for ids in (self._inside, self._waiting)
        ):
            self._begin()
        self._make_room(_first_ids([table for _, table in loop.reads]), _weight([loop.repeat]))
        self._part.before += folded.ahead
        self._part.compiled.append(loop)
        self._part.in_order.append(folded.whole)
        self._inside |= _first_ids([table for _, table in loop.finals])
        self._waiting.update(*(stack.ids[0].tolist() for stack in loop.stacked_out))

    def _make_room(self, reads: set[int], weight: float) -> None:
        is_full = weight and self._part.weight and self._part.weight + weight > LONGEST_PART
        if is_full or reads & self._waiting:
            self._begin()
        self._part.weight += weight


def _first_ids(tables: Sequence[Table]) -> set[int]:
    return {int(table[0]) for table in tables}
