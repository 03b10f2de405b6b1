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
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend import core

from inspector.capture.recovery.steps import MARK, is_mark
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span
from inspector.ir.statement import Statement, walk
from inspector.rules import jax_internals
from inspector.runtime import primitives

INSERTED = "inserted#"
"""The name scope of equations that a pass added, and the `rule` of their statements."""

Position = tuple[int, int, int, int]
"""The line and the column of an expression's start, and those of its end."""


class Trail(NamedTuple):
    """What an equation and those around it tell of its origin, outermost first."""

    clues: tuple[int | Position, ...] = ()
    """A number is that of a recorded statement's scope."""
    is_backward: bool = False
    is_recomputed: bool = False
    is_inserted: bool = False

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
            self.is_inserted or INSERTED in scopes,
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
        leaves = (s for s in inner if s._node.operation.style != "group")
        self._leaves = [leaf for leaf in leaves if leaf._node.operation.rule != INSERTED]
        self._callers = [{_position_of(s.span) for s in leaf._chain()} for leaf in self._leaves]
        self._by_position: dict[Position, list[int]] = collections.defaultdict(list)
        self._by_end: dict[tuple[int, int], set[Position]] = collections.defaultdict(set)
        for index, leaf in enumerate(self._leaves):
            position = _position_of(leaf.span)
            self._by_position[position].append(index)
            self._by_end[position[2:]].add(position)
        self._derivatives: dict[int, list[int]] = collections.defaultdict(list)
        """By the first output of their forward statement."""
        for index, leaf in enumerate(self._leaves):
            if leaf.backward and type(link := leaf._node.operands[-1]) is Symbol:
                self._derivatives[link.id].append(index)
        self._candidates: dict[tuple[Any, ...], list[int]] = {}
        self._marked = _Marked(transform, jaxpr)
        self._order = _Order(self._leaves)

    def of(self, equation: Any, trail: Trail) -> Statement:
        if trail.is_inserted:
            return self._transform
        marked = self._marked.find(trail)
        if marked is not None and trail.is_backward and not marked._node.body:
            links = (self._derivatives.get(symbol.id) for symbol in marked._node.outputs[:1])
            if found := next(links, None):
                return self._order.next(self._best(found, [], trail), equation, trail)
        positions = [_position_of(s.span) for s in marked._chain()[1:]] if marked else []
        if marked is None or marked._node.body:
            spans = (self._span_at(clue) for clue in trail.clues if not isinstance(clue, int))
            inside = [span for span in spans if span and span not in positions]
            positions += inside
        if marked is not None and not trail.is_backward and not marked._node.body:
            return marked
        innermost = next((c for c in reversed(trail.clues) if not isinstance(c, int)), None)
        is_unplaced = innermost is not None and self._span_at(innermost) is None
        takes_row = is_unplaced and not trail.is_backward and jax_internals.slices(equation)
        if takes_row and (row := self._order.next_row(equation)) is not None:
            return row
        for depth in reversed(range(len(positions))):
            if found := self._at(positions[: depth + 1], trail):
                return self._order.next(found, equation, trail)
        return marked or self._transform

    def _at(self, positions: list[Position], trail: Trail) -> list[int]:
        """Every layer asks the same, and the answer lists every layer, so it is remembered."""
        key = *positions, trail.is_backward, trail.is_recomputed
        if key not in self._candidates:
            found = self._by_position.get(positions[-1], [])
            found = [i for i in found if self._leaves[i].backward == trail.is_backward]
            self._candidates[key] = found and self._best(found, positions[:-1], trail)
        return self._candidates[key]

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


class _Order:
    """Tells apart the iterations and layers that share a line, by how far the equations have got.

    Only the primitives that a statement's results need show progress. JAX puts others, which
    prepare a derivative, out of order.
    """

    def __init__(self, leaves: list[Statement]) -> None:
        self._leaves = leaves
        self._cursor = -1
        self._recipes: dict[int, list[str]] = {}
        self._awaited: dict[int, collections.Counter[str]] = {}
        """For each statement that has begun, its primitives that are still to come."""

    def next(self, found: list[int], equation: Any, trail: Trail) -> Statement:
        name = next(_primitives([equation]), "")
        after = bisect.bisect_right(found, self._cursor)
        behind, ahead = found[max(after - 1, 0)], found[min(after, len(found) - 1)]
        if trail.is_recomputed:
            return self._leaves[ahead]
        index = behind if self._goes_on(behind, ahead, name, equation) else ahead
        leaf, recipe = self._leaves[index], self._recipe(index)
        awaited = self._awaited.get(index, collections.Counter(recipe))
        is_call = leaf._node.body or jax_internals.only_calls(equation)
        if not is_call and (awaited[name] or not recipe):
            self._cursor = index
            self._awaited[index] = awaited - collections.Counter([name])
        return leaf

    def next_row(self, equation: Any) -> Statement | None:
        """A `for` or an unpacking takes rows at a position that is no statement's."""
        name, cursor = equation.primitive.name, self._cursor
        index = cursor if name in self._awaited.get(cursor, ()) else cursor + 1
        while index < len(self._leaves) and not self._recipe(index):
            index += 1
        is_row = index < len(self._leaves) and self._is_row(index) and name != "unstack"
        return self.next([index], equation, Trail()) if is_row else None

    def _is_row(self, index: int) -> bool:
        return self._leaves[index].name == "getitem"

    def _goes_on(self, behind: int, ahead: int, name: str, equation: Any) -> bool:
        leaf, cursor = self._leaves[behind], self._cursor
        if leaf._node.body:
            is_within = cursor >= 0 and leaf in self._leaves[cursor]._chain()
            return is_within and not jax_internals.inner_jaxprs(equation)
        if name in self._awaited.get(behind, ()) and cursor - behind < ahead - cursor:
            return True
        if behind != cursor:
            is_skipped = behind not in self._awaited and name in self._recipe(behind)
            is_constant = all(isinstance(atom, core.Literal) for atom in equation.invars)
            return is_skipped or (is_constant and name not in self._recipe(ahead))
        # One `unstack` may have taken all the rows of a loop beforehand.
        is_next = not any(self._recipe(i) and not self._is_row(i) for i in range(behind + 1, ahead))
        return not (is_next and not self._awaited[behind] and self._recipe(ahead)[:1] == [name])

    def _recipe(self, index: int) -> list[str]:
        leaf = self._leaves[index]
        if leaf.id not in self._recipes:
            self._recipes[leaf.id] = recipe_of(leaf)
        return self._recipes[leaf.id]


def recipe_of(leaf: Statement) -> list[str]:
    """The names of the primitives that its results need, in order."""
    equations = leaf._node.equations
    if not (equations or leaf._node.body):
        return [node.operation.name for node in primitives.expand(leaf)]
    count = len(leaf._node.outputs)
    return list(_primitives(equations if leaf.backward else _up_to_results(equations, count)))


def _up_to_results(equations: Sequence[Any], count: int) -> Sequence[Any]:
    """A differentiated call returns its results first, and then what its derivative needs."""
    if not equations or not jax_internals.only_calls(equations[-1]):
        return equations
    jaxpr = jax_internals.inner_jaxprs(equations[-1])[0].jaxpr
    results = {id(atom) for atom in jaxpr.outvars[:count]}
    ends = (n for n, inner in enumerate(jaxpr.eqns, 1) if results & {*map(id, inner.outvars)})
    return [*equations[:-1], *_up_to_results(jaxpr.eqns[: max(ends, default=None)], count)]


def _primitives(equations: Iterable[Any]) -> Iterator[str]:
    for equation in equations:
        if jax_internals.only_calls(equation):
            yield from _primitives(jax_internals.inner_jaxprs(equation)[0].jaxpr.eqns)
        else:
            yield equation.primitive.name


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
