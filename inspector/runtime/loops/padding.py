"""Operations on arrays whose size changes with a loop, padded to their greatest size.

Before an operation, the padding gets a value that leaves results, conditions and gradients alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.nodes import Symbol
from inspector.ir.tree import build
from inspector.runtime.loops import windows
from inspector.runtime.loops.writer import Extent, Gamble, UnfoldableError, Writer, refusal
from inspector.runtime.tables import Row

_BY_ELEMENT = "where clip astype copy array asarray conj real imag round abs zeros_like ones_like"
_SHAPED_BY_RESULT = ("zeros", "ones", "empty", "reshape", "ravel", "flatten", "expand_dims")
_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(("sum", "mean", "norm", "any", "count_nonzero", "cumsum"), 0),
    **dict.fromkeys(("prod", "all", "cumprod"), 1),
    **dict.fromkeys(("max", "amax", "argmax"), -math.inf),
    **dict.fromkeys(("min", "amin", "argmin"), math.inf),
}


def _name(row: Row) -> str:
    return row.node.operation.name.rpartition(".")[2]


def ignored(row: Row) -> Collection[int]:
    """The operands that only tell the result's shape."""
    is_shaped = _name(row) in _SHAPED_BY_RESULT and not row.node.settings.jax
    return range(len(row.node.operands)) if is_shaped else ()


def write(writer: Writer, row: Row, operands: Sequence[Any]) -> Symbol:
    node, name = row.node, _name(row)
    is_library = node.operation.rule != "numpy.constant" and node.kind in ("api", "method")
    ufunc = getattr(np, name, None)
    is_ufunc = type(ufunc) is np.ufunc and ufunc.signature is None
    if name in _NEUTRAL:
        rule: Callable[[_Padded], Symbol] | None = _reduce
    elif name in _RULES:
        rule = _RULES[name]
    elif is_ufunc or node.operation.style == "operator" or name in _BY_ELEMENT.split():
        rule = _by_element
    else:
        rule = None
    padded = _Padded(writer, row, operands)
    is_sized = any(symbol.meta.is_sized_by_data for symbol in (*node.symbols(), *node.outputs))
    if rule is None or not is_library or is_sized or len(node.outputs) != 1 or not padded.is_flat:
        raise padded.refusal()
    output = rule(padded)
    sizes = [extent.size for extent in writer.extents_of(output)]
    if not np.array_equal(np.reshape(sizes, (-1, len(row.which))).T, padded.shapes):
        raise padded.refusal()
    return output


class _Padded:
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

    def axes(self, rank: int, options: str) -> list[int]:
        named = dict(zip(options.split(), self.args[1:], strict=False)) | self.kwargs
        axis = named.pop("axis", None)
        is_known = len(self.args) <= 2 and set(named) <= {"keepdims", "dtype"}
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
    bounds = [writer.number(t) for e in cut.values() for t in (e.offset, e.offset + e.size)]
    output = writer.padded(like, extents)
    return writer.call(row, output, windows.mask, value, fill, *bounds, axes=tuple(cut))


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


def _by_element(call: _Padded) -> Symbol:
    sizes = call.shapes.T
    extents = [Extent(0 * size, size, int(size.max())) for size in sizes]
    arrays = [operand for operand in call.operands if type(operand) is Symbol]
    # The biggest comes last, and so is not shifted.
    for array in sorted(arrays, key=lambda array: math.prod(array.meta.shape)):
        for axis, own in enumerate(call.writer.extents_of(array), -len(array.meta.shape)):
            if axis >= -len(sizes) and np.array_equal(own.size, sizes[axis]):
                extents[axis] = own
    for position, operand in enumerate(call.operands):
        call.operands[position] = aligned(call.writer, call.row, operand, extents)
        call.fill(position, 1)
    return call.emit(extents)


def _reduce(call: _Padded) -> Symbol:
    name, extents, writer = _name(call.row), call.extents(0), call.writer
    axes = call.axes(len(extents), "ord" if name == "norm" else "axis")
    call.fill(0, _NEUTRAL[name])
    if name.startswith("cum"):
        return call.emit(extents)
    keeps = call.kwargs.get("keepdims")
    kept = [
        writer.full(1) if a in axes else e for a, e in enumerate(extents) if keeps or a not in axes
    ]
    output = call.emit(kept)
    if name == "mean":
        count = writer.number(math.prod(extents[axis].size for axis in axes))  # type: ignore[arg-type]
        padded = math.prod(extents[axis].padded for axis in axes)
        scaled = writer.padded(output, kept)
        return writer.call(call.row, scaled, windows.rescale_mean, output, count, padded=padded)
    if name.startswith("arg"):
        if len(axes) > 1:
            raise call.refusal()
        offset, found = writer.number(extents[axes[0]].offset), writer.padded(output, kept)
        return writer.call(call.row, found, windows.rebase_position, output, offset)
    return output


def _contract(call: _Padded) -> Symbol:
    ranks = (1,) if _name(call.row) in ("inner", "vdot") else (1, 2)
    left, right = call.extents(0, *ranks), call.extents(1, *ranks)
    if len(left) < len(right):
        call.operands[0] = aligned(call.writer, call.row, call.operands[0], right[:1])
    else:
        call.operands[1] = aligned(call.writer, call.row, call.operands[1], [left[-1], *right[1:]])
    extents, side = [*left[:-1], *right[1:]], int(len(left) < len(right))
    call.fill(1 - side, 0)
    writer, matrix, vector = call.writer, call.operands[side], call.operands[1 - side]
    window, result = writer.slices.get(matrix.id), call.row.node.outputs[0]
    is_alike = matrix.meta.dtype == vector.meta.dtype == result.meta.dtype
    is_by_vector = len(extents) == 1 and is_alike and result.meta.is_floating
    call.fill(side, 0)
    output = call.emit(extents)
    if is_by_vector and window and window.is_most_of_it and window.spans == window.shape:
        options = {"starts": tuple(window.starts), "spans": window.spans, "axis": 1 - side}
        writer.call(call.row, output, windows.whole_product, window.array, vector, **options)
        writer.instructions[-2:] = [Gamble(*writer.instructions[-2:])]
    return output


def _outer(call: _Padded) -> Symbol:
    extents = [*call.extents(0, 1), *call.extents(1, 1)]
    call.fill(0, 0)
    call.fill(1, 0)
    return call.emit(extents)


def _transpose(call: _Padded) -> Symbol:
    if len(call.operands) > 1:
        raise call.refusal()
    return call.emit(call.extents(0)[::-1])


def _flip(call: _Padded) -> Symbol:
    extents = call.extents(0)
    axes = call.axes(len(extents), "axis")
    return call.emit(
        [
            e._replace(offset=e.padded - e.offset - e.size) if axis in axes else e
            for axis, e in enumerate(extents)
        ]
    )


def _reshape(call: _Padded) -> Symbol:
    """Only where it adds or drops axes of size one."""
    own = (extent for extent in call.extents(0) if (extent.size != 1).any())
    one = call.writer.full(1)
    extents = [one if (size == 1).all() else next(own, one) for size in call.shapes.T]
    output = call.writer.padded(call.row.node.outputs[0], extents)
    return call.writer.call(
        call.row, output, windows.reshape, call.operands[0], shape=output.meta.shape
    )


def _filled(call: _Padded) -> Symbol:
    if call.row.node.settings.jax:
        raise call.refusal()
    return call.emit([Extent(0 * size, size, int(size.max())) for size in call.shapes.T])


_RULES: dict[str, Callable[[_Padded], Symbol] | None] = {
    **dict.fromkeys(("matmul", "dot", "inner", "vdot"), _contract),
    **dict.fromkeys(("T", "transpose"), _transpose),
    **dict.fromkeys(("zeros", "ones", "empty"), _filled),
    **dict.fromkeys(("reshape", "ravel", "flatten", "expand_dims"), _reshape),
    **dict.fromkeys(("getitem", "setitem", "imatmul"), None),
    "outer": _outer,
    "flip": _flip,
}
