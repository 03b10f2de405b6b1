"""A trace as a cell's output."""

from __future__ import annotations

import itertools
from typing import Any

from inspector.ir import text
from inspector.ir.program import StatementIR
from inspector.view.model import View

MIME_TYPE = "application/vnd.graph-inspector+json"
MOST_TEXT_LINES = 40


def mime_bundle(ir: StatementIR, view: View) -> dict[str, Any]:
    """The view model for the viewer, an SVG for static pages, and text for terminals."""
    if not view["nodes"]:
        return {
            "text/plain": " ".join([f"{ir.name}: no array operations were traced.", *view["notes"]])
        }
    bundle = {MIME_TYPE: view, "text/plain": _plain_text(ir, view)}
    try:
        from inspector.view import dot

        return bundle | {"image/svg+xml": dot.to_svg(view)}
    except ImportError:
        return bundle


def _retrace(retrace: dict[str, Any]) -> str:
    times = f" ({retrace['count']:,} times)" if retrace["count"] > 1 else ""
    return f"traced again at line {retrace['span']['line']}: {retrace['reason']}{times}"


def _plain_text(ir: StatementIR, view: View) -> str:
    lines = list(itertools.islice(text.lines(ir), MOST_TEXT_LINES + 1))
    if len(lines) > MOST_TEXT_LINES:
        lines[-1] = "  … print(inspector.last().ir) shows the rest"
    breaks = [f"break at line {b['span']['line']}: {b['reason']}" for b in view["breaks"][:5]]
    hazards = [f"hazard at line {h['span']['line']}: {h['reason']}" for h in view["hazards"][:5]]
    if len(view["hazards"]) > len(hazards):
        hazards.append(f"and {len(view['hazards']) - len(hazards)} more hazards")
    retraces = [_retrace(retrace) for retrace in view["retraces"][:5]]
    if len(view["retraces"]) > len(retraces):
        retraces.append(f"and {len(view['retraces']) - len(retraces)} more calls traced again")
    error = [view["error"]["text"], view["error"]["explanation"]] if view["error"] else []
    findings = filter(None, [*breaks, *hazards, *retraces, *error, *view["notes"]])
    return "\n".join([f"{ir.name}: {view['summary']}", *lines[1:], *findings])
