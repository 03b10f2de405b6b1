"""Start a recording with the user's options, and turn it into a `Trace` in the history."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from inspector.capture.recording import Recording
from inspector.errors import InspectorWarning
from inspector.ir.source import Span
from inspector.meta import gradients
from inspector.rules import contexts
from inspector.tracing.history import Keeper, traces
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace

logger = logging.getLogger("inspector")


def new_recording(stem: str, namespace: dict[str, Any], span: Span, options: Options) -> Recording:
    return Recording(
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


def finish(recording: Recording, error: BaseException | None, result: Any = None) -> Trace:
    captured = recording.finish(error)
    try:
        contexts.add_unseen_blocks(captured.ir._nodes)
        gradients.mark(captured.ir)
    except Exception as fault:
        logger.debug("gradient flow was not marked", exc_info=True)
        # Even where warnings are errors, a fault of ours must not fail the user's code.
        with contextlib.suppress(InspectorWarning):
            message = f"A fault of the inspector's ({fault!r}) left `stop_gradient` incomplete."
            warnings.warn(message, InspectorWarning, stacklevel=3)
    trace = Trace(captured, result)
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
