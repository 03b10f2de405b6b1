"""Run a recorded program on new inputs."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax

from inspector.errors import DeviceError, GuardError, InspectorError
from inspector.ir import tree as trees
from inspector.ir.meta import is_ndarray, is_tracer
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.inputs import Binder, Inputs
from inspector.runtime.binding.shortcut import Shortcut
from inspector.runtime.hardware import devices, faults, platforms
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.loops.unrolling import LONGEST_PART
from inspector.runtime.planning import plan
from inspector.runtime.planning.parts import Part, Stage, parts_of
from inspector.runtime.planning.selection import select
from inspector.runtime.planning.tables import rows_of
from inspector.runtime.progress import Progress
from inspector.runtime.running.compiled import Compiled
from inspector.runtime.running.evaluation import LoweringError, as_recorded
from inspector.runtime.running.host import Host, Values
from inspector.runtime.running.narrow_values import NarrowValues

logger = logging.getLogger("inspector")

Result = TypeVar("Result")
_Planned = tuple[list[Stage] | None, dict[Part, Compiled], plan.Lessons]


class _Awaited(Compiled):
    """For the CPU, which allocates after a call returns.

    If that fails while NumPy waits to read a result, the process hangs or aborts.
    """

    def _jit(self) -> Any:
        jitted = super()._jit()

        def call(*arguments: Any) -> Any:
            results, stacked, failed = returned = jitted(*arguments)
            # They all fail together.
            first = next(iter(results or stacked), failed)
            if first is not None and not is_tracer(first):
                first.block_until_ready()
            return returned

        return call


class Replay:
    """Plans once for each platform, compiles on first use, and then only runs."""

    def __init__(self, ir: StatementIR, inputs: Inputs, speed: Speed = EXACT) -> None:
        self.ir, self.inputs, self.speed = ir, inputs, speed
        self.selection = select(ir)
        self._binder = Binder(inputs, self.selection.needed)
        self._shortcut: Shortcut | None = None
        self.times_compiled = 0
        self.stages: list[Stage] | None = None
        self.compiled: dict[Part, Compiled] = {}
        self._lessons = plan.Lessons()
        self._others: dict[str, _Planned] = {}
        self._told: set[Hashable] = set()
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

        def attempt(stages: Sequence[Stage]) -> Values:
            host = Host(Values(inputs, self.selection.last_use))
            with self._progress:
                for part, execution in in_order(stages):
                    self._run_part(part, execution, host, device)
            return host.values

        chosen = None if device is None else devices.local(device)
        try:
            with contextlib.nullcontext() if chosen is None else jax.default_device(chosen):
                return self._results(self.with_plan(attempt, devices.platform_of(device)), device)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if isinstance(error, InspectorError) or not faults.is_of_device(error):
                raise
            # A device runs behind the host, so this may come from any part.
            fault = faults.explain(error, list(self.compiled), device, self.speed)
        except DeviceError as error:
            fault = error
        # The frames of a traceback would keep the device's memory in use.
        fault.__context__ = None
        raise fault.with_traceback(None)

    def with_plan(
        self, attempt: Callable[[Sequence[Stage]], Result], platform: str | None = None
    ) -> Result:
        """Whatever turns out not to compile is planned otherwise, and `attempt` starts again.

        Without a platform it is for the caller's own program, where nothing can go to the host.
        """
        if platform is None:
            self._tell_rounding()
            platform = "cpu"
        if platform != self._lessons.platform:
            self._others[self._lessons.platform] = self.stages, self.compiled, self._lessons
            fresh: _Planned = None, {}, plan.Lessons(platform)
            self.stages, self.compiled, self._lessons = self._others.pop(platform, fresh)
        while True:
            try:
                return attempt(self._plan() if self.stages is None else self.stages)
            except LoweringError as error:
                self._learn(error)
                self.stages = None

    def _plan(self) -> list[Stage]:
        planner = plan.Planner(self.selection, self._lessons, self.speed)
        self._tell_obstacles()
        parts = [part for part in parts_of(planner.stages) if part.compiled]
        kind = _Awaited if self._lessons.platform == "cpu" else Compiled
        self.compiled = {part: kind(part, planner.facts, self._on_tracing) for part in parts}
        is_long = sum(part.weight for part in parts) > LONGEST_PART
        self._progress = Progress(self.ir.name, len(parts) * is_long)
        for loop, reason in planner.unfolded.items():
            if loop not in self._told:
                self._told.add(loop)
                message = "The loop %s does not fold, since %s. It runs in parts, which is slower."
                self._warn(message % (loop._where(), reason))
        self.stages = planner.stages
        return self.stages

    def _on_tracing(self) -> None:
        self.times_compiled += 1
        self._progress.advance()

    def _learn(self, error: LoweringError) -> None:
        if self._lessons.learn(error):
            self._leave_to_host(error.statement, str(error.__cause__).partition("\n")[0])

    def _leave_to_host(self, statement: Statement, cause: str) -> None:
        self._warn(f"{statement._where()} runs on the host: {cause}")

    def _warn(self, message: str) -> None:
        logger.warning("%s", message)

    def _tell_rounding(self) -> None:
        if "rounding" in self._told or devices.platform_of(None) != "tpu":
            return
        self._told.add("rounding")
        for row in rows_of(self.selection.steps):
            found = platforms.find(row.node, "tpu", self.speed)
            if found is not None and found.is_of_width:
                self._warn(f"{row.statement._where()} needs 64 bits, and {found.reason}.")
                return

    def _tell_obstacles(self) -> None:
        """NumPy's statements can run on the host. JAX's would run on the same device again."""
        platform = self._lessons.platform
        by_reason: dict[platforms.Obstacle, list[Statement]] = {}
        for statement, found in self._lessons.obstacles.items():
            if found is not None and statement._node.settings.jax:
                inner, found = next(platforms.innermost(statement, platform, self.speed))  # noqa: PLW2901
                advice = platforms.way_out(found, statement._node, self.speed)
                raise DeviceError(f"Cannot run {inner._where()}: {found.reason}.{advice}")
            if found is not None and (statement, platform) not in self._told:
                self._told.add((statement, platform))
                by_reason.setdefault(found, []).append(statement)
        for found, (first, *more) in by_reason.items():
            counted = {0: "", 1: " So does 1 more statement."}
            others = counted.get(len(more), f" So do {len(more):,} more statements.")
            advice = platforms.way_out(found, first._node, self.speed)
            self._warn(f"{first._where()} runs on the host: {found.reason}.{others}{advice}")

    def _check_pins(self, values: dict[int, Any]) -> None:
        for symbol, guard in self.selection.pins.items():
            if not same_value(values[symbol.id], self.inputs.kept[symbol].get(symbol.name)):
                raise GuardError(pin_message(symbol, guard))

    def _run_part(self, part: Part, execution: int, host: Host, device: Any) -> None:
        if not self._run_quickly(part, execution, host, device):
            # In program order, the original libraries give the right answer or the right error.
            logger.info("%s: the original libraries run a part", self.ir.name)
            host.run(part.in_order, execution, in_order=True)
        host.values.release(part.ends.item(execution))

    def _run_quickly(self, part: Part, execution: int, host: Host, device: Any) -> bool:
        try:
            host.run(part.before, execution)
        except Exception:
            # It ran ahead of its turn, so a guard or an error before it may come first.
            return False
        values = NarrowValues(host.values) if self.speed.narrow else host.values
        try:
            if part.compiled and not self.compiled[part].run(values, execution, device):
                return False
        except (OverflowError, KeyError):
            # A number that JAX cannot hold, or a value that this iteration gets only later.
            return False
        except Exception as error:
            if faults.is_of_callback(error):
                return False
            if not faults.is_of_device(error):
                raise
            raise faults.explain(error, [part], device, self.speed) from None
        host.run(part.after, execution)
        return True

    def _results(self, values: dict[int, Any], device: Any) -> dict[str, Any]:
        def finish(symbol: Symbol) -> Any:
            value = values[symbol.id]
            if is_ndarray(value):
                # It may be the caller's array or our kept copy.
                value = copy.deepcopy(value) if value.dtype.hasobject else value.copy(order="K")
                return as_recorded(symbol.meta, value)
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


def in_order(stages: Sequence[Stage], execution: int = 0) -> Iterator[tuple[Part, int]]:
    for stage in stages:
        if isinstance(stage, Part):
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
