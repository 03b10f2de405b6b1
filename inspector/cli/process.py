"""Make this process look to a script as it does under `python script.py`."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from inspector.cli import console

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_TRUE = ("y", "yes", "t", "true", "on", "1")


def become(argv: Sequence[str], filename: str) -> dict[str, Any]:
    """Returns the script's globals. Nothing is undone, since its exit handlers are yet to run."""
    main = types.ModuleType("__main__")
    vars(main).update(
        __file__=filename,
        __builtins__=builtins,
        __loader__=importlib.machinery.SourceFileLoader("__main__", filename),
        **({"__annotations__": {}} if sys.version_info < (3, 14) else {}),
        **({"__cached__": None} if sys.version_info < (3, 15) else {}),
    )
    sys.modules["__main__"], sys.argv[:] = main, argv
    if not sys.flags.safe_path:
        sys.path[:1] = [str(Path(filename).resolve().parent)]
    return vars(main)


@contextlib.contextmanager
def late_jax_settings() -> Iterator[None]:
    """JAX has read its environment already. It is read again where the script first imports it."""
    before, plain_import = dict(os.environ), builtins.__import__

    def undo() -> None:
        if builtins.__import__ is watching:
            builtins.__import__ = plain_import

    def watching(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        importer = str((globals or {}).get("__name__")).partition(".")[0]
        if name.partition(".")[0] == "jax" and importer not in ("jax", "jaxlib", "inspector"):
            undo()
            _update_jax(before)
            before.update(os.environ)
        return plain_import(name, globals, *args, **kwargs)

    builtins.__import__ = watching
    try:
        yield
    finally:
        undo()


def _update_jax(before: Mapping[str, str]) -> None:
    for name, value in jax.config.values.items():
        text = os.environ.get(name.upper())
        if text is not None and text != before.get(name.upper()):
            convert = type(value) if type(value) in (int, float) else str
            given = text.lower() in _TRUE if type(value) is bool else convert(text)
            jax.config.update(name, given)  # type: ignore[no-untyped-call]


def is_success(error: BaseException) -> bool:
    code = error.code if isinstance(error, SystemExit) else 1
    return code is None or (isinstance(code, int) and code == 0)


def report(error: BaseException) -> int:
    """Print what Python does when this ends a script. Returns its exit status."""
    if isinstance(error, SystemExit):
        if isinstance(error.code, int):
            return error.code
        console.remark(error.code)
        return 1
    _drop_our_frames(error, set())
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except Exception:
        sys.__excepthook__(type(error), error, error.__traceback__)
    return console.INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def _drop_our_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            entries.append(entry)
        entry = entry.tb_next
    for own in reversed(entries):
        entry = types.TracebackType(entry, own.tb_frame, own.tb_lasti, own.tb_lineno)
    error.__traceback__ = entry
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (error.__cause__, error.__context__, *members):
        _drop_our_frames(other, seen)
