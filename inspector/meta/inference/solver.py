"""Infer a program for other sizes: try, assume what the code needs, and explain a failure."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from inspector.errors import ShapeError
from inspector.ir.dimensions import JAX_DIMENSION, Spelled
from inspector.ir.findings import Guard
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.meta import failure, gradients
from inspector.meta.inference.measuring import MisfitError
from inspector.meta.inference.narrowing import Narrowing
from inspector.meta.inference.resizing import Resizing, Source
from inspector.meta.inference.sampling import dimensions_in
from inspector.meta.inference.space import Assumption, Fixed, Space, recorded_sizes
from inspector.meta.operands import quoted

_MOST_ATTEMPTS = 64
_MOST_DIVISORS = 4


@dataclasses.dataclass
class Inferred:
    ir: StatementIR
    conditions: list[Guard]
    """What its formulas assume of the dimensions."""
    space: Space

    def primitives(self, expand: Callable[[Statement], list[Node]], leaf: Statement) -> list[Node]:
        """Open a leaf with `expand`, which needs JAX's dimensions for the formulas."""
        node, read = leaf._node.bare_copy(()), self.space.read
        node.id = leaf.id
        node.operands = tuple(_unspelled(operand, read) for operand in leaf._node.operands)
        node.outputs = tuple(_unspelled(symbol, read) for symbol in leaf._node.outputs)
        nodes = expand(Statement(node, leaf._ir, leaf.parent, leaf.indices))
        _spell(StatementIR("", nodes, (), (), {}), self.space)
        return nodes


def _unspelled(operand: Any, read: Callable[[Any], Any]) -> Any:
    if type(operand) is Spelled:
        return read(operand) if operand.stand_in is None else operand.stand_in
    if type(operand) is not Symbol:
        return operand
    meta = dataclasses.replace(operand.meta, shape=tuple(map(read, operand.meta.shape)))
    return Symbol(operand.id, operand.name, meta)


@dataclasses.dataclass
class _Attempt:
    space: Space
    resizing: Resizing
    outcome: StatementIR | MisfitError

    def gets_past(self, misfit: MisfitError) -> bool:
        return not isinstance(self.outcome, MisfitError) or self.outcome.span != misfit.span


def infer(
    source: Source, shapes: Mapping[int, Sequence[Any]], autocast: Any, *, replays: bool
) -> Inferred:
    """`shapes` are by the ids of inputs. Sizes that the code does not take raise `ShapeError`."""
    space, resizing, ir = _solve(source, shapes, autocast, replays=replays)
    _spell(ir, space)
    if not replays:
        gradients.mark(ir)
    conditions = (*space.conditions(), *resizing.measures.conditions)
    return Inferred(ir, [Guard(text, span) for text, span in conditions], space)


def for_staging(source: Source, shapes: Mapping[int, Sequence[Any]], autocast: Any) -> Inferred:
    """A program to replay that keeps JAX's dimensions, whose scope holds what is assumed of them.

    Its `conditions` are only those that the scope does not hold.
    """
    space, resizing, ir = _solve(source, shapes, autocast, replays=True)
    return Inferred(ir, [Guard(text, span) for text, span in resizing.measures.conditions], space)


def _solve(
    source: Source, shapes: Mapping[int, Sequence[Any]], autocast: Any, *, replays: bool
) -> tuple[Space, Resizing, StatementIR]:
    solver = _Solver(source, shapes, replays=replays, afresh=autocast is not None)
    space, resizing, ir = solver.solve()
    if autocast is not None:
        ir = Narrowing(ir, autocast, source.leaves, space).rewrite(ir)
    return space, resizing, ir


class _Solver:
    def __init__(
        self, source: Source, shapes: Mapping[int, Sequence[Any]], *, replays: bool, afresh: bool
    ) -> None:
        given = {symbol.id: symbol for symbol in (*source.ir.inputs, *source.ir.params)}
        self._inputs = [given[number] for number in shapes if number in given]
        self._source, self._shapes = source, shapes
        self._options = {"replays": replays, "afresh": afresh and not replays}

    def _attempt(self, space: Space) -> _Attempt:
        resizing = Resizing(self._source, self._shapes, space, **self._options)
        try:
            return _Attempt(space, resizing, resizing.resize())
        except MisfitError as misfit:
            return _Attempt(space, resizing, misfit)

    def solve(self) -> tuple[Space, Resizing, StatementIR]:
        axes = (zip(self._shapes[s.id], s.meta.shape, strict=True) for s in self._inputs)
        attempt = self._attempt(Space(recorded_sizes(itertools.chain(*axes))))
        for _ in range(_MOST_ATTEMPTS):
            if (better := self._improve(attempt)) is None:
                break
            attempt = better
        if isinstance(attempt.outcome, MisfitError):
            raise ShapeError(self._explain(attempt, attempt.outcome)) from None
        return attempt.space, attempt.resizing, attempt.outcome

    def _improve(self, attempt: _Attempt) -> _Attempt | None:
        space, misfit = attempt.space, attempt.outcome
        if attempt.resizing.results.small_bounds:
            for bound, span in attempt.resizing.results.small_bounds.items():
                space = space.assuming([bound], span)
            return self._attempt(space)
        if not isinstance(misfit, MisfitError) or misfit.is_final or not space.recorded:
            return None
        sizes = list(dimensions_in(misfit.operands))
        if bounds := _bounds(attempt):
            return self._attempt(space.assuming(bounds, misfit.span))
        multiples = space.multiples_for(space.names_behind(sizes), _divisors(misfit, sizes))
        return next(self._helping(attempt, misfit, ([m] for m in multiples)), None)

    def _helping(
        self, attempt: _Attempt, misfit: MisfitError, choices: Iterable[Sequence[Assumption]]
    ) -> Iterator[_Attempt]:
        """The attempts with those choices that get past the failure."""
        for choice in choices:
            space = attempt.space.assuming(choice, misfit.span)
            trial = self._attempt(space)
            # The choice has dropped the bounds, which earlier statements may need.
            for _ in range(_MOST_ATTEMPTS):
                if not (isinstance(trial.outcome, MisfitError) and (more := _bounds(trial))):
                    break
                trial = self._attempt(trial.space.assuming(more, trial.outcome.span))
            if trial.gets_past(misfit):
                yield trial

    def _explain(self, attempt: _Attempt, misfit: MisfitError) -> str:
        lines = [self._headline(attempt, misfit)]
        if misfit.error is None:
            return f"{lines[0]} At {quoted(misfit.span)}, it {misfit.problem}."
        ir = attempt.resizing.finish(self._source.ir, {})
        _spell(ir, attempt.space)
        statement = [s for s in ir.walk(unroll=True) if s.failed][-1]
        message = str(misfit.error).strip()
        lines.append(failure.explain(statement, message))
        if attempt.space.speaks_as_jax and message:
            lines.append(f"{type(misfit.error).__name__}: {message.partition(chr(10))[0]}")
        return "\n".join(lines)

    def _headline(self, attempt: _Attempt, misfit: MisfitError) -> str:
        recorded = attempt.space.recorded
        names = attempt.space.names_behind(dimensions_in(misfit.operands))
        if not names:
            changes = [
                f"{s.name} as {dataclasses.replace(s.meta, shape=tuple(self._shapes[s.id]))}, "
                f"recorded as {s.meta}"
                for s in self._inputs[:3]
            ]
            more = " and so on" if len(self._inputs) > 3 else ""
            return f"The code cannot take {'; '.join(changes)}{more}."
        pins = {name: Fixed(name, recorded[name]) for name in names}

        def helps(*choice: Fixed) -> bool:
            return any(self._helping(attempt, misfit, [choice]))

        blamed = [name for name in names if len(names) == 1 or helps(pins[name])]
        for a, b in () if blamed else itertools.combinations(names, 2):
            if recorded[a] == recorded[b] and helps(Fixed(b, a)):
                return f"The code at {misfit.span} needs the dimensions {a} and {b} to be equal."
        # Where no single one is to blame, those are that cannot be left free.
        blamed = blamed or [n for n in names if not helps(*(pins[o] for o in names if o != n))]
        listed = [f"{name} to {recorded[name]}" for name in blamed or names]
        plural = "s" * (len(listed) > 1)
        return f"The code at {misfit.span} pins the dimension{plural} {' and '.join(listed)}."


def _bounds(attempt: _Attempt) -> Sequence[Assumption]:
    misfit = attempt.outcome
    assert isinstance(misfit, MisfitError)
    sizes = dimensions_in(misfit.operands)
    return attempt.space.bounds_for(f"{misfit.error or misfit.problem}", sizes)


def _divisors(misfit: MisfitError, sizes: list[Any]) -> list[int]:
    """What a dimension may have to be a multiple of, the likeliest first."""
    text = " ".join([*map(str, sizes), str(misfit.error)])
    divisors = [int(n) for n in re.findall(r"(?:floordiv|mod)\(.*?, (\d+)\)", text)]
    if re.search(r"divi|remainder|reshape|chunks|split", text, re.IGNORECASE):
        divisors += [operand for operand in misfit.operands if type(operand) is int]
        divisors += map(int, re.findall(r"\b\d{1,4}\b", str(misfit.error)))
    return [divisor for divisor in dict.fromkeys(divisors) if divisor > 1][:_MOST_DIVISORS]


def _spell(ir: StatementIR, space: Space) -> None:
    """Replace JAX's dimensions by formulas, in place."""
    spelled: dict[int, tuple[MetaInfo, MetaInfo]] = {}

    def spell(operand: Any) -> Any:
        if type(operand) is Symbol:
            meta = operand.meta
            if id(meta) not in spelled:
                spelled[id(meta)] = meta, space.spell_meta(meta)
            operand.meta = spelled[id(meta)][1]
        elif type(operand) is JAX_DIMENSION:
            size = space.spell(operand)
            return size if type(size) is int else Spelled(size or "?")
        elif type(operand) is tuple:
            return tuple(map(spell, operand))
        return operand

    for node in walk_nodes(ir._nodes):
        node.operands = spell(node.operands)
        spell(node.outputs)
        for run in node.runs:
            run.bindings = list(map(spell, run.bindings))
    spell((ir.inputs, ir.params))
    ir._results = {
        k: dataclasses.replace(v, leaves=spell(v.leaves)) for k, v in ir._results.items()
    }
