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

_WEIGHT_OF_FORWARD = 12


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
        ours, theirs = [item.keys for item in old], [item.keys for item in new]
        weights: Sequence[int] = WEIGHTS
        if any(item.node.backward for item in new):
            ours = [(*item.keys, self._forward(item, is_new=False)) for item in old]
            theirs = [(*item.keys, self._forward(item, is_new=True)) for item in new]
            weights = (*WEIGHTS, _WEIGHT_OF_FORWARD)
        twins = {} if ours == theirs else _twins(ours, theirs)
        for j, i in twins.items():
            ours[i] = theirs[j] = (i,) * len(weights)
        taken, top, left = set(twins.values()), 0, 0
        for i, j in (*sequences.align(ours, theirs, weights, GATES), (len(old), len(new))):
            for moved in range(left, j):
                if moved in twins:
                    self._pair(old[twins[moved]], new[moved])
            if top < i and left < j:
                gone = [old[k] for k in range(top, i) if k not in taken]
                come = [new[k] for k in range(left, j) if k not in twins]
                self._regrouped(gone, come)
            if i < len(old):
                self._pair(old[i], new[j])
            top, left = i + 1, j + 1

    def _regrouped(self, old: Sequence[Item], new: Sequence[Item]) -> None:
        """Code may have gone into a function, a loop or a transform, or come out of one."""
        depths = [max(map(_depth, items), default=0) for items in (old, new)]
        if old and new and (deepest := max(depths)):
            sides = zip((old, new), depths, strict=True)
            self._siblings(*(_opened(items) if own == deepest else items for items, own in sides))

    def _forward(self, item: Item, *, is_new: bool) -> int:
        """A backward pass is aligned as its forward pass was: by a symbol of the old one."""
        for inner in descend([item]) if item.node.backward else ():
            link = inner.node.operands[-1] if inner.computes and inner.node.operands else None
            if type(link) is Symbol and link.id in (self.to_old if is_new else self.to_new):
                return self.to_old[link.id].id if is_new else link.id
        return -2 - (is_new and item.node.backward)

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


def _twins(old: Sequence[Keys], new: Sequence[Keys]) -> dict[int, int]:
    """From new to old, the places of an operation and a text that each side has once."""
    ours, theirs = (collections.Counter(keys[:2] for keys in side) for side in (old, new))
    places = {keys[:2]: i for i, keys in enumerate(old) if ours[keys[:2]] == theirs[keys[:2]] == 1}
    return {j: places[keys[:2]] for j, keys in enumerate(new) if keys[:2] in places}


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
