"""Run 64-bit code under transforms that were called with 64 bits off.

JAX differentiates, batches and lowers a jaxpr after the code that made it has returned, and would
then narrow what it adds. So all three are done here, with 64 bits on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import mlir

from inspector.ir.meta import is_tracer
from inspector.rules.custom import scopes

Values = dict[int, Any]


def call(
    compute: Callable[[Values], tuple[Values, Any]],
    check: Callable[[Values, Any], Values],
    inputs: Values,
) -> Values:
    """`check` takes what `compute` returns. Only reverse derivatives of the first order pass."""
    untraced: Values = {}

    @jax.jit
    def on_arrays(traced: Values) -> tuple[Values, Any]:
        values, verdict = compute(inputs | traced)
        untraced.update((i, value) for i, value in values.items() if not is_tracer(value))
        return {i: value for i, value in values.items() if is_tracer(value)}, verdict

    def pull_back(arguments: tuple[Values, Values]) -> tuple[Values, Any]:
        traced, cotangents = arguments

        def of_floats(floats: Values) -> tuple[Values, Any]:
            values, verdict = on_arrays(traced | floats)
            return _floats(values), verdict

        _, pull, verdict = jax.vjp(of_floats, _floats(traced), has_aux=True)
        return pull(cotangents)[0], verdict

    def forward(traced: Values) -> Values:
        return check(*_sealed(on_arrays, traced))

    def backward(traced: Values, cotangents: Values) -> tuple[Values]:
        return (dict.fromkeys(traced) | check(*_sealed(pull_back, (traced, _floats(cotangents)))),)

    whole = jax.custom_vjp(forward)
    whole.defvjp(lambda traced: (forward(traced), traced), backward)
    with jax.enable_x64(True):
        results: Values = whole({i: value for i, value in inputs.items() if is_tracer(value)})
    return results | untraced


def _floats(values: Values) -> Values:
    return {i: value for i, value in values.items() if jnp.issubdtype(value.dtype, jnp.inexact)}


def _sealed(function: Callable[[Any], Any], argument: Any) -> Any:
    @jax.custom_batching.custom_vmap
    def lowered(argument: Any) -> Any:
        jitted = jax.jit(function)
        closed, shapes = jax.make_jaxpr(jitted, return_shape=True)(argument)
        if not any(scopes.labels_in(closed.jaxpr)):
            return jax.export.export(jitted)(argument).call(argument)  # type: ignore[no-untyped-call]
        # An export can hold neither a callback nor a handler that JAX does not know.
        results = _in_64_bits.bind(*jax.tree.leaves(argument), closed=_Closed(closed))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    @lowered.def_vmap
    def batch(size: int, are_batched: Any, argument: Any) -> Any:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, are_batched)
        results = _sealed(jax.vmap(function, tuple(axes), axis_size=size), argument)
        return results, jax.tree.map(lambda _: True, results)

    with jax.enable_x64(True):
        return lowered(argument)


class _Closed:
    """Hides a jaxpr from JAX's passes, which would run with 64 bits off."""

    def __init__(self, closed: Any) -> None:
        self.function, self.types = core.jaxpr_as_fun(closed), closed.out_avals


def _run(*operands: Any, closed: _Closed) -> Any:
    with jax.enable_x64(True):
        return closed.function(*operands)


def _lower(context: Any, *operands: Any, closed: _Closed) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(closed.function)(context, *operands)


_in_64_bits: Any = core.Primitive("in_64_bits")
_in_64_bits.multiple_results = True
_in_64_bits.def_impl(_run)
_in_64_bits.def_abstract_eval(lambda *_, closed: closed.types)
mlir.register_lowering(_in_64_bits, _lower, cacheable=False)
