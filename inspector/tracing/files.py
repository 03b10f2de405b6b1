"""Export a trace in the format that a path's extension names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector import writing
from inspector.errors import ExportError
from inspector.runtime.source.module import python_source
from inspector.view import page

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace
    from inspector.view.answers.answer import Answer

DRAWINGS = (".html", ".svg", ".png", ".pdf", ".dot")
PROGRAMS = (".py", ".mlir", ".jaxexport")
EXTENSIONS = (*DRAWINGS, ".txt", ".json", *PROGRAMS)


def extension_of(path: Path, supported: tuple[str, ...] = EXTENSIONS) -> str:
    if (extension := path.suffix.lower()) not in supported:
        raise ExportError(
            f"Cannot export to {str(path)!r}. The supported extensions: {', '.join(supported)}"
        )
    return extension


def export(trace: Trace, path: str | os.PathLike[str], answer: Answer | None = None) -> None:
    """A drawing shows the `answer` of a report on the graph."""
    target = writing.path_of(path)
    extension = extension_of(target)
    if extension == ".json":
        trace.save(target)
    elif extension == ".txt":
        writing.replace(target, _encoded(f"{trace.ir}\n"))
    elif extension in DRAWINGS:
        writing.replace(target, _drawing(trace, extension, answer))
    else:
        writing.replace(target, _program(trace, extension))


def _drawing(trace: Trace, extension: str, answer: Answer | None) -> bytes:
    if extension == ".html":
        return page.to_html(trace._view(answer, page.MOST_BYTES))
    try:
        from inspector.view import dot

        return dot.to_picture(trace._view(answer), extension[1:])
    except ImportError as error:
        raise _needs(extension, error) from error


def _program(trace: Trace, extension: str) -> bytes:
    trace._check_runnable()
    if extension == ".py":
        return python_source(*trace._variants.program(None, trace._autocast)).encode()
    exported: Any = trace._variants.exported(trace._inputs, trace._autocast)
    if extension == ".mlir":
        return _encoded(exported.mlir_module())
    try:
        return bytes(exported.serialize())
    except ImportError as error:
        raise _needs(extension, error) from error
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ExportError(f"JAX cannot serialize {trace.name}: {error}") from error


def _encoded(text: str) -> bytes:
    """A file's name may hold a lone surrogate."""
    return text.encode(errors="backslashreplace")


def _needs(extension: str, error: ImportError) -> ExportError:
    return ExportError(f"An export to {extension} needs a package that is missing: {error}")
