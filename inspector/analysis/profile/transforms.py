"""Time a transform, and share that time out among the ops of its plan."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.analysis.profile import events
from inspector.analysis.profile.kernels import Kernels
from inspector.analysis.profile.leaves import wait
from inspector.analysis.profile.marking import Marked
from inspector.analysis.profile.plans import Block, Op, Plan
from inspector.analysis.profile.report import COMPILED, OP_BY_OP, Method
from inspector.analysis.profile.stopwatch import Stopwatch
from inspector.rules import jax_internals
from inspector.runtime.planning.tables import Table

MOST_EVENTS = 60_000
"""A program that runs more ops is profiled with its loops cut short."""
_FEWEST_RUNS, _MOST_RUNS, _PATIENCE = 2, 7, 0.5
# The usual shares of the work, once a call is compiled and once it has run.
_COMPILED, _RUN = 0.5, 0.7
_CONTROL = ("scan", "while", "cond")
# Values that stand in for the real ones may never meet a `while`'s test.
_MOST_ROUNDS_ON_STAND_INS = 10_000


class UnmeasuredError(Exception):
    """JAX failed to compile or to run something. That error is the cause."""


@dataclasses.dataclass
class Measurement:
    """Of one call, or the sum of several."""

    seconds: Table
    """By op."""
    trips: Table
    """By block."""
    method: Method
    calls: int = 1

    def add(self, other: Measurement) -> None:
        self.seconds, self.trips = self.seconds + other.seconds, self.trips + other.trips
        self.calls += other.calls


class _Executable(NamedTuple):
    compiled: Any
    plan: Plan

    def run(self, arguments: Sequence[Any]) -> Any:
        return wait(self.compiled(*arguments))

    def trips(self, counts: dict[int, Any]) -> Table:
        return np.array(self.plan.trips({number: int(n) for number, n in counts.items()}))


def _attempt(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        raise UnmeasuredError from error


class Meter:
    """Measures the calls of one plan. `tell` gets the share of a call that is done."""

    def __init__(self, plan: Plan, tell: Callable[[float], None], *, is_jitted: bool) -> None:
        self._plan, self._tell, self._done = plan, tell, 0.0
        self.is_compiled = is_jitted or any(op.kind in _CONTROL for op in plan.ops)
        self._stopwatch = Stopwatch()
        self._homes = np.array([op.block.number for op in plan.ops], np.int64)
        self._executables: dict[tuple[int | None, int | None], _Executable] = {}
        self._rates: dict[bytes, Table | None] = {}
        """For the blocks that a call enters, the seconds of one run of each op."""
        self.fused: dict[int, set[frozenset[int]]] = collections.defaultdict(set)
        """For an op, the ops of each kernel that XLA computed it in."""
        self.planned_bytes: int | None = None
        """What XLA sets aside beside the arguments."""

    def measure(self, arguments: Sequence[Any], *, is_exact: bool) -> tuple[list[Any], Measurement]:
        self._done = 0.0
        if not self.is_compiled:
            return self._op_by_op(arguments, np.array(self._plan.trips({})))
        most_rounds = None if is_exact or not self._plan.is_dynamic else _MOST_ROUNDS_ON_STAND_INS
        whole = self._executable(arguments, None, most_rounds)
        run = functools.partial(whole.run, arguments)
        (results, counts), seconds = _attempt(lambda: self._stopwatch.time(None, run))
        self._reach(_RUN)
        trips = whole.trips(counts)
        if (entered := (trips > 0).tobytes()) not in self._rates:
            self._rates[entered] = self._profile(whole, arguments, trips, seconds)
        if (rates := self._rates[entered]) is None:
            return results, self._op_by_op(arguments, trips)[1]
        shares = rates * trips[self._homes]
        return results, Measurement(shares * seconds / (shares.sum() or 1), trips, COMPILED)

    def _reach(self, share: float) -> None:
        self._done = max(self._done, share)
        self._tell(self._done)

    def _executable(
        self, arguments: Sequence[Any], most_steps: int | None, most_rounds: int | None
    ) -> _Executable:
        key = most_steps, most_rounds
        if key not in self._executables:
            function = jax.jit(Marked(self._plan, *key).__call__)
            compiled = _attempt(lambda: function.lower(*arguments).compile())
            self._executables[key] = _Executable(compiled, self._plan)
            if self.planned_bytes is None and (planned := compiled.memory_analysis()):
                self.planned_bytes = planned.temp_size_in_bytes + planned.output_size_in_bytes
            self._reach(_COMPILED)
        return self._executables[key]

    def _profile(
        self, executable: _Executable, arguments: Sequence[Any], trips: Table, seconds: float
    ) -> Table | None:
        """None if JAX's profiler cannot tell."""
        all_runs = trips[self._homes]
        if all_runs.sum() > MOST_EVENTS and (most := self._most_trips(trips)):
            executable = self._executable(arguments, most, most)
            trips = executable.trips(_attempt(lambda: executable.run(arguments))[1])
        runs_of_ops = trips[self._homes]
        affordable = min(_PATIENCE / seconds, MOST_EVENTS / (runs_of_ops.sum() + 1))
        runs = int(np.clip(affordable, _FEWEST_RUNS, _MOST_RUNS))
        kernels = Kernels(executable.compiled.as_text() or "", self._plan)
        run = functools.partial(executable.run, arguments)
        spans = _attempt(lambda: events.record(run, runs, kernels))
        innermost = {name: own for name, own in spans.items() if not kernels.holds(name, spans)}
        rates = np.zeros(len(self._plan.ops))
        for name, timing in events.timings(innermost, runs).items():
            efforts = kernels.efforts(name).items()
            weights = {op: effort * runs_of_ops[op] for op, effort in efforts if runs_of_ops[op]}
            # XLA moves out of a loop what does not change in it.
            is_hoisted = timing.times == 1 and not kernels.is_control(name)
            whole, kernel = sum(weights.values()), frozenset(weights)
            for op, weight in weights.items():
                times = (all_runs if is_hoisted else runs_of_ops)[op]
                rates[op] += timing.seconds * weight / whole / times
                self.fused[op].add(kernel)
        return rates if rates.any() else None

    def _most_trips(self, trips: Table) -> int | None:
        """The most that each loop may take to keep the events few, if that cuts any."""
        plan = self._plan
        for most in (1024, 256, 64, 16, 4, 2):
            cut = np.ones(len(trips))
            for block in plan.blocks:
                if block.parent is not None:
                    around = block.parent.block.number
                    each = trips[block.number] / max(trips[around], 1)
                    cut[block.number] = cut[around] * min(each, most)
            if cut[self._homes].sum() <= MOST_EVENTS / 2:
                break
        return most if (cut < trips).any() else None

    def _op_by_op(self, arguments: Sequence[Any], trips: Table) -> tuple[list[Any], Measurement]:
        """The first trip through a block stands for all."""
        seconds = np.zeros(len(self._plan.ops))
        results = self._step_through(self._plan.top, arguments, seconds, trips)
        return results, Measurement(seconds * trips[self._homes], trips, OP_BY_OP)

    def _step_through(
        self, block: Block, arguments: Sequence[Any], seconds: Table, trips: Table
    ) -> list[Any]:
        plan, values = self._plan, dict(zip(block.parameters, arguments, strict=True))
        last_readers = {slot: op for op in block.ops for slot in (*op.outputs, *op.inputs)}
        kept = set(block.results)
        for op in block.ops:
            call = functools.partial(_bind, op, [plan.read(slot, values) for slot in op.inputs])
            for inner in op.blocks:
                if trips[inner.number]:
                    self._step_through(inner, self._first_operands(inner, values), seconds, trips)
            if op.blocks:
                results = _attempt(call)
            else:
                timed = functools.partial(self._stopwatch.time, op.number, call)
                results, seconds[op.number] = _attempt(timed)
            values.update(zip(op.outputs, results, strict=True))
            for slot in (*op.inputs, *op.outputs):
                if last_readers[slot] is op and slot not in kept:
                    values.pop(slot, None)
            self._reach(op.number / len(plan.ops))
        return [jax.numpy.asarray(plan.read(slot, values)) for slot in block.results]

    def _first_operands(self, block: Block, values: dict[int, Any]) -> list[Any]:
        plan = self._plan
        return [
            plan.read(outer, values)[0]
            if plan.is_stacked(outer, inner)
            else plan.read(outer, values)
            for outer, inner in zip(block.operands, block.parameters, strict=True)
        ]


def _bind(op: Op, operands: list[Any]) -> Any:
    return wait(jax_internals.bind_equation(op.equation, operands))
