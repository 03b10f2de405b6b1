"""Give a function of flat operands the gradient that the user wrote for its op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import MetaInfo, is_array
from inspector.rules.custom import arguments, primitive
from inspector.rules.custom.arguments import Layout
from inspector.rules.custom.kernels import HostKernel
from inspector.rules.custom.scopes import unseen

_NEEDS_VALUES = (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError)


def with_gradient(
    name: str, compute: Callable[..., Any], gradient: Callable[..., Any], layout: Layout
) -> Callable[..., Any]:
    def backward(data: Sequence[Any], cotangent: Any) -> tuple[Any, ...]:
        wanted = [i for i, x in enumerate(data) if MetaInfo.of(x).is_floating]
        # The cotangent of an integer has a dtype that nothing can compute with.
        cotangent = jax.tree.map(
            lambda g: jnp.zeros(g.shape, np.int32) if g.dtype == jax.dtypes.float0 else g, cotangent
        )
        flat = functools.partial(_flat_gradients, name, gradient, layout, wanted)
        try:
            found = unseen(flat, cotangent, data)
        except _NEEDS_VALUES:
            found = _on_host(name, flat, cotangent, data, wanted)
        given = dict(zip(wanted, found, strict=True))
        return tuple(
            jnp.asarray(given[i]).astype(x.dtype) if i in given else None
            for i, x in enumerate(data)
        )

    whole = jax.custom_vjp(compute)
    whole.defvjp(lambda *data: (compute(*data), data), backward)
    return whole


def _flat_gradients(
    name: str,
    gradient: Callable[..., Any],
    layout: Layout,
    wanted: Sequence[int],
    cotangent: Any,
    data: Sequence[Any],
) -> list[Any]:
    """One for each `wanted` operand. None, or a missing one, stands for zeros."""
    args, kwargs = layout.fill(data)
    returned = gradient(cotangent, *args, **kwargs)
    places, _ = layout.fill(map(_Place, range(len(data))))
    holders = [tree for tree in places if any(type(x) is _Place for x in jax.tree.leaves(tree))]
    is_sequence = isinstance(returned, (tuple, list))
    is_whole = len(holders) == 1 and isinstance(holders[0], (tuple, list))
    parts = [returned] if is_whole or not is_sequence else list(returned)
    owners = places if len(parts) == len(places) else holders
    if len(parts) != len(owners):
        raise OpError(
            f"The gradient of {name} returned {len(parts)} values, but it must return one for "
            f"each of the {len(holders)} positional arguments that are data. None stands for zeros."
        )
    found: dict[int, Any] = {}
    tree: Any
    for owner, part in zip(owners, parts, strict=True):
        leaves, tree = jax.tree.flatten(owner)
        try:
            given = [None] * len(leaves) if part is None else tree.flatten_up_to(part)
        except ValueError as error:
            raise OpError(f"The gradient of {name} is unlike its argument: {error}") from None
        found |= {x.index: g for x, g in zip(leaves, given, strict=True) if type(x) is _Place}
    return [_checked(name, found.get(position), data[position]) for position in wanted]


class _Place:
    def __init__(self, index: int) -> None:
        self.index = index


def _checked(name: str, gradient: Any, operand: Any) -> Any:
    shape = np.shape(operand)
    if gradient is None:
        return np.zeros(shape, getattr(operand, "dtype", float))
    if not (is_array(gradient) or isinstance(gradient, float)) or np.shape(gradient) != shape:
        raise OpError(
            f"The gradient of {name} returned {MetaInfo.of(gradient)} for an argument that is "
            f"{MetaInfo.of(operand)}."
        )
    return gradient


def _on_host(
    name: str, flat: Callable[..., Any], cotangent: Any, data: Sequence[Any], wanted: Sequence[int]
) -> list[Any]:
    """For a gradient that is host code too."""
    operands, layout = arguments.split((cotangent, list(data)), {}, 0)
    metas = tuple(map(arguments.meta_of, operands))
    results = [MetaInfo(data[i].shape, data[i].dtype) for i in wanted]
    call = primitive.Call(
        HostKernel(f"The gradient of {name}", None, flat, is_strict=False),
        layout,
        metas,
        tuple(meta.weak_type for meta in metas),
        tuple(results),
        jax.tree.structure([0] * len(results)),
        (),
        (False,) * len(metas),
        0,
    )
    return primitive.bind(call, operands)
