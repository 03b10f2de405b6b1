"""How values, totals and spans are spelled in a view model."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from inspector.ir.collectives import Traffic
from inspector.ir.nodes import Node, Symbol
from inspector.ir.source import Span
from inspector.ir.statement import TRANSPOSED
from inspector.ir.text import counted
from inspector.ir.totals import Totals
from inspector.view import amounts

Fields = dict[str, Any]

MOST_VALUES = 12
_MOST_TEXT = 400


def number(value: float) -> float | str:
    """JSON has no NaN and no infinity, so these become `"nan"`, `"inf"` and `"-inf"`."""
    return float(value) if math.isfinite(value) else str(float(value))


def variable_of(name: str) -> str:
    """`params` for `params['w']`."""
    return re.split(r"[.\[]", name, maxsplit=1)[0]


def label(results: Sequence[Symbol]) -> str:
    names = [symbol.name for symbol in results if not symbol.name.startswith("%")]
    if len(names) > 1:
        names = list(dict.fromkeys(map(variable_of, names)))
    return (", ".join(names[:3]) + (", …" if names[3:] else ""))[:_MOST_TEXT]


def operation(node: Node) -> str:
    is_named_by_label = node.operation.style == "group" and node.kind != "layer"
    return "" if is_named_by_label else node.operation.name


def expression(node: Node) -> str:
    if node.operation.rule == TRANSPOSED:
        return f"vjp({node.span.one_line(100)})"
    is_recomputed = node.backward and node.operation.name == "recompute"
    return f"recompute({node.span.one_line(100)})" if is_recomputed else node.span.one_line()


def metas(symbols: Sequence[Symbol]) -> str:
    texts = [symbol.meta.text for symbol in symbols]
    if len(texts) > 1 and len(set(texts)) == 1:
        return f"{len(texts)} × {texts[0]}"
    return ", ".join(texts) if len(texts) <= 2 else f"{len(texts)} values"


def gradient(symbols: Sequence[Symbol]) -> Fields:
    is_stopped = bool(symbols) and all(symbol.meta.stop_gradient for symbol in symbols)
    return {"stop_gradient": True} if is_stopped else {}


def values(symbols: Sequence[Symbol]) -> list[Fields]:
    return [
        {"name": symbol.name[:_MOST_TEXT], "meta": symbol.meta.text} | gradient([symbol])
        for symbol in symbols[:MOST_VALUES]
    ]


def span(where: Span) -> Fields:
    return {
        "file": where.file,
        "line": where.line,
        "column": where.column,
        "end_line": where.end_line,
        "end_column": where.end_column,
        "text": where.text[:_MOST_TEXT],
    }


def totals(sums: Totals) -> dict[str, str]:
    texts = {}
    if count := sums.param_count:
        noun = "param" if count == 1 else "params"
        texts["params"] = f"{amounts.count(count)} {noun} · {amounts.memory(sums.param_bytes)}"
        exact = f"{count:,}" if type(count) is int else count
        texts["exact"] = f"{exact} in {counted(len(sums.weights), 'array')}"
    if computed := sums.activation_bytes:
        texts["computed"] = amounts.memory(computed)
    return {key: text[:_MOST_TEXT] for key, text in texts.items()}


def collectives(traffic: Iterable[Traffic]) -> list[Fields]:
    """One entry for each kind."""
    sums: dict[str, tuple[int, int]] = {}
    for own in traffic:
        count, nbytes = sums.get(own.kind, (0, 0))
        sums[own.kind] = count + own.count, nbytes + own.count * own.nbytes
    return [{"kind": kind, "count": own[0], "bytes": own[1]} for kind, own in sums.items()]


def plain_node(node_id: int, kind: str, name: str, parent: int | None = None) -> Fields:
    blanks = dict.fromkeys(("op", "expr", "meta"), "")
    return {"id": node_id, "parent": parent, "kind": kind, "label": name, **blanks}
