"""The parts of a JSON document: checked as they are read, and shared as they are written."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from inspector.errors import LoadError

T = TypeVar("T")
Json = dict[str, Any]

LARGEST_NUMBER = 2**63
EXACT_INTEGERS = 2**53
"""Below this, a tool that reads every number as a float changes none."""
_MOST_STEPS = 8
_NOUNS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}


class Entry:
    """A value of a document that nothing vouches for. It knows its place, for an error."""

    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, parent: Entry | None = None, key: str | int = "") -> None:
        self.value, self._parent, self._key = value, parent, key

    def fail(self, problem: str) -> NoReturn:
        steps, entry = [], self
        while entry._parent is not None:
            steps.append(f"[{entry._key}]" if type(entry._key) is int else f".{entry._key}")
            entry = entry._parent
        steps.reverse()
        if len(steps) > 2 * _MOST_STEPS:
            steps[_MOST_STEPS:-_MOST_STEPS] = ["…"]
        raise LoadError(f"{''.join(steps).removeprefix('.') or 'the document'} {problem}")

    def _of_type(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            self.fail(f"must be {_NOUNS[kind]}, and is {_NOUNS[type(self.value)]}")
        return self.value

    def __contains__(self, key: str) -> bool:
        return type(self.value) is dict and key in self.value

    def __getitem__(self, key: str) -> Entry:
        if key not in self._of_type(dict):
            self.fail(f'lacks "{key}"')
        return Entry(self.value[key], self, key)

    def get(self, key: str, default: Any) -> Entry:
        return Entry(self._of_type(dict).get(key, default), self, key)

    def optional(self, key: str, read: Callable[[Entry], T]) -> T | None:
        return None if self._of_type(dict).get(key) is None else read(self[key])

    def each(self, key: str) -> list[Entry]:
        """The items of a list that may be left out."""
        return list(self[key]) if key in self._of_type(dict) else []

    def __iter__(self) -> Iterator[Entry]:
        return (Entry(item, self, index) for index, item in enumerate(self._of_type(list)))

    def pairs(self, key: str) -> list[tuple[Entry, Entry]]:
        """A list of `[name, value]`, which keeps its order where an object's keys would not."""
        return [item.pair() for item in self.each(key)]

    def pair(self) -> tuple[Entry, Entry]:
        if len(self._of_type(list)) != 2:
            self.fail("must have two items")
        first, second = self
        return first, second

    def items(self, count: int) -> list[Entry]:
        if len(self._of_type(list)) != count:
            self.fail(f"must have {count} items")
        return list(self)

    def text(self) -> str:
        return self._of_type(str)

    def flag(self) -> bool:
        return self._of_type(bool)

    def integer(self, least: int = 0, most: int = LARGEST_NUMBER) -> int:
        if not least <= self._of_type(int) <= most:
            self.fail(f"must be from {least:,} to {most:,}, and is {self.shown}")
        return int(self.value)

    def choice(self, words: Collection[str]) -> Any:
        if self.text() not in words:
            self.fail(f"must be one of {', '.join(words)}, and is {self.shown}")
        return self.value

    def among(self, table: Sequence[T]) -> T:
        if not 0 <= self._of_type(int) < len(table):
            self.fail(f"is {self.shown}, and refers to a table of {len(table):,}")
        return table[int(self.value)]

    @property
    def shown(self) -> str:
        text = json.dumps(self.value)
        return text if len(text) <= 40 else text[:39] + "…"


class Table:
    """Holds each row once. Others refer to a row by its position."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._positions: dict[str, int] = {}

    def add(self, row: Any) -> int:
        position = self._positions.setdefault(repr(row), len(self.rows))
        if position == len(self.rows):
            self.rows.append(row)
        return position


def filled(**fields: Any) -> Json:
    """Without the fields that are empty, false or None."""
    return {name: value for name, value in fields.items() if value or type(value) is int}
