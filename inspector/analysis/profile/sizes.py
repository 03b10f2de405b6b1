"""Amounts that may be formulas, and the numbers that stand in for symbolic sizes."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from inspector.errors import InputError
from inspector.ir import dimensions
from inspector.ir.dimensions import Polynomial, Size
from inspector.ir.nodes import Node, Symbol
from inspector.meta.inference.space import recorded_sizes
from inspector.rules.staged.programs import Program
from inspector.runtime.binding.inputs import Inputs

USUAL_SIZE = 128
_MOST_BITS = 1000


def total(amounts: Iterable[Size]) -> Size:
    """Leaves out the unknown ones, unless all are."""
    amounts = list(amounts)
    known = [amount for amount in amounts if amount is not None]
    numbers = [amount for amount in known if isinstance(amount, int)]
    if len(numbers) == len(known):
        return sum(numbers) if known or not amounts else None
    return dimensions.total(known)


def times(amount: Size, count: Size) -> Size:
    return dimensions.product((amount, count))


class Spelling:
    """Turns JAX's dimensions into the user's formulas.

    In a transform, JAX's variable `T` stands for `T//4` if `T` must be a multiple of 4.
    """

    def __init__(self, node: Node | None = None) -> None:
        self._bound: dict[str, Polynomial] = {}
        self._spelled: dict[str, Size] = {}
        if node is None or not node.operands or type(node.operands[0]) is not Program:
            return
        for aval, operand in zip(node.operands[0]._types, node.operands[1:], strict=True):
            formulas = operand.meta.shape if type(operand) is Symbol else ()
            for size, formula in zip(aval.shape, formulas, strict=False):
                self._bind(size, formula)

    def _bind(self, size: Any, formula: Size) -> None:
        match list(Polynomial.of(size).terms.items()):
            case [((name,), scale)] if name.isidentifier() and formula is not None:
                self._bound[name] = Polynomial.of(formula) * Polynomial.of(1 / Fraction(scale))

    def __call__(self, amount: Any) -> Size:
        if amount is None or isinstance(amount, int):
            return amount
        if (text := str(amount)) not in self._spelled:
            self._spelled[text] = Polynomial.of(text, self._bound).size
        return self._spelled[text]


class Assumed:
    """For each dimension the size that was recorded, or else a usual one."""

    def __init__(self, recorded: Mapping[str, int]) -> None:
        self._recorded = recorded
        self.sizes: dict[str, int] = {}
        """Those that were asked for."""
        self._evaluate = functools.cache(self._evaluated)

    def __call__(self, amount: Size) -> int:
        return self._evaluate(amount) if isinstance(amount, str) else amount or 0

    def _evaluated(self, formula: str) -> int:
        for name in dimensions.names_in(formula):
            self.sizes.setdefault(name, self._recorded.get(name, USUAL_SIZE))
        try:
            self._check_powers(formula)
            return max(int(dimensions.evaluate(formula, self.sizes)), 0)
        except (KeyError, TypeError, ValueError, ZeroDivisionError):
            # Such as `int(0.8*N)`, which is no formula of integers.
            return 0

    def _check_powers(self, formula: str) -> None:
        """The innermost first, since Python would never finish `N**N**N`."""
        tree = ast.parse(formula.replace("^", "**").strip(), mode="eval")
        for node in reversed(list(ast.walk(tree))):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
                parts = map(ast.unparse, (node.left, node.right))
                base, power = (int(dimensions.evaluate(part, self.sizes)) for part in parts)
                if abs(base) > 1 and base.bit_length() * power > _MOST_BITS:
                    raise OverflowError


def sizes_of(inputs: Inputs) -> Mapping[str, int]:
    axes: list[tuple[Any, int]] = []
    for symbol, kept in inputs.kept.items():
        if any(isinstance(size, str) for size in symbol.meta.shape):
            try:
                axes += zip(symbol.meta.shape, kept.get(symbol.name).shape, strict=False)
            except InputError:
                continue
    return recorded_sizes(axes)
