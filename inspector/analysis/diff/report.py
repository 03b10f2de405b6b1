"""What a comparison of two traces found."""

from __future__ import annotations

import dataclasses
import math
from typing import Literal

from inspector.analysis.report import Report
from inspector.ir.statement import Statement
from inspector.ir.text import counted

Kind = Literal["added", "removed", "changed"]
Aspect = Literal["operation", "constant", "operand", "shape", "dtype", "setting", "result"]

_MOST_SHOWN = 10
_MOST_INPUTS = 4


def error_text(relative: float) -> str:
    return f"{relative:.2g}" if math.isfinite(relative) else "a NaN or an infinity"


@dataclasses.dataclass(repr=False)
class Change:
    """A statement or a whole group that was added or removed, or a statement that changed."""

    kind: Kind
    old: Statement | None
    new: Statement | None
    details: tuple[str, ...] = ()
    """Such as `axis: 0 → 1`."""
    aspects: tuple[Aspect, ...] = ()
    inherited: bool = False
    """Whether it only follows from another change, as a shape does from that of an operand."""
    count: int = 1
    """How many iterations have it. The other fields tell of the first."""
    places: list[Statement] = dataclasses.field(default_factory=list)
    """Its statements in the new trace. For what was removed, those that are next to it."""

    @property
    def statement(self) -> Statement:
        """The new one, unless it was removed."""
        statement = self.new or self.old
        assert statement is not None
        return statement

    def __str__(self) -> str:
        times = f" ×{self.count:,}" * (self.count > 1)
        details = ": " * bool(self.details) + "; ".join(self.details)
        return f"{self.kind}{times} {described(self.statement)}{details}"

    __repr__ = __str__


def described(statement: Statement) -> str:
    return "the backward pass of " * statement.backward + statement._where()


@dataclasses.dataclass(frozen=True, repr=False)
class InputChange:
    name: str
    kind: Kind
    detail: str

    def __str__(self) -> str:
        return f"{self.name}{'' if self.kind == 'changed' else f' {self.kind}'}: {self.detail}"

    __repr__ = __str__


@dataclasses.dataclass(frozen=True, repr=False, slots=True)
class Deviation:
    """How far the results of a statement and of its partner lie apart."""

    old: Statement
    statement: Statement
    error: float
    """The largest absolute difference. It is infinite where only one side is finite."""
    relative_error: float
    """As a share of the largest element of either."""
    rounds: tuple[int, ...] = ()
    """The iteration of each `scan` or `while_loop` around it."""

    def __str__(self) -> str:
        rounds = ", ".join(map(str, self.rounds))
        at = described(self.statement) + f" in step {rounds}" * bool(rounds)
        if math.isinf(self.error):
            return f"{at}, where only one side has a NaN or an infinity"
        return f"{at}, by {self.error:.3g} ({self.relative_error:.2g} of the largest element)"

    __repr__ = __str__


@dataclasses.dataclass(repr=False, eq=False)
class Diff(Report):
    """What `Trace.diff` found. The fields after `notes` are filled with `values=True`."""

    changes: list[Change]
    """In program order."""
    inputs: list[InputChange]
    notes: list[str]
    compared: int | None = None
    """How many executions of statements had their results compared."""
    drift: Deviation | None = None
    """The first that differs by more than the rounding of the finer precision."""
    cause: str = ""
    """What is known of the reason for `drift`."""
    blowup: Deviation | None = None
    """The first that has lost half the digits of the coarser precision."""
    deviations: list[Deviation] = dataclasses.field(default_factory=list)
    """All that were compared, in order. Of the steps of a scan, a statement has its worst."""
    outputs: dict[str, float] = dataclasses.field(default_factory=dict)
    """The relative error of each output that both have, by path."""

    @property
    def causes(self) -> list[Change]:
        """The changes that do not follow from others."""
        return [change for change in self.changes if not change.inherited]

    @property
    def first(self) -> Change | Deviation | None:
        return self.drift or next(iter(self.causes or self.changes), None)

    @property
    def ok(self) -> bool:
        return self.first is None

    @property
    def headline(self) -> str:
        if self.drift is not None:
            return f"The values begin to drift at {self.drift}."
        if self.compared is None:
            return self.summary
        if not self.compared:
            return f"{self.summary} No values could be compared."
        exactly = not any(deviation.error for deviation in self.deviations)
        return (
            f"{self.summary} The values {'are identical' if exactly else 'agree up to rounding'}, "
            f"in {counted(self.compared, 'statement')} compared."
        )

    @property
    def summary(self) -> str:
        if not self.changes:
            return "The programs are the same."
        kinds = [change.kind for change in self.causes or self.changes]
        counts = [f"{kinds.count(k):,} {k}" for k in ("added", "removed", "changed") if k in kinds]
        rest = len(self.changes) - len(kinds)
        return ", ".join(counts) + f", and {rest:,} more as a result" * bool(rest) + "."

    def findings(self) -> list[str]:
        """What the values and the inputs add to the headline."""
        lines = [self.cause] * bool(self.cause)
        if self.blowup is not None and self.blowup is not self.drift:
            lines.append(f"Half the digits are first lost at {self.blowup}.")
        if off := {path: error for path, error in self.outputs.items() if error}:
            worst = max(off, key=off.__getitem__)
            others = f", the most of {len(off):,} that differ" * (len(off) > 1)
            lines.append(f"The output {worst} is off by {error_text(off[worst])}{others}.")
        elif self.outputs and self.drift is not None:
            lines.append("The outputs are identical all the same.")
        if self.inputs:
            shown = list(map(str, self.inputs[:_MOST_INPUTS]))
            shown += [f"and {len(self.inputs) - len(shown):,} more"] * (
                len(self.inputs) > len(shown)
            )
            lines.append(f"Inputs: {'; '.join(shown)}.")
        return lines + [self.summary] * (self.drift is not None)

    def __str__(self) -> str:
        listed = self.causes or self.changes
        lines = [f"  {change}" for change in listed[:_MOST_SHOWN]]
        lines += [f"  and {len(listed) - _MOST_SHOWN:,} more"] * (len(listed) > _MOST_SHOWN)
        findings = self.findings()
        middle = [*findings, *lines] if self.drift else [*lines, *findings]
        return "\n".join([self.headline, *middle, *self.notes])
