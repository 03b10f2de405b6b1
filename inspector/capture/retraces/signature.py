"""What JAX's cache sees of an argument, in a form that holds none of the user's objects.

Nothing here calls their `__repr__`, `__eq__` or `__hash__`.
"""

from __future__ import annotations

import enum
import types
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from inspector.frameworks import layers
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array
from inspector.ir.origins import is_user_class

Role = Literal["data", "field", "setting", "static"]
"""A number is traced as `data`, and may be as a pytree's `field`. As a `setting` it is static
while the arrays beside it are not."""

METADATA = "'s pytree metadata"

_MOST_PARTS = 20_000
_MOST_DEPTH = 24
_MOST_LETTERS = 40
_NNX_BOOKKEEPING = ("_pytree__", "_object__")


class Traced(NamedTuple):
    meta: MetaInfo
    is_weak: bool
    number: str = ""
    """Its type, if it was a Python number."""


class Static(NamedTuple):
    text: str
    token: Any
    """Equal for values that JAX takes as equal."""
    noun: str = ""
    """What it is, if it is compared by identity."""
    may_be_traced: bool = False


class Box(NamedTuple):
    name: str
    parts: dict[str, Part]
    """By the step that leads to each, such as `['w']`."""
    identity: int = 0
    """For an object whose own `__eq__` decides."""


Part = Traced | Static | Box

_UNREAD = Static("…", None)


class Reader:
    """One for each call, which bounds how much of it is read."""

    def __init__(self) -> None:
        self._left = _MOST_PARTS
        self._above: list[int] = []

    def read(self, value: Any, role: Role) -> Part:
        kind = type(value)
        self._left -= 1
        if is_array(value) and not (role == "static" and issubclass(kind, np.generic)):
            return _traced(MetaInfo.of(value))
        if kind in NUMBER_TYPES and role == "data":
            return _traced_number(kind)
        if kind in NUMBER_TYPES and role == "field":
            return Static(repr(value), (kind, value), may_be_traced=True)
        if (known := _atom(value)) is not None:
            return known
        if self._left < 0 or len(self._above) > _MOST_DEPTH or id(value) in self._above:
            return _UNREAD
        self._above.append(id(value))
        part = self._container(value, role)
        self._above.pop()
        return part

    def _container(self, value: Any, role: Role) -> Part:
        kind = type(value)
        is_pytree, is_layer = jax.tree_util.is_tree_node(kind), layers.framework_of(kind)
        if kind is frozenset:
            texts = sorted(text_of(self.read(item, "static")) for item in value)
            return Static(_short("{" + ", ".join(texts) + "}"), hash(tuple(texts)))
        if not is_pytree and _is_compared_by_identity(kind):
            return Static(kind.__name__, id(value), f"{kind.__name__} object")
        is_object = is_layer or (is_user_class(kind) and not issubclass(kind, (tuple, dict)))
        level = None if is_object else trees.open_level(value)
        if level is None or level.kind == "object":
            if role != "static":
                role = "setting" if is_layer or role == "setting" or not is_pytree else "field"
            fields = trees.attributes(value).items()
            steps = {
                trees.step_text("object", name): field
                for name, field in fields
                if type(name) is str and not name.startswith(_NNX_BOOKKEEPING)
            }
            return self._box(kind, steps, role, 0 if is_pytree else id(value))
        pairs = zip(level.keys, level.values, strict=True)
        box = self._box(kind, {self._step(level.kind, k): item for k, item in pairs}, role, 0)
        if level.kind == "pytree":
            box.parts[METADATA] = self.read(level.maker.node_data()[1], "static")
        return box

    def _box(self, kind: type, steps: dict[str, Any], role: Role, identity: int) -> Box:
        parts = {step: self.read(item, role) for step, item in steps.items() if self._left > 0}
        return Box(kind.__name__, parts, identity)

    def _step(self, kind: trees.Kind, key: Any) -> str:
        if type(key) in (str, int):
            return trees.step_text(kind, key)
        return f"[{text_of(self.read(key, 'static'))}]"


def text_of(part: Part) -> str:
    if isinstance(part, Traced):
        return str(part.meta)
    if isinstance(part, Static):
        return part.text
    if part.name == "tuple" and all(type(item) is Static for item in part.parts.values()):
        items = ", ".join(map(text_of, part.parts.values()))
        return _short(f"({items},)" if len(part.parts) == 1 else f"({items})")
    is_sized = part.name in ("tuple", "list", "dict")
    return f"a {part.name}" + f" of {len(part.parts)}" * is_sized


def name_of(function: Any) -> str:
    if type(function) in (types.FunctionType, types.BuiltinFunctionType):
        return str(function.__name__)
    name = trees.attributes(function).get("__name__")
    return name if type(name) is str else type(function).__name__


def as_traced(part: Part, untraced: Collection[Any]) -> Part:
    """A number in a pytree's field, where another call had an array, such as a step counter."""
    if isinstance(part, Static) and part.may_be_traced and part.token not in untraced:
        return _traced_number(part.token[0])
    return part


def _traced_number(kind: type) -> Traced:
    return _traced(MetaInfo((), kind, weak_type=kind is not bool), kind.__name__)


def _traced(meta: MetaInfo, number: str = "") -> Traced:
    dtype = meta.dtype
    if number or meta.is_numpy:
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    return Traced(MetaInfo(meta.shape, dtype, sharding=meta.sharding), meta.weak_type, number)


def _atom(value: Any) -> Static | None:
    kind = type(value)
    if kind in (str, bytes):
        return Static(_short(repr(value[:_MOST_LETTERS])), (kind, hash(value)))
    if kind in trees.PLAIN_TYPES:
        return Static(_short(repr(value)), repr(value))
    if issubclass(kind, enum.Enum):
        return Static(f"{kind.__name__}.{trees.attributes(value).get('_name_')}", id(value))
    if issubclass(kind, type):
        return Static(type.__getattribute__(value, "__name__"), id(value), "class")
    if kind is types.MethodType:
        return Static(name_of(value.__func__), (id(value.__func__), id(value.__self__)), "method")
    if not is_user_class(kind) and not jax.tree_util.is_tree_node(kind):
        if callable(value) and _is_compared_by_identity(kind):
            return Static(name_of(value), id(value), "function object")
        if kind.__module__.partition(".")[0] in ("numpy", "jax", "jaxlib", "ml_dtypes"):
            return Static(_short(repr(value)), hash(repr(value)))
    return None


def _is_compared_by_identity(kind: type) -> bool:
    bases = type.__getattribute__(kind, "__mro__")
    return not any("__eq__" in vars(base) for base in bases[:-1])


def _short(text: str) -> str:
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…"
