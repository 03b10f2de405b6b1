"""Fold like iterations of loops into one body, and unfold any one of them again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from inspector.ir.nodes import Node, Run, Symbol


def fold(nodes: list[Node]) -> None:
    """Merge the runs of every loop, innermost first. Symbols must be numbered in program order."""
    for node in nodes:
        fold(node.body)
        for run in node.runs:
            fold(run.body)
        if len(node.runs) > 1:
            node.runs = list(_merge(node.runs))


def _merge(iterations: list[Run]) -> Iterator[Run]:
    head, skeleton, rows = iterations[0], None, list[list[Any]]()
    for iteration in iterations:
        operands: list[Any] = []
        shape = _skeleton(iteration.body, iteration.start, operands)
        if rows and (shape != skeleton or iteration.first != head.first + len(rows)):
            yield _bind(head, rows)
            rows = []
        if not rows:
            head, skeleton = iteration, shape
        rows.append(operands)
    yield _bind(head, rows)


def _bind(run: Run, rows: list[list[Any]]) -> Run:
    run.varying = tuple(
        position
        for position, first in enumerate(rows[0])
        if not _is_local(first, run.start) and not all(_same(first, row[position]) for row in rows)
    )
    run.bindings = [tuple(row[position] for position in run.varying) for row in rows]
    return run


def _is_local(operand: Any, start: int) -> bool:
    return type(operand) is Symbol and operand.id >= start


def _same(a: Any, b: Any) -> bool:
    # repr tells 0.0 from -0.0.
    return a is b or (type(a) in (int, float, str) and repr(a) == repr(b))


def _skeleton(nodes: list[Node], start: int, operands: list[Any]) -> list[Any]:
    """All that like iterations share. Collects the operands, in the order that `_Copier` uses."""

    def wiring(values: tuple[Any, ...]) -> list[Any]:
        operands.extend(values)
        return [
            type(value)
            if type(value) is not Symbol
            else (value.id - start if value.id >= start else value.meta)
            for value in values
        ]

    return [
        (
            (node.kind, node.operation, node.span, node.form, node.picks, node.returned),
            (node.writes, node.place, node.cause, node.raised, node.settings, node.backward),
            [context.text for context in node.contexts],
            [(symbol.name, symbol.meta) for symbol in node.outputs],
            wiring(node.operands),
            node.body and _skeleton(node.body, start, operands),
            [
                (
                    run.first,
                    run.varying,
                    _skeleton(run.body, start, operands),
                    [wiring(row) for row in run.bindings],
                )
                for run in node.runs
            ],
        )
        for node in nodes
    ]


def unfold(run: Run, offset: int) -> list[Node]:
    """The nodes of the run's iteration number `offset`, with its own symbols and constants."""
    if offset == 0:
        return run.body
    shift = offset * run.stride
    bound = dict(zip(run.varying, run.bindings[offset], strict=True))

    def replace(position: int, operand: Any) -> Any:
        if position in bound:
            return bound[position]
        return _shifted(operand, shift) if _is_local(operand, run.start) else operand

    return _Copier(replace, shift).nodes(run.body)


def copy_nodes(nodes: list[Node]) -> list[Node]:
    """A copy that shares no node and no symbol with the original."""
    return _Copier(lambda _, operand: copy_operand(operand), 0).nodes(nodes)


def copy_operand(operand: Any) -> Any:
    return _shifted(operand, 0) if type(operand) is Symbol else operand


def _shifted(symbol: Symbol, shift: int) -> Symbol:
    return Symbol(symbol.id + shift, symbol.name, symbol.meta)


class _Copier:
    def __init__(self, replace: Callable[[int, Any], Any], shift: int) -> None:
        self._replace = replace
        self._shift = shift
        self._position = 0

    def nodes(self, nodes: list[Node]) -> list[Node]:
        return [
            dataclasses.replace(
                node,
                operands=self._operands(node.operands),
                body=self.nodes(node.body),
                runs=[self._run(run) for run in node.runs],
                outputs=tuple(_shifted(symbol, self._shift) for symbol in node.outputs),
                start=node.start + self._shift,
                stop=node.stop + self._shift,
            )
            for node in nodes
        ]

    def _run(self, run: Run) -> Run:
        return dataclasses.replace(
            run,
            body=self.nodes(run.body),
            bindings=[self._operands(row) for row in run.bindings],
            start=run.start + self._shift,
        )

    def _operands(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        first = self._position
        self._position += len(operands)
        return tuple(self._replace(i, operand) for i, operand in enumerate(operands, first))
