"""A value as it was, from which a private copy can be built with other arrays in it.

Unlike a tree it opens closures, and keeps what is shared shared.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from inspector.capture.functions import original_code
from inspector.ir import tree as trees
from inspector.ir.identity import Same
from inspector.ir.meta import is_array
from inspector.ir.origins import cached_by_type, is_user_class, is_user_file
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.rules import jax_internals
from inspector.rules.names import public_name
from inspector.runtime.binding.equality import closure_values
from inspector.runtime.binding.inputs import open_container

_DEEPEST = 100
_CACHED: type = type(functools.cache(abs))
_MUTABLE_BUILTINS = (list, dict, set, collections.deque)


class Opened(NamedTuple):
    """`build(maker, keys, parts)` makes another like it."""

    build: Callable[[Any, Sequence[Any], list[Any]], Any]
    maker: Any
    keys: Sequence[Any]
    values: Sequence[Any]
    is_frozen: bool


@dataclasses.dataclass(eq=False, slots=True)
class Part:
    build: Callable[[Any, Sequence[Any], list[Any]], Any]
    maker: Any
    keys: Sequence[Any]
    children: list[Any]


@dataclasses.dataclass(eq=False, slots=True)
class Slot:
    """A leaf for which each copy gets a value of its own."""

    source: Any
    value: Any = None


class Static(NamedTuple):
    """What a pytree holds beside its children."""

    value: Any


def open_part(value: Any) -> Opened | None:
    kind: type = type(value)
    if kind in PLAIN_TYPES or is_array(value):
        return None
    if (opener := _opener(kind)) is not None:
        return opener(value)
    level = open_container(value) or trees.open_level(value)
    if level is None:
        return None
    # A pytree without leaves is built anew too: NNX keeps its trace level in one.
    is_frozen = issubclass(kind, (tuple, slice)) or _is_frozen_dataclass(kind)
    maker = (level.kind, kind if level.kind == "object" else level.maker)
    return Opened(_container, maker, level.keys, level.values, is_frozen)


@cached_by_type
def _opener(kind: type) -> Callable[[Any], Opened | None] | None:
    if issubclass(kind, (enum.Enum, type, types.ModuleType)):
        return lambda _: None
    if kind is types.FunctionType:
        return _open_function
    if kind is types.CellType:
        return _open_cell
    if kind is types.MethodType:
        return lambda m: _call_of(types.MethodType, m.__func__, m.__self__)
    if kind is types.BuiltinFunctionType:
        return lambda m: (
            _call_of(getattr, m.__self__, m.__name__)
            if type(m.__self__) in _MUTABLE_BUILTINS
            else None
        )
    if kind is functools.partial:
        return lambda p: _call_of(_partial, p.func, p.args, tuple(p.keywords.items()))
    if kind in (set, bytearray):
        return lambda s: _call_of(kind, tuple(s))._replace(is_frozen=False)
    if kind is _CACHED:
        return _open_cached
    return _open_jitted if jax_internals.is_jitted_type(kind) else None


@cached_by_type
def _is_frozen_dataclass(kind: type) -> bool:
    return bool(getattr(getattr(kind, "__dataclass_params__", None), "frozen", False))


def _call_of(function: Callable[..., Any], *parts: Any) -> Opened:
    return Opened(_called, function, range(len(parts)), parts, is_frozen=True)


def _called(function: Any, keys: Sequence[Any], parts: list[Any]) -> Any:
    return function(*parts)


def _partial(function: Any, args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **dict(keywords))


def _open_cached(cached: Any) -> Opened | None:
    """A copy starts with an empty cache, and keeps tracers out of the user's."""
    function = cached.__wrapped__
    if type(function) is not types.FunctionType or not is_user_file(function.__code__.co_filename):
        return None
    return _call_of(functools.cache, function)._replace(is_frozen=False)


def _open_jitted(jitted: Any) -> Opened | None:
    function = jax_internals.jitted_function(jitted)
    if function is None or public_name(jitted):
        return None
    return _call_of(jax_internals.jit_again, function, *jax_internals.static_arguments(jitted))


def _open_function(function: types.FunctionType) -> Opened | None:
    code = original_code(function)
    is_users = is_user_file(code.co_filename)
    if not is_users and (not function.__closure__ or public_name(function)):
        return None
    # The user's functions may share cells, and rebind them.
    cells = function.__closure__ or () if is_users else tuple(closure_values(function).values())
    if len(cells) != len(code.co_freevars):
        return None
    keywords = tuple((function.__kwdefaults__ or {}).items())
    values = (*cells, function.__defaults__, keywords, tuple(function.__dict__.items()))
    maker = _Function(code, Same(function.__globals__), function.__name__, function.__qualname__)
    return Opened(_function, maker, range(len(values)), values, is_frozen=True)


class _Function(NamedTuple):
    code: types.CodeType
    globals: Same
    name: str
    qualname: str


def _function(maker: _Function, keys: Sequence[Any], parts: list[Any]) -> Any:
    *values, defaults, keywords, attributes = parts
    cells = tuple(v if type(v) is types.CellType else types.CellType(v) for v in values)
    function = types.FunctionType(maker.code, maker.globals.value, maker.name, defaults, cells)
    function.__qualname__, function.__kwdefaults__ = maker.qualname, dict(keywords) or None
    function.__dict__.update(attributes)
    return function


def _open_cell(cell: types.CellType) -> Opened:
    try:
        return Opened(_cell, None, (None,), (cell.cell_contents,), is_frozen=False)
    except ValueError:
        return Opened(_cell, None, (), (), is_frozen=False)


def _cell(maker: Any, keys: Sequence[Any], parts: list[Any]) -> Any:
    return types.CellType(*parts)


def _container(maker: Any, keys: Sequence[Any], parts: list[Any]) -> Any:
    return trees.build(trees.Branch(maker[0], maker[1], keys, (None,) * len(parts)), iter(parts))


def _is_filled_later(part: Part | Opened) -> bool:
    """Whether it can be made empty, and so may be part of a cycle."""
    if part.build is not _container:
        return part.build is _cell
    return part.maker[0] in ("object", "mapping") or part.maker[1] is list


class Snapshots:
    """`slot` returns a `Slot` for a leaf, or None for one that all copies share."""

    def __init__(self, slot: Callable[[Leaf], Slot | None]) -> None:
        self.classes: dict[type, None] = {}
        """The user's classes that it met."""
        self._slot = slot
        self._taken: dict[int, tuple[Any, Any]] = {}

    def take(self, value: Any, container: Any = None, key: Any = None, depth: int = 0) -> Any:
        if (known := self._taken.get(id(value))) is not None:
            return known[1]
        if (slot := self._slot(Leaf(value, container, key))) is not None:
            return slot
        kind: type = type(value)
        if kind in PLAIN_TYPES:
            return value
        if _is_users(owner := value if issubclass(kind, type) else kind):
            self.classes[owner] = None
        if depth > _DEEPEST or (opened := open_part(value)) is None:
            return value
        part = Part(opened.build, opened.maker, opened.keys, [])
        # A cycle ends at a part that is filled later, or else at the value itself.
        if _is_filled_later(opened):
            self._taken[id(value)] = value, part
        elif not (opened.build is _function and type(opened.values[0]) is types.CellType):
            self._taken[id(value)] = value, value
        pairs = zip(opened.keys, opened.values, strict=False)
        part.children = [self.take(item, value, key, depth + 1) for key, item in pairs]
        is_same = opened.is_frozen and all(
            new is old for new, old in zip(part.children, opened.values, strict=True)
        )
        self._taken[id(value)] = value, value if is_same else part
        return value if is_same else part


@cached_by_type
def _is_users(kind: type) -> bool:
    return is_user_class(kind) and not issubclass(kind, enum.Enum)


def class_data(kind: type) -> Iterator[tuple[type, str, Any]]:
    """The attributes of a class of the user's that its methods may read as data, or change."""
    for base in filter(_is_users, kind.__mro__):
        for name, value in list(vars(base).items()):
            is_data = type(value) in (*_MUTABLE_BUILTINS, int, float, bool) or is_array(value)
            if is_data and not name.startswith("__"):
                yield base, name, value


class Copies:
    """`fill` returns the value for a slot."""

    def __init__(self, fill: Callable[[Slot], Any]) -> None:
        self._fill = fill
        self._built: dict[Part, Any] = {}

    def build(self, part: Any) -> Any:
        if type(part) is not Part:
            return self._fill(part) if type(part) is Slot else part
        if part in self._built:
            return self._built[part]
        if not _is_filled_later(part):
            value = part.build(part.maker, part.keys, list(map(self.build, part.children)))
            return self._built.setdefault(part, value)
        value = self._built[part] = part.build(part.maker, (), [])
        for key, child in zip(part.keys, map(self.build, part.children), strict=True):
            _store(value, part, key, child)
        return value


def _store(owner: Any, part: Part, key: Any, value: Any) -> None:
    if part.build is _cell:
        owner.cell_contents = value
    elif part.maker[0] == "object":
        object.__setattr__(owner, key, value)
    elif part.maker[0] == "mapping":
        base = collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict
        base.__setitem__(owner, key, value)
    else:
        owner.append(value)


def outline(part: Any, slot_key: Callable[[Slot], Hashable], seen: dict[Part, int]) -> Any:
    """Equal for snapshots whose copies behave alike. It may not be hashable."""
    if type(part) is Slot:
        return Slot, slot_key(part)
    if type(part) is not Part:
        return (type(part), repr(part)) if type(part) in PLAIN_TYPES else Same(part)
    if part in seen:
        return seen[part]
    seen[part] = len(seen)
    children = (outline(child, slot_key, seen) for child in part.children)
    return part.build, part.maker, tuple(part.keys), *children


def walk(value: Any, path: tuple[Any, ...], seen: dict[int, Any]) -> Iterator[tuple[Any, Leaf]]:
    """Each leaf with its path, and the `Static` of each pytree."""
    pending = [(path, Leaf(value))]
    while pending:
        path, leaf = pending.pop()
        value = leaf.value
        if id(value) in seen:
            continue
        if len(path) > _DEEPEST or (opened := open_part(value)) is None:
            yield path, leaf
            continue
        seen[id(value)] = value
        if opened.build is _container and opened.maker[0] == "pytree":
            yield (*path, ...), Leaf(Static(opened.maker[1].node_data()[1]))
        pairs = zip(opened.keys, opened.values, strict=False)
        pending += [((*path, key), Leaf(part, value, key)) for key, part in pairs][::-1]
