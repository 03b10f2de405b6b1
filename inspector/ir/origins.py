"""Tell the user's code from installed libraries."""

from __future__ import annotations

import functools
import sys
import sysconfig
import types
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_LIBRARY_ROOTS = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])
_HEAP_TYPE = 1 << 9


@functools.lru_cache(maxsize=4096)
def is_user_file(filename: str) -> bool:
    if filename.startswith("<frozen "):
        return False
    path = Path(filename)
    return _is_user_folder(path.resolve().parent if path.is_symlink() else path.absolute().parent)


@functools.lru_cache(maxsize=1024)
def _is_user_folder(folder: Path) -> bool:
    path = folder.resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not is_installed and not any(map(path.is_relative_to, _LIBRARY_ROOTS))


def is_user_module(module: types.ModuleType) -> bool:
    return is_user_file(str(vars(module).get("__file__") or "<frozen >"))


def is_generated(code: types.CodeType) -> bool:
    """Whether this is a method that `dataclasses` or the like wrote."""
    return code.co_filename == "<string>" and code.co_name.startswith("__")


def cached_by_type(function: Callable[[type], T]) -> Callable[[type], T]:
    """`weakly_cached`, with a signature that type checkers accept classes for."""
    return weakly_cached(function)


def weakly_cached(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """For classes and callables, which may hold a user's arrays. No answer may refer to its key."""
    answers: dict[int, tuple[T, weakref.ref[Any]]] = {}
    for_builtins = functools.lru_cache(maxsize=1024)(function)

    def cached(key: Any) -> T:
        if (known := answers.get(id(key))) is not None:
            return known[0]
        try:
            reference = weakref.ref(key, functools.partial(answers.pop, id(key)))
        except TypeError:
            return for_builtins(key)
        return answers.setdefault(id(key), (function(key), reference))[0]

    return cached


def is_user_class(kind: type) -> bool:
    name = str(type.__getattribute__(kind, "__module__"))
    if name == "__main__":
        return True
    module = sys.modules.get(name)
    if module is None:
        # Compiled libraries name modules that do not exist, under packages that do.
        module = sys.modules.get(name.partition(".")[0])
    filename = getattr(module, "__file__", None)
    if module is None:
        return bool(kind.__flags__ & _HEAP_TYPE) and "__dict__" in dir(kind)
    return isinstance(filename, str) and filename.endswith(".py") and is_user_file(filename)
