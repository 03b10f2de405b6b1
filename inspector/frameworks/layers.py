"""Which classes are layers, and which of their methods make a `layer` group."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.frameworks import FRAMEWORKS
from inspector.frameworks.adapter import Framework
from inspector.ir.origins import cached_by_type

_CONSTRUCTING = frozenset({"setup"})


class LayerMethod(NamedTuple):
    framework: Framework
    owner: type


@cached_by_type
def framework_of(kind: type) -> Framework | None:
    """The framework that this is a layer class of."""
    bases = type.__getattribute__(kind, "__mro__")
    framework = next((f for f in FRAMEWORKS if f.base_class in bases), None)
    is_helper = framework and kind.__module__.startswith(f"{framework.base.partition('.')[0]}.")
    return (
        None if is_helper and framework and framework.layers not in kind.__module__ else framework
    )


def is_layer_method(kind: Any, code: types.CodeType) -> bool:
    """Whether this is the code of a method with which a class runs as a layer."""
    if not (isinstance(kind, type) and (framework := framework_of(kind))):
        return False
    owner = code.co_qualname.rpartition(".")[0].rpartition(".")[2]
    bases = [base for base in kind.__mro__ if framework.base_class in base.__mro__[1:]]
    return runs_a_layer(code.co_name) and any(base.__name__ == owner for base in bases)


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
            if framework_of(owner)
            for name, member in vars(owner).items()
            if runs_a_layer(name)
            for code in _codes(member)
            # A lifted class, such as `JitDense`, only wraps the methods of its base.
            if f".{code.co_qualname}".endswith(f".{owner.__name__}.{name}")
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
        yield from _codes(member.__dict__.get("__wrapped__"))
