"""Whether two partners read the same values, and which inputs correspond."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from inspector.analysis.diff import sequences
from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.outline import Outline, descend, unnumbered
from inspector.analysis.diff.report import InputChange
from inspector.ir.nodes import Symbol
from inspector.ir.text import constant_text
from inspector.runtime.binding.equality import same_value


class Wiring:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._old, self._new = alignment.old, alignment.new
        self._inputs: dict[int, Symbol] = {}
        """For an input of the new program, the old one that was read in its place."""
        everything = descend([*self._old.items, *self._new.items])
        alone = [item for item in everything if item.partner is None and item.role == "leaf"]
        self.has_gaps = bool(alone)
        """Whether any statement was added or removed."""
        read = {unnumbered(s.name) for item in alone for s in item.reads if s.id < 0}
        self._renumbered = read & resized_families(self._old.inputs, self._new.inputs)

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
        return not (self.has_gaps and a.keys[:2] == b.keys[:2] and _alike(expected, new))

    def _is_another_input(self, old: Symbol, new: Symbol) -> bool:
        family = unnumbered(new.name)
        is_kin = unnumbered(old.name) == family
        if old.name == new.name or (is_kin and family in self._renumbered):
            self._inputs.setdefault(new.id, old)
            return False
        if old.name in self._new.inputs or new.name in self._old.inputs:
            return True
        if self._inputs.setdefault(new.id, old).id != old.id:
            return True
        sample = self._old.samples.get(old.id)
        return is_kin or sample is None or sample != self._new.samples.get(new.id)

    def input_pairs(self) -> Iterator[tuple[Symbol | None, Symbol | None]]:
        """By their use as far as it has been seen, and else by name and type."""
        found = dict(self._inputs)
        taken = {symbol.id for symbol in found.values()}
        families: dict[str, tuple[list[Symbol], list[Symbol]]] = {}
        for side, (outline, known) in enumerate(((self._old, taken), (self._new, found))):
            for name, symbol in outline.inputs.items():
                if symbol.id not in known:
                    families.setdefault(unnumbered(name), ([], []))[side].append(symbol)
        for ours, theirs in families.values():
            keys = ([(hash(s.meta.text), hash(s.name)) for s in own] for own in (ours, theirs))
            weights = (1, 2) if len(ours) == len(theirs) else (2, 1)
            pairs = sequences.align(next(keys), next(keys), weights, 2)
            found.update((theirs[j].id, ours[i]) for i, j in pairs)
        taken = {symbol.id for symbol in found.values()}
        yield from ((found.get(new.id), new) for new in self._new.inputs.values())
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


def resized_families(old: Iterable[str], new: Iterable[str]) -> set[str]:
    """Of the names that differ only in their numbers, those of which one side has more."""
    ours, theirs = (collections.Counter(map(unnumbered, names)) for names in (old, new))
    return {family for family in ours if ours[family] != theirs[family]}


def _alike(a: Symbol, b: Symbol) -> bool:
    return unnumbered(a.name) == unnumbered(b.name)


def _value(outline: Outline, values: Mapping[int, Any] | None, symbol: Symbol) -> Any:
    if values is not None:
        return values.get(symbol.id)
    return None if symbol.meta.is_array else outline.samples.get(symbol.id)
