"""The scales of activations and gradients on the graph: it opens at the largest activation."""

from __future__ import annotations

import math

from inspector.analysis.values.scales import Scale, Scales, figure
from inspector.ir.statement import Statement
from inspector.view.answers.answer import Answer, Chart, Row, Table
from inspector.view.overlays import Indices, Overlay

_TITLES = {"activation": "Activation scale", "gradient": "Gradient scale"}


def answer(report: Scales) -> Answer:
    rows = report.layers or report.rows
    cells = [
        Row(
            row.statement,
            (
                row.statement.span.one_line(60),
                figure(row.activation),
                figure(row.gradient),
                row.path,
            ),
        )
        for row in rows
    ]
    largest = max(_points(report.rows, "activation"), key=lambda point: point[1], default=None)
    columns = "Statement", "Activation", "Gradient", "Path"
    return Answer(
        report.headline,
        lines=["A scale is the root mean square of an array's finite elements."],
        focus=largest and largest[0],
        overlays=[
            Overlay(title, "", _largest(points), is_scale=True)
            for field, title in _TITLES.items()
            if (points := _points(report.rows, field))
        ],
        tables=[Table("Layers" if report.layers else "Statements", columns, cells)] * bool(cells),
        charts=[
            Chart(title, "", points, is_scale=True)
            for field, title in _TITLES.items()
            if (points := _points(rows, field))
        ],
    )


def _points(rows: list[Scale], field: str) -> list[tuple[Statement, float]]:
    sizes = ((row.statement, getattr(row, field)) for row in rows)
    return [
        (statement, size) for statement, size in sizes if size is not None and not math.isnan(size)
    ]


def _largest(points: list[tuple[Statement, float]]) -> dict[tuple[int, Indices], float]:
    """Over a scan's iterations, which the graph shows as one."""
    ordered = sorted(points, key=lambda point: point[1])
    return {(statement.id, statement.indices): size for statement, size in ordered}
