"""Custom operators: each is one named node that infers shapes and replays.

`inspector.ops.mylib.swish` is the op `mylib::swish`. Private names here begin with an underscore,
so that they hide no namespace.
"""

import importlib as _importlib
import os as _os
import pathlib as _pathlib
import sys as _sys
import typing as _t
from collections import abc as _abc

import jax as _jax

from inspector.errors import OpError, UnknownOpError
from inspector.rules.custom import libraries as _libraries
from inspector.rules.custom import namespaces as _namespaces
from inspector.rules.custom import options as _options
from inspector.rules.custom import table as _table
from inspector.rules.custom.origins import Origin as _Origin
from inspector.rules.custom.table import Op

__all__ = [
    "Op",
    "OpError",
    "UnknownOpError",
    "import_module",
    "include_dirs",
    "load_library",
    "lookup",
    "names",
    "namespaces",
    "register",
    "register_rule",
    "unregister",
]

_Function = _abc.Callable[..., _t.Any]


def register(
    name: str,
    function: _Function | None = None,
    *,
    meta: str | _Function | None = None,
    gradient: _Function | None = None,
    cost: _Function | None = None,
    platforms: _abc.Mapping[str, _Function] | None = None,
    vectorized: bool | None = None,
    replace: bool = False,
) -> _t.Any:
    """Register `function` as the op `namespace::name` and return that, or else be a decorator.

    The function must depend on its arguments alone. Arrays and positional floats are data; all
    other arguments are fixed when JAX compiles.

    Args:
        meta: For a host function, a signature such as `"(n,k)->(n)"`, or a function that gets
            the arguments with a `MetaInfo` for each array, and returns the results' `MetaInfo`.
            Without it, the function must be written in JAX.
        gradient: `gradient(cotangent, *args, **kwargs)` returns one cotangent for each
            positional argument that is data. It may be JAX or host code.
        cost: Gets the arguments as `meta` does, and returns the number of FLOPs.
        platforms: JAX functions to use on `"cpu"`, `"gpu"`, `"cuda"`, `"rocm"` or `"tpu"`.
        vectorized: Whether a host function takes leading batch axes, or is called for each item.
        replace: Take the name even if other code has registered it.
    """
    _namespaces.check_name(name)

    def add(function: _Function, depth: int = 1) -> Op:
        definition = _options.define(
            name,
            function,
            meta=meta,
            gradient=gradient,
            cost=cost,
            platforms=platforms,
            vectorized=vectorized,
        )
        origin = _Origin.of(_sys._getframe(depth), function)
        return _table.add([definition], origin, replace=replace)[0]

    return add if function is None else add(function, 2)


def register_rule(
    function: _Function,
    lowering: _Function | None = None,
    *,
    meta: str | _Function | None = None,
    gradient: _Function | None = None,
    cost: _Function | None = None,
    vectorized: bool | None = None,
    replace: bool = False,
) -> _t.Any:
    """Vouch that a library's function is pure, so that its calls are no graph breaks.

    A replay computes it with `lowering`, which is written in JAX, or else calls it on the host
    as `meta` declares. With neither, this is a decorator for the lowering. The function itself is
    left as it is, and built-in rules come first. The other options are those of `register`.
    """
    if not callable(function) or isinstance(function, (Op, _table.BuiltIn)):
        raise OpError(f"register_rule needs a library's function, not {function!r}.")
    name = _namespaces.rule_name(function)
    if lowering is not None and meta is not None:
        raise OpError(f"The rule {name} takes a lowering or a meta, not both.")

    def add(lowering: _Function, depth: int = 1) -> _Function:
        definition = _options.define(
            name,
            lowering,
            meta=meta,
            gradient=gradient,
            cost=cost,
            platforms=None,
            vectorized=vectorized,
        )
        origin = _Origin.of(_sys._getframe(depth), function)
        _table.give_rule(function, _table.add([definition], origin, replace=replace)[0])
        return lowering

    if lowering is None and meta is None:
        return add
    return add(function if lowering is None else lowering, 2)


def unregister(name: str) -> None:
    """Remove an op, or a rule that `register_rule` gave, and what was compiled with it."""
    lookup(name)
    if name not in _table.registered():
        raise OpError(f"{name} is a built-in rule, which cannot be removed.")
    _table.remove([_table.registered()[name]])


def lookup(name: str) -> _t.Any:
    """The op with a name such as `"mylib::swish"`."""
    if not isinstance(name, str):
        raise OpError(f"An op's name is a string such as 'mylib::swish', not {name!r}.")
    return _namespaces.lookup(name)


def names(namespace: str | None = None) -> list[str]:
    """The full names of the ops and rules in one namespace, or in all."""
    if namespace is not None:
        _namespaces.namespace(namespace)
    return _namespaces.names(namespace)


def namespaces() -> list[str]:
    """The namespaces that hold ops or rules."""
    return _namespaces.namespaces()


def import_module(name: str) -> _t.Any:
    """Import a module that registers ops, and return it. `importlib.reload` replaces its ops."""
    if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
        raise OpError(f"import_module needs a module's name, such as 'mylib.ops', not {name!r}.")
    # The file may be newer than Python's listing of its folder.
    _importlib.invalidate_caches()
    try:
        return _importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise OpError(f"Cannot import ops from {name}: there is no module {error.name}.") from error


def load_library(
    path: str | _os.PathLike[str],
    *,
    global_symbols: bool = False,
    meta: _abc.Mapping[str, str | _Function] | None = None,
    gradient: _abc.Mapping[str, _Function] | None = None,
    cost: _abc.Mapping[str, _Function] | None = None,
    replace: bool = False,
) -> list[Op]:
    """Register the XLA FFI handlers that a shared library's manifest lists, and return the ops.

    Loading a path again replaces its ops with those of the current build. With `global_symbols`,
    libraries that are loaded later can use its symbols, and it needs no manifest. `meta`,
    `gradient` and `cost` map the names of ops to what `register` takes.
    """
    if not isinstance(path, (str, _os.PathLike)):
        raise OpError(f"load_library needs a path, not {path!r}.")
    overrides = {"meta": meta or {}, "gradient": gradient or {}, "cost": cost or {}}
    for option, given in overrides.items():
        if not isinstance(given, _abc.Mapping):
            raise OpError(f"{option}= must be a dict with the names of ops as its keys.")
    file = _pathlib.Path(path).expanduser().resolve()
    return _libraries.load(file, overrides, global_symbols=global_symbols, replace=replace)


def include_dirs() -> list[str]:
    """The folders with `inspector_ops.h` and with XLA's headers, for a compiler's `-I`."""
    return [str(_pathlib.Path(__file__).with_name("include")), _jax.ffi.include_dir()]


def __getattr__(name: str) -> _t.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _namespaces.namespace(name)


def __dir__() -> list[str]:
    return [*__all__, *namespaces()]
