"""Plan a replay for a platform and trace its compiled parts, with no array and no such device."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from inspector.ir.meta import MetaInfo
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.hardware import platforms
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.planning import plan
from inspector.runtime.planning.parts import Part, Stage
from inspector.runtime.planning.tables import Site
from inspector.runtime.replay import Replay
from inspector.runtime.running.compiled import Compiled


class Staged(NamedTuple):
    """A compiled part as a function of flat `arguments`, which stand for arrays like `metas`."""

    part: Part
    function: Any
    arguments: list[Any]
    metas: list[MetaInfo]
    is_wide: bool
    options: dict[str, Any] | None

    def lower(self, platform: str) -> None:
        with jax.enable_x64(self.is_wide):
            traced = self.function.trace(*self.arguments)
            traced.lower(lowering_platforms=(platforms.JAX_NAMES[platform],))


class Rehearsal(Replay):
    """`turned_down` has what JAX takes on no platform, with the reason."""

    def __init__(self, ir: StatementIR, inputs: Inputs, speed: Speed) -> None:
        super().__init__(ir, inputs, speed)
        self.turned_down: dict[Statement, str] = {}

    def staged(self, platform: str, without: set[Site]) -> list[Staged]:
        def attempt(stages: Sequence[Stage]) -> list[Staged]:
            return [self._stage(part, compiled) for part, compiled in self.compiled.items()]

        self._lessons = plan.Lessons(platform, on_host=set(without))
        return self.with_plan(attempt, platform)

    def _stage(self, part: Part, compiled: Compiled) -> Staged:
        reads = [symbol.meta for symbol, _ in compiled.block.reads]
        metas = [*reads, *(stack.symbol.meta for stack in compiled.stacked_in), MetaInfo.of(0)]
        compute = functools.partial(compiled._compute, is_nested=False)

        @jax.jit
        def function(*arguments: Any) -> Any:
            execution = arguments[-1] if len(part.ends) > 1 else None
            given = arguments[: len(reads)], arguments[len(reads) : -1]
            return jax.tree.leaves(compute(*given, execution))

        with jax.enable_x64(compiled.is_wide):
            arguments = [platforms.abstract(meta, self.speed) for meta in metas]
            function.trace(*arguments)
        return Staged(part, function, arguments, metas, compiled.is_wide, compiled._options)

    def _leave_to_host(self, statement: Statement, cause: str) -> None:
        self.turned_down[statement] = cause

    def _tell_obstacles(self) -> None:
        """The report does."""

    def _warn(self, message: str) -> None:
        """Nothing runs, so nothing is slow."""
