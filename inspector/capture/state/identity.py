"""A mapping keyed by identity that keeps nothing alive for long."""

from __future__ import annotations

import sys
import weakref
from collections.abc import KeysView
from typing import Any, Generic, TypeVar

V = TypeVar("V")

_FIRST_SWEEP = 64


class IdentityMap(Generic[V]):
    """Holds keys weakly where it can. Others are held, so that their ids are not reused, and
    dropped by `sweep` once nobody else holds them."""

    def __init__(self) -> None:
        self._values: dict[int, V] = {}
        self._weak: dict[int, weakref.ref[Any]] = {}
        self._strong: dict[int, Any] = {}
        self._next_sweep = _FIRST_SWEEP

    def get(self, key: Any) -> V | None:
        return self._values.get(id(key))

    def __contains__(self, key: Any) -> bool:
        return id(key) in self._values

    def __bool__(self) -> bool:
        return bool(self._values)

    def values(self) -> list[V]:
        return list(self._values.values())

    def ids(self) -> KeysView[int]:
        return self._values.keys()

    def __setitem__(self, key: Any, value: V) -> None:
        number = id(key)
        if number not in self._values:
            if type(key).__weakrefoffset__:
                values, weak = self._values, self._weak
                weak[number] = weakref.ref(
                    key, lambda _: (values.pop(number, 0), weak.pop(number, 0))
                )
            else:
                self._strong[number] = key
                if len(self._strong) > self._next_sweep:
                    self.sweep()
        self._values[number] = value

    def pop(self, key: Any) -> V | None:
        self._weak.pop(id(key), None)
        self._strong.pop(id(key), None)
        return self._values.pop(id(key), None)

    def sweep(self) -> None:
        # Newest first, so that a container goes before its parts.
        for number in reversed(list(self._strong)):
            if sys.getrefcount(self._strong[number]) <= _UNREFERENCED:
                del self._strong[number]
                self._values.pop(number, None)
        self._next_sweep = max(_FIRST_SWEEP, 2 * len(self._strong))

    def clear(self) -> None:
        self._weak.clear()
        self._strong.clear()
        self._values.clear()


def _count_of_unreferenced() -> int:
    holder = {0: object()}
    return sys.getrefcount(holder[0])


_UNREFERENCED = _count_of_unreferenced()
