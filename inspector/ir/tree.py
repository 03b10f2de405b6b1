"""Nested Python values, taken apart into a structure and its leaves.

This differs from `jax.tree` in opening plain objects and slices, keeping the order of dicts,
taking `None` as a leaf, and never running the user's code.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import functools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import jax

from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import NUMBER_TYPES, is_array
from inspector.ir.origins import cached_by_type, is_user_class

Kind = Literal["sequence", "record", "mapping", "object", "pytree"]

PLAIN_TYPES = NUMBER_TYPES | {str, bytes, type(None), type(Ellipsis), range, JAX_DIMENSION}
MAX_DEPTH = 64


class Level(NamedTuple):
    """One container, opened. `maker` is what builds another one like it."""

    kind: Kind
    maker: Any
    keys: Sequence[Any]
    values: Sequence[Any]


class Branch(NamedTuple):
    kind: Kind
    maker: Any
    keys: Sequence[Any]
    children: tuple[Tree, ...]

    @property
    def type(self) -> Any:
        if self.kind == "pytree":
            return self.maker.node_data()[0]
        return self.maker[0] if self.kind == "mapping" else self.maker

    @property
    def type_name(self) -> str:
        """The same for a class that was defined again."""
        return str(self.type.__name__)


Tree: TypeAlias = Branch | None
"""The structure of a value; `None` stands for a leaf."""


class Leaf(NamedTuple):
    value: Any
    container: Any = None
    key: Any = None


Opener: TypeAlias = Callable[[Any], Level | None]


def open_level(value: Any) -> Level | None:
    """Open one level of a container, or return None for a leaf."""
    kind: type = type(value)
    if kind is tuple or kind is list:
        return Level("sequence", kind, range(len(value)), value)
    if kind in PLAIN_TYPES:
        return None
    opener = _opener(kind)
    return opener(value) if opener else None


@cached_by_type
def _opener(kind: type) -> Opener | None:
    if kind is slice:
        return lambda s: Level(
            "record", slice, ("start", "stop", "step"), (s.start, s.stop, s.step)
        )
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        return lambda d: Level("mapping", _mapping_maker(d), tuple(d), tuple(d.values()))
    if issubclass(kind, dict) and is_user_class(kind):
        return lambda d: Level(
            "mapping",
            (type(d), getattr(d, "__dict__", None) is d),
            tuple(dict.keys(d)),
            tuple(dict.values(d)),
        )
    if kind is collections.deque:
        return lambda d: Level("sequence", kind, range(len(d)), tuple(d))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return lambda t: Level("record", type(t), t._fields, tuple(tuple.__iter__(t)))
    if issubclass(kind, (types.SimpleNamespace, argparse.Namespace)):
        return _open_object
    if _has_native_storage(kind) or kind.__module__.startswith("inspector."):
        return None
    if is_user_class(kind):
        is_plain = dataclasses.is_dataclass(kind) or not _has_library_base(kind)
        return _open_object if is_plain else lambda v: _open_pytree(v) or _open_object(v)
    return _open_dataclass if dataclasses.is_dataclass(kind) else _open_pytree


def _has_library_base(kind: type) -> bool:
    packages = {b.__module__.partition(".")[0] for b in kind.__mro__ if not is_user_class(b)}
    return not packages <= sys.stdlib_module_names


def _open_dataclass(value: Any) -> Level | None:
    """One that JAX takes as static, such as NNX's graph definition, is not worth opening."""
    level = _open_pytree(value)
    return level if level is not None and not level.keys else _open_object(value)


def _has_native_storage(kind: type) -> bool:
    native = (type, BaseException, int, float, str, bytes, set, frozenset, list, tuple, dict)
    return issubclass(kind, native)


def _mapping_maker(mapping: Any) -> Any:
    return (type(mapping), getattr(mapping, "default_factory", None))


def _open_object(value: Any) -> Level | None:
    if is_array(value):
        return None
    fields = attributes(value)
    return Level("object", type(value), tuple(fields), tuple(fields.values()))


def attributes(value: Any) -> dict[str, Any]:
    """What an object stores in its `__dict__` and its slots."""
    fields: dict[str, Any] = {}
    for base in type(value).__mro__:
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType):
                    try:
                        fields[name] = member.__get__(value)
                    except AttributeError:
                        continue
    try:
        return fields | dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return fields


def _open_pytree(value: Any) -> Level | None:
    try:
        if is_array(value) or jax.tree_util.all_leaves([value]):
            return None
        pairs, treedef = jax.tree.flatten_with_path(value, is_leaf=lambda part: part is not value)
    except Exception:
        # Such as an Equinox `State` that has been replaced.
        return None
    keys = tuple(jax.tree_util.keystr(path) for path, _ in pairs)
    # A box around one value, such as a parameter, adds nothing to its path.
    keys = ("",) if keys == (".value",) else keys
    return Level("pytree", treedef, keys, tuple(part for _, part in pairs))


def flatten(value: Any, leaves: list[Leaf], opener: Opener = open_level) -> Tree:
    """Append the leaves of `value` to `leaves` and return its structure."""
    return _flatten(Leaf(value), leaves, opener, [])


def _flatten(leaf: Leaf, leaves: list[Leaf], opener: Opener, above: list[int]) -> Tree:
    value = leaf.value
    level = opener(value)
    if level is None or id(value) in above or len(above) > MAX_DEPTH:
        leaves.append(leaf)
        return None
    above.append(id(value))
    pairs = zip(level.keys, level.values, strict=False)
    children = [_flatten(Leaf(part, value, key), leaves, opener, above) for key, part in pairs]
    above.pop()
    return Branch(level.kind, level.maker, level.keys, tuple(children))


def leaves_of(value: Any) -> list[Any]:
    leaves: list[Leaf] = []
    flatten(value, leaves)
    return [leaf.value for leaf in leaves]


def build(tree: Tree, leaves: Iterator[Any]) -> Any:
    """Put leaves back into a structure."""
    if tree is None:
        return next(leaves)
    parts = [build(child, leaves) for child in tree.children]
    if tree.kind == "sequence":
        return tree.maker(parts)
    if tree.kind == "record":
        return slice(*parts) if tree.maker is slice else tuple.__new__(tree.maker, parts)
    if tree.kind == "pytree":
        return tree.maker.unflatten(parts)
    pairs = zip(tree.keys, parts, strict=True)
    if tree.kind == "mapping":
        kind, option = tree.maker
        return _build_mapping(kind, option, pairs)
    is_namespace = issubclass(tree.maker, types.SimpleNamespace)
    instance = (types.SimpleNamespace if is_namespace else object).__new__(tree.maker)
    for name, part in pairs:
        object.__setattr__(instance, name, part)
    return instance


def _build_mapping(kind: Any, option: Any, pairs: Iterator[tuple[Any, Any]]) -> Any:
    """`option` is a defaultdict's factory, or whether a subclass's items are its attributes."""
    if kind in (dict, collections.OrderedDict, collections.defaultdict):
        return kind(option, pairs) if kind is collections.defaultdict else kind(pairs)
    base = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
    mapping = base.__new__(kind)
    for key, part in pairs:
        base.__setitem__(mapping, key, part)
    if option:
        object.__setattr__(mapping, "__dict__", mapping)
    return mapping


@functools.lru_cache(maxsize=256)
def plain_form(count: int) -> Tree:
    """The form of a call with only leaves, all by position."""
    args = Branch("sequence", tuple, range(count), (None,) * count)
    return Branch("sequence", tuple, range(2), (args, Branch("mapping", (dict, None), (), ())))


def count_leaves(tree: Tree) -> int:
    return 1 if tree is None else sum(map(count_leaves, tree.children))


def object_types(tree: Tree) -> Iterator[type]:
    return (branch.maker for _, branch in branches(tree) if branch.kind == "object")


def step_text(kind: Kind, key: Any) -> str:
    """How Python spells the step from a container to one of its parts."""
    if kind in ("pytree", "record", "object"):
        step = str(key) if kind == "pytree" else f".{key}"
        # NNX's lists keep their items as attributes.
        return f"[{step[1:]}]" if step[1:].isdigit() else step
    return f"[{key!r}]" if type(key) in PLAIN_TYPES or type(key) is tuple else f"[<{id(key):x}>]"


def paths(tree: Tree, prefix: str = "") -> Iterator[str]:
    """The path of each leaf, such as `[0]['w']`."""
    if tree is None:
        yield prefix
        return
    for key, child in zip(tree.keys, tree.children, strict=True):
        yield from paths(child, prefix + step_text(tree.kind, key))


def branches(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Branch]]:
    """Each container, with its path."""
    if tree is not None:
        yield prefix, tree
        for key, child in zip(tree.keys, tree.children, strict=True):
            yield from branches(child, prefix + step_text(tree.kind, key)) if child else ()


def as_plain_data(tree: Tree) -> Tree:
    """The structure with namespaces for objects, whose own classes expect real arrays."""
    if tree is None:
        return None
    maker = types.SimpleNamespace if tree.kind == "object" else tree.maker
    return tree._replace(maker=maker, children=tuple(map(as_plain_data, tree.children)))
