"""The view model: what the viewer draws. docs/view-format.md describes the format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.capture.garbage import without_collections
from inspector.ir import retraces
from inspector.ir.findings import GraphBreak
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.ir.text import counted
from inspector.ir.totals import ledger
from inspector.meta import hazards
from inspector.meta.failure import Failure
from inspector.view import fields, source, text
from inspector.view.answers import encoding
from inspector.view.answers.answer import Answer
from inspector.view.census import census
from inspector.view.fields import Fields
from inspector.view.overlays import MOST_ENTRIES, Overlay
from inspector.view.source import Source, size_of

View = dict[str, Any]

VERSION = 1
MOST_BYTES = 500_000
"""Of a view model, as compact JSON."""
_SHARES = {"nodes": 0.6, "text": 0.15}
_MOST_FINDINGS = 100
_MOST_REASON = 1000
_MOST_ERROR_TEXT = 4000


def summary(ir: StatementIR, breaks: Sequence[GraphBreak]) -> str:
    known = census(ir)
    if not known.shown and not ir._results:
        return "no array operations"
    # Numbers that are only guarded, such as sizes, are not drawn.
    unread = {symbol for symbol in ir.inputs if not symbol.meta.is_array}
    for node in known.nodes:
        if not unread:
            break
        if not node.is_guard:
            unread.difference_update(node.symbols())
    inputs = len(ir.inputs) - len(unread)
    parts = [counted(known.executed, "statement")]
    parts += [counted(inputs, "input")] if inputs else []
    totals = fields.totals(ledger(ir).whole)
    parts += [totals["params"]] if "params" in totals else []
    parts += [f"{totals['computed']} computed"] if "computed" in totals else []
    if sent := sum(traffic.count for own in ir._traffic.values() for traffic in own):
        parts.append(counted(sent, "collective"))
    parts += [counted(len(breaks), "graph break")] if breaks else []
    return ", ".join(parts)


@without_collections()
def build(
    ir: StatementIR,
    trace_id: str,
    breaks: Sequence[GraphBreak],
    error: Failure | None,
    fault: str | None,
    overlays: Sequence[Overlay] = (),
    answer: Answer | None = None,
    most_bytes: int | None = None,
) -> View:
    """The viewer opens with the first overlay drawn, which is the answer's if there is one."""
    overlays = [*(answer.overlays[: encoding.MOST_OVERLAYS] if answer else ()), *overlays]
    most_bytes = most_bytes or MOST_BYTES
    found = hazards.collect(ir)[:_MOST_FINDINGS]
    whole = source.kept(ir) or Source(ir, found)
    failed = error.statement if error else None
    shown = census(ir).shown
    told = encoding.encode(answer, census(ir)) if answer else None
    whole.keep_overlays(told["id"] if told else None, overlays)
    focus = told["focus"]["node"] if told and told["focus"] else None
    head: View = {
        "version": VERSION,
        "id": trace_id,
        "name": ir.name,
        "summary": summary(ir, breaks),
        "breaks": [_finding(b, shown) | {"hint": b.hint} for b in breaks[:_MOST_FINDINGS]],
        "hazards": [_finding(hazard, shown) | {"kind": hazard.kind} for hazard in found],
        "retraces": [_finding(retrace, shown) for retrace in retraces.collect(ir)[:_MOST_FINDINGS]],
        "error": error
        and {
            "node": failed.id if failed and failed.id in shown else None,
            "text": error.headline[:_MOST_ERROR_TEXT],
            "explanation": error.explanation[:_MOST_ERROR_TEXT],
        },
        "notes": [fault] if fault else [],
        "overlay": overlays[0].name if overlays else None,
        **({"answer": told} if told else {}),
    }
    # Edges and overlays follow from the nodes, so their size is known only afterwards.
    for share in (1, 0.6, 0.3, 0.1, 0):
        view = head | _graph(ir, whole, failed, focus, overlays, share * most_bytes / MOST_BYTES)
        if size_of(view) <= most_bytes:
            break
    is_cut = len(view["text"]["rows"]) < view["text"]["count"]
    if is_cut or any("withheld" in node for node in view["nodes"]):
        whole.keep(ir)
    return view


def _finding(finding: GraphBreak | hazards.Hazard | retraces.Retrace, shown: set[int]) -> Fields:
    span = finding.statement.span if isinstance(finding, retraces.Retrace) else finding.span
    return {
        "node": finding.statement.id if finding.statement.id in shown else None,
        "reason": finding.reason[:_MOST_REASON],
        "span": fields.span(span),
        "count": finding.count,
    }


def _graph(
    ir: StatementIR,
    whole: Source,
    failed: Statement | None,
    focus: int | None,
    overlays: Sequence[Overlay],
    share: float,
) -> Fields:
    """`share` is of `MOST_BYTES`. With none, not even the failure and the focus are reached."""
    room = {part: int(MOST_BYTES * own * share) for part, own in _SHARES.items()}
    # The way to the failure is told in the words of the iteration that failed.
    spoken = {statement.id: statement for statement in failed._chain()} if failed else {}
    targets = [i for i in (failed.id if failed else None, focus) if i is not None and share]
    reach = [part for part in map(whole.hierarchy.find, targets) if part]
    nodes = whole.select(ir, whole.hierarchy.top, room["nodes"], reach, spoken)
    return {
        "nodes": [*whole.terminals.inputs, *nodes.values(), *whole.terminals.outputs],
        "edges": whole.edges(part for part, node in nodes.items() if "withheld" in node),
        "overlays": whole.figures(ir, nodes, overlays, int(MOST_ENTRIES * share)),
        "text": {"count": text.count(ir), "rows": _first_rows(ir, room["text"])},
    }


def _first_rows(ir: StatementIR, room: int) -> list[list[Any]]:
    rows = []
    for node_id, line in text.rows(ir):
        room -= len(line) + 10
        if room < 0:
            break
        rows.append([node_id, line])
    return rows
