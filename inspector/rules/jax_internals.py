"""Each assumption about JAX that is not public API. `tests/test_transforms.py` checks them."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

import jax


@functools.cache
def _jit_type() -> type:
    return type(jax.jit(abs))


def is_jitted(value: object) -> bool:
    return type(value) is _jit_type()


def donates(function: Any) -> bool:
    """Whether a jitted function may delete its arguments. Without a way to tell, it may."""
    info = getattr(function, "_jit_info", None)
    return bool(getattr(info, "donate_argnums", True) or getattr(info, "donate_argnames", True))


def transform_name(function: Any) -> str | None:
    """The transform that made a function: `grad` for what `jax.grad(f)` returned."""
    if is_jitted(function):
        return "jit"
    if type(function) is not types.FunctionType:
        return type(function).__name__ if type(function).__module__.startswith("jax") else None
    if not str(function.__globals__.get("__name__")).startswith("jax."):
        return None
    name = function.__code__.co_qualname.partition(".")[0]
    if name == "api_boundary":
        return transform_name(inspect.getclosurevars(function).nonlocals.get("fun"))
    return name.lstrip("_")


def is_at_helper(value: object) -> bool:
    """Whether this is an `x.at`."""
    return type(value).__name__ == "_IndexUpdateHelper"


def at_target(value: Any) -> tuple[Any, Any] | None:
    """The array and the index of an `x.at[index]`."""
    return (value.array, value.index) if type(value).__name__ == "_IndexUpdateRef" else None


def is_jit_equation(equation: Any) -> bool:
    return bool(equation.primitive.name == "jit")


def bind_equation(equation: Any, operands: list[Any]) -> list[Any]:
    parameters = equation.primitive.get_bind_params(equation.params)
    with equation.ctx.manager:
        results = equation.primitive.bind(*operands, **parameters)
    return list(results) if equation.primitive.multiple_results else [results]
