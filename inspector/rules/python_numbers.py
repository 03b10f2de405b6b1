"""Python's arithmetic and the guards on it, for numbers that a compiled loop computes.

Each rule vouches only for results that Python gives too: where Python would raise, or needs more
than 64 bits, Python runs instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import NUMBER_TYPES, MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.tree import plain_form

DTYPES: dict[str, Any] = {"bool": np.bool_, "int": np.int64, "float": np.float64}
"""For each type of Python's that a compiled program can compute."""

# Up to here, a float holds every integer.
_EXACT = 2.0**53
_SAME_IN_MATH = """
    sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
    fabs floor ceil trunc radians degrees isnan isinf isfinite
"""


def _both(*operators: str) -> list[Any]:
    return [getattr(operator, prefix + name) for name in operators for prefix in ("", "i")]


def _same(value: Any) -> Any:
    return value


def _extreme(beats: Callable[[Any, Any], Any], *values: Any) -> Any:
    return functools.reduce(lambda best, value: jnp.where(beats(value, best), value, best), values)


_COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
# The original, and the number of its operands.
_RULES: dict[tuple[Any, int], Callable[..., Any]] = {
    **{
        (f, 2): f
        for f in (*_both("add", "sub", "mul", "truediv", "floordiv", "mod"), *_COMPARISONS)
    },
    **{(f, 2): jnp.power for f in (*_both("pow"), pow, math.pow)},
    **{(getattr(math, name), 1): getattr(jnp, name) for name in _SAME_IN_MATH.split()},
    **{(getattr(math, name), 2): getattr(jnp, name) for name in ("atan2", "hypot", "copysign")},
    **{(f, 1): _same for f in (operator.pos, float, bool, "item")},
    **{(min, count): functools.partial(_extreme, operator.lt) for count in range(2, 9)},
    **{(max, count): functools.partial(_extreme, operator.gt) for count in range(2, 9)},
    (operator.neg, 1): operator.neg,
    (operator.abs, 1): jnp.abs,
    (abs, 1): jnp.abs,
    (int, 1): jnp.trunc,
    (round, 1): jnp.rint,
    (math.erf, 1): jax.lax.erf,
}


def can_lower(node: Node) -> bool:
    if node.place != "host" or node.raised or not all(map(_is_number, node.operands)):
        return False
    if node.is_guard:
        return node.operation.name in ("truth", "value")
    count, results = len(node.operands), [symbol.meta for symbol in node.outputs]
    if len(results) != 1 or results[0].is_array or results[0].dtype not in DTYPES:
        return False
    # They hand back an operand, whose type must not depend on the values.
    chooses = node.operation.function in (min, max)
    if chooses and any(_meta(operand).dtype != results[0].dtype for operand in node.operands):
        return False
    return node.form == plain_form(count) and _key(node) in _RULES


def _key(node: Node) -> tuple[Any, int]:
    is_method = node.operation.style == "method"
    return node.operation.name if is_method else node.operation.function, len(node.operands)


def _meta(operand: Any) -> MetaInfo:
    return operand.meta if type(operand) is Symbol else MetaInfo.of(operand)


def _is_number(operand: Any) -> bool:
    if type(operand) is not Symbol:
        return type(operand) in NUMBER_TYPES - {complex} and not abs(operand) >= math.inf
    meta = operand.meta
    if not meta.is_array:
        return meta.dtype in DTYPES
    return set(meta.shape) <= {1} and getattr(meta.dtype, "kind", "") in ("b", "i", "u", "f")


def lower(node: Node, values: Sequence[Any], require: Callable[[Any], None]) -> list[Any]:
    """It computes on 64-bit floats, which hold all the integers that it vouches for."""
    floats = []
    for operand, value in zip(node.operands, values, strict=True):
        floats.append(jnp.asarray(value, np.float64).reshape(()))
        dtype = _meta(operand).dtype
        if dtype == "int" or getattr(dtype, "kind", "") in ("i", "u"):
            require(abs(floats[-1]) < _EXACT)
    if node.is_guard:
        found = floats[0] != 0 if node.operation.name == "truth" else floats[0]
        require(found == floats[1])
        return []
    rule, kind = _RULES[_key(node)], node.outputs[0].meta.dtype
    result = rule(*floats)
    if kind == "int":
        require((abs(result) < _EXACT) & (result == jnp.trunc(result)))
        if rule is jnp.power:
            require(floats[1] >= 0)
    elif kind == "float" and rule is not _same:
        require(jnp.isfinite(result))
    return [result.astype(DTYPES[kind])]
