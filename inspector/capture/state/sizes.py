"""Numbers that Python read from shapes. To a replay at the recorded sizes they are constants."""

from __future__ import annotations

import collections
import dataclasses
import operator
from typing import Any, Literal

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Operation, Symbol
from inspector.ir.sizes import Axis, Computed, Formula, SizeGuard, in_order
from inspector.ir.source import Span
from inspector.ir.tree import plain_form

SIZE_ID = -(1 << 61)
# Past this, as in `while i < len(x)`, the sizes themselves are guarded.
_MOST_GUARDS_AT_ONE_PLACE = 64
_EQUALS = Operation("eq", "operator", operator.eq)


@dataclasses.dataclass(slots=True, eq=False)
class SizeShadow(Symbol):
    """Its id counts as settled, so it never becomes an operand."""

    formula: Formula


def size_shadow(formula: Formula) -> SizeShadow:
    return SizeShadow(SIZE_ID, "", MetaInfo.of(formula.value), formula)


class Sizes:
    def __init__(self) -> None:
        self.are_followed = True
        """False within a saved call, whose Python runs again for other sizes."""
        self.read_unfollowed = False
        self.reads_ranks = False
        self.formulas: dict[int, Formula] = {}
        """For symbols that are computed from sizes, and from input numbers at most."""
        self.guards: list[SizeGuard] = []
        self.measured: dict[int, Symbol] = {}
        self._pinned: set[Any] = set()
        self._counts: collections.Counter[Span] = collections.Counter()

    def formula(self, symbol: Symbol | None) -> Formula | None:
        if symbol is None:
            return None
        return symbol.formula if type(symbol) is SizeShadow else self.formulas.get(symbol.id)

    def axis(self, symbol: Symbol, axis: int, value: int) -> Axis:
        self.measured[symbol.id] = symbol
        return Axis(value, symbol, axis)

    def guard(
        self, formula: Formula, span: Span, measure: Literal["value", "truth"] = "value"
    ) -> None:
        if not self.are_followed or self._is_pinned(formula):
            return
        self._counts[span] += 1
        if type(formula) is Computed and self._counts[span] > _MOST_GUARDS_AT_ONE_PLACE:
            for part in in_order(formula, self._is_pinned):
                self._pinned.add(_key(part))
                if type(part) is not Computed:
                    self.guards.append(SizeGuard(part, "value", span))
            return
        if measure == "value" and type(formula) is not Computed:
            self._pinned.add(_key(formula))
        self.guards.append(SizeGuard(formula, measure, span))

    def guard_shape(self, symbol: Symbol, span: Span) -> None:
        """Code without hooks may read any of its sizes."""
        for axis, size in enumerate(symbol.meta.shape if self.are_followed else ()):
            if size is not None:
                self.guard(self.axis(symbol, axis, size), span)

    def guard_same_shape(self, symbol: Symbol, other: Symbol | None, span: Span) -> None:
        """From here on `other` stands for it, as they were one array at the recorded sizes."""
        if other is None:
            self.guard_shape(symbol, span)
            return
        for axis, size in enumerate(symbol.meta.shape if self.are_followed else ()):
            if size is not None:
                pair = self.axis(symbol, axis, size), self.axis(other, axis, size)
                self.guard(Computed(True, _EQUALS, plain_form(2), pair), span, "truth")

    def guard_no_ones(self, symbol: Symbol, span: Span) -> None:
        for axis, size in enumerate(symbol.meta.shape if self.are_followed else ()):
            if size is not None:
                pair = self.axis(symbol, axis, size), 1
                self.guard(Computed(False, _EQUALS, plain_form(2), pair), span, "truth")

    def note_rank(self, symbol: Symbol | None) -> None:
        """An input keeps its rank, but what `squeeze` gives may not."""
        self.reads_ranks |= self.are_followed and symbol is not None and symbol.id >= 0

    def _is_pinned(self, formula: Formula) -> bool:
        return _key(formula) in self._pinned


def _key(formula: Formula) -> Any:
    return (formula.symbol.id, formula.axis) if type(formula) is Axis else formula
