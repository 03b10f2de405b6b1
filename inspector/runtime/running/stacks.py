"""Gather values into a stack for a compiled loop, and take its stacks apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import MetaInfo, is_tracer
from inspector.ir.nodes import Symbol
from inspector.runtime.loops.blocks import NONE, Stack
from inspector.runtime.loops.lowering import dtype_of
from inspector.runtime.running.host import Values


class Item:
    """A row of a traced stack, which is only sliced off if it is used alone."""

    def __init__(self, stack: Any, position: int) -> None:
        self.stack, self.position = stack, position

    def get(self) -> Any:
        return jax.lax.index_in_dim(self.stack, self.position, keepdims=False)


def plain(value: Any) -> Any:
    return value.get() if type(value) is Item else value


def stack_of(items: Sequence[Any]) -> Any:
    """Neighbours from one traced stack stay together."""
    if not any(type(item) is Item or isinstance(item, jax.Array) for item in items):
        return np.array(items)
    pieces: list[Any] = []
    for item in items:
        last = pieces[-1] if pieces else None
        if type(item) is not Item:
            pieces.append(jnp.asarray(item)[None])
        elif type(last) is list and last[0] is item.stack and last[2] == item.position:
            last[2] += 1
        else:
            pieces.append([item.stack, item.position, item.position + 1])
    return jnp.concatenate([p[0][p[1] : p[2]] if type(p) is list else p for p in pieces])


def read(values: Values, symbol: Symbol, symbol_id: int) -> Any:
    if symbol_id == NONE:
        return jnp.zeros(symbol.meta.shape, dtype_of(symbol.meta))
    return plain(values[symbol_id])


def stacked(values: Values, stack: Stack, execution: int) -> Any:
    size, ids = stack.symbol.meta.shape[0], stack.ids[execution].tolist()
    if not ids:
        return read(values, stack.symbol, NONE)
    array = stack_of([values[symbol_id] for symbol_id in ids + ids[-1:] * (size - len(ids))])
    if array.dtype == object:
        raise OverflowError("an integer has more than 64 bits")
    return array


def items_of(array: Any, meta: MetaInfo) -> Any:
    if is_tracer(array):
        return (Item(array, position) for position in range(len(array)))
    if meta.holder == "jax":
        return iter(array)
    if meta.holder == "ndarray":
        return map(np.asarray, np.asarray(array))
    return iter(np.asarray(array) if meta.is_array else np.asarray(array).tolist())
