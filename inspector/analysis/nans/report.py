"""What the search for NaNs found."""

from __future__ import annotations

import dataclasses

from inspector.analysis.report import Report
from inspector.ir.statement import Statement

_MOST_LISTED = 5


@dataclasses.dataclass(repr=False, eq=False)
class Finding:
    """A place where a NaN or an infinity starts."""

    statement: Statement | None
    """Always one of the forward pass. None if it came in with an input."""
    cause: str
    kind: str
    """"NaN", "inf" or "-inf"."""
    elements: str
    """How much of which array, as in "3 of 24 elements of f32[4,6]"."""
    operands: tuple[tuple[str, str], ...] = ()
    """The name and the range of each."""
    input: str | None = None
    first_reader: Statement | None = None
    """For an input, the first statement that passes it on."""
    backward: bool = False
    """Whether it is the statement's derivative that does the harm."""
    iterations: tuple[int, ...] = ()
    """Of the loops and scans around it, outermost first, counted from 0."""
    turns_nan: tuple[Statement, str] | None = None
    """For an infinity, the first statement that makes a NaN of it, and how."""
    dropped_by: Statement | None = None
    reaches: list[str] = dataclasses.field(default_factory=list)
    """The outputs, and the places where it leaves for Python."""

    @property
    def iteration(self) -> int | None:
        """Of the outermost loop or scan."""
        return self.iterations[0] if self.iterations else None

    @property
    def place(self) -> str:
        if self.statement is None:
            return f"the input {self.input}"
        rounds = self.iteration if len(self.iterations) == 1 else self.iterations
        place = "the backward pass of " * self.backward + self.statement._where()
        return place + f" in iteration {rounds}" * bool(self.iterations)

    @property
    def headline(self) -> str:
        if self.statement is None:
            return f"{self.kind} came in with {self.place}."
        return f"{self.kind} starts in {self.place}: {self.cause}."

    @property
    def details(self) -> list[str]:
        lines = [f"{name}: {extent}" for name, extent in self.operands]
        lines.append(f"It is in {self.elements}.")
        if self.turns_nan is not None:
            lines.append(f"It turns into NaN at {self.turns_nan[0]._where()}: {self.turns_nan[1]}.")
        if self.reaches:
            lines.append(f"It reaches {listed(self.reaches)}.")
        elif self.dropped_by is not None:
            lines.append(f"It is dropped by {self.dropped_by._where()}.")
        return lines

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.details])

    __repr__ = __str__


@dataclasses.dataclass(repr=False, eq=False)
class NanReport(Report):
    harmful: list[Finding]
    """Those that reach an output, in the order in which they start, once for each place."""
    harmless: list[Finding]
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.harmful

    @property
    def first(self) -> Finding | None:
        return self.harmful[0] if self.harmful else None

    @property
    def headline(self) -> str:
        return self.first.headline if self.first else "No NaN or infinity reaches an output."

    def __str__(self) -> str:
        lines = [str(self.first or self.headline), *self.notes]
        groups = {"Also reaching an output:": self.harmful[1:], "Harmless:": self.harmless}
        for title, findings in groups.items():
            lines += [title] * bool(findings)
            lines += [f"  {finding.headline}" for finding in findings[:_MOST_LISTED]]
            lines += [f"  and {len(findings) - _MOST_LISTED} more"] * (len(findings) > _MOST_LISTED)
        return "\n".join(lines)


def listed(names: list[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + f" and {rest} more" * (rest > 0)
