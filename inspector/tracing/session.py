"""Start a recording with the user's options, and turn it into a `Trace` in the history."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from inspector.analysis.report import Report
from inspector.capture.abstract.recording import AbstractRecording
from inspector.capture.deferred.recording import DeferredRecording
from inspector.capture.garbage import without_collections
from inspector.capture.recording import Captured, Recording
from inspector.errors import InspectorWarning
from inspector.ir.source import Span
from inspector.meta import gradients
from inspector.rules import contexts
from inspector.runtime.binding.kept import Kept
from inspector.tracing.history import Keeper, traces
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace
from inspector.tracing.variants import Variants

logger = logging.getLogger("inspector")


def new_recording(stem: str, namespace: dict[str, Any], span: Span, options: Options) -> Recording:
    kind: Callable[..., Recording] = AbstractRecording if options.abstract else Recording
    if (target := options.target) is not None:
        kind = functools.partial(DeferredRecording, target=target)
    return kind(
        options.name or traces._unique_name(stem),
        namespace,
        span,
        keep=Keeper(traces),
        describe_file=describe_file,
        follow=options.follow,
        params=options.params,
        strict=options.strict,
        most_statements=traces.statement_limit,
    )


def _rerecorder(options: Options) -> Callable[..., Recording]:
    def new(kind: type[Recording], span: Span, keep: Callable[[Any], Kept]) -> Recording:
        return kind(
            "call",
            {},
            span,
            keep=keep,
            describe_file=describe_file,
            follow=options.follow,
            most_statements=traces.statement_limit,
        )

    return new


def finish(
    recording: Recording, options: Options, error: BaseException | None, result: Any = None
) -> Trace:
    return _add(recording.finish(error), options, result)


def run_abstractly(recording: Recording, options: Options, code: Callable[[], Any]) -> Trace:
    """What the code raises is in the trace's `error`."""
    assert isinstance(recording, AbstractRecording)
    captured, result = recording.run(code)
    return _add(captured, options, result)


def with_dims(trace: Trace, options: Options) -> Trace:
    """If this raises, the trace stays in the history with its recorded sizes."""
    if options.dims and trace.complete:
        traces._add(trace := trace.infer(options.dims))
    return trace


def analyses(trace: Trace, options: Options) -> dict[str, Callable[[], Report]]:
    """By flag, those that were asked for. Whoever interrupts the code wants no more work done."""
    if trace.error is not None and isinstance(trace.error.exception, KeyboardInterrupt):
        return {}
    known: dict[str, Callable[[], Report]] = {"nans": trace.find_nans, "profile": trace.profile}
    return {flag: analysis for flag, analysis in known.items() if getattr(options, flag)}


@without_collections()
def _add(captured: Captured, options: Options, result: Any) -> Trace:
    try:
        contexts.add_unseen_blocks(captured.ir._nodes)
        gradients.mark(captured.ir)
    except Exception as fault:
        logger.debug("gradient flow was not marked", exc_info=True)
        # Even where warnings are errors, a fault of ours must not fail the user's code.
        with contextlib.suppress(InspectorWarning):
            message = f"A fault of the inspector's ({fault!r}) left `stop_gradient` incomplete."
            warnings.warn(message, InspectorWarning, stacklevel=4)
    trace = Trace(Variants(captured, _rerecorder(options)), result)
    traces._add(trace)
    return trace


def describe_file(filename: str) -> str:
    """`In[3]` for a notebook's cell, and else a path from its package or from here."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    label = shell.compile.format_code_name(filename) if shell is not None else None
    if label is not None:
        return str(label[1])
    if "-packages" + os.sep in filename:
        return filename.rpartition("-packages" + os.sep)[2]
    return filename.removeprefix(f"{Path.cwd()}{os.sep}")
