"""Fold like iterations of loops into one body, and unfold any one of them again."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

from inspector.ir.columns import Column
from inspector.ir.nodes import Node, Run, Symbol, walk_nodes

UNNAMED = "%"
"""The name of a temporary that stands for many iterations, and so must not take one's name."""

_static = operator.attrgetter(
    *["kind", "operation", "span", "form", "picks", "returned", "optional", "writes"],
    *["place", "cause", "implicit", "raised", "settings", "backward"],
)


def absorb(run: Run, later: Run) -> bool:
    """Add the iterations of `later` to `run`, if they follow it and are like it."""
    count = len(run.bindings)
    follows = later.first == run.first + count and later.start == run.start + count * run.stride
    if not follows or later.stride != run.stride:
        return False
    comparison = _Comparison(run.start, later.start)
    if not comparison.nodes(run.body, later.body):
        return False
    if count == 1:
        for symbol in (s for node in walk_nodes(run.body) for s in node.outputs):
            symbol.name = symbol.name or UNNAMED
    ours, theirs = comparison.ours, comparison.theirs
    if later.varying or not comparison.differing.issubset(run.varying):
        varying = tuple(sorted({*run.varying, *later.varying, *comparison.differing}))
        run.bindings = _rows(run, varying, ours) + _rows(later, varying, theirs)
        run.varying = varying
    else:
        run.bindings += [tuple(map(theirs.__getitem__, run.varying))] * len(later.bindings)
    return True


def _rows(run: Run, varying: tuple[int, ...], operands: list[Any]) -> list[tuple[Any, ...]]:
    if varying == run.varying:
        return run.bindings
    rows = (dict(zip(run.varying, row, strict=True)) for row in run.bindings)
    return [tuple(row.get(position, operands[position]) for position in varying) for row in rows]


class _Comparison:
    """Collects the operands of two bodies, in the order that `_Copier` uses."""

    def __init__(self, start: int, other_start: int) -> None:
        self.ours: list[Any] = []
        self.theirs: list[Any] = []
        self.differing: set[int] = set()
        self._start, self._other_start = start, other_start
        self._shift = other_start - start

    def nodes(self, nodes: list[Node], others: list[Node]) -> bool:
        if len(nodes) != len(others):
            return False
        shift = self._shift
        for node, other in zip(nodes, others):  # noqa: B905 - checked above, and this is hot
            is_modelled = other.model is not None and other.model is (node.model or node)
            if not (is_modelled or _is_alike(node, other)):
                return False
            for position, a in enumerate(node.outputs):
                b = other.outputs[position]
                if b.id - a.id != shift or (a.meta is not b.meta and a.meta != b.meta):
                    return False
                # A written array keeps its first name, also where buffers are swapped.
                if (a.name or UNNAMED) != (b.name or UNNAMED) and not node.writes:
                    return False
            if not self._operands((*node.operands, node.note), (*other.operands, other.note)):
                return False
            has_more = node.body or other.body or node.runs or other.runs
            if (has_more or node.contexts is not other.contexts) and not self._rest(node, other):
                return False
        return True

    def _rest(self, node: Node, other: Node) -> bool:
        return (
            [context.text for context in node.contexts] == [c.text for c in other.contexts]
            and self.nodes(node.body, other.body)
            and len(node.runs) == len(other.runs)
            and all(map(self._run, node.runs, other.runs))
        )

    def _run(self, run: Run, other: Run) -> bool:
        return (
            (run.first, run.varying, run.count) == (other.first, other.varying, other.count)
            and (run.count == 1 or run.stride == other.stride)
            and self.nodes(run.body, other.body)
            and (not run.varying or all(map(self._operands, run.bindings, other.bindings)))
        )

    def _operands(self, operands: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
        if len(operands) != len(others):
            return False
        position, start = len(self.ours), self._start
        self.ours += operands
        self.theirs += others
        for a, b in zip(operands, others):  # noqa: B905
            if type(a) is Symbol and a.id >= start:
                if type(b) is not Symbol or b.id - a.id != self._shift:
                    return False
            elif a is not b:
                if type(a) is Symbol is type(b) and a.meta is b.meta and b.id < self._other_start:
                    self.differing.add(position)
                elif not self._are_alike(a, b):
                    return False
                elif not _same(a, b):
                    self.differing.add(position)
            position += 1
        return True

    def _are_alike(self, a: Any, b: Any) -> bool:
        while type(a) is Column:
            a = a.values[0]
        while type(b) is Column:
            b = b.values[0]
        if type(a) is Symbol and type(b) is Symbol:
            return b.id < self._other_start and (a.meta is b.meta or a.meta == b.meta)
        return type(a) is type(b)


def _is_alike(node: Node, other: Node) -> bool:
    return _static(node) == _static(other) and len(node.outputs) == len(other.outputs)


def _is_local(operand: Any, start: int) -> bool:
    return type(operand) is Symbol and operand.id >= start


def _same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    # repr tells 0.0 from -0.0.
    return type(a) in (int, float, str) and a == b and (bool(a) or repr(a) == repr(b))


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
        return [self._node(node) for node in nodes]

    def _node(self, node: Node) -> Node:
        operands, shift = self._operands((*node.operands, node.note)), self._shift
        copy = node.bare_copy(operands[:-1])
        copy.note, copy.optional = operands[-1], node.optional
        copy.id, copy.start, copy.stop = node.id, node.start + shift, node.stop + shift
        copy.outputs = tuple([_shifted(symbol, shift) for symbol in node.outputs])
        if node.body or node.runs:
            copy.body, copy.runs = self.nodes(node.body), [self._run(run) for run in node.runs]
        return copy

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
