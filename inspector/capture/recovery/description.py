"""Complete the body of a transform from its jaxpr."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from inspector.capture.functions import Follower
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Symbol


class Describer:
    """One for each trace."""

    def __init__(self, graph: Graph, follower: Follower) -> None:
        self._graph = graph
        self._follower = follower

    def scope(self, node: Node) -> AbstractContextManager[Any]:
        """Entered while a recorded statement is staged again, to mark its equations."""
        return contextlib.nullcontext()

    def describe(
        self,
        node: Node,
        closed: Any,
        arguments: Sequence[Symbol | None],
        constant: Callable[[Any], Symbol | None],
    ) -> None:
        """Add to `node.body` what the hooks did not see of the jaxpr `closed`.

        `arguments` has the symbol for each of the jaxpr's inputs, and `constant` finds the
        symbol of an array that it closed over.
        """
