"""Whether a value can stand for a recorded constant, though it may have been made anew."""

from __future__ import annotations

import functools
import re
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.frameworks import FRAMEWORKS
from inspector.ir import tree as trees
from inspector.ir.meta import is_array, is_generator, is_tracer
from inspector.ir.origins import is_user_file
from inspector.ir.saved import SavedObject, checksum
from inspector.rules.jax_internals import is_jitted, jitted_function

_SERIAL_NUMBERS = {name for framework in FRAMEWORKS for name in framework.serial_numbers}
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
}


def closure_values(function: types.FunctionType) -> dict[str, Any]:
    """The variables that a function closes over, but for those that are not bound."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


def same_value(a: Any, b: Any) -> bool:
    """Functions are the same if their code and closures are, as in two calls of `optax.adam`."""
    pending, seen = [(a, b)], dict[tuple[int, int], Any]()
    while pending:
        a, b = pair = pending.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = pair
        (label, first), (other, second) = _parts(a), _parts(b)
        if label is None or other is None:
            if not _same_leaf(a, b):
                return False
        elif label != other or len(first) != len(second):
            return False
        pending += zip(first, second, strict=False)
    return True


def checksum_of(value: Any) -> str:
    """Equal for what `same_value` takes as the same, also in another process."""
    if type(value) is SavedObject:
        return value.checksum
    return _checksum(value, {}, 0)


def _checksum(value: Any, known: dict[int, tuple[Any, str]], depth: int) -> str:
    label, parts = _parts(value)
    if label is None:
        return checksum(_leaf_key(value))
    if id(value) not in known:
        # What leads back to the value finds this entry.
        known[id(value)] = value, ""
        inner = [_checksum(part, known, depth + 1) for part in parts if depth < trees.MAX_DEPTH]
        known[id(value)] = value, checksum((getattr(label, "__name__", label), inner))
    return known[id(value)][1]


def _leaf_key(value: Any) -> Any:
    kind = type(value)
    if is_array(value) and not is_tracer(value):
        holds_objects = getattr(value.dtype, "hasobject", False)
        return value.shape, _text(value.tolist()) if holds_objects else checksum(_bytes(value))
    if is_generator(value):
        return generator_state(value)
    if kind is types.CodeType:
        return _instructions(value)
    if isinstance(value, type):
        return value.__module__, value.__qualname__
    if kind in (set, frozenset):
        return sorted(map(checksum_of, value))
    if kind is np.poly1d:
        return value.coeffs.tolist()
    name = f"{kind.__module__}.{kind.__qualname__}"
    return name if name in _SERIAL_NUMBERS else (name, hex(value) if kind is int else _text(value))


def _text(value: Any) -> str:
    try:
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    except Exception:
        return ""


def _parts(value: Any) -> tuple[Any, list[Any]]:
    """What must be equal in it, and what must be the same in turn."""
    kind = type(value)
    if kind is types.FunctionType:
        code = [value.__globals__.get("__name__"), value.__code__]
        cells = closure_values(value)
        if not is_user_file(value.__code__.co_filename):
            # Optax's schedules turn their integers into floats when they are first called.
            cells = {name: float(v) if _is_small_integer(v) else v for name, v in cells.items()}
        return kind, [*code, cells, value.__defaults__, value.__kwdefaults__]
    if kind in _PARTS:
        return kind, [getattr(value, name) for name in _PARTS[kind]]
    if is_jitted(value) and (function := jitted_function(value)):
        return kind, [function]
    if (level := trees.open_level(value)) is None:
        return None, []
    static = [level.maker.node_data()[1]] if level.kind == "pytree" else []
    if static and static[0] is value:
        static = [trees.attributes(value) or repr(value)]
    return (kind.__name__, level.kind), [*static, *level.keys, *level.values]


def _is_small_integer(value: Any) -> bool:
    return type(value) is int and value.bit_length() <= 53


def _same_leaf(a: Any, b: Any) -> bool:
    if is_array(a) and is_array(b):
        return a.shape == b.shape and _bytes(a) == _bytes(b)
    if is_generator(a) and is_generator(b):
        return generator_state(a) == generator_state(b)
    if type(a) is types.CodeType and type(b) is types.CodeType:
        return _instructions(a) == _instructions(b)
    if isinstance(a, type) and isinstance(b, type):
        return (a.__module__, a.__qualname__) == (b.__module__, b.__qualname__)
    if f"{type(a).__module__}.{type(a).__qualname__}" in _SERIAL_NUMBERS:
        return type(a) is type(b)
    try:
        return type(a) is type(b) and ((a == b) is True or repr(a) == repr(b) == "nan")
    except Exception:
        return False


def _instructions(code: types.CodeType) -> tuple[Any, ...]:
    # The order of a set differs between processes.
    ordered = (sorted(map(repr, c)) if type(c) is frozenset else c for c in code.co_consts)
    constants = [_instructions(c) if type(c) is types.CodeType else repr(c) for c in ordered]
    return code.co_code, code.co_names, constants


def generator_state(generator: Any) -> list[Any]:
    is_new = isinstance(generator, np.random.Generator)
    state = generator.bit_generator.state if is_new else generator.get_state(legacy=False)
    return [x.tobytes() if is_array(x) else x for x in jax.tree.leaves(state)]


def _bytes(array: Any) -> bytes:
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return np.asarray(array).tobytes()
