"""Get the values of a tape from the device, or from NumPy if the device fails."""

from __future__ import annotations

import collections
import logging
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.capture.deferred import fallback, programs
from inspector.capture.deferred.ledger import Ledger, compile_clock
from inspector.capture.deferred.tape import Tape
from inspector.errors import DeviceError
from inspector.ir.source import Span
from inspector.rules import jax_internals
from inspector.runtime import sharding
from inspector.runtime.hardware import devices
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.sharding import Layout

logger = logging.getLogger("inspector")

_MOST_COMPILATIONS = 4
"""At one place and in one run, of programs that have little to compute."""
_WORTH_COMPILING = 100_000_000
_SMALL_BYTES = 4096
"""A launch takes such an input along, and many of them as one stack."""
_HEADROOM = 1000


class Target(NamedTuple):
    """What the user asked for."""

    device: Any
    layout: Layout | None
    speed: Speed

    @property
    def place(self) -> Any:
        return self.device if self.layout is None else self.layout.mesh


class Launcher:
    def __init__(self, target: Target, ledger: Ledger) -> None:
        self.faults: list[str] = []
        self._target, self._ledger = target, ledger
        self._is_cpu = devices.platform_of(target.place) == "cpu"
        self._outside_transforms = jax_internals.current_trace()
        self._compilations: collections.Counter[Span] = collections.Counter()

    def upload(self, array: Any, parts: Any) -> Any:
        """`parts` is its sharding, if it has one of its own."""
        start, layout = time.perf_counter(), self._target.layout
        is_small = array.nbytes <= _SMALL_BYTES and parts is None
        # On a CPU the device would share the memory, which is written to later.
        value = np.array(array, order="C") if self._is_cpu or is_small else array
        if not is_small:
            with self._outside_transforms(), jax.enable_x64(True):
                if layout is None:
                    value = jax.device_put(value, self._target.device)
                else:
                    value = sharding.put(value, parts or layout.replicated)
                value.block_until_ready()
        self._ledger.uploaded += array.nbytes
        self._ledger.seconds["transfer"] += time.perf_counter() - start
        return value

    def download(self, value: Any, into: Any = None) -> Any:
        start = time.perf_counter()
        with self._outside_transforms():
            array = fallback.on_host(value, "ndarray")
        if into is not None:
            np.copyto(into, array)
        self._ledger.downloaded += array.nbytes
        self._ledger.seconds["transfer"] += time.perf_counter() - start
        return array

    def is_worth_it(self, tape: Tape, lookup: programs.Lookup, span: Span) -> bool:
        """A loop that breaks each round, with other shapes each time, must not compile for ever."""
        if lookup.program is not None or tape.work >= _WORTH_COMPILING:
            return True
        self._compilations[span] += 1
        return self._compilations[span] <= _MOST_COMPILATIONS

    def run(self, tape: Tape, lookup: programs.Lookup, inputs: Sequence[Any]) -> list[Any]:
        ledger, clock, start = self._ledger, compile_clock(), time.perf_counter()
        before, limit = clock.seconds, sys.getrecursionlimit()
        # The user's code may be deep in a recursion.
        sys.setrecursionlimit(limit + _HEADROOM)
        try:
            program = lookup.program or lookup.build()
            compiled = program.times_compiled
            with self._outside_transforms(), jax.disable_jit(False), jax.debug_nans(False):
                results = program.launch(inputs, tape.numbers, self._target.place)
                jax.block_until_ready(results)  # type: ignore[no-untyped-call]
        finally:
            sys.setrecursionlimit(limit)
            ready = max(clock.last_end, start)
            ledger.seen_compiling += clock.seconds - before
            ledger.seconds["compiling"] += ready - start
            ledger.seconds["compute"] += time.perf_counter() - ready
        if lookup.program is None:
            lookup.tidy()
        ledger.launches += 1
        ledger.compilations += program.times_compiled - compiled
        ledger.remarks |= program.remarks
        for statement, cause in program.on_host.items():
            ledger.on_host[statement.span, cause] += 1
        if program.fell_back:
            message = "NumPy ran a part again, where JAX could not vouch for these values."
            ledger.remarks[message] = None
        return results

    def run_on_host(self, tape: Tape, inputs: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        start = time.perf_counter()
        with self._outside_transforms():
            results, problems = fallback.run(tape, inputs, wanted)
        self._ledger.seconds["host"] += time.perf_counter() - start
        if problems:
            self.faults.append(f"{problems[0]} after its line had passed, and so gave zeros.")
        return results

    def note_fault(self, tape: Tape, error: BaseException) -> None:
        logger.debug("a launch failed", exc_info=error)
        if isinstance(error, DeviceError):
            cause = str(error)
        else:
            cause = f"{str(error).partition(chr(10))[0][:300] or repr(error)}. {_largest(tape)}"
        label = devices.label(self._target.place)
        self.faults.append(f"{label} failed, so NumPy computed the rest of the code. {cause}")


def _largest(tape: Tape) -> str:
    sizes = {
        (span, str(symbol.meta)): int(symbol.meta.nbytes)  # type: ignore[arg-type]
        for entry, span in zip(tape.entries, tape.spans, strict=True)
        if not isinstance(entry, str)
        for symbol in entry[0].model.outputs
    }
    largest = collections.Counter(sizes).most_common(3)
    shown = (f"{meta} ({n:,} bytes) from `{s.one_line(40)}` ({s})" for (s, meta), n in largest)
    return f"The largest buffers are {', '.join(shown)}."
