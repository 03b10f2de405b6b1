"""Which installed packages are written in JAX, and so are followed to their calls of it."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

from inspector.frameworks import FRAMEWORKS
from inspector.ir.origins import cached_by_type, is_user_file
from inspector.rules.effects import Effect, effect_of

ADAPTED = frozenset(framework.base.partition(".")[0] for framework in FRAMEWORKS)
_BOOKKEEPING = tuple(f"{name}." for framework in FRAMEWORKS for name in framework.bookkeeping)


def is_followed(namespace: dict[str, Any]) -> bool:
    """Whether the functions with these globals belong to such a package."""
    return _is_written_in_jax(str(namespace.get("__name__")).partition(".")[0])


def defines(kind: type) -> bool:
    module = str(type.__getattribute__(kind, "__module__"))
    return _is_written_in_jax(module.partition(".")[0])


@cached_by_type
def derives(kind: type) -> bool:
    """Whether such a package's code may read the attributes of this class's objects."""
    return any(map(defines, type.__getattribute__(kind, "__mro__")))


def is_bookkeeping(function: types.FunctionType) -> bool:
    name = f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}."
    return name.startswith(_BOOKKEEPING)


@functools.lru_cache(maxsize=1024)
def _is_written_in_jax(package: str) -> bool:
    if package in ADAPTED:
        return True
    if package in sys.stdlib_module_names or effect_of(package) is not Effect.UNKNOWN:
        return False
    modules = [m for name, m in list(sys.modules.items()) if f"{name}.".startswith(f"{package}.")]
    namespaces = [vars(module) for module in modules if type(module) is types.ModuleType]
    return any(_is_installed(names) and _imports_jax(names) for names in namespaces)


def _is_installed(namespace: dict[str, Any]) -> bool:
    file = namespace.get("__file__")
    return isinstance(file, str) and not is_user_file(file)


def _imports_jax(namespace: dict[str, Any]) -> bool:
    modules = (value for value in list(namespace.values()) if type(value) is types.ModuleType)
    return any(module.__name__ in ("jax", "jax.numpy", "jax.lax") for module in modules)


@cached_by_type
def wraps_an_array(kind: type) -> bool:
    """Whether JAX takes its objects for arrays, as it does NNX's variables."""
    return derives(kind) and hasattr(kind, "__jax_array__")
