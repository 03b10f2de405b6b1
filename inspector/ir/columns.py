"""Rewrite folded loops without unfolding them.

A run keeps what varies by position, which no rewrite of its body would survive. So its bindings
are first spread into the body, as one `Column` for each varying operand, and gathered afterwards.
"""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from inspector.ir.nodes import Node, Run, Symbol


@dataclasses.dataclass(eq=False, slots=True)
class Column:
    """An operand's value in each iteration of `run`. Each may be a column of an outer run."""

    run: Run
    values: list[Any]


def spread(nodes: list[Node]) -> None:
    for node in nodes:
        if node.body:
            spread(node.body)
        for run in node.runs:
            if run.varying:
                columns = (Column(run, list(values)) for values in zip(*run.bindings, strict=True))
                by_position = dict(zip(run.varying, columns, strict=True))
                _Rewrite(by_position.get).nodes(run.body)
                run.varying, run.bindings = (), [()] * run.count
            spread(run.body)


def gather(run: Run) -> None:
    """Undo `spread` for one run. The runs in its body must have been gathered."""
    if run.count == 1:
        return
    columns: dict[int, Column] = {}

    def take(position: int, operand: Any) -> Any:
        if type(operand) is not Column or operand.run is not run:
            return operand
        columns[position] = operand
        # The first iteration's value stands in the body, and is also the first binding.
        return operand.values[0]

    _Rewrite(take).nodes(run.body)
    if columns:
        run.varying = tuple(columns)
        run.bindings = list(zip(*(column.values for column in columns.values()), strict=True))


def read_by(node: Node) -> Iterator[Symbol]:
    """The symbols that it reads, in any iteration."""
    return symbols_in(list(node.operands))


def symbols_in(pending: list[Any]) -> Iterator[Symbol]:
    """Empties a list of operands, which may grow meanwhile."""
    while pending:
        operand = pending.pop()
        if type(operand) is Symbol:
            yield operand
        elif type(operand) is Column:
            pending += operand.values


class _Rewrite:
    """Replaces operands in place, in the order that positions count them."""

    def __init__(self, replace: Callable[[int, Any], Any]) -> None:
        self._replace = replace
        self._position = 0

    def nodes(self, nodes: list[Node]) -> None:
        for node in nodes:
            operands = self._operands((*node.operands, node.note))
            node.operands, node.note = operands[:-1], operands[-1]
            self.nodes(node.body)
            for run in node.runs:
                self.nodes(run.body)
                if run.varying:
                    run.bindings = [self._operands(row) for row in run.bindings]

    def _operands(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        first = self._position
        self._position += len(operands)
        return tuple([self._replace(i, operand) for i, operand in enumerate(operands, first)])


Steps = tuple[tuple[Run, int], ...]


class FoldedIds:
    """Finds the stored symbol that stands for one of a later iteration, by its recorded id."""

    def __init__(self, nodes: list[Node]) -> None:
        runs = sorted(_folded_runs(nodes), key=lambda run: run.start)
        self._starts = [run.start for run in runs]
        self._runs = [(run, run.stride, FoldedIds(run.body)) for run in runs]

    def stored_id(self, number: int) -> int:
        return self.locate(number)[0] if self._starts else number

    def locate(self, number: int) -> tuple[int, Steps]:
        """The stored symbol's id, and the iteration in each folded run around it."""
        position = bisect.bisect_right(self._starts, number) - 1
        if position >= 0:
            run, stride, inner = self._runs[position]
            offset = (number - self._starts[position]) // stride
            if offset < len(run.bindings):
                number -= offset * stride
                number, steps = inner.locate(number) if inner._starts else (number, ())
                return number, ((run, offset), *steps)
        return number, ()


def _folded_runs(nodes: list[Node]) -> Iterator[Run]:
    for node in nodes:
        if node.body:
            yield from _folded_runs(node.body)
        for run in node.runs:
            if run.count == 1:
                yield from _folded_runs(run.body)
            elif run.stride:
                yield run
