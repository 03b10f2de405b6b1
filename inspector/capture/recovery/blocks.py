"""The loops and `with` blocks around the statements of a recovered function."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from inspector.capture.recovery import callees
from inspector.capture.recovery.nesting import Visit
from inspector.capture.recovery.sources import Loop, Place
from inspector.capture.recovery.variables import Variables
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Context, Node, Operation, Run
from inspector.ir.source import Span
from inspector.rules import contexts


class _Iteration(NamedTuple):
    loop: Loop
    number: int
    node: Node | None
    nodes: list[Node]


class OpenLoops:
    """Each iteration is a run of its own; assembly folds them."""

    def __init__(
        self, graph: Graph, variables: Variables, body: list[Node], *, is_shown: bool
    ) -> None:
        self._graph, self._variables, self._body = graph, variables, body
        self._is_shown = is_shown
        self._open: list[_Iteration] = []

    @property
    def nodes(self) -> list[Node]:
        """Where the next statement goes."""
        return self._open[-1].nodes if self._open else self._body

    def move_to(self, visit: Visit, outer: tuple[Context, ...]) -> Iterator[tuple[Loop, int]]:
        """Yields each iteration that begins, once it is open."""
        place = visit.place
        assert place is not None
        wanted = list(zip(place.loops, visit.iterations, strict=True))
        ended = None
        while [iteration[:2] for iteration in self._open] != wanted[: len(self._open)]:
            ended = self._end()
        for loop, index in wanted[len(self._open) :]:
            node, nodes = ended.node if ended and ended.loop is loop else None, self.nodes
            if self._is_shown and not isinstance(loop.node, ast.GeneratorExp):
                if node is None:
                    node = Node("loop", Operation(loop.name, "group"), loop.span)
                    node.contexts = outer + with_blocks(place, loop.span)
                    nodes.append(node)
                node.runs.append(Run(nodes := [], index))
            self._variables.begin_iteration(loop, index, self._graph.newest)
            self._open.append(_Iteration(loop, index, node, nodes))
            yield loop, index

    def close(self) -> None:
        while self._open:
            self._end()

    def _end(self) -> _Iteration:
        self._variables.end_iteration(self._open[-1].loop, self._graph.newest)
        return self._open.pop()


def with_blocks(place: Place, before: Span | None = None) -> tuple[Context, ...]:
    found = []
    for manager in place.managers:
        name = callees.resolved_name(getattr(manager, "func", manager), place.function) or ""
        if contexts.is_context_factory(name) and (before is None or manager.lineno < before.line):
            text = place.function.span(manager).one_line()
            found.append(Context(name, text, contextlib.nullcontext))
    return tuple(found)
