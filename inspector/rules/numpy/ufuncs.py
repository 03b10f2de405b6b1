"""Rules for NumPy's operators and ufuncs.

Operands are cast to the dtypes of the loop that NumPy would pick, so JAX never promotes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.rules.arrays.numpy_values import (
    NoFaithfulRuleError,
    as_array,
    cast,
    python_type,
    require_finite,
)
from inspector.rules.registry import Target, register

Function = Callable[..., Any]

# On real numbers, `jax.numpy` computes these as NumPy does.
_SAME = """
    add subtract multiply divide negative positive absolute fabs conjugate square sqrt cbrt
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan arcsin arccos arctan
    arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot deg2rad rad2deg degrees radians
    floor ceil trunc rint sign signbit copysign maximum minimum fmax fmin isnan isinf isfinite
    equal not_equal less less_equal greater greater_equal matmul vecdot matvec vecmat nextafter
    logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift
"""
# For complex numbers, these hold throughout,
_COMPLEX_EXACT = """
    add subtract negative positive conjugate rint equal not_equal isnan isinf isfinite
    logical_and logical_or logical_xor logical_not
"""
# these where all is finite,
_COMPLEX_FINITE = """
    multiply divide reciprocal absolute square sign exp exp2 expm1 sin cos tan sinh cosh tanh
    matmul vecdot matvec vecmat
"""
# these too once the sign of a zero has picked the side of the branch cut,
_COMPLEX_CUT = "sqrt log log2 log10 power float_power"
# and these away from their cuts, which lie on the axes.
_COMPLEX_OFF_AXES = "log1p arcsin arccos arctan arcsinh arccosh arctanh"
_COMPLEX = f"{_COMPLEX_EXACT} {_COMPLEX_FINITE} {_COMPLEX_CUT} {_COMPLEX_OFF_AXES}".split()

_COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
_ARITHMETIC_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "matmul": "matmul",
    "floor_divide": "floordiv", "remainder": "mod", "power": "pow", "left_shift": "lshift",
    "right_shift": "rshift", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_OTHER_NAMES = {
    "equal": "ndarray.eq", "not_equal": "ndarray.ne", "less": "ndarray.lt",
    "less_equal": "ndarray.le", "greater": "ndarray.gt", "greater_equal": "ndarray.ge",
    "negative": "ndarray.neg", "positive": "ndarray.pos", "invert": "ndarray.invert",
    "absolute": "ndarray.abs", "divmod": "builtins.divmod",
}  # fmt: skip


def _divmod(target: Target, a: Any, b: Any) -> tuple[Any, Any]:
    target.require(b != 0)
    quotient, remainder = jnp.floor_divide(a, b), jnp.remainder(a, b)
    if a.dtype.kind != "f":
        return quotient, remainder
    require_finite(target, a, b)
    # A zero takes its sign from the divisor in a remainder, and from the quotient otherwise.
    return _signed_zero(quotient, a / b), _signed_zero(remainder, b)


def _signed_zero(x: Any, sign: Any) -> Any:
    return jnp.where(x == 0, jnp.where(jnp.signbit(sign), -0.0, 0.0).astype(x.dtype), x)


def _fmod(target: Target, a: Any, b: Any) -> Any:
    if a.dtype.kind != "f":
        target.require(b != 0)
    return jax.lax.rem(*jnp.broadcast_arrays(a, b))


def _power(target: Target, base: Any, exponent: Any) -> Any:
    if base.dtype.kind in "iu":
        # JAX reads only the low six bits of an integer exponent.
        target.require((exponent >= 0) & (exponent < 64))
    elif base.dtype.kind == "c":
        is_zero = base == 0
        target.require(~is_zero | ((exponent.real > 0) & (exponent.imag == 0)))
        return jnp.where(is_zero, 0, jnp.exp(exponent * jnp.log(jnp.where(is_zero, 1, base))))
    elif exponent.size == 1:
        # NumPy takes a square root for 0.5, which differs from `pow` at minus infinity.
        target.require((exponent != 0.5) | (base != -np.inf))
    return jnp.power(base, exponent)


def _reciprocal(target: Target, x: Any) -> Any:
    if x.dtype.kind in "fc":
        return 1 / x
    target.require(x != 0)
    return jax.lax.div(jnp.ones_like(x), x)


def _heaviside(target: Target, x: Any, at_zero: Any) -> Any:
    return jnp.where(jnp.isnan(x), x, jnp.where(x == 0, at_zero, (x > 0).astype(x.dtype)))


def _modf(target: Target, x: Any) -> tuple[Any, Any]:
    whole = jnp.trunc(x)
    return _signed_zero(jnp.where(jnp.isinf(x), 0, x - whole), x), whole


def _ldexp(target: Target, x: Any, exponent: Any) -> Any:
    limits = np.finfo(x.dtype)
    exponent = exponent.astype(np.int64)
    target.require((exponent >= limits.minexp) & (exponent < limits.maxexp))
    bits = ((exponent + limits.maxexp - 1) << limits.nmant).astype(f"i{x.dtype.itemsize}")
    return x * jax.lax.bitcast_convert_type(bits, x.dtype)


def _of_divisors(function: Function, target: Target, a: Any, b: Any) -> Any:
    # The most negative integer has no absolute value, and JAX's loop would never end.
    a, b = jnp.abs(a), jnp.abs(b)
    target.require((a >= 0) & (b >= 0))
    return function(jnp.maximum(a, 0), jnp.maximum(b, 0))


def _lcm(a: Any, b: Any) -> Any:
    return a // jnp.maximum(jnp.gcd(a, b), 1) * b


_ADJUSTED: dict[str, Function] = {
    "divmod": _divmod,
    "floor_divide": lambda target, a, b: _divmod(target, a, b)[0],
    "remainder": lambda target, a, b: _divmod(target, a, b)[1],
    "fmod": _fmod,
    "power": _power,
    "float_power": _power,
    "reciprocal": _reciprocal,
    "heaviside": _heaviside,
    "modf": _modf,
    "frexp": lambda target, x: jnp.frexp(x),
    "ldexp": _ldexp,
    "gcd": functools.partial(_of_divisors, jnp.gcd),
    "lcm": functools.partial(_of_divisors, _lcm),
}
# XLA would make `49.0 / 49` less than 1, `log(exp(1000))` finite, and `nan * False` zero.
_SIMPLIFIED = ("divide", "floor_divide", "log", "log2", "log10", "sqrt")
NAMES = [name for name in (*_SAME.split(), *_ADJUSTED) if hasattr(np, name)]


def loop_dtypes(name: str, operands: Sequence[Any], dtype: Any = None, **casting: Any) -> list[Any]:
    """Those of the operands, as NumPy converts them."""
    ufunc = getattr(np, name)
    kinds = [python_type(operand) or as_array(operand).dtype for operand in operands]
    if name.startswith("logical_"):
        return [np.dtype(bool)] * len(kinds)
    are_integers = all(np.dtype(k).kind in "iu" and np.can_cast(k, np.int64) for k in kinds)
    if name in _COMPARISONS and are_integers and any(k is int for k in kinds):
        # A Python integer compares by value, even outside the other operand's range.
        return [np.dtype(np.int64)] * 2
    if all(isinstance(kind, type) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    if dtype is not None:
        casting["signature"] = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return list(ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout), **casting)[: ufunc.nin])


def compute(name: str, target: Target, *arrays: Any) -> Any:
    """The ufunc on arrays that already have the dtypes of one of its loops."""
    if name in _COMPARISONS and arrays[0].dtype != arrays[1].dtype:
        # No dtype holds both `int64` and `uint64`.
        first, second = (array.astype(np.uint64) for array in arrays)
        compare, signs = getattr(jnp, name), [array >= 0 for array in arrays]
        return jnp.where(signs[0] & signs[1], compare(first, second), compare(*signs))
    adjusted = _ADJUSTED.get(name)
    function = functools.partial(adjusted, target) if adjusted else getattr(jnp, name)
    if arrays[0].dtype.kind != "c" or name in _COMPLEX_EXACT.split():
        return function(*arrays)
    if name not in _COMPLEX:
        raise NoFaithfulRuleError(f"complex {name}")
    z = arrays[0]
    if name in _COMPLEX_OFF_AXES.split():
        is_inside = (abs(z) < 1) & (name != "arccosh")
        target.require(((z.real != 0) & (z.imag != 0)) | is_inside)
    if name in _COMPLEX_CUT.split():
        is_below = jnp.signbit(z.imag)
        result = function(*(jnp.where(is_below, array.conj(), array) for array in arrays))
        result = jnp.where(is_below, result.conj(), result)
    else:
        result = function(*arrays)
    # Sums and products of what is not finite are not finite either.
    is_product = name in ("multiply", "square") or getattr(np, name).signature
    require_finite(target, result, *(() if is_product else arrays))
    return result


def _constant_power(target: Target, base: Any, exponent: float) -> Any:
    """Without XLA's simplifier, nothing else would spare these a call of `pow`."""
    is_float = base.dtype.kind == "f"
    if exponent in (1, 2, 3, 4) or (is_float and exponent in (-1, -2)):
        result = jax.lax.integer_pow(base, int(exponent))
        if result.dtype.kind == "c":
            require_finite(target, result)
        return result
    if not is_float:
        return compute("power", target, base, cast(target, exponent, base.dtype))
    if exponent != 0.5:
        return jnp.power(base, cast(target, exponent, base.dtype))
    if not base.ndim:
        # NumPy takes the square root of an array, and may call `pow` for a scalar.
        target.require(base != -np.inf)
    return jnp.sqrt(base)


def lower(
    name: str, target: Target, /, *args: Any, out: Any = None, where: Any = True, **settings: Any
) -> Any:
    count = getattr(np, name).nin
    operands, out = args[:count], _only(args[count:] or out)
    settings = {key: settings[key] for key in ("dtype", "casting") if key in settings}
    dtypes = loop_dtypes(name, operands, **settings)
    arrays = [cast(target, x, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
    is_masking = name == "multiply" and any(as_array(x).dtype == bool for x in operands)
    if target.is_simplified and (name in _SIMPLIFIED or is_masking):
        arrays = jax.lax.optimization_barrier(jnp.broadcast_arrays(*arrays))  # type: ignore[no-untyped-call]
    if where is not True:
        # What is left out must fail no condition and spoil no gradient.
        where = as_array(where).astype(bool)
        arrays = [jnp.where(where, array, jnp.ones((), array.dtype)) for array in arrays]
    if getattr(np, name).signature and not all(array.size for array in arrays):
        # XLA's compiler crashes on some empty products.
        result = jnp.zeros(target.shape, target.dtype)
    elif name == "power" and type(operands[1]) in (int, float):
        result = _constant_power(target, arrays[0], operands[1])
    else:
        result = compute(name, target, *arrays)
    if isinstance(result, tuple):
        return result
    result = jnp.broadcast_to(cast(target, result, target.dtype), target.shape)
    return result if where is True else jnp.where(where, result, out)


def _only(out: Any) -> Any:
    return out[0] if type(out) is tuple else out


def is_faithful(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    count = getattr(np, name).nin
    operands, out = args[:count], _only(tuple(args[count:]) or kwargs.get("out"))
    if any(operand is None for operand in operands):
        return False
    if out is None and kwargs.get("where", True) is not True:
        # The rest of the result is unset memory.
        return False
    is_complex = any(map(np.iscomplexobj, operands)) or np.dtype(kwargs.get("dtype")).kind == "c"
    return name in _COMPLEX or not is_complex


def register_rules() -> None:
    for name in NAMES:
        ufunc, names = getattr(np, name), f"numpy.{name} {_OTHER_NAMES.get(name, '')}"
        if sign := _ARITHMETIC_OPERATORS.get(name):
            names += f" ndarray.{sign} ndarray.i{sign}"
        operands = "$x1 $x2" if ufunc.nin == 2 else "$x"
        out = "$out ; $where" if ufunc.nout == 1 else ";"
        register(
            names,
            functools.partial(lower, name),
            f"{operands} {out} dtype casting order subok",
            accepts=functools.partial(is_faithful, name),
            may_raise=name == "power",
        )
