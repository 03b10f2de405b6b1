"""Numbers that Python read from shapes. To a replay at the recorded sizes they are constants."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any, Literal

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.sizes import Axis, Computed, Formula, SizeGuard, in_order
from inspector.ir.source import Span

SIZE_ID = -(1 << 61)
# Past this, as in `while i < len(x)`, the sizes themselves are guarded.
_MOST_GUARDS_AT_ONE_PLACE = 64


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

    def _is_pinned(self, formula: Formula) -> bool:
        return _key(formula) in self._pinned


def _key(formula: Formula) -> Any:
    return (formula.symbol.id, formula.axis) if type(formula) is Axis else formula
