"""What the inspector needs to know about a framework."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Framework:
    """An adapter never imports its framework: all is named, and looked up once it is loaded."""

    base: str
    """The dotted name of the class that its layers derive from."""
    layers: str = ""
    """The module that its own layers are in, if other classes derive from `base` too."""
    bookkeeping: tuple[str, ...] = ()
    """Modules, classes and functions that never lead to a computation, and so need no hooks."""
    partial_evaluators: tuple[str, ...] = ()
    """The functions of JAX's with which it traces code only to take the constant results."""
    containers: tuple[str, ...] = ()
    """Classes that hold arrays, though they are neither pytrees nor dataclasses."""
    serial_numbers: tuple[str, ...] = ()
    """The classes of the objects in which two layers differ though they were made alike."""
    own_name: Callable[[Any], str | None] | None = None
    """A layer's name, if the framework gives it one; it is then also a JAX name scope.

    Else a layer is named by its path in the layer that holds it.
    """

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
