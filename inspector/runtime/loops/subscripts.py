"""Subscripts whose bounds move with a loop: a window of fixed size, at a start that varies."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.nodes import Node, Symbol
from inspector.ir.tree import build
from inspector.runtime.loops import padding, windows
from inspector.runtime.loops.writer import Extent, Window, Writer, refusal
from inspector.runtime.planning.tables import Row, Table

_NUMPY_RULES = ("ndarray.getitem", "ndarray.setitem")


@dataclasses.dataclass(frozen=True)
class _Cell:
    """An operand, by its position."""

    position: int


class _Axis(NamedTuple):
    start: Table
    span: int
    step: int
    extent: Extent
    """Of what it selects."""


def plan(writer: Writer, row: Row, operands: Sequence[Any]) -> Subscript | None:
    """None if it is no subscript, or if its own rule does as well."""
    node = row.node
    name, rule = node.operation.name, node.operation.rule
    is_jax = rule == "jax" and (name == "getitem" or name.startswith("at."))
    symbols = [*node.symbols(), *node.outputs]
    if not (is_jax or rule in _NUMPY_RULES):
        return None
    # A window needs numbers, and a size may be symbolic or depend on the data.
    if any(type(size) is not int for symbol in symbols for size in symbol.meta.shape):
        return None
    args, _ = build(node.form, map(_Cell, range(len(operands))))
    parts = list(args[1]) if type(args[1]) is tuple else [args[1]]
    cells = [cell for part in parts for cell in _cells(part)]
    is_plain = type(operands[0]) is Symbol and all(
        _is_position(operands[c.position]) for c in cells
    )
    if not is_plain or args[0] != _Cell(0):
        return None
    if any(type(o := operands[c.position]) is Symbol and o.id in writer.extents for c in cells):
        return None
    subscript = Subscript(writer, row, operands, parts)
    moves = any(row.operands[position] is not None for position in subscript.consumed)
    is_padded = any(type(o) is Symbol and o.id in writer.extents for o in operands)
    return subscript if moves or is_padded or (subscript.is_basic and not is_jax) else None


def _cells(part: Any) -> list[_Cell]:
    if type(part) is slice:
        return [part.start, part.stop, part.step]
    return [part] if type(part) is _Cell else [cell for inner in part for cell in _cells(inner)]


def _is_position(operand: Any) -> bool:
    """As against a mask, which may span several axes."""
    if type(operand) is Symbol:
        return operand.meta.dtype == "int" or getattr(operand.meta.dtype, "kind", "") in ("i", "u")
    return type(operand) is int or operand is None or operand is Ellipsis


class Subscript:
    def __init__(self, writer: Writer, row: Row, operands: Sequence[Any], parts: list[Any]) -> None:
        self._writer, self._row, self._operands = writer, row, operands
        self.consumed: dict[int, Any] = {}
        """The operands that the window takes care of, and what they are within it."""
        self.is_basic = True
        self._axes: list[_Axis] = []
        self._extents: list[Extent] = []
        source = writer.extents_of(operands[0])
        constants = [operands[p.position] if type(p) is _Cell else p for p in parts]
        unnamed = len(source) - sum(c is not None and c is not Ellipsis for c in constants)
        for part, constant in zip(parts, constants, strict=True):
            if constant is None:
                self._extents.append(writer.full(1))
            elif constant is Ellipsis:
                self._whole(source[len(self._axes) :][:unnamed])
            else:
                self._add(part, constant, source[len(self._axes)])
        self._whole(source[len(self._axes) :])

    def _whole(self, extents: Sequence[Extent]) -> None:
        self._axes += [_Axis(0 * extent.size, extent.padded, 1, extent) for extent in extents]
        self._extents += extents

    def _add(self, part: Any, constant: Any, source: Extent) -> None:
        is_slice = type(part) is slice
        if is_slice and not any(type(self._operands[c.position]) is Symbol for c in _cells(part)):
            self._axes.append(self._slice(part, source))
            self._extents.append(self._axes[-1].extent)
            return
        if type(constant) is int:
            index = self._integers(part)
            if ((-source.size <= index) & (index < source.size)).all():
                start = np.where(index < 0, index + source.size, index) + source.offset
                self._axes.append(_Axis(start, 1, 1, self._writer.full(1)))
                self.consumed[part.position] = 0
                return
        self.is_basic = False
        self._whole([source])

    def _integers(self, cell: _Cell) -> Table:
        if self._row.operands[cell.position] is None:
            bound = max(min(self._operands[cell.position], 2**62), -(2**62))
            return np.full(len(self._row.which), bound)
        return self._row.constants(cell.position).astype(np.int64)

    def _slice(self, part: slice, source: Extent) -> _Axis:
        if self._row.operands[part.step.position] is not None:
            raise refusal(self._row, "has another step in each iteration")
        step = self._operands[part.step.position] or 1
        low, high = (0 * source.size, source.size) if step > 0 else (-1, source.size - 1)

        def bound(cell: _Cell, default: Any) -> Any:
            self.consumed[cell.position] = None
            if self._operands[cell.position] is None:
                return default + 0 * source.size
            given = self._integers(cell)
            return np.clip(np.where(given < 0, given + source.size, given), low, high)

        start = bound(part.start, low if step > 0 else high)
        stop = bound(part.stop, high if step > 0 else low)
        size, stride = np.maximum(-((start - stop) // step), 0), abs(step)
        first = np.minimum(start, start + (size - 1) * step) if step < 0 else start
        first, padded = np.maximum(first, 0) + source.offset, int(size.max())
        if not padded:
            return _Axis(0 * size, 0, 1, Extent(size, size, 0))
        span = (padded - 1) * stride + 1
        # The window ends no later than any slice does, so that one which shrinks stands still.
        end = (first + (size - 1) * stride + 1)[size > 0].max()
        first = np.where(size > 0, first, np.minimum(first, end))
        offset = np.clip(-((end - first - span) // stride), 0, first // stride)
        begin = first - offset * stride
        if ((begin + span > source.padded) & (size > 0)).any():
            raise refusal(self._row, "takes a strided slice whose size changes")
        begin = np.minimum(begin, source.padded - span)
        offset = offset if step > 0 else padded - offset - size
        return _Axis(begin, span, step, Extent(offset, size, padded))

    def write(self, operands: Sequence[Any]) -> Symbol:
        node = self._row.node
        window = Window(
            operands[0],
            [self._writer.number(axis.start) for axis in self._axes],
            tuple(axis.span for axis in self._axes),
            tuple(axis.step for axis in self._axes),
            tuple(extent.padded for extent in self._extents),
        )
        if self.is_basic and node.operation.name == "getitem":
            return self._read(window, node.outputs[0])
        if self.is_basic and _stores_plainly(node):
            return self._store(window, operands[-1])
        return self._within_window(operands, window.starts, window.spans)

    def _read(self, window: Window, like: Symbol) -> Symbol:
        output = self._writer.padded(like, self._extents)
        self._writer.slices[output.id] = window
        operands = window.array, *window.starts
        return self._writer.call(
            self._row, output, windows.read_slice, *operands, **window.geometry
        )

    def _store(self, window: Window, given: Any) -> Symbol:
        writer, row, array = self._writer, self._row, window.array
        is_symbol, earlier = type(given) is Symbol, writer.stores.get(array.id)
        if is_symbol and earlier and earlier[0] is given and earlier[1][1:] == window[1:]:
            # `a[i] += b` stores through the view, and then again by the subscript.
            return array
        value = padding.aligned(writer, row, given, self._extents)
        if not all(extent.is_full for extent in self._extents):
            before = self._read(window, array)
            value = padding.masked(writer, row, value, before, like=before)
            if window.is_little_of_it and value.meta.dtype.kind == "f":
                # Fused with the write, its reads would make XLA copy the whole array.
                writer.unfused.add(value.id)
        output = writer.padded(row.node.outputs[0], writer.extents_of(array))
        writer.stores[output.id] = given, window
        behind = writer.slices_behind(given) if is_symbol and window.is_most_of_it else ()
        # XLA cannot write in place what it still has to read, and its own way out is slow.
        is_stencil = any(read.array is array and read != window for read in behind)
        if is_stencil and array.id not in writer.extents and (spare := writer.spare(array)):
            operands = spare, array, *window.starts
            array = writer.register_like(array)
            writer.call(row, array, windows.copy_border, *operands, spans=window.spans)
        operands = array, value, *window.starts
        return writer.call(row, output, windows.write_slice, *operands, **window.geometry)

    def _within_window(self, operands: Sequence[Any], starts: list[Any], spans: Any) -> Symbol:
        writer, row, array = self._writer, self._row, operands[0]
        is_padded = any(type(o) is Symbol and o.id in writer.extents for o in operands)
        if is_padded or not all(axis.extent.is_full for axis in self._axes):
            raise refusal(row, "takes a slice whose size changes")
        window = writer.register_like(array, spans)
        writer.call(row, window, windows.read_window, array, *starts, spans=spans)
        inner = [self.consumed.get(position, o) for position, o in enumerate(operands)]
        output = writer.register_like(row.node.outputs[0])
        if row.node.operation.name in ("getitem", "at.get"):
            writer.emit(row, [window, *inner[1:]], [output])
            return output
        changed = writer.register_like(output, spans)
        writer.emit(row, [window, *inner[1:]], [changed])
        return writer.call(row, output, windows.write_window, array, changed, *starts)


def _stores_plainly(node: Node) -> bool:
    """Whether it writes one operand, which `astype` converts as NumPy's store does."""
    if node.operation.rule != "ndarray.setitem":
        return False
    args, _ = build(node.form, iter(node.operands))
    value, dtype = args[2], node.outputs[0].meta.dtype
    if type(value) is not Symbol:
        # It was in range when it was recorded.
        return type(value) in (bool, float, complex) or (type(value) is int and abs(value) < 2**63)
    given = value.meta.dtype
    return bool(given == dtype or (dtype.kind in "fc" and np.can_cast(given, dtype, "same_kind")))
