"""A loop that is running."""

from __future__ import annotations

from inspector.capture.state.graph import Graph
from inspector.ir.folding import absorb
from inspector.ir.nodes import Run
from inspector.ir.source import Span


class OpenLoop:
    """An iteration that is like the one before it adds only its bindings.

    Inside a transform the statements may still move, or be staged, so they fold only at the end.
    """

    def __init__(self, graph: Graph, name: str, span: Span) -> None:
        self._graph = graph
        self._node = graph.group("loop", name, span)
        self._index = 0
        self._begin_iteration()

    def _begin_iteration(self) -> None:
        graph = self._graph
        self.has_entered = False
        self._start, self._stored = graph.newest + 1, graph.stored
        self._failures = len(graph.failures)
        graph.open([])

    def next(self) -> None:
        self._keep_iteration()
        self._index += 1
        self._begin_iteration()

    def _keep_iteration(self) -> None:
        graph, runs = self._graph, self._node.runs
        body = graph.close()
        if not body:
            return
        run = Run(body, self._index, self._start, graph.newest + 1 - self._start)
        # A statement that raised may yet turn out to have ended the trace.
        can_fold = runs and graph.hoisting is None and len(graph.failures) == self._failures
        if can_fold and absorb(runs[-1], run):
            graph.stored = self._stored
        else:
            runs.append(run)

    def close(self) -> None:
        graph = self._graph
        if self.has_entered:
            self._keep_iteration()
            rest = []
        else:
            # The test that ended the loop belongs to no iteration.
            rest = graph.close()
        graph.drop_if_empty(self._node)
        graph.current.extend(rest)
