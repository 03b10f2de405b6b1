"""Functions that are copied into a file that needs them, each with `_` before its name."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def check(holds: Any, message: str) -> None:
    """Raise unless it holds throughout. In compiled code, JAX wraps the error in its own."""

    def verify(value: Any) -> None:
        if not np.all(value):
            raise ValueError(message)

    if isinstance(holds, jax.core.Tracer):
        lax.cond(jnp.all(holds), lambda _: None, lambda x: jax.debug.callback(verify, x), holds)
    else:
        verify(holds)


def check_index(index: Any, size: int, place: str) -> None:
    """JAX would clamp an index that is out of range."""
    index = jnp.asarray(index).astype(int)
    check((-size <= index) & (index < size), f"An index is out of range in {place}")


def array(value: Any, dtype: Any, shape: tuple[int | None, ...], name: str) -> Any:
    """The value as a JAX array, if it has the dtype and the shape that the code was traced for."""
    value = jnp.asarray(value)
    is_alike = value.ndim == len(shape) and all(
        size in (None, found) for size, found in zip(shape, value.shape, strict=True)
    )
    if str(value.dtype) != dtype or not is_alike:
        found = f"{value.dtype}{list(value.shape)}"
        hint = " Under jit or grad, turn on jax_enable_x64." * ("64" in dtype and "32" in found)
        raise ValueError(f"{name} must be {dtype}{list(shape)}, but it is {found}.{hint}")
    return value.astype(value.dtype) if jax.typeof(value).weak_type else value


def scalar(value: Any, kind: type, name: str) -> Any:
    """The value as a Python number of that type, if that loses nothing."""
    if np.shape(value) or not np.can_cast(np.result_type(value), kind, "same_kind"):
        raise ValueError(f"{name} must be a Python {kind.__name__}.")
    return number(value, kind)


def number(value: Any, kind: type) -> Any:
    """`kind(value)`, also for a traced value, which then promotes as a Python number does."""
    if isinstance(value, jax.core.Tracer):
        return lax.full_like(kind(), jnp.reshape(value, ()))
    return kind(np.asarray(value).item())


def weak(value: Any) -> Any:
    """The array with a weak type, so that it promotes as a Python number does."""
    return lax.convert_element_type_p.bind(
        value, new_dtype=value.dtype, weak_type=True, sharding=None
    )


def bounded_loop(start: int, stop: Any, limit: int, body: Any, state: Any) -> Any:
    """`lax.fori_loop` for a traced `stop` of at most `limit`, in a form that `grad` takes."""

    def step(counter: Any, state: Any) -> Any:
        return lax.cond(counter < stop, body, lambda _, same: same, counter, state)

    return lax.fori_loop(start, limit, step, state)


def python_loop(start: int, stop: int, body: Any, state: Any) -> Any:
    """`lax.fori_loop` for a body that calls NumPy."""
    for counter in range(start, stop):
        state = body(counter, state)
    return state


def with_jvp(function: Any, derivative: Any) -> Any:
    """`derivative` takes the arguments, and then the tangents of those that have any."""

    def rule(primals: Any, tangents: Any) -> Any:
        return derivative(*primals, *(t for t in tangents if t.dtype != jax.dtypes.float0))

    custom = jax.custom_jvp(function)
    custom.defjvp(rule)
    return custom


def with_vjp(function: Any, derivative: Any) -> Any:
    """`derivative` takes the arguments, and then the cotangents of the results."""
    custom = jax.custom_vjp(function)
    custom.defvjp(
        lambda *primals: (function(*primals), primals),
        lambda primals, cotangents: derivative(*primals, *jax.tree.leaves(cotangents)),
    )
    return custom


def children(node: Any) -> list[Any]:
    """The parts of a pytree node that has no names for them."""
    return jax.tree.leaves(node, is_leaf=lambda part: part is not node)


def divide(a: Any, b: Any) -> Any:
    """XLA would multiply by the reciprocal, and so make `floor(49.0 / 49)` zero."""
    shape, dtype = jnp.broadcast_shapes(jnp.shape(a), jnp.shape(b)), jnp.result_type(a, b)
    return a / lax.optimization_barrier(jnp.broadcast_to(jnp.asarray(b, dtype), shape))  # type: ignore[no-untyped-call]


def factor(flags: Any, dtype: Any) -> Any:
    """Zeros and ones. XLA would turn a product with them into a choice, and lose a NaN."""
    return lax.optimization_barrier(flags.astype(dtype))  # type: ignore[no-untyped-call]
