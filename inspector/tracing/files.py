"""Export a trace in the format that a path's extension names."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from inspector.errors import ExportError, also_inspector_error
from inspector.ir.program import StatementIR
from inspector.runtime.inputs import Inputs
from inspector.runtime.source.module import python_source

_FORMATS: dict[str, Callable[[StatementIR, Inputs], str]] = {".py": python_source}


def export(path: str | os.PathLike[str], ir: StatementIR, inputs: Inputs) -> None:
    try:
        target = Path(path).expanduser()
    except TypeError:
        raise ExportError(f"export() takes a path, not a {type(path).__name__}.") from None
    if target.suffix.lower() not in _FORMATS:
        supported = ", ".join(_FORMATS)
        raise ExportError(
            f"Cannot export to {str(target)!r}. The supported extensions: {supported}"
        )
    text = _FORMATS[target.suffix.lower()](ir, inputs)
    try:
        _replace(target.resolve(), text)
    except OSError as error:
        raise also_inspector_error(error, f"Cannot write {target}: {error.strerror}") from error


def _replace(path: Path, text: str) -> None:
    """All at once, so that a failure leaves the file as it was."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
