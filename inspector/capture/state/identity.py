"""A mapping keyed by identity that keeps nothing alive for long."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import KeysView
from typing import Any, Generic, TypeVar

from inspector.runtime.interrupts import brittle

V = TypeVar("V")

_FIRST_SWEEP = 64


class _Reference(weakref.ref[Any]):
    __slots__ = ("number",)
    number: int


@brittle
def _forget(values: dict[int, Any], weak: dict[int, Any], reference: _Reference) -> None:
    values.pop(reference.number, None)
    weak.pop(reference.number, None)


class IdentityMap(Generic[V]):
    """Holds keys weakly where it can. Others are held, so that their ids are not reused, and
    dropped by `sweep` once nobody else holds them."""

    def __init__(self) -> None:
        self.by_id: dict[int, V] = {}
        self._weak: dict[int, weakref.ref[Any]] = {}
        self._strong: dict[int, Any] = {}
        self._next_sweep = _FIRST_SWEEP
        self._forget = functools.partial(_forget, self.by_id, self._weak)

    def get(self, key: Any) -> V | None:
        return self.by_id.get(id(key))

    def __contains__(self, key: Any) -> bool:
        return id(key) in self.by_id

    def holds(self, key: Any) -> bool:
        """Whether it has a reference that counts."""
        return id(key) in self._strong

    def __bool__(self) -> bool:
        return bool(self.by_id)

    def values(self) -> list[V]:
        return list(self.by_id.values())

    def ids(self) -> KeysView[int]:
        return self.by_id.keys()

    def __setitem__(self, key: Any, value: V) -> None:
        number = id(key)
        if number not in self.by_id:
            if type(key).__weakrefoffset__:
                reference = self._weak[number] = _Reference(key, self._forget)
                reference.number = number
            else:
                self._strong[number] = key
                if len(self._strong) > self._next_sweep:
                    self.sweep()
        self.by_id[number] = value

    def pop(self, key: Any) -> V | None:
        self._weak.pop(id(key), None)
        self._strong.pop(id(key), None)
        return self.by_id.pop(id(key), None)

    def sweep(self) -> None:
        # Newest first, so that a container goes before its parts.
        for number in reversed(list(self._strong)):
            if sys.getrefcount(self._strong[number]) <= _UNREFERENCED:
                del self._strong[number]
                self.by_id.pop(number, None)
        self._next_sweep = max(_FIRST_SWEEP, 2 * len(self._strong))

    def clear(self) -> None:
        self._weak.clear()
        self._strong.clear()
        self.by_id.clear()


def _count_of_unreferenced() -> int:
    holder = {0: object()}
    return sys.getrefcount(holder[0])


_UNREFERENCED = _count_of_unreferenced()
