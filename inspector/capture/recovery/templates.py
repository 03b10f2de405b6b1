"""Copy the body of an earlier call of the same jaxpr, so that a loop over it is cheap and folds."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Context, Node, Run, Symbol, walk_nodes
from inspector.rules import jax_internals

MOST_TEMPLATES = 64
# Past this many copied statements that did not fold, a further call stays one box.
MOST_COPIED = 200_000
_FIELDS = operator.attrgetter(*(field.name for field in dataclasses.fields(Node)))


class _Template(NamedTuple):
    body: list[Node]
    arguments: Sequence[Symbol | None]
    contexts: tuple[Context, ...]
    size: int
    closed: Any
    """Keeps alive the objects whose ids are in the key."""


class Templates:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._templates: dict[Any, _Template] = {}
        self._copied: list[tuple[int, int]] = []
        """For each copy, how many statements the graph had stored, and the copies' total."""

    def keep(self, node: Node, closed: Any, arguments: Sequence[Symbol | None]) -> None:
        inner = list(walk_nodes(node.body))
        # A break happened once, when the function really ran.
        if any((other.cause and not other.implicit) or other.raised for other in inner):
            return
        if len(self._templates) >= MOST_TEMPLATES:
            del self._templates[next(iter(self._templates))]
        # Assembly changes nodes and their symbols in place.
        body = _Copy(self._graph, {}, (), ()).nodes(node.body)
        template = _Template(body, arguments, self._graph.contexts, len(inner), closed)
        self._templates[_key(node, closed, arguments)] = template

    def apply(self, node: Node, closed: Any, arguments: Sequence[Symbol | None]) -> bool:
        template = self._templates.get(_key(node, closed, arguments))
        if template is None:
            return False
        # The graph's count goes back when an iteration folds away.
        while self._copied and self._copied[-1][0] >= self._graph.stored:
            self._copied.pop()
        total = self._copied[-1][1] if self._copied else 0
        if total < MOST_COPIED:
            self._copied.append((self._graph.stored, total + template.size))
            pairs = zip(template.arguments, arguments, strict=True)
            symbols = {old.id: new for old, new in pairs if old and new}
            copier = _Copy(self._graph, symbols, template.contexts, self._graph.contexts)
            node.body += copier.nodes(template.body)
        return True


def _key(node: Node, closed: Any, arguments: Sequence[Symbol | None]) -> Any:
    """JAX wraps a cached jaxpr anew for some calls, but its equations keep their tracebacks."""
    ends = [
        (len(inner.jaxpr.eqns), *(id(jax_internals.traceback_of(e)) for e in inner.jaxpr.eqns[-1:]))
        for equation in closed.jaxpr.eqns
        for inner in jax_internals.inner_jaxprs(equation)
    ]
    first_seen: dict[Symbol | None, int] = {None: -1}
    return (
        node.span,
        node.operation.name,
        tuple(ends),
        tuple(variable.aval for variable in closed.jaxpr.invars),
        tuple(map(id, closed.consts)),
        tuple(first_seen.setdefault(s, position) for position, s in enumerate(arguments)),
    )


class _Copy:
    def __init__(
        self,
        graph: Graph,
        symbols: dict[int, Symbol],
        old_contexts: tuple[Context, ...],
        contexts: tuple[Context, ...],
    ) -> None:
        self._graph = graph
        self._symbols = symbols
        self._outer = len(old_contexts)
        self._contexts = contexts

    def nodes(self, nodes: list[Node]) -> list[Node]:
        return [self._node(node) for node in nodes]

    def _node(self, node: Node) -> Node:
        symbols, new = self._symbols, Node(*_FIELDS(node))
        new.operands = tuple(
            [symbols.get(o.id, o) if type(o) is Symbol else o for o in node.operands]
        )
        new.outputs = tuple([self._graph.symbol(s.meta, s.name) for s in node.outputs])
        symbols.update(zip([s.id for s in node.outputs], new.outputs, strict=True))
        new.contexts = self._contexts + node.contexts[self._outer :]
        if node.note.retrace:
            new.note = dataclasses.replace(node.note, retrace=None)
        new.body = self.nodes(node.body)
        new.runs = [Run(self.nodes(run.body), run.first) for run in node.runs]
        return new
