"""A profile on the graph: it opens at the slowest statement."""

from __future__ import annotations

import collections

from inspector.analysis.profile import units
from inspector.analysis.profile.report import ESTIMATED, FIGURE_COLUMNS, Figures, Profile
from inspector.ir.statement import Statement
from inspector.view.answers.answer import Answer, Chart, Row, Table, source_text
from inspector.view.overlays import Indices, Overlay

_MOST_ROWS = 100
_GROUPS_NAMED = 2


def answer(report: Profile) -> Answer:
    sums = f"{units.flops(report.flops)} and {units.memory(report.nbytes)} read and written"
    memory = report.memory
    return Answer(
        report.headline,
        lines=[repr(memory), f"In all {sums}, estimated from shapes.", *report.notes],
        focus=_place(report.first) if report.first else None,
        overlays=[overlay for overlay in _overlays(report) if any(overlay.values.values())],
        tables=[table for table in _tables(report) if table.rows],
        charts=[Chart("Memory", "bytes", memory.timeline)] if memory.timeline else [],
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


def _place(figures: Figures) -> Statement:
    """In no single iteration, since the figures are sums, unless one stands out."""
    own = figures.statement
    return Statement(own._node, own._ir, own.parent) if own == figures._stored[0] else own


def _where(figures: Figures) -> str:
    groups = "/".join(figures.path.split("/")[-_GROUPS_NAMED:])
    return f"{figures.statement.span.line} in {groups}" if groups else str(figures.statement.span)


def _tables(report: Profile) -> list[Table]:
    whole = report.seconds
    statements = [
        Row(
            _place(row),
            (
                source_text(row.statement),
                *row.cells(whole)[:-1],
                row.method + ", fused" * bool(row.fused),
                units.count(row.count),
                _where(row),
            ),
        )
        for row in report.rows[:_MOST_ROWS]
    ]
    lines = [
        Row(_place(line), (line.text, *line.cells(whole), line.label))
        for line in report.lines[:_MOST_ROWS]
    ]
    groups = [Row(_place(g), (g.path, *g.cells(whole))) for g in report.groups[:_MOST_ROWS]]
    arrays = [
        Row(
            array.statement,
            (f"{array.name}: {array.meta}", units.memory(array.nbytes), array.origin),
        )
        for array in report.memory.alive[:_MOST_ROWS]
    ]
    return [
        Table("Statements", ("Statement", *FIGURE_COLUMNS, "Runs", "Line"), statements),
        Table("Lines", ("Source", *FIGURE_COLUMNS, "Line"), lines),
        Table("Groups", ("Group", *FIGURE_COLUMNS), groups),
        Table("Peak", ("Alive at the peak", "Bytes", "Line"), arrays),
    ]
