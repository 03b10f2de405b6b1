"""What `Trace.profile` returns."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from inspector.analysis.profile import units
from inspector.analysis.profile.places import common_path
from inspector.analysis.profile.sizes import total
from inspector.analysis.report import Report
from inspector.ir.dimensions import Size
from inspector.ir.meta import MetaInfo
from inspector.ir.statement import Statement

Method = Literal["measured op by op", "measured compiled", "estimated"]
OP_BY_OP: Method = "measured op by op"
COMPILED: Method = "measured compiled"
ESTIMATED: Method = "estimated"

FIGURE_COLUMNS = ("Time", "Share", "FLOPs", "Bytes", "Time is")
_MOST_PRINTED, _MOST_ARRAYS_PRINTED = 8, 4


@dataclasses.dataclass(frozen=True, repr=False)
class Figures:
    """Sums over all runs. `flops` and `nbytes` are formulas where sizes are symbolic."""

    statement: Statement
    seconds: float
    flops: Size
    """None if they are not known."""
    nbytes: Size
    """Read and written."""
    method: str
    """How the time was had. Several ways are joined by commas."""
    _stored: Sequence[Statement]

    @property
    def methods(self) -> dict[str, str]:
        """How each figure was had. FLOPs and bytes always come from shapes."""
        return {"seconds": self.method, "flops": ESTIMATED, "nbytes": ESTIMATED}

    @functools.cached_property
    def path(self) -> str:
        """With the range of its iterations: `gpt/block[0..11]/attention`."""
        return common_path(self._stored)

    @property
    def label(self) -> str:
        return self.path

    def cells(self, whole: float) -> tuple[str, ...]:
        """Under `FIGURE_COLUMNS`, given the program's seconds."""
        time = units.seconds(self.seconds), units.share(self.seconds, whole)
        return *time, units.flops(self.flops), units.memory(self.nbytes), self.method

    def __repr__(self) -> str:
        time, _, flops, nbytes, method = self.cells(0)
        return f"<{self.label}: {time} ({method}), {flops}, {nbytes}>"


@dataclasses.dataclass(frozen=True, repr=False)
class Row(Figures):
    """A leaf. `statement` is its first run, or one that was far slower than the others."""

    count: int | str
    """How often it ran, in Python's loops and in JAX's."""
    timed: int
    """How many of those runs were measured. The others count as their mean."""
    device: str
    """Where it ran: a device's name, or `NumPy`."""
    fused: tuple[Statement, ...]
    """Those that XLA computed together with it. They share that time by their estimates."""

    @property
    def label(self) -> str:
        span, mark = self.statement.span, "backward of " * self.statement.backward
        return f"{mark}`{span.one_line(48)}` ({span}{f' in {self.path}' if self.path else ''})"


@dataclasses.dataclass(frozen=True, repr=False)
class Line(Figures):
    """The leaves that begin on a line, forward and backward. `statement` is the slowest."""

    text: str

    @property
    def file(self) -> str:
        return self.statement.span.file

    @property
    def line(self) -> int:
        return self.statement.span.line

    @property
    def label(self) -> str:
        return str(self.statement.span)


@dataclasses.dataclass(frozen=True, repr=False)
class Group(Figures):
    """All the leaves in a call, a layer, a transform or a loop."""


class Share(NamedTuple):
    """Of a leaf, in one iteration of Python's loops."""

    seconds: float
    flops: float
    nbytes: float


class Alive(NamedTuple):
    name: str
    """A variable's, or the source of a temporary."""
    meta: MetaInfo
    nbytes: int
    statement: Statement | None
    """What made it; None for an input."""

    @property
    def origin(self) -> str:
        if self.statement is None:
            return "an input"
        path = self.statement.path
        return f"{self.statement.span}{f' in {path}' if path else ''}"


class Point(NamedTuple):
    statement: Statement
    nbytes: int


@dataclasses.dataclass(frozen=True, repr=False)
class Memory:
    """An array counts from its making to its last use, and inputs and outputs to the end."""

    peak: int
    statement: Statement | None
    """Where the peak is first reached."""
    alive: list[Alive]
    """At the peak, the largest first. A long list is cut."""
    timeline: list[Point]
    """In program order. A long one is thinned out, and keeps its extremes."""
    method: Method = ESTIMATED

    def __repr__(self) -> str:
        at = "" if self.statement is None else f", at {self.statement._where()}"
        return f"The peak of memory is {units.memory(self.peak)} ({self.method}){at}."


@dataclasses.dataclass(repr=False, eq=False)
class Profile(Report):
    """`rows`, `lines` and `groups` are sorted by time."""

    rows: list[Row]
    lines: list[Line]
    groups: list[Group]
    memory: Memory
    skipped: list[Statement]
    """The calls that cannot be made again, and so have no row."""
    notes: list[str]
    """What limits these figures."""
    _shares: dict[int, Share]
    """By the id of a stored leaf."""

    @property
    def first(self) -> Row | None:
        """The slowest statement."""
        return next(iter(self.rows), None)

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.rows)

    @property
    def flops(self) -> Size:
        return total(row.flops for row in self.rows)

    @property
    def nbytes(self) -> Size:
        return total(row.nbytes for row in self.rows)

    @property
    def headline(self) -> str:
        if (first := self.first) is None:
            return "There is no statement to time."
        share, whole = units.share(first.seconds, self.seconds), units.seconds(self.seconds)
        verb = "would take about" if first.method == ESTIMATED else "takes"
        label = first.label[0].upper() + first.label[1:]
        return f"{label} {verb} {units.seconds(first.seconds)}, {share} of {whole}."

    def __str__(self) -> str:
        whole, rows, memory = self.seconds, self.rows[:_MOST_PRINTED], self.memory
        table = [(*row.cells(whole), units.count(row.count), row.label) for row in rows]
        lines = _aligned([(*FIGURE_COLUMNS, "Runs", "Statement"), *table], (4, 6)) if rows else []
        if rest := self.rows[_MOST_PRINTED:]:
            share = units.share(sum(row.seconds for row in rest), whole)
            lines.append(f"  The other {len(rest):,} of `rows` take {share}.")
        arrays = [
            (units.memory(array.nbytes), f"{array.name}: {array.meta}", array.origin)
            for array in memory.alive[:_MOST_ARRAYS_PRINTED]
        ]
        return "\n".join(
            [self.headline, *lines, repr(memory), *_aligned(arrays, (1, 2)), *self.notes]
        )


def _aligned(table: Sequence[Sequence[str]], left: Sequence[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]

    def padded(row: Sequence[str]) -> list[str]:
        cells = enumerate(zip(row, widths, strict=True))
        return [cell.ljust(width) if n in left else cell.rjust(width) for n, (cell, width) in cells]

    return ["  " + "  ".join(padded(row)).rstrip() for row in table]
