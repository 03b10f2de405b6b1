"""Run 64-bit code under transforms that were called with 64 bits off.

JAX differentiates and batches a jaxpr after the code that made it has returned, and would then
narrow what it adds. So both are done here, with 64 bits on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from inspector.ir.meta import is_tracer

Values = dict[int, Any]


def call(compute: Callable[[Values], Values], inputs: Values) -> Values:
    """Only reverse derivatives of the first order pass through it."""
    untraced: Values = {}

    @jax.jit
    def on_arrays(traced: Values) -> Values:
        values = compute(inputs | traced)
        untraced.update((i, value) for i, value in values.items() if not is_tracer(value))
        return {i: value for i, value in values.items() if is_tracer(value)}

    def pull_back(arguments: tuple[Values, Values]) -> Values:
        traced, cotangents = arguments
        _, pull = jax.vjp(lambda floats: _floats(on_arrays(traced | floats)), _floats(traced))
        return pull(cotangents)[0]  # type: ignore[no-any-return]

    def backward(traced: Values, cotangents: Values) -> tuple[Values]:
        return (dict.fromkeys(traced) | _batchable(pull_back)((traced, _floats(cotangents))),)

    forward = _batchable(on_arrays)
    whole = jax.custom_vjp(forward)
    whole.defvjp(lambda traced: (forward(traced), traced), backward)
    with jax.enable_x64(True):
        results: Values = whole({i: value for i, value in inputs.items() if is_tracer(value)})
    return results | untraced


def _floats(values: Values) -> Values:
    return {i: value for i, value in values.items() if jnp.issubdtype(value.dtype, jnp.inexact)}


def _batchable(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    custom = jax.custom_batching.custom_vmap(lambda argument: function(argument))  # noqa: PLW0108

    @custom.def_vmap
    def batch(size: int, are_batched: Any, argument: Any) -> Any:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, are_batched)
        results = _batchable(jax.vmap(function, tuple(axes), axis_size=size))(argument)
        return results, jax.tree.map(lambda _: True, results)

    def in_64_bits(argument: Any) -> Any:
        with jax.enable_x64(True):
            return custom(argument)

    return in_64_bits
