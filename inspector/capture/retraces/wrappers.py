"""Find the jitted function in a callee, and the function of the user's in that."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import linecache
import types
from collections.abc import Hashable, Iterator
from typing import Any

from inspector.capture.retraces.signature import Role, name_of
from inspector.ir import tree as trees
from inspector.rules.jax_internals import (
    is_jitted,
    jitted_function,
    static_arguments,
    transform_name,
)

_MOST_WRAPPERS = 16
_MAKERS = ("jit", "filter_jit")


@dataclasses.dataclass
class JitCall:
    """A call as the user made it, which a framework may pass to JAX in another form."""

    jitted: Any
    function: Any
    """What the user had jitted."""
    owner: Any
    """The object by which JAX finds its earlier traces."""
    args: list[Any]
    kwargs: dict[str, Any]
    is_filtered: bool = False
    """All but arrays is static, and functions of one name share `jitted`."""

    def arguments(self) -> Iterator[tuple[str, Any, Role, bool]]:
        """Each one's name, value and role, and whether it is passed by keyword."""
        positions, keywords = ((), ()) if self.is_filtered else static_arguments(self.jitted)
        count, usual = len(self.args), "setting" if self.is_filtered else "data"
        names = _parameter_names(self.function, count)
        for position, (name, value) in enumerate(zip(names, self.args, strict=True)):
            is_static = position in positions or position - count in positions
            yield name, value, "static" if is_static else usual, False  # type: ignore[misc]
        for name, value in self.kwargs.items():
            yield name, value, "static" if name in keywords else usual, True  # type: ignore[misc]


def find(callee: Any, args: list[Any], kwargs: dict[str, Any]) -> JitCall | None:
    """Through bound methods, partials and `grad`, which hand their arguments on as they are."""
    for _ in range(_MOST_WRAPPERS):
        kind = type(callee)
        if is_jitted(callee):
            function = jitted_function(callee)
            return function and JitCall(callee, function, function, args, kwargs)
        if kind is types.MethodType:
            callee, args = callee.__func__, [callee.__self__, *args]
        elif issubclass(kind, functools.partial) or _is_from(kind, "equinox", "Partial"):
            callee, args, kwargs = callee.func, [*callee.args, *args], callee.keywords | kwargs
        elif kind is types.FunctionType and transform_name(callee) in ("grad", "value_and_grad"):
            callee = vars(callee).get("__wrapped__")
        elif _is_from(kind, "flax", "JitWrapped"):
            return _of_nnx(trees.attributes(callee), args, kwargs)
        elif _is_from(kind, "equinox", "JitWrapper"):
            return _of_equinox(trees.attributes(callee), args, kwargs)
        else:
            break
    return None


def _is_from(kind: type, package: str, suffix: str) -> bool:
    return kind.__name__.endswith(suffix) and kind.__module__.partition(".")[0] == package


def _of_nnx(fields: dict[str, Any], args: list[Any], kwargs: dict[str, Any]) -> JitCall | None:
    if not is_jitted(jitted := fields.get("jitted_fn")):
        return None
    return JitCall(jitted, fields["fun"], jitted_function(jitted), args, kwargs)


def _of_equinox(fields: dict[str, Any], args: list[Any], kwargs: dict[str, Any]) -> JitCall | None:
    if not is_jitted(jitted := fields.get("_cached")):
        return None
    statics, structure = fields["_static_fun"]
    if structure.node_data() is None:
        return JitCall(jitted, statics[0], statics[0], args, kwargs, is_filtered=True)
    # A module, whose leaves are arguments too.
    pairs = zip(fields["_dynamic_fun"], statics, strict=True)
    leaves = [static if array is None else array for array, static in pairs]
    function = next((leaf for leaf in statics[:1] if type(leaf) is types.FunctionType), None)
    kwargs = kwargs | {"its leaves": leaves}
    return JitCall(jitted, function, jitted_function(jitted), args, kwargs, is_filtered=True)


def is_maker(callee: Any) -> bool:
    """Whether it is `jax.jit` or a framework's counterpart."""
    return type(callee) is types.FunctionType and callee.__name__ in _MAKERS


def layers_of(function: Any) -> list[Any]:
    """The function, and each that it wraps."""
    chain = [function]
    while len(chain) < _MOST_WRAPPERS:
        kind = type(chain[-1])
        if kind is types.MethodType:
            inner = chain[-1].__func__
        elif issubclass(kind, functools.partial):
            inner = chain[-1].func
        else:
            inner = trees.attributes(chain[-1]).get("__wrapped__")
        if inner is None:
            break
        chain.append(inner)
    return chain


def origin(function: Any, call_text: str) -> Hashable:
    """The same for the function objects that one piece of source makes, also in a cell's rerun."""
    *wrappers, inner = layers_of(function)
    outline = tuple(transform_name(wrapper) or type(wrapper).__name__ for wrapper in wrappers)
    if type(inner) is not types.FunctionType:
        return outline, name_of(inner)
    code = inner.__code__
    line = linecache.getline(code.co_filename, code.co_firstlineno).strip()
    return outline, code.co_qualname, line, call_text if code.co_name == "<lambda>" else ""


def definer(function: Any) -> tuple[str, str] | None:
    """The file and the qualified name of the code that makes this function."""
    if type(function) is not types.FunctionType:
        return None
    code = function.__code__
    return code.co_filename, code.co_qualname.rpartition(".<locals>.")[0] or "<module>"


def cache_size(jitted: Any) -> int:
    """For how many kinds of arguments it has been called, outside any transform; 0 if unknown."""
    measure = getattr(jitted, "_cache_size", None)
    return int(measure()) if measure else 0


def _parameter_names(function: Any, count: int) -> list[str]:
    """Unlike `inspect.signature`, this runs no code of the user's."""
    *wrappers, inner = layers_of(function)
    bound = sum(
        1 if type(wrapper) is types.MethodType else len(wrapper.args)
        for wrapper in wrappers
        if type(wrapper) is types.MethodType or issubclass(type(wrapper), functools.partial)
    )
    if type(inner) is not types.FunctionType:
        inner, bound = inspect.getattr_static(type(inner), "__call__", None), bound + 1
    names, rest = [], "args"
    if type(inner) is types.FunctionType:
        code = inner.__code__
        names = list(code.co_varnames[bound : code.co_argcount])
        if code.co_flags & inspect.CO_VARARGS:
            rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    return [*names, *(f"{rest}[{i}]" for i in range(count - len(names)))][:count]
