"""The questions of a viewer that run the trace again: the analyses, and a node's values."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from inspector.analysis.report import Report
from inspector.errors import InputError
from inspector.notebook import cells
from inspector.quantization import AbsMax, QuantConfig
from inspector.tracing.trace import Trace
from inspector.view import values

_drawn_on: weakref.WeakKeyDictionary[Trace, Trace] = weakref.WeakKeyDictionary()
"""Where a report is drawn on another trace than was asked, this keeps that one for the viewer."""


def _diff(trace: Trace, *, values: bool) -> Report:
    if trace.ir._is_loaded:
        trace._check_runnable()
    if trace._previous is None:
        raise InputError(
            f"There is no previous run to compare {trace.name} with. "
            "Change its cell and run it again."
        )
    return trace._previous.diff(trace, values=values)


# The same names are in extension/src/viewer/answers/analyses.ts.
_ANALYSES: dict[str, Callable[[Trace], Report]] = {
    "nans": lambda trace: trace.find_nans(),
    "profile": lambda trace: trace.profile(),
    "scales": lambda trace: trace.scales(),
    "diff": functools.partial(_diff, values=False),
    "drift": functools.partial(_diff, values=True),
    "int8": lambda trace: trace.quantize(QuantConfig(AbsMax(per="channel"), AbsMax())),
}


def answer(trace: Trace, question: dict[str, Any]) -> dict[str, Any]:
    """Empty if the question is unfit."""
    match question:
        case {"ask": "analysis", "analysis": str(name)} if name in _ANALYSES:
            report = _ANALYSES[name](trace)
            if report._presentation.trace is not trace:
                _drawn_on[trace] = report._presentation.trace
            return cells.with_cells(report._presentation.view(report))
        case {
            "ask": "values",
            "node": int(node_id),
            "indices": list(indices),
            "array": int(position),
            "index": list() | None as index,
        }:
            return _values(trace, node_id, indices, position, index)
    return {}


def _values(
    trace: Trace, node_id: int, indices: Sequence[int], position: int, index: Sequence[int] | None
) -> dict[str, Any]:
    symbols = values.arrays_of(trace._program, node_id, indices)
    names = [values.name_of(symbol) for symbol in symbols]
    if not symbols:
        return {"names": names, "value": None, "gradient": None}
    described = trace.describe(symbols[min(position, len(symbols) - 1)], index=index)
    value, gradient = (
        values.encode(own[0]) if own else None for own in (described.values, described.gradients)
    )
    return {"names": names, "value": value, "gradient": gradient}
