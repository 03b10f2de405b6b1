"""Rules for NumPy's operators and ufuncs, and for SciPy's special functions.

Operands are cast to the dtypes of the loop that NumPy would pick, so JAX never promotes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.rules.numpy_values import (
    NoFaithfulRuleError,
    as_array,
    cast,
    python_type,
    require_finite,
)
from inspector.rules.registry import Target, register

# On real numbers, `jax.numpy` computes these as NumPy does.
_SAME = """
    add subtract multiply divide negative positive absolute fabs conjugate square sqrt cbrt
    exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos arctan arctan2
    sinh cosh tanh arcsinh arccosh arctanh hypot deg2rad rad2deg degrees radians
    floor ceil trunc rint sign signbit copysign maximum minimum fmax fmin isnan isinf isfinite
    equal not_equal less less_equal greater greater_equal matmul
    logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
"""
# These also hold for complex numbers, as long as the result is finite.
_COMPLEX = frozenset(
    [
        "add",
        "subtract",
        "multiply",
        "divide",
        "negative",
        "positive",
        "absolute",
        "conjugate",
        "square",
        "exp",
        "sin",
        "cos",
        "equal",
        "not_equal",
        "isnan",
        "isinf",
        "isfinite",
        "matmul",
        "power",
    ]
)
_COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
_ARITHMETIC_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "matmul": "matmul",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "power", "lshift": "left_shift",
    "rshift": "right_shift", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_OTHER_OPERATORS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal", "neg": "negative", "pos": "positive", "invert": "invert",
    "abs": "absolute",
}  # fmt: skip
_SPECIAL = "erf erfc expit ndtr"


def _dividing(function: Callable[..., Any]) -> Callable[..., Any]:
    def divide(target: Target, a: Any, b: Any) -> Any:
        target.require(b != 0)
        if a.dtype.kind == "f":
            require_finite(target, a, b)
        result = function(a, b)
        # A zero takes its sign from the divisor in a remainder, and from the quotient otherwise.
        sign = b if function is jnp.remainder else a / b
        return jnp.copysign(result, sign) if a.dtype.kind == "f" else result

    return divide


def _power(target: Target, base: Any, exponent: Any) -> Any:
    if base.dtype.kind in "iu":
        # JAX reads only the low six bits of an integer exponent.
        target.require((exponent >= 0) & (exponent < 64))
    elif base.dtype.kind == "c":
        raise NoFaithfulRuleError("complex powers have a branch cut")
    elif exponent.ndim == 0:
        # NumPy takes a square root for 0.5, which differs from `pow` at minus infinity.
        target.require((exponent != 0.5) | (base != -np.inf))
    return jnp.power(base, exponent)


_ADJUSTED: dict[str, Callable[..., Any]] = {
    "floor_divide": _dividing(jnp.floor_divide),
    "remainder": _dividing(jnp.remainder),
    "power": _power,
}


def _loop_dtypes(name: str, operands: Sequence[Any]) -> Sequence[Any]:
    kinds = [python_type(operand) or as_array(operand).dtype for operand in operands]
    are_integers = all(np.dtype(k).kind in "iu" and np.can_cast(k, np.int64) for k in kinds)
    if name in _COMPARISONS and are_integers:
        # A Python integer compares by value, even outside the other operand's range.
        return [np.int64, np.int64]
    if all(isinstance(kind, type) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    dtypes = getattr(np, name).resolve_dtypes((*kinds, None))[:-1]
    if len(set(dtypes)) > 1:
        raise NoFaithfulRuleError("the loop mixes dtypes")
    return list(dtypes)


def _lower(name: str, target: Target, *args: Any, out: Any = None) -> Any:
    operands = args[: getattr(np, name).nin]
    dtypes = _loop_dtypes(name, operands)
    arrays = [cast(target, x, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
    is_complex = arrays[0].dtype.kind == "c"
    if is_complex and name not in _COMPLEX:
        raise NoFaithfulRuleError(f"complex {name}")
    if name == "power" and type(operands[1]) in (int, float) and operands[1] in (1, 2, 3, 4):
        result = jax.lax.integer_pow(arrays[0], int(operands[1]))
    elif name in _ADJUSTED:
        result = _ADJUSTED[name](target, *arrays)
    else:
        result = getattr(jnp, name)(*arrays)
    if is_complex:
        require_finite(target, result, *arrays)
    return jnp.broadcast_to(cast(target, result, target.dtype), target.shape)


def _is_faithful(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    if not any(np.iscomplexobj(arg) for arg in args if not isinstance(arg, (list, tuple))):
        return True
    if name == "power":
        return type(args[1]) in (int, float) and args[1] in (1, 2, 3, 4)
    return name in _COMPLEX


def _special(name: str, target: Target, x: Any) -> Any:
    import jax.scipy.special

    if target.dtype.kind != "f":
        raise NoFaithfulRuleError(f"complex {name}")
    return getattr(jax.scipy.special, name)(cast(target, x, target.dtype))


def register_rules() -> None:
    for name in (*_SAME.split(), *_ADJUSTED):
        names = [f"numpy.{name}"]
        names += [
            f"ndarray.{op} ndarray.i{op}" for op, n in _ARITHMETIC_OPERATORS.items() if n == name
        ]
        names += [f"ndarray.{op}" for op, n in _OTHER_OPERATORS.items() if n == name]
        register(
            " ".join(names),
            functools.partial(_lower, name),
            "$x1 $x2 $out" if getattr(np, name).nin == 2 else "$x $out",
            accepts=functools.partial(_is_faithful, name),
            may_raise=name == "power",
        )
    for name in _SPECIAL.split():
        register(f"scipy.special.{name}", functools.partial(_special, name), "$x")
