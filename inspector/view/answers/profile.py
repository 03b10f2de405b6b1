"""A profile on the graph: it opens at the slowest statement."""

from __future__ import annotations

import collections

from inspector.analysis.profile import units
from inspector.analysis.profile.report import ESTIMATED, FIGURE_COLUMNS, Profile
from inspector.view.answers.answer import Answer, Chart, Row, Table
from inspector.view.overlays import Indices, Overlay

_MOST_ROWS = 100


def answer(report: Profile) -> Answer:
    sums = f"{units.flops(report.flops)} and {units.memory(report.nbytes)} read and written"
    memory = report.memory
    return Answer(
        report.headline,
        lines=[f"In all {sums}, estimated from shapes.", repr(memory), *report.notes],
        focus=report.first.statement if report.first else None,
        overlays=[overlay for overlay in _overlays(report) if any(overlay.values.values())],
        tables=[table for table in _tables(report) if table.rows],
        charts=[Chart("Memory, estimated", "bytes", memory.timeline)] if memory.timeline else [],
    )


def _overlays(report: Profile) -> list[Overlay]:
    shares = report._shares.items()
    is_estimate = all(row.method == ESTIMATED for row in report.rows)
    held: dict[tuple[int, Indices], float] = collections.defaultdict(float)
    for array in report.memory.alive:
        if array.statement is not None:
            held[array.statement.id, array.statement.indices] += array.nbytes
    return [
        Overlay(
            "Time, estimated" if is_estimate else "Time",
            "s",
            {(node_id, None): share.seconds for node_id, share in shares},
        ),
        Overlay("FLOPs", "FLOP", {(n, None): share.flops for n, share in shares if share.flops}),
        Overlay("Bytes moved", "bytes", {(n, None): s.nbytes for n, s in shares if s.nbytes}),
        Overlay("Alive at the peak", "bytes", dict(held)),
    ]


def _tables(report: Profile) -> list[Table]:
    whole = report.seconds
    statements = [
        Row(
            row.statement,
            (
                "backward of " * row.statement.backward + row.statement.span.one_line(60),
                *row.cells(whole),
                units.count(row.count),
                str(row.statement.span),
                row.path,
                ", ".join(other.span.one_line(24) for other in row.fused[:3])
                + ", …" * (len(row.fused) > 3),
            ),
        )
        for row in report.rows[:_MOST_ROWS]
    ]
    lines = [
        Row(line.statement, (line.label, *line.cells(whole), line.text))
        for line in report.lines[:_MOST_ROWS]
    ]
    groups = [Row(g.statement, (g.path, *g.cells(whole))) for g in report.groups[:_MOST_ROWS]]
    arrays = [
        Row(
            array.statement, (array.name, units.memory(array.nbytes), str(array.meta), array.origin)
        )
        for array in report.memory.alive[:_MOST_ROWS]
    ]
    details = "Runs", "Line", "Path", "Fused with"
    return [
        Table("Statements", ("Statement", *FIGURE_COLUMNS, *details), statements),
        Table("Lines", ("Line", *FIGURE_COLUMNS, "Source"), lines),
        Table("Groups", ("Group", *FIGURE_COLUMNS), groups),
        Table("Alive at the peak", ("Array", "Bytes", "Type", "From"), arrays),
    ]
