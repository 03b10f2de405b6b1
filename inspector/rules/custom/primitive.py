"""The primitive that stands in a jaxpr for a kernel which JAX cannot look into."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from inspector.errors import OpError
from inspector.ir.meta import MetaInfo
from inspector.rules.custom.arguments import Layout
from inspector.rules.custom.scopes import unseen

NAME = "custom_op"


class Kernel(abc.ABC):
    """What computes an op. It gets and returns flat lists."""

    is_differentiable = False

    def __init__(self, name: str, cost: Callable[..., Any] | None) -> None:
        self.name, self.cost = name, cost

    def lacks(self, platform: str) -> str | None:
        """Why it cannot run on a platform such as `cuda`, as a clause."""
        return None

    def check(self, call: Call) -> None:  # noqa: B027
        """Raise if it cannot take these arguments."""

    @abc.abstractmethod
    def compute(self, call: Call, operands: Sequence[Any], platform: str) -> list[Any]:
        """On tracers, with the batch's axes."""


@dataclasses.dataclass(frozen=True)
class Call:
    """`operands` and `results` are those of one item of the batch."""

    kernel: Kernel
    layout: Layout
    operands: tuple[MetaInfo, ...]
    are_numbers: tuple[bool, ...]
    results: tuple[MetaInfo, ...]
    tree: Any
    batch: tuple[Any, ...]
    are_mapped: tuple[bool, ...]
    """Which operands begin with all the axes of `batch`. The others have none of them."""
    vectorized: int
    """How many of its first operands the kernel takes with leading axes."""

    def __repr__(self) -> str:
        return self.kernel.name

    @property
    def needs_a_loop(self) -> bool:
        return bool(self.batch) and (not self.vectorized or any(self.are_mapped[self.vectorized :]))

    def spread(self, operands: Sequence[Any], xp: Any, *, numbers: bool) -> list[Any]:
        """Give the batch's axes to all the operands that a vectorized kernel expects them on."""
        return [
            xp.broadcast_to(x, (*self.batch, *self.operands[i].shape))
            if self.batch and i < self.vectorized and (numbers or not self.is_one_number(i))
            else x
            for i, x in enumerate(operands)
        ]

    def is_one_number(self, position: int) -> bool:
        return self.are_numbers[position] and not self.are_mapped[position]

    def flops(self) -> Any:
        """None if the op has no cost."""
        if self.kernel.cost is None:
            return None
        args, kwargs = self.layout.fill(self.operands)
        count = unseen(self.kernel.cost, *args, **kwargs)
        is_number = isinstance(count, (float, np.number))
        return (round(float(count)) if is_number else count) * math.prod(self.batch)


def bind(call: Call, operands: Sequence[Any]) -> list[Any]:
    return list(_primitive.bind(*operands, call=call))


def call_of(equation: Any) -> Call | None:
    return equation.params["call"] if equation.primitive is _primitive else None


def _types(*_: Any, call: Call) -> list[Any]:
    call.kernel.check(call)
    return [jax.core.ShapedArray((*call.batch, *m.shape), m.dtype) for m in call.results]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: Call) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    batch, moved, are_mapped = (size, *call.batch), [], []
    for x, axis, meta, was_mapped in zip(
        operands, axes, call.operands, call.are_mapped, strict=True
    ):
        shape = (*batch, *meta.shape)
        if axis is None:
            moved.append(jax.lax.broadcast(x, (size,)) if was_mapped else x)
        else:
            first = jax.lax.transpose(x, (axis, *(a for a in range(x.ndim) if a != axis)))
            kept = range(1 if was_mapped else len(batch), len(shape))
            moved.append(jax.lax.broadcast_in_dim(first, shape, (0, *kept)))
        are_mapped.append(was_mapped or axis is not None)
    results = bind(dataclasses.replace(call, batch=batch, are_mapped=tuple(are_mapped)), moved)
    return results, [0] * len(results)


def _differentiate(operands: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> Any:
    if call.kernel.is_differentiable:
        filled = [ad.instantiate_zeros(tangent) for tangent in tangents]  # type: ignore[no-untyped-call]
        return jax.jvp(lambda *given: call.kernel.compute(call, given, ""), [*operands], filled)
    if any(meta.is_floating for meta in call.results):
        raise OpError(
            f"{call.kernel.name} has no gradient. Register it with gradient=, or pass its "
            "arguments through jax.lax.stop_gradient."
        )
    results = bind(call, operands)
    return results, [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]


def _lower(context: Any, *operands: Any, call: Call) -> Any:
    platform = (context.platforms or context.module_context.platforms)[0]
    if reason := call.kernel.lacks(platform):
        raise OpError(f"Cannot compile for {platform}: {reason}.")
    # JAX may lower a jaxpr after the block that turned 64 bits on has ended.
    dtypes = [aval.dtype for aval in (*context.avals_in, *context.avals_out)]
    is_wide = any(jax.dtypes.canonicalize_dtype(d, allow_extended_dtype=True) != d for d in dtypes)
    with jax.enable_x64(is_wide or jax.config.jax_enable_x64):  # type: ignore[attr-defined]
        rule = mlir.lower_fun(lambda *given: call.kernel.compute(call, given, platform))
        return rule(context, *operands)


def _run(*operands: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(call, operands)


def looped(
    call: Call, operands: Sequence[Any], compute: Callable[[Sequence[Any]], list[Any]]
) -> list[Any]:
    """Apply `compute` to each item of the batch, in a compiled loop."""
    count = math.prod(call.batch)
    rows = {
        i: jnp.reshape(x, (count, *call.operands[i].shape))
        for i, x in enumerate(operands)
        if call.are_mapped[i]
    }
    results = jax.lax.map(
        lambda row: compute([row.get(i, x) for i, x in enumerate(operands)]), rows
    )
    return [x.reshape(*call.batch, *x.shape[1:]) for x in results]


_compiled = jax.jit(bind, static_argnums=0)
_primitive: Any = core.Primitive(NAME)
_primitive.multiple_results = True
_primitive.def_impl(_run)
_primitive.def_abstract_eval(_types)
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _differentiate
# A callback belongs to the module that it was lowered in.
mlir.register_lowering(_primitive, _lower, cacheable=False)
