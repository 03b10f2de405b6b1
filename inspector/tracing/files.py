"""Export a trace in the format that a path's extension names."""

from __future__ import annotations

import os
from collections.abc import Callable

from inspector import writing
from inspector.errors import ExportError
from inspector.ir.program import StatementIR
from inspector.runtime.inputs import Inputs
from inspector.runtime.source.module import python_source

_FORMATS: dict[str, Callable[[StatementIR, Inputs], str]] = {".py": python_source}


def export(path: str | os.PathLike[str], ir: StatementIR, inputs: Inputs) -> None:
    target = writing.path_of(path)
    if target.suffix.lower() not in _FORMATS:
        supported = ", ".join(_FORMATS)
        raise ExportError(
            f"Cannot export to {str(target)!r}. The supported extensions: {supported}"
        )
    writing.replace(target, _FORMATS[target.suffix.lower()](ir, inputs).encode())
