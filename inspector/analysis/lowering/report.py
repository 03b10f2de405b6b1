"""What `Trace.lower` found."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from inspector.ir.statement import Statement
from inspector.ir.text import counted
from inspector.runtime.hardware.faults import Buffer, size_text

_MOST_SHOWN = 4


@dataclasses.dataclass(frozen=True)
class Finding:
    """A statement that does not run on the device. It stands for its place in the source."""

    statement: Statement
    reason: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.statement._where()}: {self.reason.rstrip('.')}. {self.advice}".strip()

    __repr__ = __str__


@dataclasses.dataclass(frozen=True)
class Memory:
    """In bytes on one device, for the compiled part that needs most. None where it is unknown."""

    chip: str
    needed: int | None
    available: int | None
    fits: bool
    largest: Sequence[Buffer]

    def __str__(self) -> str:
        needed = "" if self.needed is None else f": it needs {size_text(self.needed)}"
        available = f" of {size_text(self.available)}" if needed and self.available else ""
        verb = "fits" if self.fits else "does not fit"
        return f"It {verb} in the memory of a {self.chip}{needed}{available}."

    __repr__ = __str__


@dataclasses.dataclass(frozen=True)
class Lowered:
    """Whether a platform can take a program.

    Attributes:
        findings: What it cannot take: first what it lacks, then what it would only round.
        on_host: What runs on the host on any platform. These do not count against `ok`.
        parts: How many programs were lowered, between the statements on the host.
        memory: For a named TPU, what its compiler reported.
        notes: What could not be checked.
    """

    platform: str
    findings: Sequence[Finding]
    on_host: Sequence[Finding]
    parts: int
    memory: Memory | None = None
    notes: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return not self.findings

    @property
    def first(self) -> Finding | None:
        return next(iter(self.findings), None)

    @property
    def fits(self) -> bool | None:
        """None unless it was compiled for a named TPU."""
        return None if self.memory is None else self.memory.fits

    def __str__(self) -> str:
        if self.ok:
            parts = f", in {counted(self.parts, 'compiled part')}" if self.parts else ""
            lines = [f"{self.platform} can take the program{parts}."]
        else:
            count = counted(len(self.findings), "statement")
            lines = [f"{self.platform} cannot take {count}:", *_listed(self.findings)]
            lines += dict.fromkeys(found.advice for found in self.findings if found.advice)
        if self.on_host:
            lines += ["On the host, whatever the platform:", *_listed(self.on_host)]
        return "\n".join([*lines, *([str(self.memory)] if self.memory else []), *self.notes])

    __repr__ = __str__


def _listed(findings: Sequence[Finding]) -> list[str]:
    lines = [f"  {dataclasses.replace(found, advice='')}" for found in findings[:_MOST_SHOWN]]
    more = len(findings) - _MOST_SHOWN
    return [*lines, f"  and {more:,} more"] if more > 0 else lines
