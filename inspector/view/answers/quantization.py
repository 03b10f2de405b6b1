"""The ranking of quantized sites on the graph: it opens at the worst."""

from __future__ import annotations

import collections
from collections.abc import Callable

from inspector.quantization.report import Quantization, Ranked, decibels, memory, percent
from inspector.view.answers.answer import Answer, Row, Table
from inspector.view.overlays import Indices, Overlay

_COLUMNS = "Site", "Effect", "Own SNR", "Saved", "Format"
_Values = dict[tuple[int, Indices], float]


def answer(report: Quantization) -> Answer:
    ranking = report.ranking
    rows = [
        Row(
            r.statement,
            (r.name, percent(r.effect), decibels(r.snr), memory(r.bytes_saved), r.formats),
        )
        for r in ranking
    ]
    saved: _Values = collections.defaultdict(float)
    for row in ranking:
        saved[row.statement.id, row.statement.indices] += row.bytes_saved
    overlays = [
        Overlay("Effect on the output", "%", _worst(ranking, lambda r: r.effect), is_scale=True),
        Overlay("Own error", "%", _worst(ranking, _own_error), is_scale=True),
        Overlay("Bytes saved", "bytes", {key: size for key, size in saved.items() if size > 0}),
    ]
    return Answer(
        report.headline,
        lines=[
            "A site's effect is the output's relative error with it alone quantized.",
            *report.notes,
        ],
        focus=ranking[0].statement if ranking else None,
        overlays=[overlay for overlay in overlays if overlay.values],
        tables=[Table("Sites", _COLUMNS, rows)] * bool(rows),
    )


def _own_error(row: Ranked) -> float:
    return 0.0 if row.snr is None else 10 ** (-row.snr / 20)


def _worst(ranking: list[Ranked], error: Callable[[Ranked], float]) -> _Values:
    """One statement has several sites in a scan over layers, and in a library's attention."""
    ordered = sorted(ranking, key=error)
    return {(r.statement.id, r.statement.indices): 100 * error(r) for r in ordered if error(r)}
