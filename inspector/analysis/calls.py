"""Work that is done once for all the like calls of a transform, so that they compile once.

A loop that prints now and then has many statements for its one training step.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.rules.staged.programs import Program, program_of

T = TypeVar("T")


class LikeCalls(Generic[T]):
    def __init__(self) -> None:
        self._by_identity: dict[tuple[int, Program | None], T] = {}
        self._by_outline: dict[Hashable, list[tuple[Program, T]]] = collections.defaultdict(list)

    def get(self, node: Node, make: Callable[[], T]) -> T:
        program = program_of(node)
        if (node.id, program) not in self._by_identity:
            found = make() if program is None else self._find(node, program, make)
            self._by_identity[node.id, program] = found
        return self._by_identity[node.id, program]

    def _find(self, node: Node, program: Program, make: Callable[[], T]) -> T:
        known = self._by_outline[_outline(node)]
        for other, made in reversed(known):
            if other is program or other.is_like(program):
                return made
        known.append((program, make()))
        return known[-1][1]


def _outline(node: Node) -> Hashable:
    def meta(operand: Any) -> MetaInfo:
        return operand.meta if type(operand) is Symbol else MetaInfo.of(operand)

    inside = [
        (inner.span, inner.operation.name, len(inner.outputs), *(run.count for run in inner.runs))
        for inner in walk_nodes(node.body)
    ]
    around = node.operation.name, node.settings, *(context.text for context in node.contexts)
    return *around, *map(meta, node.operands[1:]), *inside
