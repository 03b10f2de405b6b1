"""Register the ops of a shared library."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from inspector.errors import OpError
from inspector.rules.custom import loading, manifests, namespaces, options, table
from inspector.rules.custom.definitions import Definition
from inspector.rules.custom.loading import Library
from inspector.rules.custom.manifests import Entry
from inspector.rules.custom.native import NativeKernel
from inspector.rules.custom.origins import Origin
from inspector.rules.custom.signatures import Signature

Overrides = Mapping[str, Mapping[str, Any]]
"""For `meta`, `gradient` and `cost`, what Python gives to each op."""

_XLA_PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}
_targets: set[tuple[str, str]] = set()


def load(
    path: Path, overrides: Overrides, *, global_symbols: bool, replace: bool
) -> list[table.Op]:
    library = loading.open_library(path, global_symbols=global_symbols)
    if not hasattr(library.handle, manifests.SYMBOL):
        if global_symbols:
            return []
        raise OpError(
            f"{path} is no library of ops: it lacks the symbol {manifests.SYMBOL}. Include "
            "inspector_ops.h and use INSPECTOR_OPS_MANIFEST. A library that others only depend on "
            "is loaded with global_symbols=True."
        )
    read = library.handle[manifests.SYMBOL]
    read.restype = ctypes.c_char_p
    try:
        entries = manifests.parse(read() or b"")
        definitions = [_define(entry, library, overrides) for entry in entries]
    except OpError as error:
        raise OpError(f"Cannot use the manifest of {path}. {error}") from None
    names = [entry.name for entry in entries]
    for option, given in overrides.items():
        if unknown := set(given) - set(names):
            raise OpError(f"{option}= names {min(unknown)}, but {path} has {', '.join(names)}.")
    for entry in entries:
        _register_handlers(entry, library)
    origin = Origin.of_library(str(path))
    ops = table.add(definitions, origin, replace=replace)
    known = table.registered().values()
    table.remove([op for op in known if op._origin == origin and op not in ops])
    return ops


def _target(entry: Entry, library: Library) -> str:
    """XLA keeps a handler for good, so each build needs names of its own."""
    return f"{entry.name.replace('::', '.')}.{library.key}"


def _define(entry: Entry, library: Library, overrides: Overrides) -> Definition:
    name = entry.name
    for symbol in entry.handlers.values():
        if symbol == manifests.SYMBOL or not hasattr(library.handle, symbol):
            raise OpError(
                f"The library exports no handler {symbol} for {name}. Define it with "
                "INSPECTOR_OPS_HANDLER."
            )
    meta = options.parse_meta(name, overrides["meta"].get(name, entry.signature))
    if meta is None:
        raise OpError(f"{name} has no signature. Add one, or pass meta={{{name!r}: function}}.")
    gradient, cost = overrides["gradient"].get(name), overrides["cost"].get(name)
    options.check_callable(name, gradient=gradient, cost=cost)
    kernel = NativeKernel(entry, _target(entry, library), meta, cost)
    for key, default in entry.defaults.items():
        kernel.attribute(key, default)
    if gradient is None and entry.gradient is not None:
        gradient = functools.partial(_native_gradient, entry.gradient, meta)
    is_vectorized = entry.vectorized or (isinstance(meta, Signature) and meta.is_vectorized)
    return Definition(name, None, kernel, meta, gradient, cost, {}, is_vectorized, kernel)


def _native_gradient(name: str, meta: Any, cotangent: Any, /, *args: Any, **kwargs: Any) -> Any:
    results = namespaces.lookup(name)(*jax.tree.leaves(cotangent), *args, **kwargs)
    gradients = jax.tree.leaves(results)
    if not isinstance(meta, Signature) or len(gradients) != len(args):
        return results
    return tuple(map(_unbroadcast, gradients, args))


def _unbroadcast(gradient: Any, operand: Any) -> Any:
    """An operand that was repeated along the leading axes gets the sum over them."""
    gradient = gradient.sum(tuple(range(gradient.ndim - operand.ndim)), dtype=gradient.dtype)
    ones = [axis for axis, size in enumerate(operand.shape[: gradient.ndim]) if size == 1]
    return gradient.sum(tuple(ones), dtype=gradient.dtype, keepdims=True)


def _register_handlers(entry: Entry, library: Library) -> None:
    target = _target(entry, library)
    for platform, symbol in entry.handlers.items():
        if (target, platform) in _targets:
            continue
        capsule = jax.ffi.pycapsule(library.handle[symbol])  # type: ignore[no-untyped-call]
        try:
            jax.ffi.register_ffi_target(target, capsule, platform=_XLA_PLATFORMS[platform])
        except jax.errors.JaxRuntimeError as error:
            raise OpError(
                f"XLA refuses the handler {symbol} of {entry.name}. Was it built with the headers "
                f"of this JAX? {error}"
            ) from None
        _targets.add((target, platform))
