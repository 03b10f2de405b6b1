"""The public names of library functions, which key the tables of rules and effects."""

from __future__ import annotations

import functools
import sys
import types
from typing import Any

import numpy as np

from inspector.ir.tree import attributes

# Where a function has several names, the first module wins.
_PUBLIC_MODULES = [
    "builtins",
    "math",
    "cmath",
    "operator",
    "itertools",
    "functools",
    "copy",
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.lib.stride_tricks",
    "jax",
    "jax.numpy",
    "jax.numpy.linalg",
    "jax.numpy.fft",
    "jax.nn",
    "jax.random",
    "jax.lax",
    "jax.lax.linalg",
    "jax.tree",
    "jax.tree_util",
    "jax.image",
    "jax.ops",
    "jax.debug",
    "jax.scipy.special",
    "jax.scipy.linalg",
    "jax.scipy.signal",
    "scipy.special",
    "scipy.linalg",
    "scipy.signal",
    "scipy.ndimage",
    "scipy.fft",
    "scipy.stats",
    "optax",
    "einops",
]

_indexed: set[str] = set()
_names: dict[int, tuple[Any, str]] = {}


def public_name(function: Any) -> str | None:
    """The name under which a well-known module exports this very object."""
    if id(function) not in _names:
        _index_loaded_modules(len(sys.modules))
    entry = _names.get(id(function))
    return entry[1] if entry else None


def publish(function: Any, name: str) -> None:
    _names[id(function)] = function, name


@functools.lru_cache(maxsize=1)
def _index_loaded_modules(count: int) -> None:
    """It has nothing to do until the number of modules changes."""
    for name in _PUBLIC_MODULES:
        module = sys.modules.get(name) if name not in _indexed else None
        if module is None:
            continue
        _indexed.add(name)
        exported = [(k, v) for k, v in vars(module).items() if k[0] != "_" and callable(v)]
        # A function's own name comes before its aliases: `numpy.absolute`, not `numpy.abs`.
        exported.sort(key=lambda item: getattr(item[1], "__name__", None) != item[0])
        for key, value in exported:
            _names.setdefault(id(value), (value, f"{name}.{key}"))


def qualified_name(function: Any) -> str:
    """A dotted name for any callable. It starts with the package that the code belongs to."""
    if name := public_name(function):
        return name
    kind = type(function)
    if kind is types.FunctionType:
        # `functools.wraps` copies `__module__`, but not the globals.
        return f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}"
    if kind is types.MethodType:
        return qualified_name(function.__func__)
    if issubclass(kind, functools.partial):
        return qualified_name(function.func)
    if kind in (types.BuiltinFunctionType, types.MethodWrapperType):
        return f"{_owner_name(function)}.{function.__name__}"
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return f"{_type_name(function.__objclass__)}.{function.__name__}"
    if issubclass(kind, type):
        return _type_name(function)
    if kind.__name__ == "cython_function_or_method":
        return f"{function.__module__}.{function.__qualname__}"
    if kind is np.ufunc:
        return f"ufunc.{function.__name__}"
    if kind.__module__ == "numpy" and "_implementation" in dir(kind):
        return qualified_name(function._implementation)
    wrapped = attributes(function).get("__wrapped__") if kind.__module__[:5] == "numpy" else None
    return qualified_name(wrapped) if wrapped else _type_name(kind)


def _owner_name(method: Any) -> str:
    owner = method.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return str(getattr(method, "__module__", None) or getattr(owner, "__name__", "builtins"))
    return public_name(owner) or _type_name(owner if isinstance(owner, type) else type(owner))


def _type_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
