"""The backward pass: the transposed steps, in groups that mirror the forward statements."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inspector.capture.recovery import leaves
from inspector.capture.recovery.nesting import split_calls
from inspector.capture.recovery.steps import Step, Value
from inspector.capture.recovery.variables import path_steps, split_path
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Operation, Run, Symbol, walk_nodes
from inspector.ir.source import Span
from inspector.rules.jax_internals import RECOMPUTED_SCOPE, sums_cotangents

Chain = tuple[Node | Run, ...]
"""A forward statement, after the groups and iterations around it."""


def add_passes(
    graph: Graph, node: Node, forward: Node, steps: Sequence[Step], marks: Mapping[str, Node]
) -> None:
    """Add the backward pass of `forward` to `node`; two of them for `grad(grad(f))`."""
    if not steps:
        return
    for _, steps_of_pass in itertools.groupby(steps, lambda step: step.passes.index("transpose")):
        group = Node("call", Operation("backward", "group"), node.span, backward=True)
        group.contexts = node.contexts
        _Mirror(graph, group).add(_Forward(forward, marks).match(list(steps_of_pass)))
        if group.body:
            node.body.append(group)


def _key(span: Span) -> Any:
    return span.file, span.line, span.column, span.end_line, span.end_column


class _Forward:
    """The statements of a forward pass, in the order in which they ended."""

    def __init__(self, transform: Node, marks: Mapping[str, Node]) -> None:
        self._marks = marks
        self._chains: list[Chain] = []
        self._ranges: dict[Node, range] = {}
        self._by_span: dict[Any, list[int]] = collections.defaultdict(list)
        self._derivatives: dict[Symbol, list[int]] = collections.defaultdict(list)
        self._index(transform.body, ())
        self._position = len(self._chains)
        self._left: set[Node | Run] = set()

    def _index(self, nodes: list[Node], around: Chain) -> None:
        for node in nodes:
            chain, start = (*around, node), len(self._chains)
            self._index(node.body, chain)
            for run in node.runs:
                self._index(run.body, (*chain, run))
            if node.operation.style != "group" and node.outputs and not node.implicit:
                self._by_span[_key(node.span), node.backward].append(len(self._chains))
                if node.backward:
                    self._derivatives[node.operands[-1]].append(len(self._chains))
                self._chains.append(chain)
            self._ranges[node] = range(start, len(self._chains))

    def match(self, steps: list[Step]) -> list[tuple[Chain, list[Step]]]:
        """Each stretch of steps with its statement: the nearest one before the last match."""
        stretches = [(place, list(run)) for place, run in itertools.groupby(steps, self._place)]
        counts = collections.Counter(place for place, _ in stretches)
        candidates = {place: self._candidates(*place) for place in counts}
        matches: list[tuple[Chain, list[Step]]] = []
        unmatched: list[Step] = []
        for place, stretch in stretches:
            found = candidates[place]
            if not found:
                (matches[-1][1] if matches else unmatched).extend(stretch)
                continue
            for call in self._calls(stretch, found, is_alone=counts[place] == 1):
                matches.append((self._step_back(found, call), [*unmatched, *call]))
                unmatched = []
        return matches

    def _calls(self, steps: list[Step], found: list[int], *, is_alone: bool) -> list[list[Step]]:
        """One stretch may be that of several iterations."""
        if self._chains[found[0]][-1].body:
            cuts = [i for i, step in enumerate(steps[:-1], 1) if step.entries]
            return [steps[a:b] for a, b in itertools.pairwise([0, *cuts, len(steps)])]
        calls = split_calls(steps) if is_alone and len(found) > 1 else [steps]
        size = -(-len(calls) // len(found))
        return [
            [s for call in calls[i : i + size] for s in call] for i in range(0, len(calls), size)
        ]

    def _step_back(self, found: list[int], steps: list[Step]) -> Chain:
        after = bisect.bisect_left(found, self._position)
        # A transform's own steps come before and after those of its body.
        around = [self._chains[position] for position in found[after : after + 1]]
        node = around[0][-1] if around else None
        if isinstance(node, Node) and node.body and node not in self._left:
            if self._position in self._ranges[node]:
                self._left.update([node] if steps[-1].entries else ())
                return around[0]
        self._position = found[max(after - 1, 0)]
        chain = self._chains[self._position]
        self._left.update(chain[-1:] if steps[-1].entries else ())
        return chain

    def _place(self, step: Step) -> tuple[Node | None, tuple[Any, ...], bool]:
        marked = (self._marks.get(scope) for scope in reversed(step.scopes))
        mark = next((node for node in marked if node in self._ranges), None)
        levels = step.levels
        if RECOMPUTED_SCOPE in step.scopes:
            inside = [i for i, level in enumerate(levels) if "checkpoint" in level.transforms]
            levels = levels[: inside[-1]] if inside else levels
        if mark is not None and not mark.body:
            levels = ()
        return mark, tuple(_key(level.place.span) for level in levels), step.transposes > 1

    def _candidates(self, mark: Node | None, spans: tuple[Any, ...], twice: bool) -> list[int]:
        if twice and mark and not mark.body and mark.outputs[0] in self._derivatives:
            return self._derivatives[mark.outputs[0]]
        limits = self._ranges[mark] if mark else range(len(self._chains))
        for depth in reversed(range(len(spans))):
            listed = (twice and self._by_span.get((spans[depth], True))) or self._by_span.get(
                (spans[depth], False), []
            )
            if found := [position for position in listed if position in limits]:
                return self._best(found, frozenset(spans[:depth]))
        return list(limits[-1:]) if mark else []

    def _best(self, found: list[int], callers: frozenset[Any]) -> list[int]:
        """A function may be called from several lines."""
        scores = [
            len(callers.intersection(_key(x.span) for x in self._chains[i] if type(x) is Node))
            for i in found
        ]
        best = max(scores)
        return [position for position, score in zip(found, scores, strict=True) if score == best]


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

    def add(self, matches: list[tuple[Chain, list[Step]]]) -> None:
        opened = {group for chain, _ in matches for group in chain[:-1]}
        for chain, steps in _merged(matches):
            forward = chain[-1]
            assert isinstance(forward, Node)
            is_recomputed = RECOMPUTED_SCOPE in steps[0].scopes
            if forward in opened and not is_recomputed:
                self._pass_through(steps)
                continue
            # The function that was differentiated is the backward group itself.
            is_outermost = chain[0].kind == "call" and not chain[0].backward  # type: ignore[union-attr]
            nodes = self._move_to(chain[is_outermost : None if forward in opened else -1])
            name = "recompute" if is_recomputed else forward.operation.name
            nodes.append(self._leaf(name, forward, steps))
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

    def _leaf(self, name: str, forward: Node, steps: list[Step]) -> Node:
        self._used.update(
            leaves.read_by(step for step in steps if not sums_cotangents(step.equation))
        )
        # What a statement adds to its own sum over the iterations would make the first unlike.
        cotangents = [
            symbol
            for symbol in leaves.read_by(steps)
            if symbol in self._makers
            and (symbol in self._used or self._makers[symbol].span != forward.span)
        ]
        if not self._makers:
            linear = (value for value in steps[0].inputs if value.transposes or value.last_read < 0)
            cotangents = [
                s for s in map(leaves.symbol_of, linear) if s and s not in _symbols(forward)
            ]
        results = _results(steps)
        outputs = leaves.define(self._graph, results)
        if name != "recompute":
            outputs = _name_cotangents(results, forward, steps)
        operands = [*cotangents, forward.outputs[0]]
        kind: Any = "method" if forward.kind == "method" else "api"
        node = leaves.describing(kind, Operation(name, "function"), forward.span, operands, outputs)
        node.contexts, node.backward = forward.contexts, True
        node.equations = leaves.equations_for(steps, results)
        self._makers.update(dict.fromkeys(outputs, node))
        return node


def _symbols(node: Node) -> set[Symbol]:
    return {*node.symbols(), *node.outputs}


def _merged(matches: list[tuple[Chain, list[Step]]]) -> Iterator[tuple[Chain, list[Step]]]:
    def key(match: tuple[Chain, list[Step]]) -> Any:
        return match[0][-1], RECOMPUTED_SCOPE in match[1][0].scopes

    for _, group in itertools.groupby(matches, key):
        alike = list(group)
        yield alike[0][0], [step for _, steps in alike for step in steps]


def _results(steps: list[Step]) -> list[Value]:
    last = max(step.index for step in steps)
    made = [value for step in steps for value in step.outputs]
    read = {value for step in steps for value in step.inputs}
    return [v for v in made if v.last_read > last or v not in read] or made[-1:]


def _name_cotangents(results: list[Value], forward: Node, steps: list[Step]) -> list[Symbol]:
    """`∂x` is the cotangent of the operand `x`. Returns them in the order of the operands."""
    primals = [symbol for symbol in forward.symbols() if symbol.meta.is_floating]
    order = {symbol: position for position, symbol in enumerate(primals)}
    ranks: dict[Symbol, int] = {}
    is_product = any(step.equation.primitive.name in ("dot_general", "mul") for step in steps)
    for value in results:
        assert value.symbol is not None
        shape, ranks[value.symbol] = value.symbol.meta.shape, len(order)
        alike = [s for s in primals if s.meta.shape == shape[len(shape) - len(s.meta.shape) :]]
        alike.sort(key=lambda symbol: len(symbol.meta.shape))
        if not alike:
            continue
        exact = [s for s in alike if s.meta.shape == alike[-1].meta.shape]
        # JAX transposes a product's last operand first.
        primal = exact[-1 if is_product else 0]
        primals.remove(primal)
        root, path = split_path(primal.name)
        # Iterations fold only if their names are the same, so a parameter goes by its last key.
        keys = [key for step in path_steps(path) if (key := step.strip(".[]'\"")).isidentifier()]
        name = keys[-1] if keys else root
        value.symbol.name = name and f"∂{name}"
        value.part, ranks[value.symbol] = path or None, order[primal]
    return sorted(ranks, key=ranks.__getitem__)


def _share_names(loop: Node) -> None:
    """The first iteration read `x` under the name that it had before the loop."""
    first = [symbol for node in walk_nodes(loop.runs[0].body) for symbol in node.outputs]
    for run in loop.runs[1:][-1:]:
        last = [symbol for node in walk_nodes(run.body) for symbol in node.outputs]
        if [symbol.meta for symbol in first] == [symbol.meta for symbol in last]:
            for symbol, model in zip(last, first, strict=True):
                symbol.name = model.name
