"""The report of a run under `--device`: where each part ran, and where the time went."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from inspector.ir.source import Span
from inspector.ir.text import counted

_MOST_SHOWN = 4


class OnHost(NamedTuple):
    """A place in the code where NumPy computed, or where Python waited for the device."""

    span: Span
    reason: str
    times: int

    def __str__(self) -> str:
        times = f", {self.times:,} times" if self.times > 1 else ""
        return f"line {self.span.line} `{self.span.one_line(40)}` ({self.reason}{times})"


@dataclasses.dataclass(frozen=True)
class Execution:
    """Where a cell's NumPy statements ran. Its JAX statements ran on `device` as they came.

    Attributes:
        seconds: Time spent `recording` (all Python), `compiling`, on `transfer`, on the device's
            `compute`, and in NumPy on the `host`.
        statements: How many NumPy statements the device ran.
        launches: How often it was started.
        compilations: How many programs were compiled for it.
        uploaded, downloaded: Bytes copied to and from it.
        on_device: How often each place in the code ran there.
        on_host: The places that NumPy computed, each with the reason.
        waits: The places where Python needed values, and so started the device.
        advice: Why the device does not pay, if it does not.
    """

    device: str
    seconds: Mapping[str, float]
    statements: int
    launches: int
    compilations: int
    uploaded: int
    downloaded: int
    on_device: Mapping[Span, int]
    on_host: tuple[OnHost, ...]
    waits: tuple[OnHost, ...]
    advice: tuple[str, ...]
    precision: str = ""

    def lines(self) -> list[str]:
        times = ", ".join(f"{name} {_duration(s)}" for name, s in self.seconds.items())
        if self.statements:
            work = f"{counted(self.statements, 'NumPy statement')} ran on {self.device}"
            work += f" in {counted(self.launches, 'launch', 'launches')}"
        else:
            work = f"JAX code ran on {self.device}, and no NumPy statement did"
        lines = [f"{work}{self.precision}: {times}."]
        if self.on_host:
            more = len(self.on_host) - _MOST_SHOWN
            shown = "; ".join(map(str, self.on_host[:_MOST_SHOWN]))
            lines.append(f"On the host: {shown}{f'; and {more} more' if more > 0 else ''}.")
        return [*lines, *self.advice]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.0f} ms"
