"""The IR's text, with the node that each line stands for."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from inspector.ir import text
from inspector.ir.nodes import Node
from inspector.ir.program import StatementIR
from inspector.view.census import Census, census
from inspector.view.hierarchy import run_id, shown_runs

Row = tuple[int | None, str]

_MOST_LETTERS = 400


def rows(ir: StatementIR) -> Iterator[Row]:
    """The heading, and statements that are not drawn, have no node."""
    ids = itertools.chain([None] * _heading(ir), _ids(ir._nodes, census(ir)))
    return zip(ids, (line[:_MOST_LETTERS] for line in text.lines(ir)), strict=True)


def count(ir: StatementIR) -> int:
    nodes = census(ir).nodes
    return _heading(ir) + sum(len(node.runs) if node.kind == "loop" else 1 for node in nodes)


def _heading(ir: StatementIR) -> int:
    return sum(1 for _ in text.lines(StatementIR(ir.name, [], ir.inputs, ir.params, {})))


def _ids(nodes: list[Node], known: Census) -> Iterator[int | None]:
    for node in nodes:
        if node.kind != "loop":
            yield node.id if node.id in known.shown else None
            yield from _ids(node.body, known)
            continue
        shown = set(shown_runs(node, known))
        for position, run in enumerate(node.runs):
            if position not in shown:
                yield None
            else:
                yield run_id(run.body[0].id) if len(shown) > 1 else node.id
            yield from _ids(run.body, known)
