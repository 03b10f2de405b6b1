"""Put sharded twins in the places of a user's arrays for a while.

Containers keep their identity, so that what the code writes into one is not lost with a copy.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from inspector.ir import tree as trees
from inspector.runtime.binding.inputs import open_container

Slot = tuple[Any, Callable[[Any], None]]
"""What a place in a container holds, and how to set it."""


@contextlib.contextmanager
def swapped(
    namespace: dict[str, Any], names: Iterable[str], pairs: list[tuple[Any, Any]]
) -> Iterator[None]:
    """`pairs` has each array with its twin."""
    swap = _Swap(pairs)
    try:
        for name in names if pairs else ():
            namespace[name] = swap.visit(namespace[name])
        yield
    finally:
        swap.undo(namespace)


class _Swap:
    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        self._pairs = {id(original): (original, twin) for original, twin in pairs}
        self._changed: list[Any] = []

    def visit(self, value: Any) -> Any:
        """What is to stand in its place."""
        if id(value) in self._pairs:
            return self._pairs[id(value)][1]
        if (open_container(value) or trees.open_level(value)) is None:
            return value
        self._pairs[id(value)] = value, value
        if isinstance(value, tuple):
            parts = list(map(self.visit, value))
            if any(new is not old for new, old in zip(parts, value, strict=True)):
                self._pairs[id(value)] = value, tuple.__new__(type(value), parts)
        else:
            self._changed.append(value)
            for part, store in _slots(value):
                if (twin := self.visit(part)) is not part:
                    store(twin)
        return self._pairs[id(value)][1]

    def undo(self, namespace: dict[str, Any]) -> None:
        """Wherever a twin is now: the code may have moved it, or given it a second name."""
        originals = {id(twin): old for old, twin in self._pairs.values() if twin is not old}
        for container in (*self._changed, namespace):
            for part, store in _slots(container):
                if id(part) in originals:
                    store(originals[id(part)])


def _slots(container: Any) -> list[Slot]:
    pairs: Iterable[tuple[Any, Any]]
    store: Any
    if isinstance(container, dict):
        pairs, store = dict.items(container), dict.__setitem__
    elif isinstance(container, (list, collections.deque)):
        pairs, store = enumerate(container), type(container).__setitem__
    else:
        pairs, store = trees.attributes(container).items(), object.__setattr__
    return [(part, functools.partial(store, container, key)) for key, part in pairs]
