"""An answer to a debugging question, in a form that the viewer draws without knowing which."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Literal

from inspector.ir.statement import Statement
from inspector.view.overlays import Overlay


@dataclasses.dataclass(frozen=True)
class Row:
    statement: Statement | None
    """Where a click on the row leads."""
    cells: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    """The most telling first, since the view may leave the last ones out."""


@dataclasses.dataclass(frozen=True)
class Chart:
    """A figure along the program's order."""

    title: str
    unit: str
    """As an overlay's."""
    points: Sequence[tuple[Statement, float]]
    """Any number of them. The view thins them out, and keeps the extremes."""
    is_scale: bool = False
    """Whether its axis is logarithmic."""


@dataclasses.dataclass(frozen=True)
class Answer:
    """It is saved with the notebook, so it holds figures about arrays but never their elements."""

    headline: str
    tone: Literal["good", "bad", "plain"] = "plain"
    lines: Sequence[str] = ()
    focus: Statement | None = None
    """The graph opens at it, in its iteration."""
    overlays: Sequence[Overlay] = ()
    """The first is drawn."""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()


def source_text(statement: Statement) -> str:
    return "backward of " * statement.backward + statement.span.one_line(60)
