"""The backward pass: the transposed steps, in groups that mirror the forward statements."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.capture.recovery import leaves
from inspector.capture.recovery.matching import Chain, ForwardPass
from inspector.capture.recovery.steps import Step, Value
from inspector.capture.recovery.variables import path_steps, split_path
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Operation, Run, Symbol, walk_nodes
from inspector.ir.statement import TRANSPOSED
from inspector.rules.jax_internals import RECOMPUTED_SCOPE, sums_cotangents


def add_passes(
    graph: Graph,
    node: Node,
    forward: Node,
    steps: Sequence[Step],
    marks: Mapping[str, Node],
    rules: frozenset[Node] = frozenset(),
) -> None:
    """Add the backward pass of `forward` to `node`; two of them for `grad(grad(f))`.

    `marks` has the recorded statements by their scopes. `rules` are those of `custom_vjp` rules.
    """
    for _, steps_of_pass in itertools.groupby(steps, lambda step: step.passes.index("transpose")):
        group = Node("call", Operation("backward", "group"), node.span, backward=True)
        group.contexts = node.contexts
        matches = ForwardPass(forward, marks).match(list(steps_of_pass))
        _Mirror(graph, group).add(list(_parts(matches, marks, rules)))
        if group.body:
            node.body.append(group)


@dataclasses.dataclass
class _Part:
    """The steps of one backward statement."""

    chain: Chain
    is_recomputed: bool
    rule: Node | None
    """The statement that they are, if the user wrote it."""
    steps: list[Step]

    @property
    def forward(self) -> Node:
        node = self.chain[-1]
        assert isinstance(node, Node)
        return node


def _parts(
    matches: list[tuple[Chain, list[Step]]], marks: Mapping[str, Node], rules: frozenset[Node]
) -> Iterator[_Part]:
    def key(pair: tuple[Chain, Step]) -> tuple[Chain, bool, Node | None]:
        chain, step = pair
        marked = (marks.get(scope) for scope in step.scopes) if rules else ()
        rule = next((node for node in marked if node in rules), None)
        return chain, RECOMPUTED_SCOPE in step.scopes, rule

    pairs = ((chain, step) for chain, steps in matches for step in steps)
    for found, alike in itertools.groupby(pairs, key):
        yield _Part(*found, [step for _, step in alike])


@dataclasses.dataclass
class _Open:
    forward: Node | Run
    nodes: list[Node]
    node: Node


class _Mirror:
    def __init__(self, graph: Graph, group: Node) -> None:
        self._graph = graph
        self._group = group
        self._open: list[_Open] = []
        self._makers: dict[Symbol, Node] = {}
        self._used: set[Symbol] = set()
        """What was read for more than to be summed."""

    def add(self, parts: list[_Part]) -> None:
        opened = {group for part in parts for group in part.chain[:-1]}
        opened.update(part.forward for part in parts if part.rule and part.forward.body)
        for part in (part for part in parts if any(step.outputs for step in part.steps)):
            chain, is_open = part.chain, part.forward in opened
            if is_open and not (part.is_recomputed or part.rule):
                self._pass_through(part.steps)
                continue
            # The function that was differentiated is the backward group itself.
            is_outermost = isinstance(chain[0], Node) and chain[0].kind == "call"
            self._move_to(chain[is_outermost : None if is_open else -1]).append(self._leaf(part))
        for loop in [node for node in walk_nodes([self._group]) if node.runs][::-1]:
            _share_names(loop)

    def _pass_through(self, steps: list[Step]) -> None:
        """What leaves a transform is what its last statements computed."""
        for step in steps:
            for position, value in enumerate(step.outputs):
                inner = [e.results[position] for e in step.entries if position < len(e.results)]
                made = [v for v in (*inner, *step.inputs) if leaves.symbol_of(v) in self._makers]
                value.source = made[0] if made else None
                value.part = made[0].part if made and made[0] else None

    def _move_to(self, groups: Chain) -> list[Node]:
        pairs = zip(self._open, groups, strict=False)
        shared = sum(1 for _ in itertools.takewhile(lambda p: p[0].forward is p[1], pairs))
        del self._open[shared:]
        for forward in groups[shared:]:
            around = self._open[-1] if self._open else _Open(forward, self._group.body, self._group)
            if isinstance(forward, Run):
                around.node.runs.append(Run([], len(around.node.runs)))
                self._open.append(_Open(forward, around.node.runs[-1].body, around.node))
                continue
            node = Node(forward.kind, Operation(forward.operation.name, "group"), forward.span)
            node.operands = forward.operands[-1:] if forward.kind == "layer" else ()
            node.contexts, node.backward = forward.contexts, True
            around.nodes.append(node)
            self._open.append(_Open(forward, node.body, node))
        return self._open[-1].nodes if self._open else self._group.body

    def _leaf(self, part: _Part) -> Node:
        forward, steps = part.forward, part.steps
        operands = [*self._cotangents(forward, steps), forward.outputs[0]]
        results = _results(steps)
        if part.rule:
            results = results[-len(part.rule.outputs) :]
        outputs = leaves.define(self._graph, results)
        source = part.rule or forward
        operation = Operation(
            "recompute" if part.is_recomputed else source.operation.name, "function"
        )
        if not (part.is_recomputed or part.rule):
            # What an inner transform saved for its backward pass has no symbol.
            is_nested = any(group.node.kind == "transform" for group in self._open)
            saved = [] if is_nested else leaves.read_by(steps)
            outputs = _name_cotangents(results, forward, steps, saved)
            operation = operation._replace(rule=TRANSPOSED)
        for symbol, written in zip(outputs, part.rule.outputs if part.rule else (), strict=False):
            symbol.name = written.name
        kind: Any = "method" if source.kind == "method" else "api"
        node = leaves.describing(kind, operation, source.span, operands, outputs)
        node.contexts, node.backward = forward.contexts, True
        node.equations = leaves.equations_for(steps, results)
        self._makers.update(dict.fromkeys(outputs, node))
        return node

    def _cotangents(self, forward: Node, steps: list[Step]) -> list[Symbol]:
        """What the forward pass saved is left out: the link stands for it."""
        if not self._makers:
            unread = (value for value in steps[0].inputs if value.transposes or value.last_read < 0)
            own = {*forward.symbols(), *forward.outputs}
            return [s for s in map(leaves.symbol_of, unread) if s and s not in own]
        self._used.update(leaves.read_by(s for s in steps if not sums_cotangents(s.equation)))
        # What a statement adds to its own sum over the iterations would make the first unlike.
        return [
            symbol
            for symbol in leaves.read_by(steps)
            if symbol in self._makers
            and (symbol in self._used or self._makers[symbol].span != forward.span)
        ]


def _results(steps: list[Step]) -> list[Value]:
    last = max(step.index for step in steps)
    made = [value for step in steps for value in step.outputs]
    read = {value for step in steps for value in step.inputs}
    return [v for v in made if v.last_read > last or v not in read] or made[-1:]


def _name_cotangents(
    results: list[Value], forward: Node, steps: list[Step], saved: list[Symbol]
) -> list[Symbol]:
    """`∂x` is the cotangent of the operand `x`. Returns them in the order of the operands."""
    primals = [symbol for symbol in forward.symbols() if symbol.meta.is_floating]
    order = {symbol: position for position, symbol in enumerate(primals)}
    ranks = {value.symbol: len(order) for value in results if value.symbol}
    most_axes = max(len(symbol.meta.shape) for symbol in ranks)
    # JAX transposes a product's last operand first.
    is_product = any(step.equation.primitive.name in ("dot_general", "mul") for step in steps)
    for value, symbol in zip(results, list(ranks), strict=True):
        alike = _of_its_shape(symbol, primals)
        if len(symbol.meta.shape) < most_axes:
            # Under `vmap` it has no batch axis, and so is likelier a parameter's.
            alike = [primal for primal in alike if split_path(primal.name)[1]] or alike
        if is_product and len(results) == 1:
            # The cotangent of one factor is computed from the other.
            alike = [primal for primal in alike if primal not in saved] or alike
        if not alike:
            continue
        primal = alike[-1 if is_product else 0]
        primals.remove(primal)
        symbol.name = cotangent_name(primal)
        value.part, ranks[symbol] = split_path(primal.name)[1] or None, order[primal]
    return sorted(ranks, key=ranks.__getitem__)


def cotangent_name(primal: Symbol) -> str:
    root, path = split_path(primal.name)
    # Iterations fold only if their names are the same, so a parameter goes by its last key.
    keys = [step.strip(".[]'\"") for step in path_steps(path.removesuffix(".value"))]
    name = next((key for key in reversed(keys) if key.isidentifier()), root)
    return name and f"∂{name}"


def _of_its_shape(cotangent: Symbol, primals: list[Symbol]) -> list[Symbol]:
    shape = cotangent.meta.shape
    if exact := [symbol for symbol in primals if symbol.meta.shape == shape]:
        return exact
    # `vmap` and `jacrev` add axes.
    sizes = collections.Counter(shape)
    inside = [symbol for symbol in primals if collections.Counter(symbol.meta.shape) <= sizes]
    most = max((len(symbol.meta.shape) for symbol in inside), default=0)
    return [symbol for symbol in inside if len(symbol.meta.shape) == most]


def _share_names(loop: Node) -> None:
    """The first iteration read `x` under the name that it had before the loop."""
    first = [symbol for node in walk_nodes(loop.runs[0].body) for symbol in node.outputs]
    for run in loop.runs[1:][-1:]:
        last = [symbol for node in walk_nodes(run.body) for symbol in node.outputs]
        if [symbol.meta for symbol in first] == [symbol.meta for symbol in last]:
            for symbol, model in zip(last, first, strict=True):
                symbol.name = model.name
