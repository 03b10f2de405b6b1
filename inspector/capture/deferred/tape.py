"""The operations that wait for the device. Values are numbered: inputs from -1 down."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from inspector.capture.deferred import steps
from inspector.capture.deferred.steps import Step
from inspector.capture.deferred.windows import Cut, Window
from inspector.ir.meta import MetaInfo
from inspector.ir.source import Span

OPEN, NEXT, CLOSE = "open", "next", "close"

Entry: TypeAlias = tuple[Step, tuple[int, ...], int] | str
"""A step with its values and its count of numbers, or a mark of a loop."""


class Tape:
    def __init__(self, loops: Sequence[Span] = ()) -> None:
        """`loops` are running already."""
        self.entries: list[Entry] = []
        self.spans: list[Span] = []
        self.numbers: list[Any] = []
        self.metas: list[MetaInfo] = []
        self.inputs: list[Any] = []
        self.input_metas: list[MetaInfo] = []
        self.statements = 0
        self.work = 0
        """Elements read and written."""
        self.input_bytes = 0
        for span in loops:
            self.mark(OPEN, span)

    def meta(self, value: int) -> MetaInfo:
        return self.metas[value] if value >= 0 else self.input_metas[~value]

    def add_input(self, value: Any, meta: MetaInfo) -> int:
        self.inputs.append(value)
        self.input_metas.append(meta)
        return -len(self.inputs)

    def mark(self, kind: str, span: Span) -> None:
        """Iterations and loops without entries leave no mark."""
        last = self.entries[-1] if self.entries else None
        if kind is NEXT and (last is NEXT or last is OPEN):
            return
        if kind is CLOSE and last is OPEN:
            del self.entries[-1], self.spans[-1]
            return
        self.entries.append(kind)
        self.spans.append(span)

    def add(self, step: Step, values: tuple[int, ...], numbers: Sequence[Any], span: Span) -> int:
        """Returns the first of its values."""
        first = len(self.metas)
        self.entries.append((step, values, len(numbers)))
        self.spans.append(span)
        self.numbers += numbers
        for symbol in step.model.outputs:
            self.metas.append(symbol.meta)
        return first

    def rearrange(self, function: Any, value: int, span: Span, *settings: Any) -> int:
        return self.add(
            steps.rearranging(function, self.meta(value), *settings), (value,), (), span
        )

    def read(self, whole: int, window: Window, span: Span, holder: str = "ndarray") -> int:
        cut = window.cut
        value = self._to_grid(whole, cut, span)
        if cut.counts != cut.grid or (cut.is_subscript and cut.shape != cut.grid) or not cut.shape:
            step = steps.box(cut, self.meta(whole).dtype, holder)
            value = self.add(step, (value,), window.starts, span)
        return value if cut.is_subscript else self._to_view(value, cut, span)

    def write(self, whole: int, window: Window, value: int, span: Span) -> int:
        """Unless the cut is a subscript, `value` has the view's shape and dtype."""
        cut = window.cut
        if not cut.is_subscript:
            value = self._from_view(value, cut, span)
        step = steps.box(cut, self.meta(whole).dtype, "ndarray", self.meta(value))
        grid = self.add(step, (self._to_grid(whole, cut, span), value), window.starts, span)
        return self._from_grid(grid, self.meta(whole), cut, span)

    def write_number(self, whole: int, window: Window, number: Any, span: Span) -> int:
        cut, kind = window.cut, type(number)
        step = steps.box(cut, self.meta(whole).dtype, "ndarray", cast(Hashable, kind))
        grid = self.add(step, (self._to_grid(whole, cut, span),), (*window.starts, number), span)
        return self._from_grid(grid, self.meta(whole), cut, span)

    def _to_grid(self, whole: int, cut: Cut, span: Span) -> int:
        if cut.order is None:
            return whole
        return self.rearrange(np.reshape, self._transposed(whole, cut.order, span), span, cut.grid)

    def _from_grid(self, grid: int, whole: MetaInfo, cut: Cut, span: Span) -> int:
        if cut.order is None:
            return grid
        stored = self.rearrange(np.reshape, grid, span, tuple(whole.shape[a] for a in cut.order))
        return self._transposed(stored, _inverse(cut.order), span)

    def _to_view(self, value: int, cut: Cut, span: Span) -> int:
        if cut.flipped:
            value = self.rearrange(np.flip, value, span, cut.flipped)
        value = self._transposed(value, cut.permutation, span)
        if None in cut.axes:
            added = tuple(i for i, axis in enumerate(cut.axes) if axis is None)
            value = self.rearrange(np.expand_dims, value, span, added)
        return (
            self.rearrange(np.broadcast_to, value, span, cut.shape) if cut.is_broadcast else value
        )

    def _from_view(self, value: int, cut: Cut, span: Span) -> int:
        if None in cut.axes:
            added = tuple(i for i, axis in enumerate(cut.axes) if axis is None)
            value = self.rearrange(np.squeeze, value, span, added)
        value = self._transposed(value, _inverse(cut.permutation), span)
        return self.rearrange(np.flip, value, span, cut.flipped) if cut.flipped else value

    def _transposed(self, value: int, order: tuple[int, ...], span: Span) -> int:
        is_same = all(map(operator.eq, order, range(len(order))))
        return value if is_same else self.rearrange(np.transpose, value, span, order)


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
