"""Complete the body of a transform from its jaxpr."""

from __future__ import annotations

import collections
import itertools
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from inspector.capture.functions import Follower
from inspector.capture.garbage import without_collections
from inspector.capture.recovery import backward, batching, leaves, nesting, strays
from inspector.capture.recovery.bodies import Bodies, Caller
from inspector.capture.recovery.nesting import Activation
from inspector.capture.recovery.parameters import Arguments
from inspector.capture.recovery.stacks import Stack, Stacks, name_layers
from inspector.capture.recovery.steps import (
    MARK,
    Around,
    Flattening,
    Step,
    Value,
    is_mark,
    note_reads,
)
from inspector.capture.recovery.templates import Templates
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.source import Span
from inspector.rules import jax_internals

logger = logging.getLogger("inspector")

_MOST_VJP_CALLS = 256
_marks = itertools.count()


class Describer:
    """One for each trace."""

    def __init__(self, graph: Graph, follower: Follower) -> None:
        self._graph = graph
        self._stacks = Stacks(follower)
        self._templates = Templates(graph)
        self._marked: dict[str, Node] = {}
        self._vjp_calls: collections.deque[Node] = collections.deque(maxlen=_MOST_VJP_CALLS)

    def scope(self, node: Node) -> AbstractContextManager[Any]:
        """Entered while a recorded statement is staged again, to mark its equations."""
        mark = f"{MARK}{next(_marks)}"
        self._marked[mark] = node
        return jax_internals.name_scope(mark)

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
        recorded = list(node.body)
        try:
            with without_collections():
                if recorded or not self._templates.apply(node, closed, arguments):
                    self._describe(node, closed, arguments, constant)
        except Exception:
            logger.warning("%s was not described", node.span, exc_info=True)
            node.body[:] = recorded
        if self._graph.hoisting is None:
            # No transform is left whose jaxpr could hold these marks.
            self._marked.clear()
        if node.body:
            node.kind = "transform"

    def _describe(
        self,
        node: Node,
        closed: Any,
        arguments: Sequence[Symbol | None],
        constant: Callable[[Any], Symbol | None],
    ) -> None:
        if any(equation.primitive.name in ("scan", "while") for equation in closed.jaxpr.eqns):
            _show_retraced_once(node.body)
        steps = self._steps(closed, arguments, constant)
        if not node.body and _is_a_pullback(steps):
            self._describe_pullback(node, steps, arguments)
            return
        if node.operation.name == "jax.vjp":
            self._vjp_calls.append(node)
        is_cached = not any(is_mark(scope) for step in steps for scope in step.scopes)
        root = nesting.nest(steps)
        recorded = list(node.body)
        unclaimed = {group: {inner.span for inner in walk_nodes(group.body)} for group in recorded}
        order = [_claim(part, unclaimed, recorded) or part for part in root.activations]
        missing = [part for part in order if isinstance(part, Activation)]
        given = Arguments.of_symbols(node.span.text, arguments)
        if not missing:
            batching.unbatch(root, given)
        else:
            own = [] if recorded else [root.own_steps]
            visit = nesting.Visit(None, (), [*missing, *own], root.backward)
            Bodies(self._graph).fill(node, visit, given, Caller([], self._graph.contexts))
            _sort_branches(node.body, recorded, order)
        rules = self._take_rules(node, steps) if root.backward else frozenset()
        backward.add_passes(self._graph, node, node, root.backward, self._marked, rules)
        if not node.body:
            node.body += leaves.lone_op(self._graph, node.span, steps)
        if is_cached:
            self._templates.keep(node, closed, arguments)

    def _take_rules(self, node: Node, steps: list[Step]) -> frozenset[Node]:
        """The statements of functions that ran only in the backward pass, and now move into it."""
        ran: dict[bool, set[Node | None]] = {False: set(), True: set()}
        for step in steps:
            ran[bool(step.transposes)].update(map(self._marked.get, step.scopes))
        rules: set[Node] = set()
        for group in node.body[1:]:
            inner = set(walk_nodes(group.body))
            is_rule = inner & ran[True] and not inner & ran[False]
            if is_rule and not any(other.cause for other in inner):
                node.body.remove(group)
                rules |= inner
        return frozenset(rules)

    def _describe_pullback(
        self, node: Node, steps: list[Step], arguments: Sequence[Symbol | None]
    ) -> None:
        """Its `jax.vjp` is the one that returned its residuals, or else the last on that line."""
        steps = [step for step in steps if step.transposes]
        callers = {level.place.span for level in steps[0].levels}
        calls = [call for call in reversed(self._vjp_calls) if call.span in callers]
        own = [call for call in calls if not set(call.outputs[1:]).isdisjoint(arguments)]
        for forward in (own or calls)[:1]:
            residuals = set(forward.outputs[1:])
            for value in (value for step in steps for value in step.inputs):
                value.symbol = None if value.symbol in residuals else value.symbol
            backward.add_passes(self._graph, node, forward, steps, {})

    def _steps(
        self,
        closed: Any,
        arguments: Sequence[Symbol | None],
        constant: Callable[[Any], Symbol | None],
    ) -> list[Step]:
        self._stacks.refresh()
        jaxpr = closed.jaxpr
        pairs = itertools.zip_longest(jaxpr.invars, arguments)
        parameters = [Value(variable.aval, symbol=symbol) for variable, symbol in pairs]
        inner = jax_internals.Inner(jaxpr, closed.consts, ())
        steps, results = Flattening(self._stacks, constant).steps(inner, parameters, Around())
        for step in steps:
            if not step.transposes and any(
                x.place.function.method == "module" for x in step.levels
            ):
                # Such as what `jax.linearize` returned: it was traced when a cell ran, long ago.
                step.stack = Stack()
        steps = strays.restore(steps)
        note_reads(steps, results)
        steps = [step for step in steps if not step.is_saved_constant]
        for step in steps:
            if step.scopes and any(level.layer for level in step.levels):
                scopes = [
                    scope for scope in step.scopes if type(scope) is str and not is_mark(scope)
                ]
                step.stack = step.stack._replace(levels=name_layers(step.levels, scopes))
        return steps


def _is_a_pullback(steps: list[Step]) -> bool:
    is_forward = (step for step in steps if not step.transposes and step.levels)
    transposed = next((step for step in steps if step.transposes), None)
    return transposed is not None and not any("jvp" in step.passes for step in is_forward)


def _claim(call: Activation, unclaimed: dict[Node, set[Span]], recorded: list[Node]) -> Node | None:
    """The group that the hooks recorded for this call, if they saw it."""
    if not recorded:
        return None
    places = {visit.place.span for visit in call.visits if visit.place}
    is_branch = any(len(entry.siblings) > 1 for entry in call.level.entries)
    for group, spans in unclaimed.items():
        if places & spans:
            if is_branch:
                del unclaimed[group]
            return group
    is_staged_again = any(is_mark(scope) for step in call.steps() for scope in step.scopes)
    return recorded[0] if is_staged_again or not is_branch else None


def _sort_branches(body: list[Node], recorded: list[Node], order: list[Node | Activation]) -> None:
    """Put each recovered function where it belongs among the recorded ones."""
    if not recorded:
        return
    recovered = iter(body[len(recorded) :])
    groups = [part if isinstance(part, Node) else next(recovered) for part in order]
    ranks = {group: rank for rank, group in reversed(list(enumerate(groups)))}
    is_independent = len(ranks) == len(body)
    if is_independent:
        body.sort(key=ranks.__getitem__)


def _show_retraced_once(body: list[Node]) -> None:
    """`scan` and `while_loop` trace a function again once they know the carry's type."""

    def outline(group: Node) -> Any:
        return [(inner.operation.name, inner.span) for inner in walk_nodes([group])]

    body[:] = [
        g for i, g in enumerate(body) if not any(outline(g) == outline(o) for o in body[i + 1 :])
    ]
