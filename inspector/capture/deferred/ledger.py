"""Keep count of what ran where, and tell where the device does not pay."""

from __future__ import annotations

import collections
import functools
import time
from typing import Any

import jax

from inspector.ir.source import Span
from inspector.runtime.hardware.execution import Execution, OnHost
from inspector.runtime.hardware.speed import Speed

_TINY_WORK = 30_000
"""Elements for each statement. NumPy gets through these in the time that recording takes."""
_MANY_STATEMENTS = 200
_MANY_WAITS = 20


class CompileClock:
    """Sums up what JAX reports of its compiling, in the whole process."""

    seconds = 0.0
    last_end = 0.0

    def __call__(self, event: str, duration_secs: float, **_: Any) -> None:
        # Tracing nests, so its times would count twice.
        if event.endswith(("/backend_compile_duration", "/jaxpr_to_mlir_module_duration")):
            self.seconds += duration_secs
            self.last_end = time.perf_counter()


@functools.cache
def compile_clock() -> CompileClock:
    jax.monitoring.register_event_duration_secs_listener(clock := CompileClock())
    return clock


class Ledger:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("compiling", "transfer", "compute", "host"), 0.0)
        self.on_device: collections.Counter[Span] = collections.Counter()
        self.on_host: collections.Counter[tuple[Span, str]] = collections.Counter()
        self.waits: collections.Counter[tuple[Span, str]] = collections.Counter()
        self.remarks: dict[str, None] = {}
        self.launches = self.compilations = self.uploaded = self.downloaded = self.work = 0
        self.elementwise: collections.Counter[Span] = collections.Counter()
        """Statements on single elements."""
        self.seen_compiling = compile_clock().seconds
        """What the clock would show if only we compiled."""
        self._start = time.perf_counter()

    def report(self, device: str, speed: Speed) -> Execution:
        seconds = self.seconds.copy()
        seconds["compiling"] += compile_clock().seconds - self.seen_compiling
        rest = max(time.perf_counter() - self._start - sum(seconds.values()), 0)
        statements = self.on_device.total()
        losses = [" in 32 bits"] * speed.narrow + [" with fast products"] * speed.fast
        return Execution(
            device,
            {"recording": rest, **seconds},
            statements,
            self.launches,
            self.compilations,
            self.uploaded,
            self.downloaded,
            dict(self.on_device),
            _listed(self.on_host),
            _listed(self.waits),
            (*self._advice(statements), *self.remarks),
            "".join(losses),
        )

    def _advice(self, statements: int) -> list[str]:
        causes = []
        if self.elementwise.total() >= _MANY_STATEMENTS and (
            2 * self.elementwise.total() > statements
        ):
            span = self.elementwise.most_common(1)[0][0]
            causes.append(
                f"the loop around line {span.line} goes element by element. Use whole slices"
            )
        elif statements and self.work < _TINY_WORK * statements:
            causes.append(
                f"the arrays are tiny, with {self.work / statements:,.0f} elements read and "
                "written by an average statement. NumPy is done sooner than that is recorded"
            )
        if self.waits and (wait := _listed(self.waits)[0]).times >= _MANY_WAITS:
            causes.append(
                f"Python waits for it {wait.times:,} times at line {wait.span.line} "
                f"`{wait.span.one_line(40)}` ({wait.reason}). Do that once in many rounds"
            )
        return [f"The device may not pay: {cause}." for cause in causes]


def _listed(counts: collections.Counter[tuple[Span, str]]) -> tuple[OnHost, ...]:
    return tuple(OnHost(span, reason, times) for (span, reason), times in counts.most_common())
