"""Write a user's file all at once, so that a failure leaves it as it was."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from pathlib import Path

from inspector.errors import ExportError, also_inspector_error


def path_of(path: str | os.PathLike[str]) -> Path:
    try:
        return Path(path).expanduser()
    except TypeError:
        raise ExportError(f"This takes a path, not a {type(path).__name__}.") from None


def replace(path: Path, content: bytes) -> None:
    try:
        _replace(path.resolve(), content)
    except OSError as error:
        raise also_inspector_error(error, f"Cannot write {path}: {error.strerror}") from error


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
