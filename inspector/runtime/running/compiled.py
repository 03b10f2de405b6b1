"""One part of a plan as a JAX function, which serves all of that part's executions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from inspector.ir.meta import is_tracer
from inspector.ir.nodes import Node
from inspector.ir.statement import Statement
from inspector.rules.mixed import precision
from inspector.runtime.loops.blocks import NONE, Block, Facts, Loop
from inspector.runtime.loops.lowering import BlockLowering, LoopLoweringError
from inspector.runtime.loops.writer import UnfoldableError
from inspector.runtime.planning.parts import Part
from inspector.runtime.planning.tables import Row, end_of, rows_of
from inspector.runtime.running import stacks
from inspector.runtime.running.evaluation import LoweringError, uses_x64
from inspector.runtime.running.host import Values
from inspector.runtime.sharding.placement import placed
from inspector.runtime.sharding.transfer import readable

# The simplifier rewrites `x / c` and `x * mask` in ways that change NumPy's results, and
# folding a large constant array takes XLA minutes.
NUMPY_OPTIONS = {"xla_disable_hlo_passes": "algsimp,constant_folding"}
# XLA would skip the very roundings that autocast is to show.
EXACT_OPTIONS = {"xla_allow_excess_precision": False}


class Compiled:
    def __init__(self, part: Part, facts: Facts, on_tracing: Callable[[], None]) -> None:
        steps = [step if isinstance(step, Row) else step.repeat for step in part.compiled]
        ends = end_of(steps[-1])
        self.block = block = Block(facts, [np.arange(len(ends))])
        for step in part.compiled:
            _add(block, step)
        loops = [step for step in part.compiled if isinstance(step, Loop)]
        self.stacked_in = [stack for loop in loops for stack in loop.stacked_in]
        self.stacked_out = [stack for loop in loops for stack in loop.stacked_out]
        self.parameters = [*(s for s, _ in block.reads), *(s.symbol for s in self.stacked_in)]
        read_after = {n for row in rows_of(part.after) for t in row.reads() for n in t.tolist()}
        self.outputs = [
            (symbol, table)
            for symbol, table in block.made
            if (facts.last_use[table[table != NONE]] > ends[table != NONE]).any()
            or (read_after and not read_after.isdisjoint(table.tolist()))
        ]
        self._check_border(list(rows_of(steps)))
        nodes = [row.node for row in rows_of(steps)]
        blocks = [block, *(inner for loop in loops for inner in loop.loops())]
        self.is_wide = any(node.place == "host" or uses_x64(node) for node in nodes) or any(
            series.table.dtype.kind == "i" and np.abs(series.table).max() >= 2**31
            for inner in blocks
            for _, series in inner.series
        )
        self._is_repeated = len(ends) > 1
        self._first_reads = [table.item(0) for _, table in block.reads]
        self._on_tracing = on_tracing
        self.checked: list[Statement] = []
        self._options = _compiler_options(nodes)
        self._gambles = True
        self._lost_gambles: set[int] = set()
        self._alone = self._jit()
        self._nested = jax.jit(functools.partial(self._compute, is_nested=True))

    def _jit(self) -> Any:
        def replay(*arguments: Any) -> Any:
            self._on_tracing()
            return self._compute(*arguments, is_nested=False)

        return jax.jit(replay, compiler_options=self._options)

    def _check_border(self, rows: list[Row]) -> None:
        """What a mask selected has no array of its own on the device."""
        crossing = (*self.block.reads, *self.outputs)
        sized = {int(table[0]) for symbol, table in crossing if symbol.meta.is_sized_by_data}
        for row in rows if sized else ():
            if any(table[0] in sized for table in (*row.reads(), *row.outputs)):
                raise LoweringError(row.statement) from TypeError("its size depends on the data")

    def _compute(self, reads: Any, stacked: Any, execution: Any, *, is_nested: bool) -> Any:
        values = dict(
            zip((symbol.id for symbol in self.parameters), (*reads, *stacked), strict=True)
        )
        lowering = BlockLowering(
            values, is_nested=is_nested, gambles=self._gambles and not is_nested
        )
        execution = 0 if execution is None else execution
        lowering.block(self.block, [execution], execution)
        if is_nested:
            self.checked = lowering.checked
        else:
            self._lost_gambles = lowering.lost_gambles
        return (
            [lowering.read(symbol) for symbol, _ in self.outputs],
            [lowering.read(stack.symbol) for stack in self.stacked_out],
            lowering.failed if lowering.checked else None,
        )

    def run(self, values: Values, execution: int, device: Any) -> bool:
        """Add the results to `values`, unless a rule could not vouch for its own.

        `device` is None, a device or a mesh.
        """
        with jax.enable_x64(self.is_wide):
            arguments = self._arguments(values, execution)
            if device is not None:
                arguments = placed(arguments, device)
            results, stacked, failed = self._alone(*arguments)
            if self._lost_gambles and int(failed) in self._lost_gambles:
                self._gambles, self._alone = False, self._jit()
                results, stacked, failed = self._alone(*arguments)
            if failed is not None and np.asarray(failed):
                return False
            self._store(values, execution, results, stacked)
        return True

    def trace(self, values: Values, execution: int) -> Any:
        """Under the caller's transforms. Returns what `BlockLowering` calls `failed`, or None."""
        with jax.enable_x64(self.is_wide):
            results, stacked, failed = self._nested(
                *self._arguments(values, execution, is_traced=True)
            )
            self._store(values, execution, results, stacked)
        return failed

    def _arguments(self, values: Values, execution: int, *, is_traced: bool = False) -> Any:
        if self._is_repeated or is_traced:
            reads = [stacks.read(values, s, table.item(execution)) for s, table in self.block.reads]
        else:
            reads = list(map(values.__getitem__, self._first_reads))
        stacked = [stacks.stacked(values, stack, execution) for stack in self.stacked_in]
        return reads, stacked, execution if self._is_repeated else None

    def _store(self, values: Values, execution: int, results: Any, stacked: Any) -> None:
        for (symbol, table), result in zip(self.outputs, results, strict=True):
            if (symbol_id := table.item(execution)) != NONE:
                is_number = not symbol.meta.is_array and not is_tracer(result)
                values[symbol_id] = result.item() if is_number else result
        for stack, array in zip(self.stacked_out, stacked, strict=True):
            items = stacks.items_of(
                array if stack.item.holder == "jax" else readable(array), stack.item
            )
            for symbol_id, item in zip(stack.ids[execution].tolist(), items, strict=False):
                values[symbol_id] = item


def _compiler_options(nodes: list[Node]) -> dict[str, Any] | None:
    options: dict[str, Any] = {}
    if any(not node.settings.jax for node in nodes):
        options |= NUMPY_OPTIONS
    if any(precision.dtype_in(node.contexts) is not None for node in nodes):
        options |= EXACT_OPTIONS
    return options or None


def _add(block: Block, step: Row | Loop) -> None:
    try:
        if isinstance(step, Row):
            block.add_row(step)
        else:
            block.add_loop(step)
    except UnfoldableError as error:
        if isinstance(step, Row):
            raise LoweringError(step.statement) from error
        raise LoopLoweringError(step.repeat.loop) from error
