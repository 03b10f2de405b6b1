"""Decide what compiles, which loops fold, and which the host drives."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from inspector.ir.statement import Statement
from inspector.rules import python_numbers
from inspector.runtime.hardware import platforms
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.loops import hoisting, merging, templates
from inspector.runtime.loops.blocks import Block, Facts, Loop, birth_clocks
from inspector.runtime.loops.lowering import LoopLoweringError
from inspector.runtime.loops.unrolling import (
    LONGEST_PART,
    can_unroll,
    fold,
    is_short,
    unrolled_weight,
    weight_of,
)
from inspector.runtime.loops.writer import UnfoldableError
from inspector.runtime.planning.parts import Driven, Folded, Partition, Stage
from inspector.runtime.planning.selection import Selection
from inspector.runtime.planning.tables import Repeat, Row, Site, Step, end_of, rows_of
from inspector.runtime.running.evaluation import LoweringError, uses_x64

logger = logging.getLogger("inspector")

_MOST_OPERANDS = 256
_SMALL_BYTES = 4096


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

    def learn(self, error: LoweringError) -> bool:
        """Whether its statement now goes to the host. With nothing left to try, it raises."""
        statement = error.statement
        site = statement.span, statement._node.operation.name
        if isinstance(error, LoopLoweringError) and statement.id not in self.unfolded:
            self.unfolded.add(statement.id)
        elif site in self.on_host or isinstance(error, LoopLoweringError):
            raise error
        elif statement.indices and site not in self.static:
            self.static.add(site)
        else:
            self.on_host.add(site)
            return True
        return False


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
                weights[step.loop] = weights.get(step.loop, 0) + weight_of(step.body)
        for loop, weight in weights.items():
            if weight > LONGEST_PART:
                self.unfolded[loop] = "its iterations run different statements"

    def _stages(self, steps: Sequence[Step]) -> list[Stage]:
        partition = Partition()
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
            elif is_short(step):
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
            if can_unroll(repeat):
                logger.debug("The loop %s is unrolled, since %s", repeat.loop._where(), error)
                yield from self._arrange(repeat.unrolled())
            else:
                yield self._driven(repeat, str(error))
            return
        yield Folded(loop, ahead, folded)
        yield from self._arrange(last)

    def _driven(self, repeat: Repeat, reason: str | None) -> Driven:
        if reason and unrolled_weight(repeat) > LONGEST_PART:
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
        if repeat.loop.id in self._lessons.unfolded:
            raise UnfoldableError("the types of its variables change")
        loop = fold(facts, repeat, can_unroll, self._lessons.unfolded)
        weights = [s for s in loop.stacked_in if s.item.holder == "jax"]
        if weights and can_unroll(loop.repeat):
            raise UnfoldableError("stacking its arrays would copy them in every run")
        return loop
