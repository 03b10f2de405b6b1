"""An answer as a part of the view model. docs/view-format.md describes it."""

from __future__ import annotations

import itertools
import math
import uuid
from collections.abc import Sequence

from inspector.ir.statement import Statement
from inspector.view import fields
from inspector.view.answers.answer import Answer, Chart, Table
from inspector.view.census import Census
from inspector.view.fields import Fields
from inspector.view.source import size_of

MOST_BYTES = 120_000
MOST_OVERLAYS = 8
_MOST_LINES = 16
_MOST_SHEETS = 6
"""Of tables, and of charts."""
_MOST_COLUMNS = 8
_MOST_ROWS = 100
_MOST_POINTS = 256
_LETTERS = {"line": 600, "cell": 200, "name": 80}


def encode(answer: Answer, census: Census) -> Fields:
    lines = [_cut(line, "line") for line in answer.lines[:_MOST_LINES]]
    if len(answer.lines) > _MOST_LINES:
        lines[-1] = f"and {len(answer.lines) - _MOST_LINES + 1:,} more lines"
    head = {
        "id": uuid.uuid4().hex,
        "headline": _cut(answer.headline, "line"),
        "tone": answer.tone,
        "lines": lines,
        "focus": _place(answer.focus, census),
        "overlays": [overlay.name for overlay in answer.overlays[:MOST_OVERLAYS]],
    }
    tables = [table for table in answer.tables if table.rows][:_MOST_SHEETS]
    charts = [chart for chart in answer.charts if chart.points][:_MOST_SHEETS]
    for share in (1, 0.5, 0.25, 0.1, 0.02):
        encoded = head | {
            "tables": [_table(table, census, int(_MOST_ROWS * share)) for table in tables],
            "charts": [_chart(chart, census, int(_MOST_POINTS * share)) for chart in charts],
        }
        if size_of(encoded) <= MOST_BYTES:
            break
    return encoded


def _place(statement: Statement | None, census: Census) -> Fields | None:
    """What is not drawn stands at the group around it. Another trace's statement has no place."""
    while statement is not None:
        if statement.id in census.shown and census.nodes[statement.id].span == statement.span:
            return {"node": statement.id, "indices": [int(i) for i in statement.indices]}
        statement = statement.parent
    return None


def _table(table: Table, census: Census, most: int) -> Fields:
    rows = [
        {
            "cells": [_cut(cell, "cell") for cell in row.cells[:_MOST_COLUMNS]],
            "place": _place(row.statement, census),
        }
        for row in table.rows[:most]
    ]
    return {
        "title": _cut(table.title, "name"),
        "columns": [_cut(column, "name") for column in table.columns[:_MOST_COLUMNS]],
        "count": len(table.rows),
        "rows": rows,
    }


def _chart(chart: Chart, census: Census, most: int) -> Fields:
    values = [float(value) for _, value in chart.points]
    points = []
    for at in _thinned(values, most):
        statement = chart.points[at][0]
        points.append(
            {
                "at": at,
                "value": fields.number(values[at]),
                "label": _cut(_label(statement), "name"),
                "place": _place(statement, census),
            }
        )
    return {
        "title": _cut(chart.title, "name"),
        "unit": _cut(chart.unit, "name"),
        "scale": chart.is_scale,
        "count": len(values),
        "points": points,
    }


def _thinned(values: Sequence[float], most: int) -> list[int]:
    """Both ends, and of each stretch the least, the greatest and the first that is not finite."""
    if len(values) <= most:
        return list(range(len(values)))
    stretches = max((most - 2) // 3, 1)
    kept = {0, len(values) - 1}
    cuts = (len(values) * i // stretches for i in range(stretches + 1))
    for stretch in itertools.starmap(range, itertools.pairwise(cuts)):
        if finite := [at for at in stretch if math.isfinite(values[at])]:
            kept |= {min(finite, key=values.__getitem__), max(finite, key=values.__getitem__)}
        kept.update(itertools.islice((at for at in stretch if not math.isfinite(values[at])), 1))
    return sorted(kept)


def _label(statement: Statement) -> str:
    """A path tells the most from its last iteration on."""
    groups = statement.path.split("/")
    numbered = max((i for i, name in enumerate(groups) if name.endswith("]")), default=-1)
    path = "/".join(groups[numbered:])
    if statement._node.body:
        return path
    return ": ".join(filter(None, [path, fields.expression(statement._node)]))


def _cut(text: str, kind: str) -> str:
    most = _LETTERS[kind]
    return text if len(text) <= most else text[: most - 1] + "…"
