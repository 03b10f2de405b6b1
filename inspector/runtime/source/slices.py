"""Spell the calls that the planner makes for slices in loops."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.nodes import Node, Symbol
from inspector.runtime.loops import windows
from inspector.runtime.source.code import Text
from inspector.runtime.source.literals import call, subscript
from inspector.runtime.source.tidying import SET_ONCE


def function_of(node: Node) -> Any:
    """The function of `windows` that it calls, if the planner made it."""
    bound = node.operation.function
    function = bound.func if isinstance(bound, functools.partial) else None
    is_ours = function is jnp.zeros or getattr(function, "__module__", "") == windows.__name__
    return function if is_ours else None


def spell(node: Node, values: Mapping[int, Any]) -> str:
    assert isinstance(node.operation.function, functools.partial)
    function, options = function_of(node), node.operation.function.keywords
    operands = [values[o.id] if type(o) is Symbol else o for o in node.operands]
    sizes = (
        node.operands[0].meta.shape if node.operands and type(node.operands[0]) is Symbol else ()
    )
    if function is jnp.zeros:
        return call("jnp.zeros", [options["shape"], options["dtype"]])
    if function is windows.copy_border:
        return str(operands[1])
    if function is windows.reshape:
        return call(f"{operands[0]}.reshape", [options["shape"]])
    if function is windows.shift:
        return call("jnp.roll", operands, options)
    if function is windows.window_product:
        spans = options["spans"]
        window = _read(operands[0], sizes, options["starts"], spans, (1, 1), spans)
        matrix = call("_mask", [Text(window), 0, *operands[2:]], {"axes": (0, 1)})
        return " @ ".join((matrix, operands[1]) if options["axis"] else (operands[1], matrix))
    if function is windows.read_window:
        spans = options["spans"]
        return call("lax.dynamic_slice", [operands[0], tuple(operands[1:]), spans])
    if function is windows.write_window:
        return call("lax.dynamic_update_slice", [*operands[:2], tuple(operands[2:])])
    if function is windows.read_slice:
        return _read(operands[0], sizes, operands[1:], **options)
    if function is windows.write_slice and (text := _write(node, operands, **options)):
        return text
    return call(f"_{function.__name__}", operands, options)


def _read(
    array: str,
    sizes: Sequence[int],
    starts: Sequence[Any],
    spans: Sequence[int],
    steps: Sequence[int],
    shape: Sequence[int],
) -> str:
    if (index := _index(sizes, starts, spans, steps, shape)) is None:
        array = call("lax.dynamic_slice", [Text(array), tuple(starts), tuple(spans)])
        index = _index(spans, [0] * len(spans), spans, steps, shape)
    return f"{array}[{subscript(index)}]" if index else array


def _write(
    node: Node, operands: list[Any], spans: Sequence[int], steps: Sequence[int], shape: Any
) -> str | None:
    (array, value, *starts), (target, given) = operands, node.operands[:2]
    dtype, own = target.meta.dtype, given.meta.shape if type(given) is Symbol else ()
    if type(given) is not Symbol:
        value = np.asarray(given).astype(dtype).item()
    elif not given.meta.is_array or given.meta.dtype != dtype:
        value = Text(call("jnp.asarray", [value, dtype]))
    if len(own) > len(shape) or 0 in shape:
        return None
    if (index := _index(target.meta.shape, starts, spans, steps, shape)) is not None:
        where = subscript(index or (slice(None) if spans else ()))
        return call(f"{array}.at[{where}].{SET_ONCE}", [value])
    if own == tuple(spans) == shape and set(steps) == {1}:
        return call("lax.dynamic_update_slice", [array, value, tuple(starts)])
    return None


def _index(
    sizes: Sequence[int],
    starts: Sequence[Any],
    spans: Sequence[int],
    steps: Sequence[int],
    shape: Sequence[int],
) -> tuple[Any, ...] | None:
    """The subscript that takes a window in that shape. JAX has none for a slice that moves."""
    parts: list[Any] = []
    left = list(shape)
    for size, start, span, step in zip(sizes, starts, spans, steps, strict=True):
        if -(-span // abs(step)) == 1:
            parts.append(start)
            continue
        if type(start) is not int:
            return None
        while left.pop(0) == 1:
            parts.append(None)
        stop = start + span
        if step > 0:
            bounds = start or None, _from_end(stop, size)
        else:
            bounds = None if stop == size else stop - 1, start - 1 if start else None
        parts.append(slice(*bounds, None if step == 1 else step) if span else slice(0))
    parts += [None] * len(left)
    while parts and type(parts[-1]) is slice and parts[-1] == slice(None):
        parts.pop()
    return tuple(parts)


def _from_end(stop: int, size: int) -> int | None:
    """As one writes a stop that is near the end."""
    return stop - size or None if size - stop < min(stop, 4) else stop
