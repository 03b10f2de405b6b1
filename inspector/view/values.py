"""The arrays behind a node, and their summaries as a viewer draws them. No view holds these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from inspector.analysis.values.summary import Summary
from inspector.errors import InputError
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.view import fields, source
from inspector.view.census import census
from inspector.view.fields import Fields
from inspector.view.hierarchy import Hierarchy

MOST_ARRAYS = 200


def arrays_of(ir: StatementIR, node_id: int, indices: Sequence[int]) -> list[Symbol]:
    """A statement's results and parameters in one iteration, or an input's or output's arrays."""
    if node_id < 0:
        terminals = (source.kept(ir) or source.Source(ir, ())).terminals
        return list(terminals.symbols.get(node_id, ())[:MOST_ARRAYS])
    statement = _statement(ir, node_id, indices)
    # A loop makes a symbol of one name in each iteration, and the last is its result.
    results = {symbol.name: symbol for symbol in statement.outputs}
    return list(dict.fromkeys([*results.values(), *statement.params]))[:MOST_ARRAYS]


def _statement(ir: StatementIR, node_id: int, indices: Sequence[int]) -> Statement:
    part = Hierarchy(ir._nodes, census(ir)).find(node_id)
    if part is None:
        raise InputError("The trace has no such statement.")
    statement, left = None, list(indices)
    siblings: Iterable[Statement] = ir.statements
    for step in part.chain():
        if step.role == "statement":
            statement = next(sibling for sibling in siblings if sibling.id == step.id)
            siblings = statement._children(unroll=False)
        if statement is not None and step.iterates is not None and step is not part:
            run = step.node.runs[step.iterates]
            index = left.pop(0) if left else run.first
            if not run.first <= index < run.first + run.count:
                raise InputError(f"This statement did not run in iteration {index}.")
            siblings = statement.iteration(index)
    assert statement is not None
    return statement


def name_of(symbol: Symbol) -> str:
    name = "result" if symbol.name.startswith("%") else symbol.name
    return f"{name}: {symbol.meta.text}"


def encode(summary: Summary) -> Fields:
    moments = {name: getattr(summary, name) for name in ("min", "max", "mean", "std")}
    cut = summary.slice
    return {
        "name": summary.name,
        "meta": summary.meta.text,
        "shape": [int(size) for size in summary.meta.shape],
        **{name: fields.number(value) for name, value in moments.items() if value is not None},
        "zeros": summary.zeros,
        "nans": summary.nans,
        "infinities": summary.infinities,
        "histogram": list(summary.histogram),
        "slice": cut
        and {
            "index": list(cut.index),
            "steps": list(cut.steps),
            "cells": [list(map(fields.number, row)) for row in cut.cells.tolist()],
        },
    }
