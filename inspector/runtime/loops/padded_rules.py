"""How each kind of operation runs on padded arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from inspector.ir.nodes import Symbol
from inspector.runtime.loops import windows
from inspector.runtime.loops.padding import Padded, aligned, bounds_of
from inspector.runtime.loops.writer import Extent, Writer
from inspector.runtime.planning.tables import Row

_BY_ELEMENT = "where clip astype copy array asarray conj real imag round abs zeros_like ones_like"
_SHAPED_BY_RESULT = ("zeros", "ones", "empty", "reshape", "ravel", "flatten", "expand_dims")
_NEUTRAL: dict[str, Any] = {
    **dict.fromkeys(("sum", "mean", "norm", "any", "count_nonzero", "cumsum"), 0),
    **dict.fromkeys(("prod", "all", "cumprod"), 1),
    **dict.fromkeys(("max", "amax", "argmax"), -math.inf),
    **dict.fromkeys(("min", "amin", "argmin"), math.inf),
}


def ignored(row: Row) -> Collection[int]:
    """The operands that only tell the result's shape."""
    is_shaped = (
        row.node.operation.last_name in (*_SHAPED_BY_RESULT, "arange") and not row.node.settings.jax
    )
    return range(len(row.node.operands)) if is_shaped else ()


def write(writer: Writer, row: Row, operands: Sequence[Any]) -> Symbol:
    node, name = row.node, row.node.operation.last_name
    is_constant = node.operation.rule == "numpy.constant" and name != "arange"
    is_library = not is_constant and node.kind in ("api", "method")
    ufunc = getattr(np, name, None)
    is_ufunc = type(ufunc) is np.ufunc and ufunc.signature is None
    if name in _NEUTRAL:
        rule: Callable[[Padded], Symbol] | None = _reduce
    elif name in _RULES:
        rule = _RULES[name]
    elif is_ufunc or node.operation.style == "operator" or name in _BY_ELEMENT.split():
        rule = _by_element
    else:
        rule = None
    padded = Padded(writer, row, operands)
    is_sized = any(symbol.meta.is_sized_by_data for symbol in (*node.symbols(), *node.outputs))
    is_flat = padded.is_flat or rule is _by_positions
    if rule is None or not is_library or is_sized or len(node.outputs) != 1 or not is_flat:
        raise padded.refusal()
    output = rule(padded)
    sizes = [extent.size for extent in writer.extents_of(output)]
    if not np.array_equal(np.reshape(sizes, (-1, len(row.which))).T, padded.shapes):
        raise padded.refusal()
    return output


def _by_element(call: Padded) -> Symbol:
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


def _reduce(call: Padded) -> Symbol:
    name, extents, writer = call.row.node.operation.last_name, call.extents(0), call.writer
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


def _spread(call: Padded) -> Symbol:
    extents, array, ddof = call.extents(0), call.operands[0], call.kwargs.get("ddof", 0)
    over = call.axes(len(extents), "axis", "ddof")
    cut = [axis for axis, extent in enumerate(extents) if not extent.is_full]
    if array.meta.dtype.kind != "f" or type(ddof) is not int or not set(cut) <= set(over):
        raise call.refusal()
    bounds = [bound for axis in cut for bound in bounds_of(call.writer, extents[axis])]
    output = call.writer.register_like(call.row.node.outputs[0])
    options = {
        "axes": (*cut,),
        "over": (*over,),
        "ddof": ddof,
        "root": call.row.node.operation.last_name == "std",
    }
    return call.writer.call(call.row, output, windows.spread, array, *bounds, **options)


def _einsum(call: Padded) -> Symbol:
    spec = call.args[0].replace(" ", "") if type(call.args[0]) is str else ""
    terms, arrow, result = spec.partition("->")
    if not arrow or "." in spec:
        raise call.refusal()
    by_letter: dict[str, Extent] = {}
    for position, term in enumerate(terms.split(","), 1):
        for letter, extent in zip(term, call.extents(position), strict=True):
            by_letter.setdefault(letter, extent)
        wanted = [by_letter[letter] for letter in term]
        call.operands[position] = aligned(call.writer, call.row, call.operands[position], wanted)
        call.fill(position, 0)
        if any(a.padded != b.padded for a, b in zip(call.extents(position), wanted, strict=True)):
            raise call.refusal()
    return call.emit([by_letter[letter] for letter in result])


def _arange(call: Padded) -> Symbol:
    row, writer, (size,) = call.row, call.writer, call.shapes.T
    if call.kwargs or row.node.settings.jax or any(type(arg) is not int for arg in call.args):
        raise call.refusal()
    given = [writer.number(row.constants(p).astype(np.int64)) for p in range(len(call.args))]
    start, step = (0 if len(given) == 1 else given[0]), (given[2] if len(given) == 3 else 1)
    output = writer.padded(row.node.outputs[0], [Extent(0 * size, size, int(size.max()))])
    return writer.call(row, output, windows.count_from, start, step, size=output.meta.shape[0])


def _by_positions(call: Padded) -> Symbol:
    """A subscript by vectors of positions, such as a diagonal. Its ends repeat in the padding."""
    writer, array, index = call.writer, call.operands[0], call.args[1]
    parts = index if type(index) is tuple else (index,)
    vectors = {p: o for p, o in enumerate(call.operands) if type(o) is Symbol and o.meta.shape}
    del vectors[0]
    is_simple = len(parts) == len(array.meta.shape) == len(call.operands) - len(call.args) + 1
    if not is_simple or array.id in writer.extents or not vectors or call.row.node.settings.jax:
        raise call.refusal()
    (extent,) = call.extents(min(vectors), 1)
    is_positions = (type(p) is int or (type(p) is Symbol and p.meta.dtype != bool) for p in parts)
    if not (all(is_positions) and extent.size.all()):
        raise call.refusal()
    for position, vector in vectors.items():
        if call.extents(position, 1)[0].padded > 1:
            moved, bounds = aligned(writer, call.row, vector, [extent]), bounds_of(writer, extent)
            call.operands[position] = extended = writer.padded(vector, [extent])
            writer.call(call.row, extended, windows.extend, moved, *bounds)
    return call.emit(writer.extents_of(array) if call.row.node.writes else [extent])


def _contract(call: Padded) -> Symbol:
    ranks = (1,) if call.row.node.operation.last_name in ("inner", "vdot") else (1, 2)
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
        writer.gambles[output.id] = writer.instructions.pop()
    return output


def _outer(call: Padded) -> Symbol:
    extents = [*call.extents(0, 1), *call.extents(1, 1)]
    call.fill(0, 0)
    call.fill(1, 0)
    return call.emit(extents)


def _transpose(call: Padded) -> Symbol:
    if len(call.operands) > 1:
        raise call.refusal()
    return call.emit(call.extents(0)[::-1])


def _flip(call: Padded) -> Symbol:
    extents = call.extents(0)
    axes = call.axes(len(extents), "axis")
    return call.emit(
        [
            e._replace(offset=e.padded - e.offset - e.size) if axis in axes else e
            for axis, e in enumerate(extents)
        ]
    )


def _reshape(call: Padded) -> Symbol:
    """Only where it adds or drops axes of size one."""
    own = (extent for extent in call.extents(0) if (extent.size != 1).any())
    one = call.writer.full(1)
    extents = [one if (size == 1).all() else next(own, one) for size in call.shapes.T]
    output = call.writer.padded(call.row.node.outputs[0], extents)
    return call.writer.call(
        call.row, output, windows.reshape, call.operands[0], shape=output.meta.shape
    )


def _filled(call: Padded) -> Symbol:
    if call.row.node.settings.jax:
        raise call.refusal()
    return call.emit([Extent(0 * size, size, int(size.max())) for size in call.shapes.T])


_RULES: dict[str, Callable[[Padded], Symbol] | None] = {
    **dict.fromkeys(("matmul", "dot", "inner", "vdot"), _contract),
    **dict.fromkeys(("T", "transpose"), _transpose),
    **dict.fromkeys(("zeros", "ones", "empty"), _filled),
    **dict.fromkeys(("reshape", "ravel", "flatten", "expand_dims"), _reshape),
    **dict.fromkeys(("getitem", "setitem"), _by_positions),
    **dict.fromkeys(("std", "var"), _spread),
    "imatmul": None,
    "einsum": _einsum,
    "arange": _arange,
    "outer": _outer,
    "flip": _flip,
}
