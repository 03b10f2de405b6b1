"""The search for NaNs on the graph: it opens where the first one starts."""

from __future__ import annotations

from inspector.analysis.nans.report import Finding, NanReport, listed
from inspector.view.answers.answer import Answer, Row, Table
from inspector.view.overlays import Indices, Overlay


def answer(report: NanReport) -> Answer:
    first = report.first
    tables = [
        Table(
            "Reaching an output",
            ("Where", "Value", "Cause", "Reaches"),
            [_row(finding, listed(finding.reaches)) for finding in report.harmful],
        ),
        Table(
            "Harmless",
            ("Where", "Value", "Cause", "Dropped by"),
            [
                _row(f, f.dropped_by.span.one_line(40) if f.dropped_by else "")
                for f in report.harmless
            ],
        ),
    ]
    marks = _marks(report)
    return Answer(
        report.headline,
        "good" if first is None else "bad",
        [*(first.details if first else ()), *report.notes],
        (first.statement or first.first_reader) if first else None,
        [Overlay("NaN and infinity", "", marks)] if marks else [],
        [table for table in tables if table.rows],
    )


def _row(finding: Finding, last: str) -> Row:
    return Row(
        finding.statement or finding.first_reader,
        (finding.place, finding.kind, finding.cause, last),
    )


def _marks(report: NanReport) -> dict[tuple[int, Indices], float | str]:
    marks = [(finding.statement, f"harmless {finding.kind}") for finding in report.harmless]
    for finding in reversed(report.harmful):
        if finding.turns_nan is not None:
            marks.append((finding.turns_nan[0], f"{finding.kind} turns into NaN"))
        marks.append((finding.first_reader, f"{finding.kind} comes in with {finding.input}"))
        within = " in its derivative" * finding.backward
        marks.append((finding.statement, f"{finding.kind} starts{within}"))
    return {(statement.id, statement.indices): mark for statement, mark in marks if statement}
