"""Which classes are layers, and which of their methods make a `layer` group."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.frameworks import FRAMEWORKS
from inspector.frameworks.adapter import Framework

_CONSTRUCTING = frozenset({"setup"})


class LayerMethod(NamedTuple):
    framework: Framework
    owner: type


@functools.lru_cache(maxsize=512)
def framework_of(kind: type) -> Framework | None:
    """The framework that this is a layer class of."""
    bases = type.__getattribute__(kind, "__mro__")
    return next((framework for framework in FRAMEWORKS if framework.base_class in bases), None)


def runs_a_layer(method_name: str) -> bool:
    is_public = not method_name.startswith(("_", "<")) and method_name not in _CONSTRUCTING
    return is_public or method_name == "__call__"


class LayerMethods:
    """Tells a layer's method by its code alone, which is all that a traceback holds."""

    def get(self, code: types.CodeType) -> LayerMethod | None:
        return self._table.get((code.co_filename, code.co_qualname))

    @functools.cached_property
    def _table(self) -> dict[tuple[str, str], LayerMethod]:
        return {
            (code.co_filename, code.co_qualname): LayerMethod(framework, owner)
            for framework in FRAMEWORKS
            for owner in _subclasses(framework.base_class)
            for name, member in vars(owner).items()
            if runs_a_layer(name)
            for code in _codes(member)
            if code.co_name == name and "." in code.co_qualname
        }


def _subclasses(base: type | None) -> Iterator[type]:
    kinds: list[type] = type.__subclasses__(base) if base else []
    for kind in kinds:
        yield kind
        yield from _subclasses(kind)


def _codes(member: Any) -> Iterator[types.CodeType]:
    """The code of a method, and of what its decorators wrap."""
    if type(member) is types.FunctionType:
        yield member.__code__
    inner = getattr(member, "__dict__", {})
    for name in ("__wrapped__", "method"):
        if name in inner:
            yield from _codes(inner[name])
