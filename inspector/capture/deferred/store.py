"""Keep the user's arrays and scalars in step with the tape and the device."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.capture.deferred import programs, scalars
from inspector.capture.deferred.launcher import Launcher, Target
from inspector.capture.deferred.ledger import Ledger
from inspector.capture.deferred.memory import Buffer, Memory
from inspector.capture.deferred.tape import CLOSE, NEXT, OPEN, Tape
from inspector.ir.meta import MetaInfo
from inspector.ir.source import Span
from inspector.runtime.hardware import devices

_MOST_ENTRIES = 100_000
_MOST_WORK = {"cpu": 8e9, "gpu": 4e11, "tpu": 4e11}
"""Elements: a few seconds, which is how long an interrupt may have to wait."""
_MOST_INPUT_BYTES = 1 << 30


class _Upload(NamedTuple):
    """An input whose value is in the host's memory until the launch."""

    array: Any
    buffer: Buffer | None


class Store:
    """Every method takes the place in the code that it acts for, and why, for the report."""

    def __init__(self, target: Target, holds: Callable[[Any], bool]) -> None:
        """`holds` tells whether the recorder has a reference to a scalar."""
        self.target = target
        self.memory = Memory()
        self.ledger = Ledger()
        self.launcher = Launcher(target, self.ledger)
        self.tape = Tape()
        self.unfilled: dict[int, tuple[Any, int]] = {}
        """Scalars by their ids, each with its value on tape."""
        self.taped: list[Span] = []
        """The user's statements that are on tape."""
        self.is_stopped = False
        """From now on NumPy computes."""
        self._holds = holds
        self._known: dict[int, int] = {}
        self._on_tape: list[Buffer] = []
        self._loops: list[Span] = []
        self._most_work = _MOST_WORK.get(devices.platform_of(target.place), _MOST_WORK["cpu"])

    @property
    def is_idle(self) -> bool:
        """Whether the host's memory is all there is."""
        return not (self.memory.buffers or self.unfilled or self.tape.inputs)

    @property
    def is_in_a_loop(self) -> bool:
        return bool(self._loops)

    def open_loop(self, span: Span) -> None:
        self._loops.append(span)
        self.tape.mark(OPEN, span)

    def next_iteration(self, span: Span) -> None:
        self.tape.mark(NEXT, span)
        self.launch_if_full(span, 1)

    def close_loop(self) -> None:
        self.tape.mark(CLOSE, self._loops.pop())

    def launch_if_full(self, span: Span, slack: int) -> None:
        tape = self.tape
        if (
            len(tape.entries) > slack * _MOST_ENTRIES
            or tape.work > slack * self._most_work
            or tape.input_bytes > slack * _MOST_INPUT_BYTES
        ):
            self.launch(span, "")

    def value_of(self, buffer: Buffer) -> int:
        if buffer.on_tape is None:
            source = buffer.on_device
            if source is None:
                source = _Upload(buffer.host(), buffer)
                self.tape.input_bytes += source.array.nbytes
            self.assign(buffer, self.tape.add_input(source, buffer.meta))
        assert buffer.on_tape is not None
        return buffer.on_tape

    def value_of_scalar(self, scalar: Any) -> int:
        if (found := self.unfilled.get(id(scalar))) is not None:
            return found[1]
        if id(scalar) not in self._known:
            self._known[id(scalar)] = self.tape.add_input(scalar, MetaInfo.of(scalar))
        return self._known[id(scalar)]

    def assign(self, buffer: Buffer, value: int) -> None:
        if buffer.on_tape is None:
            self._on_tape.append(buffer)
        buffer.on_tape = value

    def write(self, buffer: Buffer, value: int) -> None:
        self.assign(buffer, value)
        buffer.on_device, buffer.is_behind = None, True

    def read(self, array: Any, span: Span, reason: str) -> None:
        """The host is about to read an array or a scalar."""
        if type(array) is not np.ndarray:
            if id(array) in self.unfilled:
                self.launch(span, reason)
            return
        for buffer in self.memory.overlapping(array):
            self.fill(buffer, span, reason)

    def fill(self, buffer: Buffer, span: Span, reason: str) -> None:
        if buffer.is_behind and (owner := buffer()) is not None:
            if buffer.on_device is None:
                self.launch(span, reason)
            if buffer.is_behind:
                self.launcher.download(buffer.on_device, buffer.host())
            buffer.is_behind = False
            del owner

    def give_up(self, buffer: Buffer, span: Span, reason: str) -> None:
        """The host is about to write to it."""
        self.fill(buffer, span, reason)
        if buffer.on_tape is not None and buffer.on_tape < 0:
            source = self.tape.inputs[~buffer.on_tape]
            if type(source) is _Upload:
                self.tape.inputs[~buffer.on_tape] = _Upload(source.array.copy(), None)
        buffer.on_tape = buffer.on_device = None
        self.memory.forget(buffer)

    def settle(self, span: Span, reason: str) -> None:
        """Code is about to run that may read and write anything."""
        if self.is_idle and not self.taped:
            return
        self.launch(span, reason)
        for buffer in list(self.memory.buffers.values()):
            self.fill(buffer, span, reason)
        self.memory.clear()

    def launch(self, span: Span, reason: str, also: Sequence[int] = ()) -> list[Any]:
        """Compute all that is still held, and return the values `also`."""
        owners = [(b, owner) for b in self._on_tape if (owner := b()) is not None]
        written = [b for b, _ in owners if b.is_behind and b.on_device is None]
        held = [entry for entry in self.unfilled.values() if self._is_held(entry)]
        values = [*(b.on_tape for b in written), *(value for _, value in held), *also]
        wanted = [value for value in dict.fromkeys(values) if value is not None]
        found, interrupt = self._compute(wanted, span, reason)
        for buffer in written:
            buffer.on_device = found[buffer.on_tape]
        for scalar, value in held:
            scalars.fill(scalar, self.launcher.download(found[value]))
        self.restart()
        del owners
        if interrupt is not None:
            raise interrupt
        return [found[value] for value in also]

    def restart(self) -> None:
        """With an empty tape."""
        for buffer in self._on_tape:
            buffer.on_tape = None
        self.tape, self.taped, self._on_tape = Tape(self._loops), [], []
        self.unfilled.clear()
        self._known.clear()

    def attempt(self, wanted: Sequence[int], span: Span) -> list[Any] | None:
        """Run a tape that nothing depends on yet, and start anew. None if anything went wrong."""
        tape, ledger = self.tape, self.ledger
        try:
            lookup = programs.Lookup(tape, wanted, self.target.speed)
            if not self.launcher.is_worth_it(tape, lookup, span):
                return None
            results = self.launcher.run(tape, lookup, self._uploaded())
        except Exception:
            return None
        finally:
            self.restart()
        ledger.on_device[span] += 1
        ledger.work += tape.work
        ledger.waits[span, "it may raise on its values"] += 1
        return results

    def _is_held(self, entry: tuple[Any, int]) -> bool:
        return sys.getrefcount(entry[0]) > _UNHELD + self._holds(entry[0])

    def _compute(
        self, wanted: list[int], span: Span, reason: str
    ) -> tuple[dict[Any, Any], BaseException | None]:
        """Whatever happens, it has the values. An interrupt is handed back, to be raised later."""
        tape, ledger, launcher = self.tape, self.ledger, self.launcher
        results: list[Any] | None = None
        why, interrupt = "each round would compile anew", None
        try:
            lookup = programs.Lookup(tape, wanted, self.target.speed) if wanted else None
            if lookup is None:
                results = []
            elif launcher.is_worth_it(tape, lookup, span):
                results = launcher.run(tape, lookup, self._uploaded())
                ledger.waits.update([(span, reason)] if reason else [])
        except Exception as error:
            launcher.note_fault(tape, error)
            self.is_stopped, why = True, "the device failed"
        except BaseException as error:
            self.is_stopped, why, interrupt = True, "after an interrupt", error
        sources = [x.array if type(x) is _Upload else x for x in tape.inputs]
        if results is None:
            # A result may be a view of an input, whose memory is about to be filled.
            results = list(map(np.array, launcher.run_on_host(tape, sources, wanted)))
            ledger.on_host.update((place, why) for place in self.taped)
        elif wanted:
            ledger.on_device.update(self.taped)
            ledger.work += tape.work
        return dict(zip(wanted, results, strict=True)), interrupt

    def _uploaded(self) -> list[Any]:
        inputs = self.tape.inputs
        for position, source in enumerate(inputs):
            if type(source) is _Upload:
                array, buffer = source
                inputs[position] = self.launcher.upload(array, buffer and buffer.sharding)
                if buffer is not None and buffer.on_tape == ~position and not buffer.is_behind:
                    buffer.on_device = inputs[position]
        return inputs


def _count_of_unheld() -> int:
    entry = (object(), 0)
    return sys.getrefcount(entry[0])


_UNHELD = _count_of_unheld()
