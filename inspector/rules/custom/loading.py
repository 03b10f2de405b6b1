"""Open a shared library so that it can be rebuilt and opened again."""

from __future__ import annotations

import ctypes
import hashlib
import os
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from inspector.errors import OpError


class Library(NamedTuple):
    handle: ctypes.CDLL
    key: str
    """Differs for each build of each file."""


_opened: dict[str, Library] = {}
_global_paths: set[Path] = set()


def open_library(path: Path, *, global_symbols: bool) -> Library:
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise OpError(f"Cannot read the library {path}: {error.strerror}.") from None
    key = hashlib.sha256(os.fsencode(path) + contents).hexdigest()[:16]
    mode = ctypes.RTLD_GLOBAL if global_symbols else ctypes.RTLD_LOCAL
    if key not in _opened:
        if _is_truncated(contents):
            raise OpError(f"The library {path} is cut short. Is it still being built?")
        # An earlier build's global symbols would otherwise take the place of its own.
        own_first = getattr(os, "RTLD_DEEPBIND", 0) if path in _global_paths else 0
        _opened[key] = Library(_open_copy(path, contents, mode | own_first), key)
    elif global_symbols:
        ctypes.CDLL(_opened[key].handle._name, mode | os.RTLD_NOLOAD)
    if global_symbols:
        _global_paths.add(path)
    return _opened[key]


def _open_copy(path: Path, contents: bytes, mode: int) -> ctypes.CDLL:
    """The loader opens a path only once, and overwriting a mapped file crashes the process.

    The copy lies beside the original where it can, so that `$ORIGIN` means the same.
    """
    folder = path.parent if os.access(path.parent, os.W_OK) else None
    with tempfile.NamedTemporaryFile(prefix=f".{path.stem}-", suffix=path.suffix, dir=folder) as f:
        f.write(contents)
        f.flush()
        try:
            return ctypes.CDLL(f.name, mode)
        except OSError as error:
            cause = str(error).replace(f.name, path.name)
    advice = " If another library defines it, load that first, with global_symbols=True."
    raise OpError(f"Cannot load {path}: {cause}.{advice * ('undefined symbol' in cause)}")


def _is_truncated(contents: bytes) -> bool:
    """For a 64-bit ELF file. The loader would crash on the missing pages."""
    if not contents.startswith(b"\x7fELF\x02\x01") or len(contents) < 64:
        return False
    start, size, count = struct.unpack_from("<Q10xHH", contents, 40)
    return bool(start + size * count > len(contents))
