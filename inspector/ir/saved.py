"""What stands in for live objects in an IR that was loaded from a file."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


def checksum(content: object) -> str:
    """Of bytes, or of plain data's `repr`. Unlike `hash`, it is the same in every process."""
    data = content if type(content) is bytes else ascii(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]


@dataclasses.dataclass(frozen=True, slots=True)
class SavedObject:
    """A constant of which a file has only a description."""

    type_name: str
    text: str
    checksum: str = ""

    def __repr__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class SavedDtype:
    """One that is known only by its name, such as a record's."""

    name: str
    itemsize: int
    kind = "O"

    def __eq__(self, other: object) -> bool:
        return self.name == str(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


@dataclasses.dataclass(frozen=True, slots=True)
class SavedSharding:
    """How an array was split, over devices that need not exist here."""

    splits: tuple[str, ...]
    """For each axis, as `MetaInfo.text` marks it: `@data`."""
    num_devices: int
    spec: Any = None
    """The `PartitionSpec`, if it had one."""


class Literal(NamedTuple):
    """A constant operand of an equation. `number` is None unless it is a scalar."""

    checksum: str
    number: Any = None


class Equation(NamedTuple):
    primitive: str
    options: Mapping[str, str]
    literals: Mapping[int, Literal]
    """By the position of the operand."""
    inner: tuple[Summary, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """As much of a jaxpr as tells it from another."""

    equations: Mapping[str, Equation]
    """By a checksum of the equation and of all that it depends on."""
    results: tuple[str, ...]

    @functools.cached_property
    def whole(self) -> str:
        return checksum((sorted(self.equations), self.results))

    def numbers(self, seen: set[Summary] | None = None) -> Iterator[Any]:
        """Its scalar literals, as NumPy scalars."""
        seen = set() if seen is None else seen
        seen.add(self)
        for equation in self.equations.values():
            yield from (x.number for x in equation.literals.values() if x.number is not None)
            for inner in equation.inner:
                yield from () if inner in seen else inner.numbers(seen)


class SavedEquations(NamedTuple):
    """Of a recovered statement's equations, a file has the scalar literals."""

    numbers: tuple[Any, ...]
