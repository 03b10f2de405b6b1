"""Inputs that overlapped in memory when recorded: a run follows how they overlap now."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.errors import GuardError
from inspector.ir.meta import is_ndarray, is_tracer
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.rules.arrays.memory import OVERLAY, Extent, Overlap

Changes = tuple[tuple[Overlap, tuple[Extent, Extent] | None], ...]


def changes(overlaps: Sequence[Overlap], given: Sequence[tuple[Symbol, Any]]) -> Changes:
    """Those that the given arrays do not have, each with what they have instead."""
    arrays = {symbol.id: array for symbol, array in given} if overlaps else {}
    found = ((overlap, _extents(overlap, arrays)) for overlap in overlaps)
    return tuple((overlap, extents) for overlap, extents in found if extents != overlap.extents)


def _extents(overlap: Overlap, arrays: dict[int, Any]) -> tuple[Extent, Extent] | None:
    a, b = arrays.get(overlap.source.id), arrays.get(overlap.target.id)
    if (a is None and b is None) or is_tracer(a) or is_tracer(b):
        return overlap.extents
    names = f"{overlap.source.name} and {overlap.target.name}"
    if a is None or (b is None and not overlap.is_bystander):
        raise GuardError(
            f"The inputs {names} shared memory when the trace was recorded, and the program "
            f"writes to {overlap.source.name}. Pass both or neither."
        )
    if not (is_ndarray(a) and is_ndarray(b) and np.shares_memory(a, b)):
        return None
    if (extents := Extent.of(a).beside(Extent.of(b))) is None:
        raise GuardError(f"The inputs {names} share parts of their elements.")
    return extents


def applied(ir: StatementIR, changed: Changes) -> StatementIR:
    """A copy of the program for inputs that overlap otherwise."""
    new = {old: dataclasses.replace(old, extents=extents) for old, extents in changed}

    def replaced(operands: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(new.get(o, o) if type(o) is Overlap else o for o in operands)

    ir = ir.copy()
    for node in walk_nodes(ir._nodes):
        if node.operation == OVERLAY:
            node.operands = replaced(node.operands)
        for run in node.runs:
            run.bindings = list(map(replaced, run.bindings))
    return ir
