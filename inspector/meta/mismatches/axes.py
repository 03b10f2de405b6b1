"""A failed call's arrays and their axes. A size that depends on the data never disagrees."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.dimensions import JAX_DIMENSION, Polynomial, Size
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement, data_symbols
from inspector.meta.operands import Operands


class Axis(NamedTuple):
    owner: str
    number: int
    size: Size

    def __str__(self) -> str:
        return f"axis {self.number} of `{self.owner}` has size {self.size}"


class Array(NamedTuple):
    name: str
    shape: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, number: int) -> Axis:
        return Axis(self.name, range(self.rank)[number], self.shape[number])

    def first(self, count: int) -> Array:
        return Array(self.name, self.shape[:count])


@dataclasses.dataclass
class Call:
    statement: Statement
    name: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    operands: Operands
    message: str

    def argument(self, position: int, keyword: str, default: Any = None) -> Any:
        is_given = position < len(self.args)
        return self.args[position] if is_given else self.kwargs.get(keyword, default)

    def array(self, value: Any) -> Array:
        if type(value) is Symbol and value.meta.is_array:
            return Array(self.operands.name(value), value.meta.shape)
        if type(value) is Symbol or isinstance(value, (int, float, complex, np.generic)):
            return Array("a number", ())
        if type(value) in (list, tuple) and all(isinstance(v, (int, float)) for v in value):
            return Array(str(value) if len(value) < 6 else f"[{value[0]}, …]", (len(value),))
        raise TypeError("no array")

    def pair(self) -> tuple[Array, Array]:
        return self.array(self.args[0]), self.array(self.args[1])

    def symbols(self) -> list[Symbol]:
        return [s for s in dict.fromkeys(data_symbols(self.statement._node)) if s.meta.is_array]


def size_of(value: Any) -> Size:
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, (str, JAX_DIMENSION)):
        return Polynomial.of(value).size
    raise TypeError("no size")


def differ(a: Size, b: Size) -> bool:
    return a is not None and b is not None and size_of(a) != size_of(b)


def must_match(what: str, pairs: Iterable[tuple[Axis, Axis]]) -> str | None:
    found = [f"{a}, but {b}" for a, b in pairs if differ(a.size, b.size)]
    return f"{what}: {'; '.join(found[:3])}." if found else None


def shape_text(shape: Iterable[Any]) -> str:
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def axes_text(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"
