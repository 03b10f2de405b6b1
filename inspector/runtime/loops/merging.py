"""Join runs of iterations that the IR keeps apart: by their sizes, their names or their prints."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from inspector.ir.nodes import Symbol
from inspector.runtime.planning.tables import Repeat, Row, Step, concatenate, rows_of

FEWEST_ITERATIONS = 4
"""A shorter loop is unrolled."""
_LONGEST_PERIOD = 8


def merge(steps: Sequence[Step]) -> list[Step]:
    merged: list[Step] = []
    for loop, group in itertools.groupby(steps, _loop_of):
        if loop is None:
            merged += group
            continue
        runs = [Repeat(r.loop, merge(r.body), r.counts) for r in group if isinstance(r, Repeat)]
        merged += _join_periods(_join_neighbours(runs)) if len(runs) > 1 else runs
    return merged


def _loop_of(step: Step) -> int | None:
    return step.loop.id if isinstance(step, Repeat) else None


def _join_neighbours(runs: list[Repeat]) -> list[Repeat]:
    """Sizes may differ only among short runs, so that a smaller last batch spoils no long one."""
    alike = [_joined(list(group)) for _, group in itertools.groupby(runs, _outline_with_sizes)]

    def key(run: Repeat) -> Any:
        return _outline(run) if _is_short(run) else object()

    return [_joined(list(group)) for _, group in itertools.groupby(alike, key)]


def _join_periods(runs: list[Repeat]) -> list[Repeat]:
    """Such as a snapshot in every tenth iteration: the pattern becomes an outer loop."""
    outlines = list(map(_outline, runs))
    joined, start = [], 0
    while start < len(runs):
        period, count = _repetition(outlines, start)
        ends = range(start + period, start + period * count + 1, period)
        once = np.ones_like(runs[start].counts)
        rounds = [Repeat(runs[start].loop, list(runs[end - period : end]), once) for end in ends]
        joined.append(_joined(rounds) if count > 1 else runs[start])
        start += period * count
    return joined


def _is_short(run: Repeat) -> bool:
    return bool(run.counts.max() < FEWEST_ITERATIONS)


def _repetition(outlines: list[Any], start: int) -> tuple[int, int]:
    for period in range(2, _LONGEST_PERIOD + 1):
        end = start + period
        while end < len(outlines) and outlines[end] == outlines[end - period]:
            end += 1
        if (count := (end - start) // period) >= FEWEST_ITERATIONS:
            return period, count
    return 1, 1


def _joined(runs: list[Repeat]) -> Repeat:
    if len(runs) == 1:
        return runs[0]
    body = [concatenate(like) for like in zip(*(run.body for run in runs), strict=True)]
    if len(runs[0].counts) > 1:
        order = np.argsort(np.concatenate([run.executions for run in runs]), kind="stable")
        body = [step.take(order) for step in body]
    return Repeat(runs[0].loop, body, np.sum([run.counts for run in runs], axis=0))


def _outline_with_sizes(run: Repeat) -> Any:
    shapes = [
        (symbol.meta.shape, len(row.sources) > 1 and _has_many_shapes(row) and object())
        for row in rows_of(run.body)
        for symbol in row.node.outputs
    ]
    return _outline(run), shapes


def _has_many_shapes(row: Row) -> bool:
    return len({tuple(s.meta.shape for s in source._node.outputs) for source in row.sources}) > 1


def _outline(run: Repeat) -> list[Any]:
    """All of its first iteration but sizes and the values of constants."""
    return list(_outlines(run.body, {}))


def _outlines(steps: Sequence[Step], made: dict[int, int]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Repeat):
            yield list(_outlines(step.body, made))
            continue
        node = step.node
        operands = [
            (_kind(operand), made.get(int(table[0])))
            if type(operand) is Symbol and table is not None
            else (type(operand), operand if type(operand) is str else None)
            for operand, table in zip(node.operands, step.operands, strict=True)
        ]
        for table in step.outputs:
            made[int(table[0])] = len(made)
        yield (
            (node.span, node.operation, node.form, node.picks, node.returned, node.writes),
            (node.data, node.place, node.raised, node.settings, len(step.statement.indices)),
            [context.text for context in node.contexts],
            operands,
            list(map(_kind, node.outputs)),
        )


def _kind(symbol: Symbol) -> Hashable:
    meta = symbol.meta
    return str(meta.dtype), tuple(size is None for size in meta.shape), meta.holder
