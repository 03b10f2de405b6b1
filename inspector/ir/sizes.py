"""What a trace knows about the sizes that Python read.

A statement holds the numbers that it was given. Its `Note` tells how they follow from the shapes
of arrays, which only inference at other sizes needs.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from inspector.ir.source import Span
from inspector.ir.tree import Tree

if TYPE_CHECKING:
    from inspector.ir.nodes import Operation, Symbol

DROPPED = -(1 << 60)
"""The id of a symbol that a note refers to, though the IR had no use for it."""


@dataclasses.dataclass(eq=False, slots=True)
class Formula:
    """A Python value that depends on sizes. As it stands, one that depends on the data."""

    value: Any
    """As recorded."""


@dataclasses.dataclass(eq=False, slots=True)
class Axis(Formula):
    symbol: Symbol
    axis: int


@dataclasses.dataclass(eq=False, slots=True)
class Computed(Formula):
    """The result of a pure operation, or its leaf number `pick`."""

    operation: Operation
    form: Tree
    operands: tuple[Any, ...]
    pick: int | None = None


@dataclasses.dataclass(eq=False, slots=True)
class Returned(Formula):
    """A number that a saved call returned or stored, at `path`."""

    call: Any
    path: tuple[Any, ...]


class SizeGuard(NamedTuple):
    """Python used the formula where it could not be followed: its value, or only its truth."""

    formula: Formula
    measure: Literal["value", "truth"]
    span: Span


@dataclasses.dataclass(eq=False, slots=True, frozen=True)
class Note:
    """It may differ in each iteration of a loop, as an operand does."""

    formulas: tuple[tuple[int, Formula], ...] = ()
    """By the position of the operand."""
    call: Any = None
    """The `SavedCall` of a transform or a library that made this statement."""
    retrace: str | None = None
    """Why JAX traced the jitted function anew at this call, if it did."""


NO_NOTE = Note()


def in_order(formula: Formula, is_known: Callable[[Formula], bool]) -> Iterator[Formula]:
    """Its unknown parts and then itself, each of which the caller is to make known."""
    pending = [formula]
    while pending:
        top = pending[-1]
        if is_known(top):
            pending.pop()
            continue
        operands = top.operands if type(top) is Computed else ()
        missing = [o for o in operands if isinstance(o, Formula) and not is_known(o)]
        if missing:
            pending += missing
        else:
            yield pending.pop()
