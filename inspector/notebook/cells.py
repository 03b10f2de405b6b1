"""Tells JupyterLab which cell each `In[3]` of a view model was, and how it read when it ran.

Execution counts are reused and cells are edited, so a span alone cannot be found again. Lines go
as hashes: an output must not keep the text of a cell that the user has since deleted.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any

from IPython.core.getipython import get_ipython

from inspector.tracing import trace as traces
from inspector.view import source
from inspector.view.census import census

Origin = tuple[int, int]
"""The lines and columns of a cell that come before the code that Python parsed."""
Span = dict[str, Any]

_MOST_LINES = 3000
_MOST_WITHHELD = 200
_CELL_FILE = re.compile(r"In\[(\d+)\]")
_LINE_MAGIC = re.compile(r"\s*(?:[\w.,\s]+=\s*)?%trace\s")

_cell_ids: dict[int, tuple[int, str]] = {}
"""By execution count: the hash of the code that ran, and its cell."""


def remember(shell: Any, info: Any) -> None:
    """Call this before a cell runs."""
    if info.store_history and info.cell_id:
        count = len(shell.history_manager.input_hist_raw)
        _cell_ids[count] = hash(info.raw_cell.rstrip("\n")), info.cell_id


def with_cells(view: dict[str, Any]) -> dict[str, Any]:
    """The view model with its `cells`, which docs/sidebar.md describes."""
    if (trace := traces.find(view["id"])) and trace.ir._is_loaded:
        # Its `In[3]` was a cell of another kernel.
        return view | {"cells": {}}
    history = getattr(getattr(get_ipython(), "history_manager", None), "input_hist_raw", ())
    withheld = _withheld_nodes(view)
    spans = collections.defaultdict(list)
    for node in (*view["nodes"], *withheld):
        if span := node.get("span"):
            spans[span["file"]].append(span)
    cells, room = {}, _MOST_LINES
    for file, found in spans.items():
        match = _CELL_FILE.fullmatch(file)
        if match and (count := int(match[1])) < len(history):
            length = history[count].count("\n") + 1
            if length <= room:
                room -= length
                own = [node for node in withheld if node["span"]["file"] == file]
                cells[file] = _describe(count, history[count], found) | {"withheld": own}
    return view | {"cells": cells}


def _withheld_nodes(view: dict[str, Any]) -> list[dict[str, Any]]:
    """One node for each expression of a cell that the view leaves to the kernel."""
    trace = traces.find(view["id"])
    whole = source.kept(trace.ir) if trace else None
    if trace is None or whole is None:
        return []
    known, held = census(trace.ir), {node["id"] for node in view["nodes"]}
    seen = {node.span for node in known.nodes if node.id in held and not node.backward}
    found: list[dict[str, Any]] = []
    for node in known.nodes:
        if node.id not in known.shown or node.backward or node.span in seen:
            continue
        seen.add(node.span)
        if _CELL_FILE.fullmatch(node.span.file) and (part := whole.hierarchy.find(node.id)):
            fields = whole.select(trace.ir, [part], room=0)[part]
            found.append({key: fields[key] for key in ("id", "parent", "kind", "meta", "span")})
        if len(found) == _MOST_WITHHELD:
            break
    return found


def _describe(count: int, code: str, spans: Sequence[Span]) -> dict[str, Any]:
    lines = re.split(r"\r\n?|\n", code)
    code_hash, cell_id = _cell_ids.get(count, (None, None))
    return {
        "id": cell_id if code_hash == hash(code) else None,
        "count": count,
        "lines": [line_hash(line) for line in lines],
        "origins": [*_statement_origin(lines, spans), _cell_origin(lines, spans)],
    }


@functools.lru_cache(maxsize=4096)
def line_hash(line: str) -> int:
    """FNV-1a over code points, as in extension/src/lab/source/lines.ts."""
    result = 0x811C9DC5
    for character in line:
        result = (result ^ ord(character)) * 0x01000193 & 0xFFFFFFFF
    return result


def _cell_origin(lines: list[str], spans: Sequence[Span]) -> Origin:
    """IPython drops leading blank lines, and the indent of a cell or of a cell magic's body."""
    filled = [(i, len(line) - len(line.lstrip())) for i, line in enumerate(lines) if line.strip()]
    origins = [(filled[0][0], indent) for _, indent in filled[:2]] if filled else [(0, 0)]
    return max(origins, key=lambda origin: _matches(lines, spans, origin))


def _statement_origin(lines: list[str], spans: Sequence[Span]) -> list[Origin]:
    """Where the statement of a `%trace` line begins, if just one fits the spans best."""
    first_line = [span for span in spans if span["line"] == 1 and span["text"]]
    origins = {
        (i, found.start() - span["column"])
        for i, line in enumerate(lines)
        if (magic := _LINE_MAGIC.match(line))
        for span in first_line
        for found in re.compile(re.escape(span["text"])).finditer(line, magic.end())
        if found.start() - span["column"] >= magic.end()
    }
    scores = {origin: _matches(lines, first_line, origin) for origin in origins}
    best = [origin for origin, score in scores.items() if score == max(scores.values())]
    return best if len(best) == 1 else []


def _matches(lines: list[str], spans: Sequence[Span], origin: Origin) -> int:
    down, right = origin
    return sum(
        lines[span["line"] - 1 + down].startswith(
            span["text"].partition("\n")[0], span["column"] + right
        )
        for span in spans
        if 0 < span["line"] <= len(lines) - down
    )
