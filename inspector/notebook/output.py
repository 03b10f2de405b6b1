"""What appears under a traced cell: its graph, or the answers that its flags ask for."""

from __future__ import annotations

import contextlib
import warnings

from IPython.display import display

from inspector.analysis.report import Report
from inspector.capture.garbage import without_collections
from inspector.errors import InspectorError, InspectorWarning
from inspector.notebook import sidebar
from inspector.runtime.interrupts import shielded
from inspector.tracing import session
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace


def with_dims(trace: Trace, options: Options) -> Trace:
    try:
        return session.with_dims(trace, options)
    except Exception as misfit:
        _warn("--dims was not applied, so the graph has the recorded sizes.", misfit)
        return trace


def show(trace: Trace, options: Options) -> None:
    shown: list[Trace | Report] = []
    try:
        for flag, analysis in session.analyses(trace, options).items():
            try:
                shown.append(analysis())
            except Exception as refusal:
                _warn(f"--{flag} gave no answer.", refusal)
    finally:
        # An interrupt ends the analyses, and the graph is still drawn.
        _draw_all(shown or [trace], is_quiet=options.quiet)


@shielded
def _draw_all(shown: list[Trace | Report], *, is_quiet: bool) -> None:
    try:
        with without_collections():
            for each in shown:
                _draw(each, is_quiet=is_quiet)
    except Exception as fault:
        warnings.warn(f"The graph could not be drawn: {fault!r}", InspectorWarning, stacklevel=1)


def _draw(shown: Trace | Report, *, is_quiet: bool) -> None:
    if is_quiet:
        sidebar.publish(
            shown._view() if isinstance(shown, Trace) else shown._presentation.view(shown)
        )
    elif isinstance(shown, Report) or shown.ir.statements or shown.error is None:
        display(sidebar.bundle(shown), raw=True)  # type: ignore[no-untyped-call]


def _warn(message: str, error: Exception) -> None:
    cause = str(error) if isinstance(error, InspectorError) else repr(error)
    # Even where warnings are errors, the cell has run and keeps its graph.
    with contextlib.suppress(InspectorWarning):
        warnings.warn_explicit(f"{message} {cause}", InspectorWarning, "%%trace", 1)
