"""Compute in 32 bits what a function would compute in 64.

Floats are narrowed throughout. Integers keep their width, so that none can wrap, except in sums of
products, which no accelerator has hardware for. Those come with a condition.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from inspector.ir.meta import MetaInfo
from inspector.rules import jax_internals
from inspector.rules import jax_interpreters as interpreters

PRODUCTS = frozenset({"dot_general", "conv_general_dilated"})
LONG_INTEGERS = frozenset({np.dtype(np.int64), np.dtype(np.uint64)})
NARROWER: dict[Any, np.dtype[Any]] = {
    np.dtype(np.float64): np.dtype(np.float32),
    np.dtype(np.complex128): np.dtype(np.complex64),
}
# Half of what fits, since the bound is itself rounded.
_MOST_IN_A_PRODUCT = 2.0**30


def narrow_dtype(dtype: Any) -> Any:
    return NARROWER.get(dtype, dtype)


def narrow_meta(meta: MetaInfo) -> MetaInfo:
    is_wide = meta.is_array and meta.dtype in NARROWER
    return dataclasses.replace(meta, dtype=NARROWER[meta.dtype]) if is_wide else meta


def narrowed(value: Any) -> Any:
    """A traced value or a constant. Anything but a 64-bit float stays as it is."""
    aval = jax.typeof(value)
    dtype = NARROWER.get(getattr(aval, "dtype", None))
    if dtype is None:
        return value
    if not isinstance(value, jax.Array):
        with np.errstate(over="ignore"):
            value = np.asarray(value).astype(dtype)
    if aval.weak_type:
        return jax_internals.weakly_typed(value, dtype)
    return jax.lax.convert_element_type(value, dtype)


def call(function: Callable[[], Any], conditions: list[Any], *, is_integral: bool) -> Any:
    """`function` returns a tree of arrays. The results are valid if what `conditions` gains is.

    One that `is_integral` takes and gives no floats. Any that it uses must hold its integers.
    """
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    if is_integral and _has_wide_floats(closed.jaxpr):
        results = core.jaxpr_as_fun(closed)()
    else:
        results = _evaluate(closed, conditions)
    return jax.tree.unflatten(jax.tree.structure(shapes), map(jnp.asarray, results))


def _has_wide_floats(jaxpr: Any) -> bool:
    return any(
        any(getattr(result.aval, "dtype", None) in NARROWER for result in equation.outvars)
        or any(_has_wide_floats(inner.jaxpr) for inner in jax_internals.inner_jaxprs(equation))
        for equation in jaxpr.eqns
    )


def _evaluate(closed: Any, conditions: list[Any] | None, *arguments: Any) -> list[Any]:
    """Under control flow there are no `conditions`."""
    apply = functools.partial(_equation, conditions=conditions)
    return interpreters.interpret(closed, arguments, apply, constant=narrowed)


def _equation(equation: Any, operands: list[Any], conditions: list[Any] | None) -> list[Any]:
    name, options = equation.primitive.name, equation.params
    if jax_internals.only_calls(equation):
        return _evaluate(options[interpreters.jaxpr_key(options)], conditions, *operands)
    dtypes = [getattr(v.aval, "dtype", None) for v in (*equation.invars, *equation.outvars)]
    if name in PRODUCTS and dtypes[-1] in LONG_INTEGERS and conditions is not None:
        return [_integer_product(equation, operands, conditions)]
    if name == "bitcast_convert_type" and not NARROWER.keys().isdisjoint(dtypes):
        raise TypeError("it reads the bits of a 64-bit float")
    options = {key: _option(option) for key, option in options.items()}
    return interpreters.bind(equation.primitive, operands, options)


def _option(option: Any) -> Any:
    if isinstance(option, np.dtype):
        return narrow_dtype(option)
    if hasattr(option, "eqns"):
        avals = [variable.aval for variable in interpreters.opened(option)[0].invars]
        types = [aval.update(dtype=narrow_dtype(aval.dtype)) for aval in avals]
        return interpreters.restage(option, functools.partial(_evaluate, option, None), types)
    if isinstance(option, tuple) and any(hasattr(part, "eqns") for part in option):
        parts = map(_option, option)
        return tuple(parts) if type(option) is tuple else type(option)(*parts)
    return option


def _integer_product(equation: Any, operands: Sequence[Any], conditions: list[Any]) -> Any:
    def product(dtype: Any, prepare: Callable[[Any], Any]) -> Any:
        options = equation.params | {"preferred_element_type": np.dtype(dtype)}
        arrays = [prepare(jnp.asarray(operand).astype(dtype)) for operand in operands]
        return interpreters.bind(equation.primitive, arrays, options)[0]

    # An operand that does not fit either shows in this bound, or only meets zeros.
    conditions.append((product(np.float32, jnp.abs) < _MOST_IN_A_PRODUCT).all())
    return product(np.int32, jnp.asarray).astype(equation.outvars[0].aval.dtype)
