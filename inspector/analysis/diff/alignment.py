"""Give each item of one outline its partner in the other, where it has one."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Sequence

from inspector.analysis.diff import sequences
from inspector.analysis.diff.outline import (
    GATES,
    WEIGHTS,
    Item,
    Outline,
    constants_key,
    descend,
    operation_of,
    unnumbered,
)
from inspector.analysis.diff.sequences import Keys
from inspector.ir.nodes import Symbol
from inspector.runtime.progress import Work

_WEIGHTS = (*WEIGHTS, 12)
"""The last is that of a backward statement's forward one."""


class Alignment:
    """Siblings pair with siblings. What is left is opened, and last found by what it reads."""

    def __init__(self, old: Outline, new: Outline, work: Work) -> None:
        self.old, self.new = old, new
        self.to_new: dict[int, Symbol] = {}
        self.to_old: dict[int, Symbol] = {}
        """The partners of the symbols that statements define."""
        self._work = work
        self._siblings(old.items, new.items)
        self._moved()

    def _siblings(self, old: Sequence[Item], new: Sequence[Item]) -> None:
        pairs = sequences.align(
            [self._keys(item, is_new=False) for item in old],
            [self._keys(item, is_new=True) for item in new],
            _WEIGHTS,
            GATES,
        )
        top = left = 0
        for i, j in (*pairs, (len(old), len(new))):
            if top < i and left < j:
                self._regrouped(old[top:i], new[left:j])
            if i < len(old):
                self._pair(old[i], new[j])
            top, left = i + 1, j + 1

    def _regrouped(self, old: Sequence[Item], new: Sequence[Item]) -> None:
        """Code may have gone into a function, a loop or a transform, or come out of one."""
        depths = [max(map(_depth, items)) for items in (old, new)]
        if deepest := max(depths):
            sides = zip((old, new), depths, strict=True)
            self._siblings(*(_opened(items) if own == deepest else items for items, own in sides))

    def _keys(self, item: Item, *, is_new: bool) -> Keys:
        if not item.node.backward:
            return (*item.keys, 0)
        for inner in descend([item]):
            link = inner.node.operands[-1] if inner.computes and inner.node.operands else None
            if type(link) is Symbol and link.id in (self.to_old if is_new else self.to_new):
                return (*item.keys, self.to_old[link.id].id if is_new else link.id)
        return (*item.keys, -2 - is_new)

    def _pair(self, old: Item, new: Item) -> None:
        old.partner, new.partner = new, old
        if old.role == "leaf":
            self._work.advance()
        if old.role != "iteration":
            for ours, theirs in _symbol_pairs(old.node.outputs, new.node.outputs):
                self.to_new[ours.id], self.to_old[theirs.id] = theirs, ours
        if old.children and new.children:
            self._siblings(old.children, new.children)

    def _moved(self) -> None:
        """Independent statements may run in another order."""
        waiting: dict[Hashable, collections.deque[Item]] = {}
        for item in descend(self.old.items):
            if item.computes and item.partner is None:
                reads = tuple(s.name if s.id < 0 else s.id for s in item.reads)
                waiting.setdefault(_signature(item, reads), collections.deque()).append(item)
        for item in descend(self.new.items) if waiting else ():
            if item.computes and item.partner is None:
                known = [s if s.id < 0 else self.to_old.get(s.id) for s in item.reads]
                key = _signature(item, tuple(s and (s.name if s.id < 0 else s.id) for s in known))
                if (twins := waiting.get(key)) and _is_free(twins[0]) and _is_free(item):
                    self._pair(twins.popleft(), item)


def _signature(item: Item, reads: tuple[Hashable, ...]) -> Hashable:
    node = item.node
    link = node.span.text if node.backward else None
    return operation_of(node), constants_key(node), reads, link


def _is_free(item: Item) -> bool:
    return all(inner.partner is None for inner in descend([item]))


def _depth(item: Item) -> int:
    """How many times it can be opened. A layer stays whole: it is replaced, and not regrouped."""
    if item.role == "layer" or not item.children:
        return 0
    return 1 + max(map(_depth, item.children))


def _opened(items: Sequence[Item]) -> list[Item]:
    depths = list(map(_depth, items))
    deepest = max(depths)
    pairs = zip(items, depths, strict=True)
    return [inner for item, own in pairs for inner in (item.children if own == deepest else [item])]


def _symbol_pairs(old: Sequence[Symbol], new: Sequence[Symbol]) -> list[tuple[Symbol, Symbol]]:
    if len(old) == len(new) <= 1:
        return list(zip(old, new, strict=True))
    if len(old) == len(new):
        # The statements of a cached function may list their results in another order.
        named = {symbol.name: symbol for symbol in new if not symbol.name.startswith("%")}
        is_named = len(named) == len(old) and named.keys() == {symbol.name for symbol in old}
        return list(zip(old, [named[s.name] for s in old] if is_named else new, strict=True))

    def keys(symbols: Sequence[Symbol]) -> list[Keys]:
        return [(hash(unnumbered(s.name)), hash(str(s.meta)), hash(s.name)) for s in symbols]

    return [(old[i], new[j]) for i, j in sequences.align(keys(old), keys(new), (2, 3, 1), 2)]
