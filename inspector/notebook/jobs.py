"""Runs a viewer's long questions between cells, tells their progress, and lets them be stopped.

A question may arrive on a subshell's thread, or while a cell awaits something. Replaying there
would share the process's JAX settings and the trace's inputs with the cell, so it waits its turn.
"""

from __future__ import annotations

import collections
import logging
import threading
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython

from inspector.errors import InspectorError
from inspector.runtime import progress

logger = logging.getLogger("inspector")

Message = dict[str, Any]

_SECONDS_BETWEEN_TRIES = 0.2
_stopped: collections.deque[str] = collections.deque(maxlen=256)
"""A stop may overtake its job, which waits behind a cell."""


class _Stopped(KeyboardInterrupt):
    """An analysis lets an interrupt through, where it may catch other errors."""


def stop(job_id: str) -> None:
    _stopped.append(job_id)


def start(
    job_id: str,
    work: Callable[[], Message],
    tell: Callable[[Message], None],
    finish: Callable[[Message], None],
) -> None:
    """`tell` gets the progress, and `finish` the outcome, once."""
    shell: Any = get_ipython()
    loop = getattr(getattr(shell, "kernel", None), "io_loop", None)

    def attempt() -> None:
        if loop is None or job_id in _stopped or _is_between_cells(shell):
            finish(_outcome(job_id, work, tell))
        else:
            loop.add_callback(loop.call_later, _SECONDS_BETWEEN_TRIES, attempt)

    attempt()


def _is_between_cells(shell: Any) -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and shell.displayhook.exec_result is None


def _outcome(job_id: str, work: Callable[[], Message], tell: Callable[[Message], None]) -> Message:
    def watch(title: str, share: float | None) -> None:
        if job_id in _stopped:
            raise _Stopped
        tell({"progress": {"title": title, "share": share}})

    try:
        watch("", None)
        with progress.watched(watch):
            return work()
    except KeyboardInterrupt:
        return {"stopped": True}
    except InspectorError as refusal:
        return {"refusal": str(refusal)}
    except Exception as fault:
        logger.debug("a viewer's analysis failed", exc_info=True)
        return {"fault": repr(fault)}
