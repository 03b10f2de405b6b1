"""A diff on the graph of the newer trace: it opens at the drift, or else at the first change."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

from inspector.analysis.diff.report import Change, Deviation, Diff, error_text
from inspector.ir.statement import Statement
from inspector.view.answers.answer import Answer, Chart, Row, Table, source_text
from inspector.view.overlays import Indices, Overlay

_Marks = dict[tuple[int, Indices], float | str]

_MOST_ROWS = 100
_MOST_MARKS_OF_A_CHANGE = 1000


def answer(report: Diff) -> Answer:
    tone: Literal["good", "bad", "plain"] = "good" if report.ok else "plain"
    points = [(d.statement, d.relative_error) for d in report.deviations if d.error]
    return Answer(
        report.headline,
        "bad" if report.drift else tone,
        [*report.findings(), *report.notes],
        _focus(report),
        [overlay for overlay in _overlays(report) if overlay.values],
        [table for table in _tables(report) if table.rows],
        [Chart("Relative error", "", points, is_scale=True)] if points else [],
    )


def _focus(report: Diff) -> Statement | None:
    if report.drift is not None:
        return report.drift.statement
    return next((c.places[0] for c in report.causes or report.changes if c.places), None)


def _overlays(report: Diff) -> list[Overlay]:
    errors: _Marks = {
        (own.statement.id, own.statement.indices): own.relative_error
        for own in report.deviations
        if own.error
    }
    changes = [
        Overlay("Changes", "", _marks(report.causes)),
        Overlay("Changes as a result", "", _marks([c for c in report.changes if c.inherited])),
    ]
    drift = Overlay("Relative error", "", errors, is_scale=True)
    return [drift, *changes] if report.drift else [*changes, drift]


def _marks(changes: list[Change]) -> _Marks:
    marks: _Marks = {}
    for change in changes:
        text = _mark(change)
        for place in change.places[:_MOST_MARKS_OF_A_CHANGE]:
            known = marks.setdefault((place.id, place.indices), text)
            if text not in str(known):
                marks[place.id, place.indices] = f"{known}; {text}"
    return marks


def _mark(change: Change) -> str:
    if change.kind == "removed":
        return f"removed here: {change.statement.span.one_line(40)}"
    return "added" if change.kind == "added" else f"changed: {change.details[0]}"


def _tables(report: Diff) -> Iterator[Table]:
    columns = "Change", "Statement", "Details", "Times", "Line", "Path"
    yield Table("Changes", columns, list(map(_change_row, report.causes)))
    inherited = [_change_row(change) for change in report.changes if change.inherited]
    yield Table("As a result", columns, inherited)
    # From the drift on, which is where the table is read from.
    off = [own for own in report.deviations if own.error]
    drifted = report.drift.statement if report.drift else None
    start = next((n for n, own in enumerate(off) if own.statement == drifted), 0)
    rows = list(map(_deviation_row, off[start : start + _MOST_ROWS]))
    yield Table("Drift", ("Statement", "Relative error", "Error", "Step", "Line", "Path"), rows)
    outputs = sorted(report.outputs.items(), key=lambda output: -output[1])
    rows = [Row(None, (path, error_text(error))) for path, error in outputs if error]
    yield Table("Outputs", ("Output", "Relative error"), rows)
    rows = [Row(None, (own.kind, own.name, own.detail)) for own in report.inputs]
    yield Table("Inputs", ("Change", "Input", "Details"), rows)


def _change_row(change: Change) -> Row:
    own = change.statement
    cells = change.kind, source_text(own), "; ".join(change.details), f"{change.count:,}"
    return Row(next(iter(change.places), None), (*cells, str(own.span), own.path))


def _deviation_row(deviation: Deviation) -> Row:
    own = deviation.statement
    error = f"{deviation.error:.3g}" if math.isfinite(deviation.error) else ""
    cells = error_text(deviation.relative_error), error, ", ".join(map(str, deviation.rounds))
    return Row(own, (source_text(own), *cells, str(own.span), own.path))
