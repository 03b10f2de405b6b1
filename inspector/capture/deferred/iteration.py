"""Iterators read arrays, and run code, each time that Python asks them for an item."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.capture.deferred import reach
from inspector.capture.observe.iteration import Iteration
from inspector.capture.rewrite.sites import Pattern
from inspector.capture.rewrite.syntax import star_position
from inspector.capture.state.provenance import Operand
from inspector.ir.source import Span

if TYPE_CHECKING:
    from inspector.capture.deferred.observer import DeferringObserver


class FillingIteration(Iteration):
    _observer: DeferringObserver

    def iterable(self, operand: Operand, span: Span) -> Any:
        observer, value = self._observer, operand.value
        arrays = reach.read_by_iterating(value)
        if arrays is None:
            observer.settle(span)
        iterable = super().iterable(operand, span)
        kind = type(value)
        is_iterable = hasattr(kind, "__iter__") or hasattr(kind, "__getitem__")
        if not is_iterable or (isinstance(value, (np.ndarray, np.generic)) and not value.ndim):
            # Python is about to raise.
            return iterable
        if arrays == [] and iterable is value:
            return iterable
        return (
            self._unknown(iterable, span) if arrays is None else self._over(arrays, iterable, span)
        )

    def _over(self, arrays: list[Any], iterable: Any, span: Span) -> Iterator[Any]:
        observer = self._observer

        def before() -> None:
            if arrays and not observer.gate.store.is_idle:
                observer.interrupts.held(observer.gate.read, arrays, span)

        return reach.Watched(operator.itemgetter(1), _paced(before, iterable))

    def _unknown(self, iterable: Any, span: Span) -> Iterator[Any]:
        observer = self._observer

        def before() -> None:
            observer.settle(span)
            observer.unknown_iterators += 1

        def after(pair: tuple[Any, Any]) -> Any:
            observer.unknown_iterators -= 1
            return pair[1]

        def ending() -> Iterator[Any]:
            observer.unknown_iterators -= 1
            yield from ()

        return reach.Watched(after, itertools.chain(_paced(before, iterable), ending()))

    def unpack(
        self, operand: Operand, pattern: Pattern, bound: dict[str, Operand], span: Span
    ) -> Any:
        parts = pattern if isinstance(pattern, tuple) else ()
        if any(isinstance(part, tuple) for part in parts) and star_position(parts) is not None:
            # Python takes the inner parts apart unseen.
            self._observer.settle(span)
        return super().unpack(operand, pattern, bound, span)


def _paced(before: Any, iterable: Any) -> Iterator[tuple[Any, Any]]:
    """No frame of ours is on the stack while an item is made."""
    return zip(iter(before, True), itertools.chain.from_iterable((iterable,)), strict=False)
