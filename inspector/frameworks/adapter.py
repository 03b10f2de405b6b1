"""What the inspector needs to know about a framework."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from inspector.ir.tree import Opener


@dataclasses.dataclass(frozen=True)
class Framework:
    """An adapter never imports its framework: all is named, and looked up once it is loaded."""

    base: str
    """The dotted name of the class that its layers derive from."""
    packages: tuple[str, ...]
    """Modules whose code is followed, to find the calls of JAX that it makes."""
    bookkeeping: tuple[str, ...] = ()
    """Modules and functions among those that only pass arrays along, and so need no hooks."""
    called_by_bookkeeping: tuple[str, ...] = ()
    """Modules, classes and functions that compute, and that no hook would see being called."""
    own_name: Callable[[Any], str | None] | None = None
    """A layer's name, if the framework gives it one; it is then also a JAX name scope.

    Else a layer is named by its path in the layer that holds it.
    """
    opener: Callable[[type], Opener | None] | None = None
    """How to take apart objects of a type, where neither attributes nor pytree children fit."""

    @property
    def base_class(self) -> type | None:
        found = loaded(self.base)
        return found if isinstance(found, type) else None


def loaded(dotted: str) -> Any:
    """The object of this name, if its module has been imported."""
    if dotted in sys.modules:
        return sys.modules[dotted]
    owner, _, name = dotted.rpartition(".")
    return getattr(loaded(owner), "__dict__", {}).get(name) if owner else None
