"""Spell constants, subscripts and calls. This is the only way from the user's data into source."""

from __future__ import annotations

import enum
import keyword
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from inspector.ir.meta import MetaInfo, is_tracer
from inspector.ir.statement import Statement
from inspector.rules.names import public_name
from inspector.runtime.source.code import Text, UnspellableError, as_tuple, is_placeholder

_MOST_ELEMENTS = 1 << 16
_ALIASES = {"jax.numpy.": "jnp.", "jax.lax.": "lax.", "numpy.": "np.", "builtins.": ""}
_PYTHON_TYPES = (bool, int, float, complex)


def literal(value: Any) -> str:
    kind = type(value)
    if kind is Text:
        return str(value)
    if value is Ellipsis:
        return "..."
    if kind in (bool, str, bytes, range, type(None)):
        return repr(value)
    if kind is float and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "(-np.inf)"
    if kind in (int, float):
        return f"({value!r})" if repr(value).startswith("-") else repr(value)
    if kind is complex:
        if repr(value.real) == "0.0" and 0 < value.imag < math.inf:
            return repr(value)
        return call("complex", [value.real, value.imag])
    if kind is tuple:
        return as_tuple(map(literal, value))
    if kind is list:
        return f"[{', '.join(map(literal, value))}]"
    if kind is dict:
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    if kind is slice:
        return call("slice", [value.start, value.stop, value.step])
    if isinstance(value, (np.ndarray, np.generic, jax.Array)) and not is_tracer(value):
        return _array(value)
    return _named(value)


def _array(value: Any) -> str:
    if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        data, kind = jax.random.key_data(value), str(jax.random.key_impl(value))
        return call("jax.random.wrap_key_data", [data], {"impl": kind})
    array = np.asarray(value)
    if not array.shape and getattr(np, array.dtype.name, None):
        return call(f"np.{array.dtype.name}", [array.item()])
    if not array.size:
        return call("np.zeros", [array.shape, array.dtype])
    if array.size > _MOST_ELEMENTS:
        raise UnspellableError(f"it holds a constant of {array.size} elements")
    return call("np.array", [array.tolist(), array.dtype])


def _named(value: Any) -> str:
    """Dtypes, and what JAX exports by name."""
    if any(value is kind for kind in _PYTHON_TYPES):
        return str(value.__name__)
    is_type = isinstance(value, type) and (issubclass(value, np.generic) or hasattr(value, "dtype"))
    if (is_type or isinstance(value, np.dtype)) and hasattr(jnp, np.dtype(value).name):
        return f"jnp.{np.dtype(value).name}"
    if isinstance(value, jax.sharding.NamedSharding) and value.mesh.empty:
        return "None"
    for prefix, module in (("lax", lax), ("lax.linalg", lax.linalg)):
        if getattr(module, name := type(value).__name__, None) is type(value):
            if isinstance(value, enum.Enum):
                return f"{prefix}.{name}.{value.name}"
            if isinstance(value, tuple):
                return call(f"{prefix}.{name}", value)
    if (path := public_name(value)) and path.startswith("jax."):
        return aliased(path)
    raise UnspellableError(f"it takes a {type(value).__name__}, which has no spelling")


def aliased(path: str) -> str:
    """A dotted name, as the file's imports spell it."""
    prefix = next((prefix for prefix in _ALIASES if path.startswith(prefix)), "")
    return _ALIASES.get(prefix, "") + path.removeprefix(prefix)


def is_identifier(name: Any) -> bool:
    return (
        type(name) is str
        and name.isidentifier()
        and not keyword.iskeyword(name)
        and not is_placeholder(name)
        and unicodedata.normalize("NFKC", name) == name
    )


def attribute(owner: str, name: Any) -> str:
    return f"{owner}.{name}" if is_identifier(name) else call("getattr", [Text(owner), name])


def call(function: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> str:
    named = (
        f"{name}={literal(value)}" if is_identifier(name) else f"**{literal({name: value})}"
        for name, value in (kwargs or {}).items()
    )
    return f"{function}({', '.join([*map(literal, args), *named])})"


def subscript(index: Any) -> str:
    """What stands between the brackets."""
    if type(index) is tuple and index:
        return ", ".join(_slice(p) if type(p) is slice else literal(p) for p in index) + ","
    return _slice(index) if type(index) is slice else literal(index)


def _slice(part: slice) -> str:
    bounds = [part.start, part.stop, *([] if part.step is None else [part.step])]
    return ":".join("" if bound is None else literal(bound) for bound in bounds)


def python_type(meta: MetaInfo) -> str | None:
    """The name of its type, if it is a Python number."""
    names = (kind.__name__ for kind in _PYTHON_TYPES)
    return None if meta.is_array else next((name for name in names if name == meta.dtype), None)


def place(statement: Statement) -> str:
    """For a message. It is the same in every call and iteration, so that those can share code."""
    return f"`{statement.span.one_line(50)}` (line {statement.span.line})"
