"""Python reads a size, or computes with one. That makes a formula and no statement."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.pending import Pending
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.sizes import size_shadow
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.sizes import Computed, Formula
from inspector.ir.source import Span
from inspector.ir.tree import plain_form

_PRODUCT = Operation("math.prod", "function", lambda *sizes: math.prod(sizes))
_PAIR = plain_form(2)
_FOLLOWED_TYPES = NUMBER_TYPES | {str}


class Measuring(Pending):
    """`what` is `shape`, `size`, `nbytes`, or the number of an axis."""

    def __init__(self, provenance: Provenance, symbol: Symbol, what: str | int) -> None:
        self._provenance, self._symbol, self._what = provenance, symbol, what

    @classmethod
    def of(cls, provenance: Provenance, array: Operand, what: str | int) -> Measuring | None:
        sizes, symbol = provenance.graph.sizes, provenance.peek(array)
        sizes.note_rank(symbol)
        if symbol is None or not symbol.meta.shape:
            return None
        sizes.read_unfollowed |= not sizes.are_followed
        return cls(provenance, symbol, what) if sizes.are_followed else None

    def finish(self, result: Any) -> Symbol | None:
        provenance, symbol, what = self._provenance, self._symbol, self._what
        sizes, shape = provenance.graph.sizes, symbol.meta.shape
        if isinstance(what, int):
            return size_shadow(sizes.axis(symbol, what % len(shape), result))
        axes: list[Any] = [sizes.axis(symbol, axis, size) for axis, size in enumerate(shape)]
        if what == "shape":
            for key, (size, axis) in enumerate(zip(result, axes, strict=True)):
                provenance.remember(result, key, Operand(size, size_shadow(axis)))
            return None
        axes += [symbol.meta.dtype.itemsize] if what == "nbytes" else []
        return size_shadow(Computed(result, _PRODUCT, plain_form(len(axes)), tuple(axes)))


class Computing(Pending):
    """An operator on sizes and constants."""

    def __init__(
        self, provenance: Provenance, operation: Operation, operands: Sequence[Operand], span: Span
    ) -> None:
        self._provenance, self._operation = provenance, operation
        self._operands, self._span = operands, span

    def finish(self, result: Any) -> Symbol | None:
        formula = self._provenance.graph.sizes.formula
        operands = tuple([formula(shadow) or value for value, shadow in self._operands])
        form = _PAIR if len(operands) == 2 else plain_form(len(operands))
        return size_shadow(Computed(result, self._operation, form, operands))

    def fail(self, error: BaseException | None) -> None:
        for operand in self._operands:
            self._provenance.drop_shadow(operand, self._span)


def guard_sizes(arguments: Arguments) -> None:
    for formula in arguments.formulas.values():
        arguments.provenance.graph.sizes.guard(formula, arguments.span)


def follow_result(operation: Operation, arguments: Arguments, result: Any) -> Symbol | None:
    """For a call on sizes and constants. Returns the result's shadow."""
    operands = _operands(arguments)
    if type(result) in _FOLLOWED_TYPES:
        return size_shadow(Computed(result, operation, arguments.form, operands))
    if type(result) not in (tuple, list) or not _FOLLOWED_TYPES.issuperset(map(type, result)):
        guard_sizes(arguments)
        return None
    for pick, part in enumerate(result):
        shadow = size_shadow(Computed(part, operation, arguments.form, operands, pick))
        arguments.provenance.remember(result, pick, Operand(part, shadow))
    return None


def follow_scalars(node: Node, arguments: Arguments, values: Sequence[Any]) -> None:
    """`n // heads` and `np.prod(shape)` are statements, but may yet be used as sizes."""
    graph = arguments.provenance.graph
    others = [s for i, _, s in arguments.tracked() if i not in arguments.formulas]
    are_numbers = all(symbol.id in graph.roots for symbol in others)
    has_inputs = others or any(s.id in graph.roots for _, _, s in arguments.tracked())
    for pick, symbol, value in zip(node.picks, node.outputs, values, strict=False):
        is_scalar = symbol.meta.holder == "scalar" or type(value) in NUMBER_TYPES
        if is_scalar and are_numbers and (symbol.id in graph.roots or not has_inputs):
            which = None if node.returned is None else pick
            formula = Computed(value, node.operation, node.form, _operands(arguments), which)
            graph.sizes.formulas[symbol.id] = formula


def _operands(arguments: Arguments) -> tuple[Formula | Any, ...]:
    return tuple(arguments.formulas.get(i, leaf) for i, leaf in enumerate(arguments.leaves))


def guard_shapes(provenance: Provenance, value: Any, span: Span) -> None:
    """Code without hooks is about to read the shapes of the arrays in `value`."""
    for leaf in trees.leaves_of(value) if provenance.graph.sizes.are_followed else ():
        if (symbol := provenance.peek(Operand(leaf))) is not None:
            provenance.measure(Operand(leaf), span)
            provenance.graph.sizes.guard_shape(symbol, span)
