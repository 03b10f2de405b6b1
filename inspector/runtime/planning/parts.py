"""The parts of a plan, and where to cut between them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from inspector.runtime.loops.blocks import Loop
from inspector.runtime.loops.unrolling import LONGEST_PART, weight_of
from inspector.runtime.planning.tables import Repeat, Row, Step, Table, end_of, rows_of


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


def parts_of(stages: Sequence[Stage]) -> Iterator[Part]:
    for stage in stages:
        yield from parts_of(stage.stages) if isinstance(stage, Driven) else [stage]


class Partition:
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
            self._make_room(reads, 0 if is_masked else weight_of([row]))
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
        self._make_room(_first_ids([table for _, table in loop.reads]), weight_of([loop.repeat]))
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
