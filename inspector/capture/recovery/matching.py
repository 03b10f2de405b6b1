"""Find the forward statement of each step of a backward pass."""

from __future__ import annotations

import bisect
import collections
import itertools
from collections.abc import Mapping
from typing import Any

from inspector.capture.recovery.periods import split_calls
from inspector.capture.recovery.steps import Step
from inspector.ir.nodes import Node, Run, Symbol
from inspector.ir.source import Span
from inspector.rules.jax_internals import RECOMPUTED_SCOPE

Chain = tuple[Node | Run, ...]
"""A forward statement, after the groups and iterations around it."""


def _key(span: Span) -> Any:
    return span.file, span.line, span.column, span.end_line, span.end_column


class ForwardPass:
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
        self._is_all_rules = False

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
        # As in `grad(f)` of a `custom_vjp` function, where no step comes from a forward statement.
        self._is_all_rules = not any(mark or spans for (mark, spans, _), _ in stretches)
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
        is_open = node not in self._left
        if (
            isinstance(node, Node)
            and node.body
            and is_open
            and self._position in self._ranges[node]
        ):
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
        is_rule = any(scope in self._marks for scope in step.scopes) and mark is None
        if is_rule or (mark is not None and not mark.body):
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
        return list(limits[-1:]) if mark or self._is_all_rules else []

    def _best(self, found: list[int], callers: frozenset[Any]) -> list[int]:
        """A function may be called from several lines."""
        scores = [
            len(callers.intersection(_key(x.span) for x in self._chains[i] if type(x) is Node))
            for i in found
        ]
        best = max(scores)
        return [position for position, score in zip(found, scores, strict=True) if score == best]
