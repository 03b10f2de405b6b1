"""Check the inputs of a replay against the recorded ones, and bind them to symbols."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import GuardError, InputError, ShapeError
from inspector.frameworks import FRAMEWORKS, packages
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array, is_generator, is_ndarray, is_tracer
from inspector.ir.nodes import Symbol
from inspector.ir.origins import is_user_class, is_user_file
from inspector.ir.program import Variable
from inspector.ir.text import constant_text
from inspector.rules.arrays.memory import Extent, Overlap
from inspector.rules.jax_internals import is_jitted, jitted_function
from inspector.runtime.binding.equality import closure_values, same_value
from inspector.runtime.binding.kept import Kept

LONG_SEQUENCE = 256
Layout = tuple[Any, ...]
_CONTAINERS = {name for framework in FRAMEWORKS for name in framework.containers}


@dataclasses.dataclass
class Inputs:
    """A trace's input variables. Their leaves are symbols, or constants that must not change."""

    variables: dict[str, Variable] = dataclasses.field(default_factory=dict)
    kept: dict[Symbol, Kept] = dataclasses.field(default_factory=dict)
    written: set[Symbol] = dataclasses.field(default_factory=set)
    layouts: dict[Symbol, Layout] = dataclasses.field(default_factory=dict)
    """The memory order of NumPy inputs, if the program's results depend on it."""
    iterated_keys: set[tuple[Any, ...]] = dataclasses.field(default_factory=set)
    """Dicts with these keys must keep them in this order."""
    overlaps: list[Overlap] = dataclasses.field(default_factory=list)


def open_input(value: Any) -> trees.Level | None:
    """Like `open_level`, but it also opens the user's closures and leaves long lists whole."""
    kind = type(value)
    if kind in trees.PLAIN_TYPES:
        return None
    if kind is types.MethodType:
        return _namespace({"__self__": value.__self__, "__name__": value.__name__})
    if issubclass(kind, functools.partial):
        return _namespace({"func": value.func, "args": value.args, "keywords": value.keywords})
    if is_jitted(value):
        return _namespace({"__wrapped__": jitted_function(value)})
    if issubclass(kind, type) and is_user_class(value):
        arrays = {name: part for name, part in vars(value).items() if is_array(part)}
        return _namespace(arrays) if arrays else None
    if kind is types.FunctionType:
        return _open_function(value)
    if (level := open_container(value)) is not None:
        return level
    level = None if is_long_sequence(value) else trees.open_level(value)
    if level is None and callable(value) and packages.derives(kind):
        wrapped = trees.attributes(value).get("__wrapped__")
        return None if wrapped is None else _namespace({"__wrapped__": wrapped})
    return level


def open_container(value: Any) -> trees.Level | None:
    """Open an object of a framework's that is neither a pytree nor a dataclass."""
    kind = type(value)
    is_container = f"{kind.__module__}.{kind.__qualname__}" in _CONTAINERS
    return _namespace(trees.attributes(value)) if is_container else None


def is_long_sequence(value: Any) -> bool:
    return (
        type(value) in (list, tuple)
        and len(value) > LONG_SEQUENCE
        and trees.PLAIN_TYPES.issuperset(map(type, value))
    )


def _open_function(function: types.FunctionType) -> trees.Level | None:
    parts: dict[str, Any] = {"__code__": function.__code__, **closure_values(function)}
    if not is_user_file(function.__code__.co_filename):
        # Of a library's wrapper, such as `jax.grad(f)`, only what it wraps is the user's.
        wrapped = function.__dict__.get("__wrapped__")
        held = {name: part for name, part in parts.items() if _leads_to_users(part, 6)}
        if wrapped is None and not (held and packages.is_followed(function.__globals__)):
            return None
        parts = {"__code__": function.__code__, **({"__wrapped__": wrapped} if wrapped else held)}
    elif function.__defaults__ or function.__kwdefaults__:
        parts["__defaults__"] = (function.__defaults__, function.__kwdefaults__)
    return _namespace(parts)


def _leads_to_users(value: Any, depth: int) -> bool:
    """Whether it is the user's function, or a library's closure over one."""
    if type(value) is types.FunctionType:
        if is_user_file(value.__code__.co_filename):
            return True
        value = tuple(closure_values(value).values())
    parts = value if issubclass(type(value), tuple) and depth else ()
    return any(_leads_to_users(part, depth - 1) for part in parts)


def _namespace(parts: dict[str, Any]) -> trees.Level:
    return trees.Level("object", types.SimpleNamespace, tuple(parts), tuple(parts.values()))


def layout(array: Any) -> Layout:
    """All that decides whether `reshape` copies it, and in which order `K` reads it."""
    if not is_ndarray(array):
        return True, True
    is_strided = array.ndim > 1 and not array.flags.forc
    return array.flags.c_contiguous, array.flags.f_contiguous, *(array.strides * is_strided)


class Binder:
    """Turns the mapping given to `run` into a value for each input symbol."""

    def __init__(
        self, inputs: Inputs, needed: set[int], fit_value: Callable[..., Any] | None = None
    ) -> None:
        self._fit = fit_value or fit
        self._inputs = inputs
        self._needed = needed
        self._overlapping = {(o.source.id, o.target.id) for o in inputs.overlaps}
        self._paths = {
            name: dict(zip(trees.paths(variable.tree, name), variable.leaves, strict=True))
            for name, variable in inputs.variables.items()
        }

    def bind(self, given: Mapping[str, Any] | None) -> dict[int, Any]:
        given = {} if given is None else given
        self._check_names(given)
        values: dict[int, Any] = {}
        homes: dict[int, str] = {}
        passed: dict[int, Any] = {}
        for name in self._paths:
            for path, symbol, value in self._leaves(name, given):
                if symbol.id in values and not same_value(values[symbol.id], value):
                    raise GuardError(
                        f"The inputs {homes[symbol.id]} and {path} were one object when the trace "
                        "was recorded, so they must be equal. Trace again with separate values."
                    )
                if name in given and symbol.id in passed:
                    self._check_still_one(symbol, passed[symbol.id], value, homes[symbol.id], path)
                if name in given:
                    passed[symbol.id] = value
                values[symbol.id], homes[symbol.id] = value, path
        self._check_memory(values)
        return values

    def arrays(self, given: Mapping[str, Any] | None) -> list[tuple[Symbol, Any]]:
        """The given arrays that have their symbols' ranks. `bind` finds fault with any others."""
        given = {} if given is None else given
        self._check_names(given)
        return [
            (leaf, found[path])
            for name, value in given.items()
            for found in [self._match(name, value)]
            for path, leaf in self._paths[name].items()
            if type(leaf) is Symbol and is_array(found[path])
            if leaf.meta.is_array and len(found[path].shape) == len(leaf.meta.shape)
        ]

    def _check_names(self, given: Mapping[str, Any]) -> None:
        known = ", ".join(self._paths) or "none"
        if not isinstance(given, Mapping):
            raise InputError(
                f"run() takes a dict from input names to values, not a {type(given).__name__}. "
                f"The inputs are: {known}."
            )
        for name in given:
            if name not in self._paths:
                near = difflib.get_close_matches(str(name), self._paths, n=1)
                advice = f" Did you mean {near[0]!r}?" if near else ""
                raise InputError(f"Unknown input {name!r}.{advice} The inputs are: {known}.")

    def _leaves(self, name: str, given: Mapping[str, Any]) -> Iterator[tuple[str, Symbol, Any]]:
        found = self._match(name, given[name]) if name in given else None
        for path, leaf in self._paths[name].items():
            if type(leaf) is not Symbol:
                # An ellipsis stands for what the trace itself had put there before it was read.
                if found is not None and leaf is not Ellipsis and not same_value(leaf, found[path]):
                    old, new = constant_text(leaf), constant_text(found[path])
                    raise GuardError(
                        f"The input {path} is part of the recorded program, and must stay {old}, "
                        f"but got {'another one' if new == old else new}. Trace again."
                    )
            elif leaf.id in self._needed:
                kept = self._inputs.kept[leaf]
                value = kept.get(path) if found is None else self._fit(path, leaf, found[path])
                yield path, leaf, value
            elif found is not None and leaf.meta.is_array:
                # No output needs its values, but Python may have read its shape.
                self._fit(path, leaf, found[path])

    def _match(self, name: str, value: Any) -> dict[str, Any]:
        recorded = self._paths[name]
        if self._inputs.variables[name].tree is None:
            return {name: value}
        leaves: list[trees.Leaf] = []
        tree = trees.flatten(value, leaves, open_input)
        found = {p: leaf.value for p, leaf in zip(trees.paths(tree, name), leaves, strict=True)}
        missing = next((p for p in recorded if p not in found and recorded[p] is not ...), None)
        if missing is not None:
            leaf = recorded[missing]
            expected = leaf.meta if type(leaf) is Symbol else constant_text(leaf)
            raise InputError(f"The input {name} must have {missing} ({expected}), but it does not.")
        extra = next((path for path in found if path not in recorded), None)
        if extra is not None:
            raise InputError(f"The input {name} has {extra}, which the recorded one did not have.")
        self._check_containers(name, tree)
        return found

    def _check_containers(self, name: str, tree: trees.Tree) -> None:
        given = dict(trees.branches(tree, name))
        for path, recorded in trees.branches(self._inputs.variables[name].tree, name):
            branch = given.get(path, recorded)
            if branch.type_name != recorded.type_name:
                raise InputError(
                    f"The input {path} must be a {recorded.type_name}, as recorded, "
                    f"not a {branch.type_name}."
                )
            if recorded.kind == branch.kind == "pytree" and not same_value(
                recorded.maker.node_data()[1], branch.maker.node_data()[1]
            ):
                raise GuardError(
                    f"The static attributes of the input {path}, a {recorded.type_name}, are part "
                    "of the recorded program, and differ from the recorded ones. Trace again."
                )
            is_iterated = recorded.kind == "mapping" and recorded.keys in self._inputs.iterated_keys
            if is_iterated and branch.keys != tuple(k for k in recorded.keys if k in branch.keys):
                raise GuardError(
                    f"The code iterates over the input {path}, so its keys must be in the "
                    f"recorded order: {', '.join(map(constant_text, recorded.keys))}."
                )

    def _check_still_one(self, symbol: Symbol, a: Any, b: Any, *paths: str) -> None:
        if is_generator(a):
            is_one = _stream(a) is _stream(b)
        else:
            is_written = symbol in self._inputs.written and is_ndarray(a) and is_ndarray(b)
            is_one = not is_written or Extent.of(a) == Extent.of(b)
        if not is_one:
            raise GuardError(
                f"The inputs {' and '.join(paths)} were one object when the trace was recorded, "
                "and the program changes it. Trace again with separate values."
            )

    def _check_memory(self, values: dict[int, Any]) -> None:
        symbols = [symbol for symbol in self._inputs.kept if symbol.id in values]
        drawn = [symbol for symbol in symbols if is_generator(values[symbol.id])]
        for written in (*self._inputs.written, *drawn):
            a = values.get(written.id)
            if is_ndarray(a) and Extent.of(a).overlaps_itself():
                raise GuardError(
                    f"The program writes to the input {written.name}, whose elements overlap."
                )
            for other in symbols:
                is_followed = written.id == other.id or (written.id, other.id) in self._overlapping
                if not is_followed and _share_memory(a, values[other.id]):
                    raise GuardError(
                        f"The inputs {written.name} and {other.name} share memory, and the program "
                        f"writes to {written.name}. They were separate when the trace was recorded."
                    )
        for symbol, recorded in self._inputs.layouts.items():
            given = values.get(symbol.id)
            is_recorded = given is None or self._inputs.kept[symbol].holds(given)
            if not is_recorded and layout(given) != recorded:
                raise GuardError(
                    f"The input {symbol.name} has another memory order than the recorded one, and "
                    "the program's results depend on it."
                )


def _stream(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def _share_memory(a: Any, b: Any) -> bool:
    if is_generator(a):
        return is_generator(b) and _stream(a) is _stream(b)
    return a is b or (is_ndarray(a) and is_ndarray(b) and bool(np.shares_memory(a, b)))


def fit(path: str, symbol: Symbol, value: Any) -> Any:
    """The value as the kind of object that was recorded, if that loses nothing."""
    meta = symbol.meta
    if not meta.is_array:
        return _fit_python(path, meta, value)
    if (
        type(value) in NUMBER_TYPES
        and not meta.shape
        and np.can_cast(type(value), meta.dtype, "same_kind")
    ):
        value = np.asarray(value, meta.dtype)
    if not is_array(value):
        raise InputError(
            f"The input {path} must be an array, {meta}, not a {type(value).__name__}."
        )
    if is_ndarray(value) and type(value) is not np.ndarray:
        raise InputError(
            f"The input {path} must be a plain array, {meta}, not a {type(value).__name__}."
        )
    if isinstance(value, jax.Array) and not is_tracer(value) and value.is_deleted():
        raise InputError(f"The input {path} has been donated or deleted.")
    is_for_jax = meta.holder == "jax" and not isinstance(value, jax.Array)
    if is_for_jax and jax.dtypes.canonicalize_dtype(value.dtype) == meta.dtype:
        # JAX narrows 64-bit NumPy arrays itself, wherever they meet its functions.
        value = jnp.asarray(value)
    given = MetaInfo.of(value)
    if not meta.admits(given):
        advice = "Convert it with astype."
        if given.shape != meta.shape:
            advice = "Its sizes may differ, but not its number of axes."
        if len(given.shape) == len(meta.shape) and given.shape != meta.shape:
            advice = "It was one array with another input when the trace was recorded."
        raise ShapeError(f"The input {path} must be {meta}, but it is {given}. {advice}")
    if meta.is_numpy:
        return np.asarray(value)[()] if meta.holder == "scalar" else np.asarray(value)
    return value


def _fit_python(path: str, meta: MetaInfo, value: Any) -> Any:
    if type(value).__name__ == meta.dtype:
        return value
    if meta.dtype == "float" and (type(value) is int or isinstance(value, np.floating)):
        return float(value)
    if meta.dtype == "int" and isinstance(value, np.integer):
        return int(value)
    given = MetaInfo.of(value)
    raise InputError(f"The input {path} must be a Python {meta}, as recorded, but it is {given}.")
