"""Symbolic sizes. In an IR they are text, such as `B*T`, which Python can evaluate."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import math
import operator
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import jax

Size: TypeAlias = int | str | None
"""A number, a formula, or None for one that depends on the data."""

JAX_DIMENSION: type = type(jax.export.symbolic_shape("n")[0])
"""While JAX infers, the sizes in metas and operands are its own symbolic ones."""

_SCOPE = jax.export.SymbolicScope()

_Factors: TypeAlias = tuple[str, ...]
_DIVISIONS = {ast.FloorDiv: "//", ast.Mod: "%", "floordiv": "//", "mod": "%"}


_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Any] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": jax.core.min_dim,
    "max": jax.core.max_dim,
}


class Spelled(str):
    """A formula among a statement's operands, where it is no string."""

    stand_in: Any = None
    """If it is no size, such as `T**0.5`, a value of its type."""

    @classmethod
    def of(cls, text: str, stand_in: Any) -> Spelled:
        spelled = cls(text)
        spelled.stand_in = stand_in
        return spelled

    def __repr__(self) -> str:
        return str(self)


@dataclasses.dataclass(frozen=True)
class Polynomial:
    """A factor is a name, or the text of what is no polynomial, such as `(T+1)//2`."""

    terms: Mapping[_Factors, Fraction]

    @classmethod
    def of(cls, size: Any, bound: Mapping[str, Polynomial] | None = None) -> Polynomial:
        """From a number, a formula or one of JAX's dimensions, with `bound` for some names."""
        if isinstance(size, (int, Fraction)):
            return cls({(): Fraction(size)} if size else {})
        return _read(_parse(str(size)), bound or {})

    @classmethod
    def factor(cls, text: str) -> Polynomial:
        return cls({(text,): Fraction(1)})

    def __add__(self, other: Polynomial) -> Polynomial:
        return _collected([*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Polynomial:
        return self * Polynomial.of(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return _collected(
            (tuple(sorted(ours + theirs)), a * b)
            for ours, a in self.terms.items()
            for theirs, b in other.terms.items()
        )

    @property
    def size(self) -> int | str:
        """A number if it is constant, and else its formula."""
        return str(self) if any(self.terms) else int(self.terms.get((), 0))

    def __str__(self) -> str:
        ordered = sorted(self.terms.items(), key=lambda t: (t[1] < 0, -len(t[0]), t[0]))
        spelled = (
            ("-" if scale < 0 else "+") + _term(factors, abs(scale), is_negated=scale < 0)
            for factors, scale in ordered
        )
        text = "".join(spelled).removeprefix("+") or "0"
        return re.sub(r"^-([^+-]*//[^+-]*)", r"-(\1)", text)


def product(sizes: Iterable[Any]) -> Size:
    sizes = list(sizes)
    if any(size is None for size in sizes):
        return None
    if all(type(size) is int for size in sizes):
        return int(math.prod(sizes))
    return math.prod(map(Polynomial.of, sizes), start=Polynomial.of(1)).size


def total(sizes: Iterable[Any]) -> Size:
    counts = collections.Counter(sizes)
    if None in counts:
        return None
    terms = (Polynomial.of(size) * Polynomial.of(count) for size, count in counts.items())
    return sum(terms, Polynomial.of(0)).size


def names_in(size: Any) -> list[str]:
    """The dimensions that a size depends on."""
    return list(dict.fromkeys(re.findall(r"\b[^\W\d]\w*\b(?!\()", str(size or ""))))


def evaluate(formula: str, sizes: Mapping[str, Any]) -> Any:
    """With a number or one of JAX's dimensions for each name."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                return sizes[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(func=ast.Name(id=name), args=[left, right]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(left), value(right))
        raise ValueError(f"`{formula}` is beyond JAX's symbolic sizes")

    return value(_parse(formula))


def to_jax(size: Any) -> Any:
    """A formula as one of JAX's dimensions. All share one scope, and so can meet in a call."""
    if not isinstance(size, str):
        return size
    names = names_in(size)
    variables = jax.export.symbolic_shape(",".join(names), scope=_SCOPE)
    return evaluate(size, dict(zip(names, variables, strict=True)))


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    return ast.parse(text.replace("^", "**").strip(), mode="eval").body


def _collected(terms: Iterable[tuple[_Factors, Fraction]]) -> Polynomial:
    sums: dict[_Factors, Fraction] = collections.defaultdict(Fraction)
    for factors, scale in terms:
        sums[factors] += scale
    return Polynomial({factors: scale for factors, scale in sums.items() if scale})


def _read(node: ast.expr, bound: Mapping[str, Polynomial]) -> Polynomial:
    match node:
        case ast.Constant(value=int(value)):
            return Polynomial.of(value)
        case ast.Name(id=name):
            return bound.get(name) or Polynomial.factor(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_read(operand, bound)
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=int(power))):
            return math.prod([_read(left, bound)] * power, start=Polynomial.of(1))
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() as sign, right=right):
            a, b = _read(left, bound), _read(right, bound)
            return a * b if type(sign) is ast.Mult else a + (b if type(sign) is ast.Add else -b)
        case ast.BinOp(left=left, op=ast.FloorDiv() | ast.Mod() as sign, right=right):
            return _division(_read(left, bound), _DIVISIONS[type(sign)], _read(right, bound))
        case ast.Call(func=ast.Name(id="floordiv" | "mod" as name), args=[left, right]):
            return _division(_read(left, bound), _DIVISIONS[name], _read(right, bound))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=args):
            parts = sorted((str(_read(arg, bound)) for arg in args), key=lambda p: (p.isdigit(), p))
            return Polynomial.factor(f"{name}({','.join(parts)})")
    return Polynomial.factor(ast.unparse(node).replace(" ", ""))


def _division(a: Polynomial, sign: str, b: Polynomial) -> Polynomial:
    left = f"({a})" if len(a.terms) > 1 else str(a)
    right = str(b) if str(b).isalnum() else f"({b})"
    return Polynomial.factor(f"{left}{sign}{right}")


def _term(factors: _Factors, scale: Fraction, *, is_negated: bool) -> str:
    is_alone = len(factors) == 1 and scale == 1 and not is_negated
    parts = [str(scale.numerator)] if scale.numerator != 1 or not factors else []
    for factor, power in collections.Counter(factors).items():
        is_closed = is_alone or re.fullmatch(r"\w+|\w+\(.*\)", factor)
        parts.append((factor if is_closed else f"({factor})") + (f"**{power}" if power > 1 else ""))
    return "*".join(parts) + (f"//{scale.denominator}" if scale.denominator > 1 else "")
