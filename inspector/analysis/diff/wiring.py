"""Whether two partners read the same values, and which inputs correspond."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.outline import Outline, descend, unnumbered
from inspector.analysis.diff.report import InputChange
from inspector.ir.nodes import Symbol
from inspector.ir.text import constant_text
from inspector.runtime.equality import same_value


class Wiring:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._old, self._new = alignment.old, alignment.new
        ours, theirs = (
            collections.Counter(map(unnumbered, o.inputs)) for o in (self._old, self._new)
        )
        self._renumbered = {family for family in ours if ours[family] != theirs[family]}
        self._inputs: dict[int, Symbol] = {}
        """For an input of the new program, the old one that was read in its place."""
        self._has_gaps = any(
            item.partner is None and item.computes
            for outline in (self._old, self._new)
            for item in descend(outline.items)
        )

    def is_rewired(self, old: Symbol, new: Symbol) -> bool:
        """Whether `new` is another value than `old`, and no added or removed statement is why."""
        old, new = self._old.origin(old), self._new.origin(new)
        if old.id < 0 and new.id < 0:
            return self._is_another_input(old, new)
        expected = self._alignment.to_new.get(old.id)
        if (old.id >= 0 and expected is None) or (
            new.id >= 0 and new.id not in self._alignment.to_old
        ):
            return False
        if expected is None or new.id < 0:
            return True
        if expected.id == new.id:
            return False
        # Among look-alikes, such as the updates of equal layers, it is open which one is new.
        a, b = self._new.makers[expected.id], self._new.makers[new.id]
        return not (self._has_gaps and a.keys[:2] == b.keys[:2] and _alike(expected, new))

    def _is_another_input(self, old: Symbol, new: Symbol) -> bool:
        family = unnumbered(new.name)
        is_kin = unnumbered(old.name) == family
        if old.name == new.name or (is_kin and family in self._renumbered):
            self._inputs.setdefault(new.id, old)
            return False
        if old.name in self._new.inputs or new.name in self._old.inputs:
            return True
        if new.id in self._inputs:
            return self._inputs[new.id].id != old.id
        self._inputs[new.id] = old
        sample = self._old.samples.get(old.id)
        return is_kin or sample is None or sample != self._new.samples.get(new.id)

    def input_pairs(self) -> Iterator[tuple[Symbol | None, Symbol | None]]:
        """By their use as far as it has been seen, and else by name."""
        taken = {symbol.id for symbol in self._inputs.values()}
        for name, new in self._new.inputs.items():
            namesake = self._old.inputs.get(name)
            old = self._inputs.get(new.id, None if namesake and namesake.id in taken else namesake)
            taken.update([old.id] if old else [])
            yield old, new
        yield from ((old, None) for old in self._old.inputs.values() if old.id not in taken)

    def input_changes(
        self, before: Mapping[int, Any] | None, after: Mapping[int, Any] | None
    ) -> Iterator[InputChange]:
        """Arrays are compared if their values are given, and Python numbers in any case."""
        for old, new in self.input_pairs():
            if old is None or new is None:
                own = old or new
                assert own is not None
                yield InputChange(own.name, "removed" if old else "added", own.meta.text)
            elif old.meta.text != new.meta.text:
                yield InputChange(new.name, "changed", f"{old.meta.text} → {new.meta.text}")
            else:
                a, b = _value(self._old, before, old), _value(self._new, after, new)
                if a is not None and b is not None and not same_value(a, b):
                    is_number = old.meta.dtype in ("int", "float", "bool", "complex")
                    is_shown = is_number and not old.meta.is_array
                    text = (
                        f"{constant_text(a)} → {constant_text(b)}" if is_shown else "other values"
                    )
                    yield InputChange(new.name, "changed", text)


def _alike(a: Symbol, b: Symbol) -> bool:
    return unnumbered(a.name) == unnumbered(b.name)


def _value(outline: Outline, values: Mapping[int, Any] | None, symbol: Symbol) -> Any:
    if values is not None:
        return values.get(symbol.id)
    return None if symbol.meta.is_array else outline.samples.get(symbol.id)
