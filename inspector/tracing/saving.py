"""Gather what a file keeps of a live trace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.analysis.diff.outline import samples_of
from inspector.analysis.subject import installed_versions
from inspector.storage.contents import Contents
from inspector.storage.findings import Findings

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace


def contents_of(trace: Trace) -> Contents:
    found = Findings(
        trace.breaks,
        trace.guards,
        trace.warnings,
        trace.error,
        trace._fault,
        trace._partitioned.gap,
        trace.execution,
    )
    samples, variables = samples_of(trace._structure()), trace._inputs.variables
    return Contents(trace.ir, trace._program, variables, samples, found, installed_versions())
