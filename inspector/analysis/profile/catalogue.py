"""The plans of a program's transforms. Like calls share one, and so compile once."""

from __future__ import annotations

import collections
import functools
import logging
from collections.abc import Hashable
from typing import Any, NamedTuple

from inspector.analysis.profile import counting, staging
from inspector.analysis.profile.counting import Cost
from inspector.analysis.profile.plans import Plan
from inspector.analysis.profile.sizes import Spelling
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.statement import Statement
from inspector.rules.programs import Program

logger = logging.getLogger("inspector")


class Planned:
    def __init__(self, statement: Statement, platform: str) -> None:
        self.alone = staging.Alone(statement)
        self.plan = Plan(statement, self.alone.jaxpr(), platform)
        node = statement._node
        self.spell = Spelling(node if staging.is_symbolic(node) else None)
        names = (inner.operation.name for inner in walk_nodes([node]) if inner.kind == "transform")
        self.is_jitted = any("jit(" in name for name in names)

    @functools.cached_property
    def costs(self) -> list[Cost]:
        """Of one run of each op."""
        moved = counting.traffic(self.plan, updates_in_place=True)
        parts = zip(map(counting.arithmetic_of, self.plan.ops), moved, strict=True)
        return [Cost(*map(self.spell, (own.flops, nbytes, own.effort))) for own, nbytes in parts]


class _Known(NamedTuple):
    program: Program
    planned: Planned | None


class Catalogue:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._by_identity: dict[tuple[int, Program], Planned | None] = {}
        self._by_outline: dict[Hashable, list[_Known]] = collections.defaultdict(list)

    def of(self, statement: Statement) -> Planned | None:
        """None unless it replays from a jaxpr."""
        node = statement._node
        program = staging.program_of(node)
        if program is None or node.place != "device":
            return None
        if (node.id, program) not in self._by_identity:
            self._by_identity[node.id, program] = self._find(statement, program)
        return self._by_identity[node.id, program]

    def _find(self, statement: Statement, program: Program) -> Planned | None:
        known = self._by_outline[_outline(statement._node)]
        for other in reversed(known):
            if other.program is program or other.program.is_like(program):
                return other.planned
        try:
            planned = Planned(statement, self._platform)
        except Exception:
            logger.debug("%s has no plan", statement.span, exc_info=True)
            planned = None
        known.append(_Known(program, planned))
        return planned


def _outline(node: Node) -> Hashable:
    def meta(operand: Any) -> MetaInfo:
        return operand.meta if type(operand) is Symbol else MetaInfo.of(operand)

    inside = [
        (inner.span, inner.operation.name, *(run.count for run in inner.runs))
        for inner in walk_nodes(node.body)
    ]
    around = node.operation.name, node.settings, *(context.text for context in node.contexts)
    return *around, *map(meta, node.operands[1:]), *inside
