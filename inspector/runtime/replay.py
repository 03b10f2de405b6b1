"""Run a recorded program on new inputs."""

from __future__ import annotations

import contextlib
import copy
import logging
from collections.abc import Mapping
from typing import Any

import jax

from inspector.errors import GuardError
from inspector.ir import tree as trees
from inspector.ir.meta import is_ndarray
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.runtime import plan
from inspector.runtime.compiled import Cache, Compiled
from inspector.runtime.equality import same_value
from inspector.runtime.evaluation import LoweringError, Native, as_recorded
from inspector.runtime.inputs import Binder, Inputs

logger = logging.getLogger("inspector")


class Replay:
    """Plans once, compiles on first use, and then only runs."""

    def __init__(self, ir: StatementIR, inputs: Inputs) -> None:
        self._ir = ir
        self._inputs = inputs
        self._selection = plan.select(ir)
        unused_id = ir._nodes[-1].stop if ir._nodes else 0
        self._numbers = plan.lift_varying_numbers(self._selection.statements, unused_id)
        self._binder = Binder(inputs, self._selection.needed)
        self._cache = Cache()
        self._on_host: set[int] = set()
        self._prepare()

    @property
    def times_compiled(self) -> int:
        return self._cache.times_compiled

    def _prepare(self) -> None:
        """Compile lazily, and note after which part each value can be let go."""
        self._stages: list[tuple[plan.Part, Compiled | None, set[int]]] = []
        later = {symbol.id for symbol in self._ir.outputs}
        for part in reversed(plan.partition(self._selection.statements, self._on_host)):
            nodes = [statement._node for statement in part.in_order]
            last_used = {s.id for n in nodes for s in (*n.symbols(), *n.outputs)} - later
            later.update(s.id for statement in part.after for s in statement._node.symbols())
            compiled = Compiled(part.compiled, later, self._cache) if part.compiled else None
            later |= last_used
            self._stages.append((part, compiled, last_used))
        self._stages.reverse()

    def run(self, given: Mapping[str, Any] | None, device: Any) -> dict[str, Any]:
        values = self._binder.bind(given)
        self._check_pins(values)
        with jax.default_device(device) if device is not None else contextlib.nullcontext():
            while True:
                try:
                    return self._results(self._execute(values | self._numbers, device), device)
                except LoweringError as error:
                    cause = str(error.__cause__).partition("\n")[0]
                    logger.warning("%s runs on the host: %s", error, cause)
                    self._on_host.add(error.statement.id)
                    self._prepare()

    def _check_pins(self, values: dict[int, Any]) -> None:
        for symbol, guard in self._selection.pins.items():
            if not same_value(values[symbol.id], self._inputs.kept[symbol].get(symbol.name)):
                raise GuardError(
                    f"The input {symbol.name} must keep its recorded value: it went into "
                    f"{guard._where()}, where the trace could not follow it. "
                    "Trace the code again on these inputs."
                )

    def _execute(self, values: dict[int, Any], device: Any) -> dict[int, Any]:
        native = Native(values)
        for part, compiled, last_used in self._stages:
            if not self._execute_quickly(part, compiled, native, device):
                # In program order, the original libraries give the right answer or the right error.
                logger.info("%s: the original libraries run a part", self._ir.name)
                native.run(part.in_order)
            for symbol_id in last_used:
                values.pop(symbol_id, None)
        return values

    def _execute_quickly(
        self, part: plan.Part, compiled: Compiled | None, native: Native, device: Any
    ) -> bool:
        try:
            native.run(part.before)
        except Exception:
            # It ran ahead of its turn, so a guard or an error before it may come first.
            return False
        try:
            if compiled is not None and not compiled.run(native.values, device):
                return False
        except OverflowError:
            # A Python integer that JAX cannot hold.
            return False
        native.run(part.after)
        return True

    def _results(self, values: dict[int, Any], device: Any) -> dict[str, Any]:
        finished: dict[int, Any] = {}

        def finish(leaf: Any) -> Any:
            if type(leaf) is not Symbol:
                return leaf
            if leaf.id not in finished:
                value = values[leaf.id]
                if is_ndarray(value) or not leaf.meta.is_array:
                    # It may be the caller's array or our kept copy.
                    value = copy.deepcopy(value)
                elif device is not None and leaf.meta.holder == "jax":
                    value = jax.device_put(value, device)
                finished[leaf.id] = as_recorded(leaf.meta, value)
            return finished[leaf.id]

        return {
            name: trees.build(result.tree, map(finish, result.leaves))
            for name, result in self._ir._results.items()
        }
