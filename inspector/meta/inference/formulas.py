"""Python's arithmetic on sizes, done again on other or symbolic ones."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.nodes import Operation
from inspector.ir.text import BINARY_SIGNS, UNARY_SIGNS
from inspector.meta.inference.space import Space

_EXACT_OPERATORS = frozenset(
    ["add", "sub", "mul", "floordiv", "mod", "pow", "neg", "pos", "lt", "le", "gt", "ge"]
)
_EXACT_FUNCTIONS: dict[str, Any] = {
    "math.prod": None,
    "sum": None,
    "divmod": None,
    "numpy.prod": lambda sizes: functools.reduce(operator.mul, sizes, 1),
    "numpy.sum": sum,
    **dict.fromkeys(
        ["int", "round", "operator.index", "math.ceil", "math.floor"], lambda size: size
    ),
    "min": lambda *sizes: functools.reduce(jax.core.min_dim, trees.leaves_of(sizes)),
    "max": lambda *sizes: functools.reduce(jax.core.max_dim, trees.leaves_of(sizes)),
}


@dataclasses.dataclass(frozen=True)
class Unknown:
    """A value that only the data can tell, or that nothing can compute again."""

    recorded: Any


@dataclasses.dataclass(frozen=True)
class Expression:
    """A value that is no size, and depends on symbolic ones."""

    text: str
    value: Any
    """At the recorded sizes."""
    sizes: tuple[Any, ...]
    is_equality: bool | None = None
    """True for `a == b`, and False for `a != b`."""


def is_concrete(value: Any) -> bool:
    return type(value) not in (Unknown, Expression, JAX_DIMENSION)


def sizes_in(value: Any) -> tuple[Any, ...]:
    if type(value) is Expression:
        return value.sizes
    return (value,) if type(value) is JAX_DIMENSION else ()


def compute(
    space: Space,
    operation: Operation,
    form: trees.Tree,
    operands: Sequence[Any],
    pick: int | None,
    recorded: Any,
) -> Any:
    """`recorded` is the result at the recorded sizes."""
    if operation.function is None or any(type(operand) is Unknown for operand in operands):
        return Unknown(recorded)

    def call(function: Any, leaves: Sequence[Any]) -> Any:
        args, kwargs = trees.build(form, iter(leaves))
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
        return result if pick is None else trees.leaves_of(result)[pick]

    if all(map(is_concrete, operands)):
        return call(operation.function, operands)
    name = _plain_name(operation)
    are_sizes = all(isinstance(o, (int, np.integer, JAX_DIMENSION)) for o in operands)
    if are_sizes and name in ("eq", "ne"):
        if type(difference := operands[0] - operands[1]) is not JAX_DIMENSION:
            return (difference == 0) == (name == "eq")
    elif are_sizes and (function := _exact(operation, operands)):
        try:
            return call(function, operands)
        except (jax.errors.InconclusiveDimensionOperation, TypeError):
            pass
    try:
        value = call(operation.function, [_as_recorded(space, operand) for operand in operands])
    except ArithmeticError:
        value = recorded
    text = _text(space, operation, operands) + ("" if pick is None else f"[{pick}]")
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool) and value >= 1:
        return space.derive(text, int(value))
    sizes = tuple(size for operand in operands for size in sizes_in(operand))
    return Expression(text, value, sizes, {"eq": True, "ne": False}.get(name))


def _plain_name(operation: Operation) -> str:
    name = operation.name
    return name[1:] if operation.style == "operator" and name[1:] in BINARY_SIGNS else name


def _exact(operation: Operation, operands: Sequence[Any]) -> Any:
    """A function that JAX's dimensions can go through, and that means the same."""
    name = _plain_name(operation)
    if operation.style != "operator":
        return name in _EXACT_FUNCTIONS and (_EXACT_FUNCTIONS[name] or operation.function)
    is_root = name == "pow" and not (type(operands[1]) is int and operands[1] >= 0)
    return name in _EXACT_OPERATORS and not is_root and getattr(operator, name)


def _as_recorded(space: Space, operand: Any) -> Any:
    if type(operand) is Expression:
        return operand.value
    return space.at(operand) if type(operand) is JAX_DIMENSION else operand


def _text(space: Space, operation: Operation, operands: Sequence[Any]) -> str:
    parts = [o.text if type(o) is Expression else str(space.spell(o)) for o in operands]
    name = _plain_name(operation)
    if operation.style != "operator" or name not in (*BINARY_SIGNS, *UNARY_SIGNS):
        return f"{name.rpartition('.')[2]}({','.join(parts)})"
    if name in ("eq", "ne", "lt", "le", "gt", "ge"):
        return f" {BINARY_SIGNS[name]} ".join(parts)
    parts = [part if part.replace(".", "").isalnum() else f"({part})" for part in parts]
    return BINARY_SIGNS[name].join(parts) if len(parts) == 2 else UNARY_SIGNS[name] + parts[0]
