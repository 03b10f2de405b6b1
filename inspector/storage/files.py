"""A trace file's bytes: its JSON, its header, and why a file is none."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import stat
from pathlib import Path
from typing import Any, NoReturn

from inspector import writing
from inspector.capture.garbage import without_collections
from inspector.errors import ExportError, LoadError, also_inspector_error
from inspector.storage import contents
from inspector.storage.contents import Contents
from inspector.storage.entries import EXACT_INTEGERS, Entry, Json

FORMAT = "graph-inspector-trace"
VERSION = 1
MOST_BYTES = 256_000_000

_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


@without_collections()
def save(path: str | os.PathLike[str], saved: Contents) -> None:
    target = writing.path_of(path)
    try:
        data = _loadable(saved)
    except (LoadError, RecursionError) as error:
        cause = error if isinstance(error, LoadError) else "It nests too deeply."
        raise ExportError(f"Cannot save {saved.ir.name} to {target}. {cause}") from None
    writing.replace(target, data)


def _loadable(saved: Contents) -> bytes:
    """A file that would not load is worse than none, and may replace one that did."""
    data = _spelled({"format": FORMAT, "version": VERSION} | contents.write(saved))
    try:
        _read(data)
    except LoadError as error:
        if saved.estimates is None or isinstance(saved.estimates, str):
            raise
        reason = f"The file would not have loaded with them. {error}"
        return _loadable(dataclasses.replace(saved, estimates=reason))
    return data


def _spelled(document: Json) -> bytes:
    """In ASCII, with a line for each row of a table, so that version control shows a change."""

    def value(key: str, own: Any) -> str:
        if key == "estimates":
            return fields(own)
        is_table = type(own) is list and own
        return "[\n" + ",\n".join(map(_compact, own)) + "\n]" if is_table else _compact(own)

    def fields(part: Json) -> str:
        lines = (f"{_compact(key)}: {value(key, own)}" for key, own in part.items())
        return "{\n" + ",\n".join(lines) + "\n}"

    return f"{fields(document)}\n".encode()


@without_collections()
def load(path: str | os.PathLike[str]) -> Contents:
    try:
        source = Path(path).expanduser()
    except (TypeError, RuntimeError):
        raise LoadError(f"load takes the path of a file, and got {type(path).__name__}.") from None
    try:
        return _read(_content(source))
    except OSError as error:
        raise also_inspector_error(error, f"Cannot load {source}: {error.strerror}.") from None
    except LoadError as error:
        raise LoadError(f"Cannot load {source}. {error}") from None


def _content(path: Path) -> bytes:
    try:
        status = path.stat()
    except ValueError:
        raise LoadError("No file can have that name.") from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a directory" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
        raise LoadError(f"It is {kind}, and not a file.")
    _check_size(status.st_size)
    return path.read_bytes()


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise LoadError(f"It has {size:,} bytes, and the limit is {MOST_BYTES:,}.")


def _read(data: bytes) -> Contents:
    _check_size(len(data))
    document = _parsed(data)
    if type(document) is not dict or document.get("format") != FORMAT:
        is_notebook = type(document) is dict and "nbformat" in document
        _foreign("It is a notebook" if is_notebook else f'It is JSON without "format": "{FORMAT}"')
    entry = Entry(document)
    try:
        version = entry["version"].integer(1)
        if version <= VERSION:
            return contents.read(entry)
    except LoadError as error:
        raise LoadError(f"It is not a valid trace: {error}.") from None
    except RecursionError:
        raise LoadError("It nests too deeply.") from None
    raise LoadError(
        f"It has version {version} of the format, and this release reads up to version {VERSION}. "
        "A newer release wrote it: upgrade graph-inspector."
    )


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data, parse_float=_number, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        _explain(error)
    except UnicodeDecodeError as error:
        if "truncated" in error.reason or "unexpected end" in error.reason:
            raise LoadError(
                f"It is cut short, within a character at byte {error.start:,}."
            ) from None
        _foreign(f"It is no text in UTF-8 or UTF-16 at byte {error.start:,}")
    except RecursionError:
        raise LoadError("Its JSON nests too deeply.") from None
    except LoadError:
        raise
    except ValueError:
        raise LoadError("It has an integer with too many digits.") from None


def _number(text: str) -> int | float:
    """The format has only integers, which another tool may respell as `1.0` or `1e3`."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < EXACT_INTEGERS else number


def _explain(error: json.JSONDecodeError) -> NoReturn:
    text, place = error.doc.rstrip(), f"line {error.lineno:,}, column {error.colno:,}"
    if not text:
        raise LoadError("It is empty.") from None
    if text.startswith("version https://git-lfs"):
        raise LoadError("It is a pointer of Git LFS. Fetch it with `git lfs pull`.") from None
    if not text.lstrip().startswith("{"):
        _foreign(f"It is not JSON at {place}")
    # The parser points to the start of the last string, word or escape.
    is_in_last_token = re.fullmatch(r"[\w\\.+-]*", text[error.pos :])
    if error.msg != "Extra data" and (is_in_last_token or error.msg.startswith("Unterminated")):
        raise LoadError(f"It is cut short: its JSON ends at {place}.") from None
    problem = f"Its JSON is damaged at {place} ({error.msg.removesuffix(' at').lower()})"
    if FORMAT in text:
        raise LoadError(f"{problem}.") from None
    _foreign(problem)


def _foreign(problem: str) -> NoReturn:
    raise LoadError(f"{problem}, and not a trace that `Trace.save` wrote.") from None


def _refuse_constant(word: str) -> NoReturn:
    raise LoadError(f"It has a bare {word}, which JSON does not allow.")
