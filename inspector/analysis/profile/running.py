"""Run a program once, and time its statements on the way."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import logging
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from inspector.analysis.profile import leaves
from inspector.analysis.profile.catalogue import Catalogue, Planned
from inspector.analysis.profile.lifetimes import Lifetimes
from inspector.analysis.profile.stopwatch import Stopwatch
from inspector.analysis.profile.transforms import Measurement, Meter, UnmeasuredError
from inspector.analysis.subject import Subject
from inspector.capture.garbage import with_rare_collections
from inspector.errors import InspectorError
from inspector.interpreter import Interpreter
from inspector.ir.folding import unfold
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Node, Run, Symbol
from inspector.ir.statement import Statement
from inspector.rules import contexts
from inspector.rules.arrays import memory
from inspector.runtime.progress import Work
from inspector.runtime.running.evaluation import Native
from inspector.runtime.sharding.recorded import Recorded

logger = logging.getLogger("inspector")

LOOP_SECONDS = 2.0
"""Like iterations stop after so long, if those that remain would take as long again."""
_FEWEST_ITERATIONS = 3


@dataclasses.dataclass(slots=True)
class Tally:
    """The timed runs of a stored leaf."""

    seconds: float = 0.0
    runs: int = 0
    slowest: tuple[float, tuple[int, ...]] = (0.0, ())
    is_on_device: bool = False

    def add(self, seconds: float, indices: tuple[int, ...]) -> None:
        self.seconds += seconds
        self.runs += 1
        if seconds > self.slowest[0]:
            self.slowest = seconds, indices


@dataclasses.dataclass
class Observations:
    """By the ids of stored statements."""

    tallies: dict[int, Tally] = dataclasses.field(default_factory=dict)
    calls: dict[int, dict[Planned, Measurement]] = dataclasses.field(default_factory=dict)
    meters: dict[Planned, Meter] = dataclasses.field(default_factory=dict)
    views: dict[int, dict[int, int]] = dataclasses.field(default_factory=dict)
    """For each output that had an operand's memory, that operand's position."""
    sized: dict[int, Node] = dataclasses.field(default_factory=dict)
    """With the sizes that the data gave it at first."""
    cut: dict[int, Statement] = dataclasses.field(default_factory=dict)
    """The loops whose last iterations were left out."""
    problems: dict[int, str] = dataclasses.field(default_factory=dict)
    has_stand_ins: bool = False


def observe(
    subject: Subject, given: dict[int, Any], lifetimes: Lifetimes, catalogue: Catalogue, device: Any
) -> Observations:
    written = {symbol.id for symbol in subject.inputs.written}
    values = {n: _private(x, device, is_written=n in written) for n, x in given.items()}
    with (
        Work(f"Profiling {subject.ir.name}", lifetimes.steps) as work,
        jax.default_device(device) if device else contextlib.nullcontext(),
        Recorded.of(subject.ir).context(),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
        with_rare_collections(),
    ):
        warnings.simplefilter("ignore")
        runner = _Runner(values, lifetimes, catalogue, work, device)
        runner.checks_guards = subject.given is not None
        runner.run(subject.ir._top())
    return runner.seen


def _private(value: Any, device: Any, *, is_written: bool) -> Any:
    if is_generator(value):
        return copy.deepcopy(value)
    if not is_ndarray(value):
        is_moved = device is not None and isinstance(value, jax.Array)
        return leaves.wait(jax.device_put(value, device) if is_moved else value)
    if is_written:
        return value.copy(order="K")
    view = value.view()
    view.flags.writeable = False
    return view


class _Runner(Interpreter):
    """Arrays are written in place and in the cell's order, so views behave as they did there."""

    def __init__(
        self,
        values: dict[int, Any],
        lifetimes: Lifetimes,
        catalogue: Catalogue,
        work: Work,
        device: Any,
    ) -> None:
        super().__init__(values)
        self.seen = Observations()
        self.checks_guards = False
        self._lifetimes, self._catalogue, self._work = lifetimes, catalogue, work
        self._on_device = None if device is None else leaves.OnDevice(device)
        self._stopwatch = Stopwatch()
        self._is_exact = True
        """Whether the values are those of the program."""
        self._clock = self._expired = 0
        order = np.argsort(lifetimes.last, kind="stable")
        self._dying, self._deaths = lifetimes.ids[order], lifetimes.last[order]
        self._held: collections.Counter[int] = collections.Counter()

    def loop(self, statement: Statement) -> None:
        self.run(statement._wrap(statement._node.body, statement.indices))
        for run in statement._node.runs:
            self._repeat(statement, run)

    def _repeat(self, loop: Statement, run: Run) -> None:
        start, clock, pace = time.perf_counter(), self._clock, 0.0
        # A loop that was cut once is cut early from then on.
        patience = LOOP_SECONDS / (100 if loop.id in self.seen.cut else 1)
        for offset in range(run.count):
            began = time.perf_counter()
            is_late = min(began - start, pace * (run.count - offset - 1)) > patience
            if is_late and offset >= _FEWEST_ITERATIONS:
                self._finish_early(loop, run, offset, (self._clock - clock) // offset)
                return
            self._iterate(loop, run, offset)
            pace = time.perf_counter() - began

    def _iterate(self, loop: Statement, run: Run, offset: int) -> None:
        self.run(loop._wrap(unfold(run, offset), (*loop.indices, run.first + offset)))

    def _finish_early(self, loop: Statement, run: Run, offset: int, period: int) -> None:
        """Runs one more iteration, whose values stand in for those of all later ones."""
        first, end = run.start + offset * run.stride, self._clock + (run.count - offset) * period
        stop = run.start + run.count * run.stride
        wanted = self._lifetimes.outliving(first + run.stride, stop, end)
        wanted += [number for number in self._held if first + run.stride <= number < stop]
        twins = {number: first + (number - first) % run.stride for number in wanted}
        held = collections.Counter(set(twins.values()))
        self._held += held
        self._iterate(loop, run, offset)
        self._held -= held
        values = self.values
        values.update((number, values[twin]) for number, twin in twins.items() if twin in values)
        self._clock, self._expired = end, int(np.searchsorted(self._deaths, end))
        numbers = np.array(list(values), np.int64)
        known = numbers[np.isin(numbers, self._lifetimes.ids)]
        self._forget(known[self._lifetimes.last[self._lifetimes.places(known)] < end].tolist())
        self._is_exact = False
        self.seen.cut.setdefault(loop.id, loop)

    def _forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number not in self._held:
                self.values.pop(number, None)

    def step(self, statement: Statement) -> None:
        node = statement._node
        if node.is_guard:
            self._check(statement)
        elif node.raised is None:
            outputs = self._compute(statement)
            if outputs is None:
                self._make_up(node)
            else:
                self.values.update(zip((s.id for s in node.outputs), outputs, strict=True))
        self._clock += 1
        expired = int(self._deaths.searchsorted(self._clock))
        self._forget(self._dying[self._expired : expired].tolist())
        self._expired = expired
        self._reach(0)

    def _reach(self, share: float) -> None:
        """`share` is how much of the current statement is done."""
        self._work.reach(self._clock + share)

    def _can_run(self, node: Node) -> bool:
        return node.place != "nowhere" and all(s.id in self.values for s in node.symbols())

    def _check(self, statement: Statement) -> None:
        node = statement._node
        is_checked = self.checks_guards and self._is_exact and node.operation.name != "unchanged"
        if is_checked and self._can_run(node):
            try:
                Native(self.values).apply(statement)
            except InspectorError as error:
                self.seen.problems[node.id] = f"The figures are for the recorded path. {error}"
                self.checks_guards = False

    def _compute(self, statement: Statement) -> Sequence[Any] | None:
        node = statement._node
        if not self._can_run(node):
            return None
        if node.implicit and self._has_arrived(node):
            return [self.read(node.operands[0])]
        planned = self._catalogue.of(statement)
        # A transform reports its progress, and whoever watches that may raise to stop it.
        expected = UnmeasuredError if planned else Exception
        try:
            return self._transform(statement, planned) if planned else self._leaf(statement)
        except expected as error:
            self._give_up(statement, error.__cause__ if planned else error)
            return None

    def _has_arrived(self, node: Node) -> bool:
        """Whether it carries a write from a view to its base, which the memory did by itself."""
        if not node.writes or node.operation is memory.OVERLAY:
            return False
        symbols = list(node.symbols())
        base, view = self.read(symbols[0]), self.read(symbols[-1])
        return is_ndarray(view) and bool(np.may_share_memory(base, view))

    def _give_up(self, statement: Statement, error: BaseException | None) -> None:
        logger.debug("%s could not be timed", statement.span, exc_info=error)
        reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        self.seen.problems.setdefault(statement.id, f"{statement._where()} raised {reason}")

    def _leaf(self, statement: Statement) -> list[Any]:
        node, device = statement._node, self._on_device
        if node.implicit:
            return leaves.run_natively(statement, self.values, None)[0]
        elsewhere = (
            device.seconds(statement, self.values) if device and device.takes(node) else None
        )
        is_passed_over = device is not None and node.id in device.passed_over
        stopwatch = self._stopwatch if elsewhere is None and not is_passed_over else None
        outputs, seconds = leaves.run_natively(statement, self.values, stopwatch)
        if node.id not in self.seen.tallies:
            self.seen.tallies[node.id] = Tally(is_on_device=not stopwatch)
            self._note_first(node, outputs)
        if not is_passed_over:
            self.seen.tallies[node.id].add(elsewhere or seconds, statement.indices)
        return outputs

    def _note_first(self, node: Node, outputs: Sequence[Any]) -> None:
        operands = {p: self.read(o) for p, o in enumerate(node.operands) if type(o) is Symbol}
        self.seen.views[node.id] = {
            output: position
            for output, result in enumerate(outputs[: len(node.picks)])
            for position, operand in reversed(operands.items())
            if _shares(result, operand)
        }
        if any(symbol.meta.is_sized_by_data for symbol in (*node.symbols(), *node.outputs)):
            self.seen.sized[node.id] = dataclasses.replace(
                node,
                operands=tuple(_sized(o, operands.get(p)) for p, o in enumerate(node.operands)),
                outputs=tuple(map(_sized, node.outputs, outputs)),
            )

    def _transform(self, statement: Statement, planned: Planned) -> list[Any]:
        node, seen = statement._node, self.seen
        if planned not in seen.meters:
            seen.meters[planned] = Meter(planned.plan, self._reach, is_jitted=planned.is_jitted)
        with contexts.restored(node.settings, ()):
            given = planned.alone.arguments(node, self.values)
            arguments = [x if isinstance(x, jax.Array) else jax.device_put(x) for x in given]
            outputs, measurement = seen.meters[planned].measure(arguments, is_exact=self._is_exact)
        calls = seen.calls.setdefault(node.id, {})
        if planned in calls:
            calls[planned].add(measurement)
        else:
            calls[planned] = measurement
        return outputs

    def _make_up(self, node: Node) -> None:
        """Time depends little on values, so what follows a gap can still be measured."""
        for symbol in node.outputs:
            self._is_exact = False
            if (value := _stand_in(symbol.meta)) is not None:
                self.values[symbol.id], self.seen.has_stand_ins = value, True


def _shares(result: Any, operand: Any) -> bool:
    if is_ndarray(result) and is_ndarray(operand):
        return bool(np.may_share_memory(result, operand))
    return result is operand and is_array(result)


def _sized(operand: Any, value: Any) -> Any:
    if type(operand) is not Symbol or not operand.meta.is_sized_by_data:
        return operand
    return Symbol(operand.id, operand.name, MetaInfo.of(value))


def _stand_in(meta: MetaInfo) -> Any:
    source = np.random.default_rng(0)
    if not meta.is_array:
        others = {"Generator": source, "RandomState": np.random.RandomState(0)}
        return ({"bool": True, "int": 1, "float": 1.0, "complex": 1j} | others).get(meta.dtype)
    if meta.is_sized_by_data or not isinstance(meta.dtype, np.dtype) or meta.dtype.hasobject:
        return None
    array = np.zeros(meta.shape, meta.dtype)
    if meta.is_floating:
        array[...] = source.random(meta.shape, np.float32) + 0.5
    if meta.is_numpy:
        return array if meta.holder == "ndarray" else array[()]
    with jax.enable_x64(True):
        return jax.numpy.asarray(array)
