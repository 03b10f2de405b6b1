"""Compile each part of a program for a mesh, on abstract values, and collect what XLA chose."""

from __future__ import annotations

import collections
import logging
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from inspector.analysis.partitioning import compilation
from inspector.analysis.partitioning.marking import MarkedLowering, Marks
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.runtime.hardware import devices
from inspector.runtime.loops.blocks import NONE
from inspector.runtime.loops.lowering import dtype_of
from inspector.runtime.loops.unrolling import LONGEST_PART
from inspector.runtime.planning import plan, selection
from inspector.runtime.planning.parts import parts_of
from inspector.runtime.planning.tables import Row, rows_of, tabulate
from inspector.runtime.running.compiled import Compiled
from inspector.runtime.running.evaluation import LoweringError
from inspector.runtime.sharding import transfer

logger = logging.getLogger("inspector")

MOST_PARTS = 64
_MOST_WEIGHT = 2 * LONGEST_PART


class Survey:
    """It follows a replay's plan, but for all statements: also those whose result was only shown.

    `given` has the shardings of inputs, by symbol id.
    """

    def __init__(self, ir: StatementIR, mesh: Mesh, given: dict[int, Any]) -> None:
        self._ir, self._mesh, self._given = ir, mesh, given
        self._nodes = list(walk_nodes(ir._nodes))
        self._lessons = plan.Lessons(devices.platform_of(mesh))
        self.shardings: dict[tuple[int, int] | None, Any] = {}
        """By a statement's id and the place in its outputs."""
        self.collectives: collections.Counter[tuple[int, str, int]] = collections.Counter()
        """How many run, by a statement's id, their kind and their bytes."""
        self.gap: str | None = None

    def run(self) -> None:
        ir, steps = self._ir, tabulate(self._ir)
        count = (ir._nodes[-1].stop if ir._nodes else 0) + len(ir.inputs) + len(ir.params)
        everything = selection.Selection(steps, {}, set(), selection._last_use(ir, steps, count))
        while True:
            try:
                self._follow(plan.Planner(everything, self._lessons))
            except LoweringError as error:
                self._learn(error)
            else:
                return

    def _learn(self, error: LoweringError) -> None:
        logger.debug("%s is left out of the survey", error, exc_info=True)
        if self._lessons.learn(error) and error.statement._node.settings.jax:
            self.gap = f"The collectives of {error.statement._where()} are not known."

    def _follow(self, planner: plan.Planner) -> None:
        self.shardings.clear()
        self.collectives.clear()
        parts = [part for part in parts_of(planner.stages) if part.compiled]
        weight = 0.0
        for number, part in enumerate(parts):
            steps = [step if isinstance(step, Row) else step.repeat for step in part.compiled]
            rows = list(rows_of(steps))
            if number == MOST_PARTS or weight > _MOST_WEIGHT:
                self.gap = (
                    f"The program is long, so its collectives from {rows[0].statement._where()} "
                    "on are not known."
                )
                return
            weight += part.weight
            self._compile(Compiled(part, planner.facts, lambda: None))
            for row in rows:
                self._share(row)

    def _compile(self, compiled: Compiled) -> None:
        marks = Marks(self._mesh.size)

        def part(arguments: list[Any], execution: Any) -> Any:
            values = {s.id: x for s, x in zip(compiled.parameters, arguments, strict=True)}
            lowering = MarkedLowering(values, self._nodes, marks)
            execution = execution if len(compiled.block.counters[0]) > 1 else 0
            lowering.block(compiled.block, [execution], execution)
            return [lowering.read(symbol) for symbol, _ in compiled.outputs]

        with jax.enable_x64(compiled.is_wide):
            arguments = [self._abstract(s, table.item(0)) for s, table in compiled.block.reads]
            arguments += [
                self._abstract(stack.symbol, stack.ids[0].item(0), is_stack=True)
                if len(stack.ids[0])
                else self._abstract(stack.symbol, NONE)
                for stack in compiled.stacked_in
            ]
            execution = self._abstract(Symbol(0, "", MetaInfo.of(0)), NONE)
            lowered = jax.jit(part, keep_unused=True).lower(arguments, execution)
            found = compilation.examine(lowered, self._mesh, marks, compiled._options)
        for number, kind, nbytes in found.collectives:
            node_id, times = marks.scopes[number]
            self.collectives[node_id, kind, nbytes] += times
        meshes = dict.fromkeys(transfer.mesh_of(x.sharding) for x in (*arguments, execution))
        for place, probes in marks.claims.items():
            tilings = [found.tilings.get(probe) for probe in probes]
            first, *others = (tiling and tiling.on(meshes) for tiling in tilings)
            if first is not None and all(other == first for other in others):
                self.shardings[place] = first

    def _share(self, row: Row) -> None:
        """Statements of unlike iterations may have been compiled as one."""
        for position in range(len(row.outputs)):
            if sharding := self.shardings.get((row.statement.id, position)):
                for source in row.sources:
                    self.shardings.setdefault((source.id, position), sharding)

    def _abstract(self, symbol: Symbol, symbol_id: int, *, is_stack: bool = False) -> Any:
        meta, sharding = symbol.meta, None
        if symbol_id != NONE and meta.is_array:
            known = self.shardings.get(self._ir._origin(symbol_id))
            sharding = meta.sharding or self._given.get(symbol_id) or known
        if is_stack and isinstance(sharding, NamedSharding):
            sharding = sharding.update(spec=type(sharding.spec)(None, *sharding.spec))
        if sharding is None or not self._fits(sharding, meta):
            sharding = transfer.replicated(self._mesh)
        is_weak = meta.weak_type if meta.is_array else dtype_of(meta) != np.bool_
        return MetaInfo(
            meta.shape, dtype_of(meta), sharding=sharding, weak_type=is_weak
        ).to_struct()

    def _fits(self, sharding: Any, meta: MetaInfo) -> bool:
        """Within a program XLA may pad a value or reorder the devices, but not for an argument."""
        try:
            sharding.shard_shape(meta.shape)
        except (IndexError, ValueError):
            return False
        return list(transfer.mesh_of(sharding).devices.flat) == list(self._mesh.devices.flat)
