"""Whether a symbolic size from a file is safe to multiply out."""

from __future__ import annotations

import ast
import functools
import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple

from inspector.ir.dimensions import Polynomial, Size, product

_MOST_LETTERS = 1000
_MOST_DEPTH = 40
_MOST_TERMS = 200
_MOST_DEGREE = 64
_MOST_BITS = 100
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Cost(NamedTuple):
    """Upper bounds for a polynomial. `bits` is the logarithm of its coefficients' sum."""

    terms: int = 1
    degree: int = 0
    bits: float = 0

    def times(self, other: Cost) -> Cost:
        terms, degree = self.terms * other.terms, self.degree + other.degree
        return _checked(Cost(terms, degree, self.bits + other.bits))


def check_shape(shape: Iterable[Size]) -> None:
    """A `ValueError` has the end of a sentence about it. Nothing is evaluated."""
    functools.reduce(Cost.times, (_of_size(size) for size in shape if size is not None), Cost())


def check_sum(shapes: Iterable[tuple[Size, ...]]) -> None:
    """Likewise for the sum of their sizes."""
    terms: set[tuple[str, ...]] = set()
    for shape in shapes:
        check_shape(shape)
        terms.update(Polynomial.of(product(shape) or 0).terms)
        _checked(Cost(len(terms)))


def _of_size(size: int | str) -> Cost:
    if isinstance(size, int):
        return _checked(Cost(bits=math.log2(max(size, 1))))
    if len(size) > _MOST_LETTERS:
        raise ValueError(f"has a formula of more than {_MOST_LETTERS:,} characters")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            tree = ast.parse(size.replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError("has a size that is no formula") from None
    # A comment or a line break would not survive being put into a longer formula.
    if "#" in size or not size.isprintable():
        raise ValueError("has a size that is no formula")
    return _cost(tree, 0)


def _cost(node: ast.expr, depth: int) -> Cost:
    if depth > _MOST_DEPTH:
        raise ValueError(f"has a formula that nests deeper than {_MOST_DEPTH}")
    match node:
        case ast.Constant(value=int(number)):
            return _of_size(number)
        case ast.Name() | ast.Constant(value=float() | complex() | None):
            return Cost(degree=1)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return _cost(operand, depth + 1)
        case ast.UnaryOp(op=ast.UAdd() | ast.Invert(), operand=operand):
            return _factor([_cost(operand, depth + 1)])
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int(power))):
            base, result = _cost(left, depth + 1), Cost()
            for _ in range(_checked(Cost(degree=power)).degree):
                result = result.times(base)
            return result
        case ast.BinOp(left=left, op=sign, right=right):
            a, b = _cost(left, depth + 1), _cost(right, depth + 1)
            if type(sign) in (ast.Add, ast.Sub):
                bits = math.log2(2**a.bits + 2**b.bits)
                return _checked(Cost(a.terms + b.terms, max(a.degree, b.degree), bits))
            return a.times(b) if type(sign) is ast.Mult else _factor([a, b])
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in _COMPARISONS:
            return _factor([_cost(left, depth + 1), _cost(right, depth + 1)])
        case ast.Subscript(value=value, slice=ast.Constant(value=int())):
            return _factor([_cost(value, depth + 1)])
        case ast.Call(func=ast.Name() | ast.Attribute(value=ast.Name()), args=args, keywords=[]):
            return _factor([_cost(argument, depth + 1) for argument in args])
    raise ValueError("has a size that is no formula")


def _factor(parts: list[Cost]) -> Cost:
    """It is one term, but is spelled with its parts multiplied out, and again in each product."""
    return _checked(Cost(sum(part.terms - 1 for part in parts) + 1, 1))


def _checked(found: Cost) -> Cost:
    if found.terms > _MOST_TERMS or found.degree > _MOST_DEGREE:
        raise ValueError(
            f"multiplies out to more than {_MOST_TERMS:,} terms, or to a degree over {_MOST_DEGREE}"
        )
    if found.bits > _MOST_BITS:
        raise ValueError(f"has more than 2**{_MOST_BITS} elements")
    return found
