"""Arrays whose size changes with a loop, padded to their greatest size.

Before an operation, the padding gets a value that leaves results, conditions and gradients alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.nodes import Symbol
from inspector.ir.tree import build
from inspector.runtime.loops import windows
from inspector.runtime.loops.writer import Extent, UnfoldableError, Writer, refusal
from inspector.runtime.planning.tables import Row


class Padded:
    """One call, with registers in place of its arrays."""

    def __init__(self, writer: Writer, row: Row, operands: Sequence[Any]) -> None:
        self.writer, self.row, self.operands = writer, row, list(operands)
        self.args, self.kwargs = build(row.node.form, iter(operands))
        given = sum(type(arg) is Symbol for arg in (*self.args, *self.kwargs.values()))
        self.is_flat = given == sum(type(operand) is Symbol for operand in operands)
        """Whether no array is inside a list."""

    @property
    def shapes(self) -> Any:
        return self.row.shapes(0, of_output=True)

    def refusal(self) -> UnfoldableError:
        return refusal(self.row, "works on an array whose size changes")

    def extents(self, position: int, *ranks: int) -> list[Extent]:
        operand = self.operands[position]
        if type(operand) is not Symbol or (ranks and len(operand.meta.shape) not in ranks):
            raise self.refusal()
        return self.writer.extents_of(operand)

    def axes(self, rank: int, options: str, keywords: str = "keepdims dtype") -> list[int]:
        named = dict(zip(options.split(), self.args[1:], strict=False)) | self.kwargs
        axis = named.pop("axis", None)
        is_known = len(self.args) <= 2 and set(named) <= set(keywords.split())
        if not is_known or type(axis) is Symbol or type(self.args[0]) is not Symbol:
            raise self.refusal()
        return (
            list(range(rank)) if axis is None else [a % rank for a in np.atleast_1d(axis).tolist()]
        )

    def fill(self, position: int, value: Any) -> None:
        operand = self.operands[position]
        if type(operand) is Symbol and operand.id in self.writer.extents:
            fill = _in_dtype(value, operand.meta.dtype)
            self.operands[position] = masked(self.writer, self.row, operand, fill, like=operand)

    def emit(self, extents: Sequence[Extent]) -> Symbol:
        output = self.writer.padded(self.row.node.outputs[0], extents)
        self.writer.emit(self.row, self.operands, [output])
        return output


def _in_dtype(value: Any, dtype: Any) -> Any:
    if dtype.kind == "b":
        return value > 0
    if math.isinf(value) and jnp.issubdtype(dtype, np.integer):
        return dtype.type(np.iinfo(dtype).max if value > 0 else np.iinfo(dtype).min)
    return value


def masked(writer: Writer, row: Row, value: Any, fill: Any, *, like: Symbol) -> Symbol:
    """`value`, with `fill` in the padding of `like`."""
    extents = writer.extents_of(like)
    cut = {axis - len(extents): e for axis, e in enumerate(extents) if not e.is_full}
    bounds = [bound for extent in cut.values() for bound in bounds_of(writer, extent)]
    output = writer.padded(like, extents)
    return writer.call(row, output, windows.mask, value, fill, *bounds, axes=tuple(cut))


def bounds_of(writer: Writer, extent: Extent) -> list[Any]:
    return [writer.number(extent.offset), writer.number(extent.offset + extent.size)]


def aligned(writer: Writer, row: Row, value: Any, wanted: Sequence[Extent]) -> Any:
    """Shifted so that it broadcasts against arrays with the `wanted` extents."""
    if type(value) is not Symbol:
        return value
    extents = writer.extents_of(value)
    for axis in range(-min(len(extents), len(wanted)), 0):
        own, other = extents[axis], wanted[axis]
        if own.padded == 1 and own.is_full:
            continue
        if own.padded != other.padded or not np.array_equal(own.size, other.size):
            raise refusal(row, "broadcasts an array whose size changes")
        if (distance := other.offset - own.offset)[own.size > 0].any():
            extents = [other if i == axis % len(extents) else e for i, e in enumerate(extents)]
            moved = writer.padded(value, extents)
            value = writer.call(
                row, moved, windows.shift, value, writer.number(distance), axis=axis
            )
    return value
