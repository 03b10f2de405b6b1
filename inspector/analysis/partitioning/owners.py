"""Which statement in a transform's body made an equation of its jaxpr.

The body only describes the jaxpr. An equation leads back to it by the source positions in its
traceback or, where recorded statements stood in for a function, by their numbered name scopes.
"""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import linecache
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.capture.recovery.steps import MARK, is_mark
from inspector.ir.source import Span
from inspector.ir.statement import Statement, walk
from inspector.rules import jax_internals

Position = tuple[int, int, int, int]
"""The line and the column of an expression's start, and those of its end."""


class Trail(NamedTuple):
    """What an equation and those around it tell of its origin, outermost first."""

    clues: tuple[int | Position, ...] = ()
    """A number is that of a recorded statement's scope."""
    is_backward: bool = False
    is_recomputed: bool = False

    def then(self, equation: Any) -> Trail:
        scopes, passes = jax_internals.name_stack(equation)
        clues = list(self.clues)
        for scope in scopes:
            if type(scope) is jax_internals.InlinedCall:
                clues += _positions(scope.traceback)
            elif is_mark(scope):
                clues.append(int(scope.removeprefix(MARK)))
        return Trail(
            (*clues, *_positions(jax_internals.traceback_of(equation))),
            self.is_backward or "transpose" in passes,
            self.is_recomputed or jax_internals.RECOMPUTED_SCOPE in scopes,
        )


def _positions(traceback: Any) -> Iterator[Position]:
    frames = jax_internals.frames_of(traceback)
    return (_position(*frame) for frame in frames if not jax_internals.is_jax_code(frame[0]))


@functools.lru_cache(maxsize=4096)
def _position(code: types.CodeType, offset: int) -> Position:
    found = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
    line, end_line, column, end_column = (number or 0 for number in found)
    return line, _letters(code, line, column), end_line, _letters(code, end_line, end_column)


def _letters(code: types.CodeType, line: int, offset: int) -> int:
    """Code counts bytes, and a span characters."""
    text = linecache.getline(code.co_filename, line)
    return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))


def _position_of(span: Span) -> Position:
    return span.line, span.column, span.end_line, span.end_column


class Owners:
    """Ask it of the equations in their order. What cannot be told goes to the transform."""

    def __init__(self, transform: Statement, jaxpr: Any) -> None:
        self._transform = transform
        inner = itertools.islice(walk([transform], unroll=True), 1, None)
        self._leaves = [s for s in inner if s._node.operation.style != "group"]
        self._callers = [{_position_of(s.span) for s in leaf._chain()} for leaf in self._leaves]
        self._by_position: dict[Position, list[int]] = collections.defaultdict(list)
        self._by_end: dict[tuple[int, int], set[Position]] = collections.defaultdict(set)
        for index, leaf in enumerate(self._leaves):
            position = _position_of(leaf.span)
            self._by_position[position].append(index)
            self._by_end[position[2:]].add(position)
        self._marked = _Marked(transform, jaxpr)
        self._cursor = 0

    def of(self, equation: Any, trail: Trail) -> Statement:
        marked = self._marked.find(trail)
        positions = [_position_of(s.span) for s in marked._chain()[1:]] if marked else []
        if marked is None or marked._node.body:
            spans = (self._span_at(clue) for clue in trail.clues if not isinstance(clue, int))
            inside = [span for span in spans if span and span not in positions]
            positions += inside
        if marked is not None and not trail.is_backward and not marked._node.body:
            return marked
        for depth in reversed(range(len(positions))):
            found = self._by_position.get(positions[depth], [])
            if found := [i for i in found if self._leaves[i].backward == trail.is_backward]:
                return self._next(self._best(found, positions[:depth], trail), equation)
        return marked or self._transform

    def _span_at(self, position: Position) -> Position | None:
        """A method call on a line of its own begins at the method, so the end is what counts."""
        return max((p for p in self._by_end.get(position[2:], ()) if p <= position), default=None)

    def _best(self, found: list[int], callers: list[Position], trail: Trail) -> list[int]:
        """A function may be called from several lines."""

        def score(index: int) -> tuple[bool, int]:
            is_recomputed = self._leaves[index].name == "recompute"
            return is_recomputed == trail.is_recomputed, len(self._callers[index] & {*callers})

        best = max(map(score, found))
        return [index for index in found if score(index) == best]

    def _next(self, found: list[int], equation: Any) -> Statement:
        """Of the iterations and layers that share a line, the first from the last one on."""
        start = bisect.bisect_left(found, self._cursor)
        ahead = found[start:] or found[-1:]
        shapes = {getattr(variable.aval, "shape", None) for variable in equation.outvars}

        def makes_it(index: int) -> bool:
            return any(s.meta.shape in shapes for s in self._leaves[index]._node.outputs)

        # Only other statements part two iterations, unless their results differ.
        is_current = ahead[0] == self._cursor and not makes_it(self._cursor)
        is_over = is_current and ahead[1:2] == [self._cursor + 1] and makes_it(ahead[1])
        self._cursor = ahead[is_over]
        return self._leaves[self._cursor]


class _Marked:
    """Scopes were numbered as statements ran, but not all of those left an equation."""

    def __init__(self, transform: Statement, jaxpr: Any) -> None:
        self._transform = transform
        self._made: dict[tuple[int, ...], dict[int, list[Any]]] = collections.defaultdict(dict)
        """For the scopes around them, the types that each scope's forward equations make."""
        self._found: dict[tuple[int, ...], dict[int, Statement]] = {}
        self._collect(jaxpr, Trail())

    def _collect(self, jaxpr: Any, around: Trail) -> None:
        for equation in jaxpr.eqns:
            trail = around.then(equation)
            numbers = _numbers(trail)
            for depth, number in enumerate(numbers):
                made = self._made[numbers[:depth]].setdefault(number, [])
                made += [] if trail.is_backward else [v.aval for v in equation.outvars]
            for inner in jax_internals.inner_jaxprs(equation):
                self._collect(inner.jaxpr, trail)

    def find(self, trail: Trail) -> Statement | None:
        numbers, found = _numbers(trail), None
        for depth, number in enumerate(numbers):
            around = numbers[:depth]
            if around not in self._found:
                self._found[around] = _aligned(found or self._transform, self._made[around])
            if number not in self._found[around]:
                break
            found = self._found[around][number]
        return found


def _numbers(trail: Trail) -> tuple[int, ...]:
    # A backward equation may have its scopes twice.
    return tuple(dict.fromkeys(clue for clue in trail.clues if isinstance(clue, int)))


def _staged(group: Statement) -> Iterator[Statement]:
    for statement in group._children(unroll=True):
        if statement._node.operation.style == "group":
            yield from _staged(statement)
        elif statement._node.place == "device":
            yield statement


def _aligned(transform: Statement, made: dict[int, list[Any]]) -> dict[int, Statement]:
    """At the offset where most scopes make their statement's result."""
    steps = list(_staged(transform))

    def score(first: int) -> int:
        pairs = ((steps[n - first], made[n]) for n in made if 0 <= n - first < len(steps))
        return sum(1 + _agreement(step, avals) for step, avals in pairs)

    ends = min(made), max(made) - len(steps) + 1
    first = max(range(max(ends), max(min(ends), max(ends) - 64) - 1, -1), key=score)
    return {first + index: step for index, step in enumerate(steps)}


def _agreement(step: Statement, avals: list[Any]) -> int:
    """2 if it made a result of the statement, and 1 if with the further axes of a `vmap`."""
    for symbol in step._node.outputs[:1]:
        shapes = [a.shape for a in avals if getattr(a, "dtype", None) == symbol.meta.dtype]
        sizes = collections.Counter(symbol.meta.shape)
        is_mapped = any(sizes <= collections.Counter(shape) for shape in shapes)
        return 2 if symbol.meta.shape in shapes else int(is_mapped)
    return 0
