"""The command's own output. A traced script may have replaced or closed `sys.stdout`."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TextIO

PROGRAM = "graph-inspector"
DIFFERENT, TROUBLE, INTERRUPTED = 1, 2, 130


def show(text: object) -> None:
    _write(sys.stdout, f"{text}\n")


def remark(text: object) -> None:
    """On the standard error, since the standard output is the script's."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(OSError):
        _write(sys.__stderr__, f"{text}\n")


def complain(problem: object) -> None:
    remark(f"{PROGRAM}: error: {' '.join(map(str.strip, str(problem).splitlines()))}")


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None or stream.closed:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Or else Python would fail at it again, and aloud, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
