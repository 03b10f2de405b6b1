"""Containers: of a call's arguments, and of a variable. Their classes are only named."""

from __future__ import annotations

import collections
import functools
import operator
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax

from inspector.ir.tree import MAX_DEPTH, Branch, Tree
from inspector.storage import constants
from inspector.storage.entries import Entry, Json

MOST_DEPTH = MAX_DEPTH + 8
_SEQUENCES: dict[str, type] = {"tuple": tuple, "list": list, "deque": collections.deque}
_KINDS = (*_SEQUENCES, "slice", "dict", "record", "object", "pytree")
_SLICE_KEYS = ("start", "stop", "step")


def write(tree: Tree, writer: constants.Writer) -> Json | None:
    if tree is None:
        return None
    items = [write(child, writer) for child in tree.children]
    if tree.kind == "sequence" or tree.maker is slice:
        return {"kind": tree.maker.__name__, "items": items}
    keys = [_write_key(key, writer) for key in tree.keys]
    if tree.kind == "mapping":
        return {"kind": "dict", "keys": keys, "items": items}
    return {"kind": tree.kind, "class": tree.type_name, "keys": keys, "items": items}


def _write_key(key: Any, writer: constants.Writer) -> Any:
    return [_write_key(part, writer) for part in key] if type(key) is tuple else writer.write(key)


def read(entry: Entry, reader: constants.Reader, depth: int = 0) -> Tree:
    if entry.value is None:
        return None
    if depth > MOST_DEPTH:
        entry.fail(f"nests deeper than the limit of {MOST_DEPTH}")
    kind = entry["kind"].choice(_KINDS)
    children = tuple([read(item, reader, depth + 1) for item in entry["items"]])
    if kind in _SEQUENCES:
        return Branch("sequence", _SEQUENCES[kind], range(len(children)), children)
    if kind == "slice":
        keys: tuple[Any, ...] = _SLICE_KEYS
    elif kind == "dict":
        keys = tuple(_read_key(key, reader, depth) for key in entry["keys"])
    else:
        keys = tuple(key.text() for key in entry["keys"])
    if len(keys) != len(children):
        entry.fail(f"has {len(keys):,} keys for {len(children):,} items")
    if kind == "slice":
        return Branch("record", slice, keys, children)
    if kind == "dict":
        return Branch("mapping", (dict, None), keys, children)
    name = class_name(entry["class"])
    if kind == "object" and any(key in ("__class__", "__dict__") for key in keys):
        entry["keys"].fail("has a name that no attribute can have")
    if kind == "pytree":
        return Branch(kind, _Pytree(_class(name), keys), keys, children)
    return Branch(kind, _record(name, keys) if kind == "record" else _class(name), keys, children)


def _read_key(entry: Entry, reader: constants.Reader, depth: int) -> Any:
    if type(entry.value) is not list:
        key = reader.read(entry)
        return key if isinstance(key, Hashable) else entry.fail("is no key")
    if depth > MOST_DEPTH:
        entry.fail(f"nests deeper than the limit of {MOST_DEPTH}")
    return tuple([_read_key(part, reader, depth + 1) for part in entry])


def class_name(entry: Entry) -> str:
    if not entry.text().isprintable():
        entry.fail("is no name of a class")
    return entry.text()


@functools.lru_cache(maxsize=256)
def _class(name: str) -> type:
    return type(name, (), {})


@functools.lru_cache(maxsize=256)
def _record(name: str, fields: tuple[str, ...]) -> type:
    """Like `namedtuple`, which would evaluate source that is made from the names."""

    def spell(record: tuple[Any, ...]) -> str:
        return f"{name}({', '.join(map('{}={!r}'.format, fields, record))})"

    members: dict[str, Any] = {
        field: property(operator.itemgetter(position))
        for position, field in enumerate(fields)
        if not field.startswith("__")
    }
    members |= {"_fields": fields, "__repr__": spell, "__slots__": ()}
    return type(name, (tuple,), members | {"__new__": lambda cls, *own: tuple.__new__(cls, own)})


class Fields(dict[Any, Any]):
    """A library's container, whose parts are read as items or as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


jax.tree_util.register_pytree_node(
    Fields,
    lambda fields: (list(fields.values()), tuple(fields)),
    lambda keys, parts: Fields(zip(keys, parts, strict=True)),
)


class _Pytree(NamedTuple):
    """It has what a `Branch` asks of JAX's tree definitions."""

    kind: type
    steps: tuple[str, ...]

    def node_data(self) -> tuple[type, None]:
        return self.kind, None

    def unflatten(self, parts: Sequence[Any]) -> Fields:
        return Fields(zip(map(_key_of, self.steps), parts, strict=True))


def _key_of(step: str) -> str | int:
    """From `.bias`, `['bias']` or `[0]`. A box around one value has no step."""
    if found := re.fullmatch(r"(?:\[(?:<flat index )?|\.)([0-9]{1,9})(?:>?\])?", step):
        return int(found[1])
    return step[2:-2] if step.startswith(("['", '["')) else step.removeprefix(".") or "value"
