"""Run a recorded program on new inputs."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax

from inspector.errors import GuardError
from inspector.ir import tree as trees
from inspector.ir.meta import is_ndarray
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.runtime import plan
from inspector.runtime.compiled import Compiled
from inspector.runtime.equality import same_value
from inspector.runtime.evaluation import LoweringError, as_recorded
from inspector.runtime.host import Host, Values
from inspector.runtime.inputs import Binder, Inputs
from inspector.runtime.loops.lowering import LoopLoweringError
from inspector.runtime.progress import Progress
from inspector.runtime.selection import select
from inspector.runtime.shortcut import Shortcut
from inspector.runtime.speed import EXACT, Speed

logger = logging.getLogger("inspector")

Result = TypeVar("Result")


class Replay:
    """Plans once, compiles on first use, and then only runs."""

    def __init__(self, ir: StatementIR, inputs: Inputs, speed: Speed = EXACT) -> None:
        self.ir, self.inputs, self.speed = ir, inputs, speed
        self.selection = select(ir)
        self._binder = Binder(inputs, self.selection.needed)
        self._shortcut: Shortcut | None = None
        self.times_compiled = 0
        self.stages: list[plan.Stage] | None = None
        self.compiled: dict[plan.Part, Compiled] = {}
        self._lessons = plan.Lessons()
        self._told: set[Statement] = set()
        self._progress = Progress(ir.name, 0)

    def run(self, given: Mapping[str, Any] | None, device: Any) -> dict[str, Any]:
        return self.execute(self.bind(given), device)

    def bind(self, given: Mapping[str, Any] | None) -> dict[int, Any]:
        values = self._binder.bind(given)
        self._shortcut = Shortcut.learn(self.inputs, {} if given is None else given, values)
        return values

    def bind_as_before(self, given: Mapping[str, Any] | None) -> dict[int, Any] | None:
        return self._shortcut.bind({} if given is None else given) if self._shortcut else None

    def execute(self, inputs: dict[int, Any], device: Any) -> dict[str, Any]:
        self._check_pins(inputs)

        def attempt(stages: Sequence[plan.Stage]) -> Values:
            host = Host(Values(inputs, self.selection.last_use))
            with self._progress:
                for part, execution in in_order(stages):
                    self._run_part(part, execution, host, device)
            return host.values

        with jax.default_device(device) if device is not None else contextlib.nullcontext():
            return self._results(self.with_plan(attempt), device)

    def with_plan(self, attempt: Callable[[Sequence[plan.Stage]], Result]) -> Result:
        """Whatever turns out not to compile is planned otherwise, and `attempt` starts again."""
        while True:
            try:
                return attempt(self._plan() if self.stages is None else self.stages)
            except LoweringError as error:
                self._learn(error)
                self.stages = None

    def _plan(self) -> list[plan.Stage]:
        planner = plan.Planner(self.selection, self._lessons)
        parts = [part for part in plan.parts_of(planner.stages) if part.compiled]
        self.compiled = {part: Compiled(part, planner.facts, self._on_tracing) for part in parts}
        is_long = sum(part.weight for part in parts) > plan.LONGEST_PART
        self._progress = Progress(self.ir.name, len(parts) * is_long)
        for loop, reason in planner.unfolded.items():
            if loop not in self._told:
                self._told.add(loop)
                message = "The loop %s does not fold, since %s. It runs in parts, which is slower."
                logger.warning(message, loop._where(), reason)
        self.stages = planner.stages
        return self.stages

    def _on_tracing(self) -> None:
        self.times_compiled += 1
        self._progress.advance()

    def _learn(self, error: LoweringError) -> None:
        statement, lessons = error.statement, self._lessons
        site = statement.span, statement._node.operation.name
        if isinstance(error, LoopLoweringError) and statement.id not in lessons.unfolded:
            lessons.unfolded.add(statement.id)
        elif site in lessons.on_host or isinstance(error, LoopLoweringError):
            raise error
        elif statement.indices and site not in lessons.static:
            lessons.static.add(site)
        else:
            cause = str(error.__cause__).partition("\n")[0]
            logger.warning("%s runs on the host: %s", error, cause)
            lessons.on_host.add(site)

    def _check_pins(self, values: dict[int, Any]) -> None:
        for symbol, guard in self.selection.pins.items():
            if not same_value(values[symbol.id], self.inputs.kept[symbol].get(symbol.name)):
                raise GuardError(pin_message(symbol, guard))

    def _run_part(self, part: plan.Part, execution: int, host: Host, device: Any) -> None:
        if not self._run_quickly(part, execution, host, device):
            # In program order, the original libraries give the right answer or the right error.
            logger.info("%s: the original libraries run a part", self.ir.name)
            host.run(part.in_order, execution, in_order=True)
        host.values.release(part.ends.item(execution))

    def _run_quickly(self, part: plan.Part, execution: int, host: Host, device: Any) -> bool:
        try:
            host.run(part.before, execution)
        except Exception:
            # It ran ahead of its turn, so a guard or an error before it may come first.
            return False
        try:
            if part.compiled and not self.compiled[part].run(host.values, execution, device):
                return False
        except (OverflowError, KeyError):
            # An integer that JAX cannot hold, or a value that this iteration gets only later.
            return False
        host.run(part.after, execution)
        return True

    def _results(self, values: dict[int, Any], device: Any) -> dict[str, Any]:
        def finish(symbol: Symbol) -> Any:
            value = values[symbol.id]
            if is_ndarray(value):
                # It may be the caller's array or our kept copy.
                return value.copy(order="K") if not value.dtype.hasobject else copy.deepcopy(value)
            if not symbol.meta.is_array:
                return copy.deepcopy(value)
            if device is not None and symbol.meta.holder == "jax":
                return jax.device_put(value, device)
            return as_recorded(symbol.meta, value)

        return results_of(self.ir, finish)


def results_of(ir: StatementIR, finish: Callable[[Symbol], Any]) -> dict[str, Any]:
    finished: dict[int, Any] = {}

    def once(leaf: Any) -> Any:
        if type(leaf) is not Symbol:
            return leaf
        if leaf.id not in finished:
            finished[leaf.id] = finish(leaf)
        return finished[leaf.id]

    return {name: trees.build(r.tree, map(once, r.leaves)) for name, r in ir._results.items()}


def in_order(stages: Sequence[plan.Stage], execution: int = 0) -> Iterator[tuple[plan.Part, int]]:
    for stage in stages:
        if isinstance(stage, plan.Part):
            yield stage, execution
            continue
        first = int(stage.repeat.counts[:execution].sum())
        for iteration in range(first, first + stage.repeat.counts[execution]):
            yield from in_order(stage.stages, iteration)


def pin_message(symbol: Symbol, guard: Statement) -> str:
    return (
        f"The input {symbol.name} must keep its recorded value: it went into {guard._where()}, "
        "where the trace could not follow it. Trace the code again on these inputs."
    )
