"""Ways to spell a statement, the most natural first. None of them is known to be right."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.ir.nodes import Node, Symbol
from inspector.ir.tree import build, leaves_of
from inspector.rules.names import public_name
from inspector.runtime.source.code import Text, UnspellableError
from inspector.runtime.source.literals import aliased, attribute, call, literal, subscript
from inspector.runtime.source.tidying import SET_ONCE

_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_UNARY = {"neg": "-", "pos": "+", "invert": "~"}
_JAX_MODULES = {"numpy.": "jnp.", "scipy.": "jax.scipy."}
_JAX_FUNCTIONS = {
    "builtins.abs": "abs",
    "builtins.max": "jnp.maximum",
    "builtins.min": "jnp.minimum",
    "builtins.round": "jnp.round",
    "builtins.pow": "jnp.power",
    "numpy.absolute": "jnp.abs",
    "numpy.ascontiguousarray": "jnp.asarray",
    "numpy.asfortranarray": "jnp.asarray",
    "numpy.constant": "jnp.asarray",
}
_UFUNC_UPDATES = {"add": "add", "multiply": "multiply", "maximum": "max", "minimum": "min"}


def operator_sign(name: str) -> str | None:
    """An operator that writes in place has that of the one that does not."""
    return _BINARY.get(name) or _BINARY.get(name.removeprefix("i"))


def arguments(node: Node, texts: Mapping[int, str]) -> tuple[list[Any], dict[str, Any]]:
    leaves = (Text(texts[o.id]) if type(o) is Symbol else o for o in node.operands)
    args, kwargs = build(node.form, leaves)
    return list(args), kwargs


def as_called(node: Node, args: Sequence[Any], kwargs: Mapping[str, Any], function: str) -> str:
    """`function` is the callee, where the user called a function."""
    name, style = node.operation.name, node.operation.style
    if style == "function":
        return call(function, args, kwargs)
    first = literal(args[0])
    if style == "attribute":
        return attribute(f"({first})", name)
    if style == "method" and name.startswith("at."):
        return call(attribute(f"{first}.at[{subscript(args[1])}]", name[3:]), args[2:], kwargs)
    if style == "method":
        return call(attribute(f"({first})", name), args[1:], kwargs)
    if name == "getitem":
        return f"{first}[{subscript(args[1])}]"
    if name in _UNARY:
        return f"{_UNARY[name]}{first}"
    if name in ("abs", "bool"):
        return f"{name}({first})"
    if sign := {"in": "in", "not in": "not in"}.get(name) or operator_sign(name):
        return f"{first} {sign} {literal(args[1])}"
    raise UnspellableError(f"its operator {name} has no spelling")


def for_jax(node: Node, texts: Mapping[int, str]) -> Iterator[str]:
    path = public_name(node.operation.function) or ""
    if node.operation.rule == "jax.device_put":
        yield from list(texts.values())[:1]
    elif node.operation.style != "function" or path.startswith(("jax.", "builtins.")):
        with contextlib.suppress(UnspellableError):
            args, kwargs = arguments(node, texts)
            if path:
                kwargs = {k: v for k, v in kwargs.items() if literal(v) != "None"}
                yield as_called(node, args, kwargs, aliased(path))
            yield as_called(node, *arguments(node, texts), aliased(path))


def for_numpy(node: Node, texts: Mapping[int, str]) -> Iterator[str]:
    """With casts where JAX would promote otherwise."""
    symbols = [symbol for symbol in node.symbols() if symbol.meta.is_array]
    dtype = node.outputs[0].meta.dtype
    dtypes = [dtype, *([np.result_type(*(s.meta.dtype for s in symbols))] if symbols else [])]
    indices = {leaf.id for leaf in leaves_of(_index(node)) if type(leaf) is Symbol}
    data = [s for s in symbols if s.id not in indices]
    variants = [texts]
    for wanted in dtypes:
        for chosen in ([s for s in data if s.meta.dtype != bool], data):
            cast = (s for s in chosen if s.meta.dtype != wanted)
            variants.append(
                {**texts, **{s.id: call(f"{texts[s.id]}.astype", [wanted]) for s in cast}}
            )
    found: dict[str, None] = {}
    for variant in variants:
        with contextlib.suppress(UnspellableError):
            found |= dict.fromkeys(_in_jax(node, *arguments(node, variant)))
    yield from found
    if node.returned is None or node.writes:
        yield from (call("jnp.asarray", [Text(text), dtype]) for text in reversed(found))


def _index(node: Node) -> Any:
    is_indexed = node.operation.name in ("getitem", "setitem") or node.operation.name.endswith(
        ".at"
    )
    return build(node.form, iter(node.operands))[0][1] if is_indexed else ()


def _in_jax(node: Node, args: list[Any], kwargs: dict[str, Any]) -> Iterator[str]:
    name, rule = node.operation.name, node.operation.rule.partition("/")[0]
    kwargs = {key: value for key, value in kwargs.items() if key not in ("out", "casting")}
    if rule == "ndarray.setitem":
        yield from _stores(node, *args)
    elif rule in ("ndarray.fill", "numpy.copyto"):
        yield call("jnp.full_like", args)
    elif name.endswith(".at") and (update := _UFUNC_UPDATES.get(name.split(".")[-2])):
        yield call(f"{literal(args[0])}.at[{subscript(args[1])}].{update}", args[2:])
    elif node.operation.style != "function":
        yield as_called(node, args, kwargs, "")
    elif rule == "builtins.sum":
        yield f"{call('jnp.asarray', args[:1])}.sum(0)"
    elif function := _jax_function(public_name(node.operation.function) or rule):
        if node.writes and rule in ("numpy.fill_diagonal", "numpy.put", "numpy.put_along_axis"):
            kwargs["inplace"] = False
        yield call(function, args, kwargs)
        wrapped = [Text(call("jnp.array", [a])) if type(a) in (list, range) else a for a in args]
        yield call(function, wrapped, kwargs)
        if "dtype" not in kwargs and not any(s.meta.is_array for s in node.symbols()):
            yield call(function, args, kwargs | {"dtype": node.outputs[0].meta.dtype})


def _jax_function(path: str) -> str | None:
    module = next((module for module in _JAX_MODULES if path.startswith(module)), None)
    if path in _JAX_FUNCTIONS or module is None:
        return _JAX_FUNCTIONS.get(path)
    return _JAX_MODULES[module] + path.removeprefix(module)


def _stores(node: Node, array: Any, index: Any, value: Any) -> Iterator[str]:
    (_, given, stored), _ = build(node.form, iter(node.operands))
    parts = given if type(given) is tuple else (given,)
    arrays = [p for p in parts if type(p) is list or (type(p) is Symbol and p.meta.shape)]
    is_scalar = not stored.meta.shape if type(stored) is Symbol else np.isscalar(stored)
    if type(value) in (list, tuple):
        value = Text(call("jnp.array", [value, node.outputs[0].meta.dtype]))
    if type(given) is Symbol and given.meta.dtype == bool:
        yield from [call("jnp.where", [index, value, array])] * is_scalar
    # A scatter leaves open which of two values for one element wins.
    elif is_scalar or not arrays:
        yield call(f"{array}.at[{subscript(index)}].{'set' if arrays else SET_ONCE}", [value])
