"""Follow values that Python takes out of arrays and iterators by itself."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.capture.rewrite.sites import Pattern, Site
from inspector.capture.rewrite.syntax import star_position
from inspector.capture.state.provenance import Operand
from inspector.ir import tree as trees
from inspector.ir.meta import is_ndarray
from inspector.ir.source import Span

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer


class Iteration:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._provenance = observer.provenance

    def iterable(self, operand: Operand, span: Span) -> Any:
        """What to iterate over in the value's place: for an array, its rows as statements."""
        provenance, value = self._provenance, operand.value
        if provenance.is_array(value):
            if not value.shape:
                return value
            if provenance.measure(operand, span) and (symbol := provenance.symbol(operand, span)):
                provenance.graph.check("length", symbol, len(value), span)
            elif symbol := provenance.peek(operand):
                sizes = provenance.graph.sizes
                sizes.guard(sizes.axis(symbol, 0, value.shape[0]), span)
            return self._rows(operand, value, span)
        if (place := _place_in_array(value)) is not None:
            return self._rows(Operand(place[0]), value, span)
        flat = vars(value)["iter"] if type(value) is np.ndenumerate else value
        symbol = provenance.peek(Operand(flat.base)) if type(flat) is np.flatiter else None
        if symbol and not provenance.measure(Operand(flat.base), span):
            provenance.graph.sizes.guard_shape(symbol, span)
            return self._elements(flat, value, span)
        if operand.shadow is not None or value in provenance.tracked:
            provenance.steer(operand, span)
        provenance.open_up(value, span)
        provenance.note_order(value)
        return value

    def has_rows(self, value: Any) -> bool:
        return self._provenance.is_array(value) or _place_in_array(value) is not None

    def _rows(self, array: Operand, rows: Any, span: Span) -> Iterator[Any]:
        observer = self._observer
        for count, row in enumerate(rows):
            # Something else may take from the same iterator in between.
            place = _place_in_array(rows)
            index = place[1] - 1 if place else count
            if observer.is_active:
                observer.guarded(self._record_row, None, array, index, row, span)
            yield row

    def _elements(self, flat: Any, items: Any, span: Span) -> Iterator[Any]:
        """`items` is `a.flat` itself, or an `ndenumerate` around it."""
        observer, array = self._observer, Operand(flat.base)
        for item in items:
            if observer.is_active:
                index = tuple(map(int, np.unravel_index(flat.index - 1, flat.base.shape)))
                element = item if items is flat else item[1]
                observer.guarded(self._record_row, None, array, index, element, span)
            yield item

    def _record_row(self, array: Operand, index: Any, row: Any, span: Span) -> None:
        pending = self._observer.operator(span, "getitem", [array, Operand(index)], span)
        self._observer.hand_over(Operand(row, pending.finish(row) if pending else None), span)

    def each(self, iterable: Any, function: Callable[[Any], Any]) -> Iterator[Any]:
        """Pass each item through a hook. No frame of ours is on the stack while it is made."""
        observer = self._observer

        def hook(item: Any) -> Any:
            return observer.guarded(function, item, item) if observer.is_active else item

        return map(hook, itertools.chain.from_iterable((iterable,)))

    def each_until_bypassed(
        self, iterable: Any, function: Callable[[Any], Any], loop: Site | None
    ) -> Iterator[Any]:
        """Like `each`, but once the loop runs without hooks its items come straight through."""
        if loop is None:
            return self.each(iterable, function)
        bypass, items = self._observer.bypass, itertools.chain.from_iterable((iterable,))
        rounds = iter(lambda: bypass.site is loop, True)
        watched = map(operator.itemgetter(1), zip(rounds, items, strict=False))
        # A chain that has ended does not ask its source again.
        return itertools.chain(self.each(watched, function), items)

    def noting(
        self, iterable: Any, note: Callable[[Any], None], finish: Callable[[], None] | None = None
    ) -> Iterator[Any]:
        """Show each item to `note`, and call `finish` after the last."""
        observer = self._observer

        def ending() -> Iterator[Any]:
            if finish is not None and observer.is_active:
                observer.guarded(finish, None)
            yield from ()

        def noted(item: Any) -> Any:
            note(item)
            return item

        return itertools.chain(self.each(iterable, noted), ending())

    def collecting(self, iterable: Any, span: Span) -> tuple[list[Any], Iterator[Any]]:
        """A list that fills with the items as they are taken from the iterator beside it."""
        items: list[Any] = []

        def note(item: Any) -> None:
            symbol = self._provenance.symbol(Operand(item), span)
            if symbol is not None and symbol.meta.is_array:
                # Its meta holds its place, so that the array itself can be freed.
                item = symbol.meta
                self._provenance.remember(items, len(items), Operand(item, symbol))
            items.append(item)

        return items, self.noting(iterable, note)

    def unpack(
        self, operand: Operand, pattern: Pattern, bound: dict[str, Operand], span: Span
    ) -> Any:
        """Note which shadow goes to which name. Returns what to assign in the value's place."""
        provenance, value = self._provenance, operand.value
        if isinstance(pattern, str):
            bound[pattern] = operand
            return value
        if pattern is None:
            provenance.drop_shadow(operand, span)
            return value
        if (star := star_position(pattern)) is not None:
            if self._unpack_starred(operand, pattern, star, bound):
                return value
            pattern = ()
        is_sequence = isinstance(value, (tuple, list)) and value not in provenance.tracked
        level = trees.open_level(value) if is_sequence and operand.shadow is None else None
        if level is None or len(level.values) != len(pattern):
            iterable = self.iterable(operand, span)
            is_nested = any(isinstance(part, tuple) for part in pattern) or not pattern
            if not (is_nested and hasattr(type(iterable), "__next__")):
                return iterable
            patterns = itertools.chain(pattern, itertools.repeat(None))
            return self.each(
                iterable, lambda item: self.unpack_unbound(Operand(item), next(patterns), span)
            )
        parts = [
            self.unpack(provenance.operand(trees.Leaf(part, value, key)), inner, bound, span)
            for key, part, inner in zip(level.keys, level.values, pattern, strict=True)
        ]
        return (
            value
            if all(new is old for new, old in zip(parts, level.values, strict=True))
            else parts
        )

    def unpack_unbound(self, operand: Operand, pattern: Pattern, span: Span) -> Any:
        """Where the names have no shadows, so that those of the parts are lost."""
        if isinstance(pattern, tuple):
            self._provenance.escape(operand, span)
        return self.unpack(operand, pattern, {}, span)

    def _unpack_starred(
        self, operand: Operand, pattern: tuple[Pattern, ...], star: int, bound: dict[str, Operand]
    ) -> bool:
        """For `*lead, last = shape`. Under `*lead`, `bound` gets the operands of its items."""
        provenance = self._provenance
        items = provenance.items(operand) if provenance.holds_shadows(operand.value) else None
        names = [part for part in pattern if isinstance(part, str) and part != "*"]
        if items is None or len(names) < len(pattern) or len(items) < len(names) - 1:
            return False
        stop = len(items) - (len(names) - star - 1)
        bound.update(
            zip(names, [*items[:star], Operand(items[star:stop]), *items[stop:]], strict=True)
        )
        return True


_SEQUENCE_ITERATOR = type(iter(np.empty(0)))


def _place_in_array(value: Any) -> tuple[Any, int] | None:
    """For what `iter` gives for a NumPy array, that array and the index of the next row."""
    state: Any = value.__reduce__() if type(value) is _SEQUENCE_ITERATOR else ()
    return (state[1][0], state[2]) if len(state) == 3 and is_ndarray(state[1][0]) else None
