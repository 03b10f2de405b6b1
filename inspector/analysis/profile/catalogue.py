"""The plans of a program's transforms. Like calls share one, and so compile once."""

from __future__ import annotations

import functools
import logging

from inspector.analysis.alone import Alone, is_symbolic
from inspector.analysis.calls import LikeCalls
from inspector.analysis.profile import counting
from inspector.analysis.profile.counting import Cost
from inspector.analysis.profile.plans import Plan
from inspector.analysis.profile.sizes import Spelling
from inspector.ir.nodes import walk_nodes
from inspector.ir.statement import Statement
from inspector.rules.staged.programs import program_of

logger = logging.getLogger("inspector")


class Planned:
    def __init__(self, statement: Statement, platform: str) -> None:
        self.alone = Alone(statement)
        self.plan = Plan(statement, self.alone.jaxpr(), platform)
        node = statement._node
        self.spell = Spelling(node if is_symbolic(node) else None)
        names = (inner.operation.name for inner in walk_nodes([node]) if inner.kind == "transform")
        self.is_jitted = any("jit(" in name for name in names)

    @functools.cached_property
    def costs(self) -> list[Cost]:
        """Of one run of each op."""
        moved = counting.traffic(self.plan, updates_in_place=True)
        parts = zip(map(counting.arithmetic_of, self.plan.ops), moved, strict=True)
        return [Cost(*map(self.spell, (own.flops, nbytes, own.effort))) for own, nbytes in parts]


class Catalogue:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._known = LikeCalls[Planned | None]()

    def of(self, statement: Statement) -> Planned | None:
        """None unless it replays from a jaxpr."""
        node = statement._node
        if program_of(node) is None or node.place != "device":
            return None
        return self._known.get(node, lambda: self._plan(statement))

    def _plan(self, statement: Statement) -> Planned | None:
        try:
            return Planned(statement, self._platform)
        except Exception:
            logger.debug("%s has no plan", statement.span, exc_info=True)
            return None
