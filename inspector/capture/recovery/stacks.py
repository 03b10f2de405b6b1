"""The frames of a traceback that the user sees: their own functions, and the methods of layers."""

from __future__ import annotations

import ast
import os
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from inspector.capture.functions import Follower
from inspector.capture.recovery import sources
from inspector.capture.recovery.sources import Function, Place
from inspector.frameworks.layers import LayerMethod, LayerMethods
from inspector.ir.origins import is_generated
from inspector.rules import jax_internals
from inspector.rules.jax_internals import Frame

_OUR_ROOT = f"{Path(__file__).parents[2]}{os.sep}"
CALLBACK = "callback"
"""Stands among the transforms for another function of JAX's that calls what it is given."""


class Level(NamedTuple):
    """A visible frame, and how it was reached from the one above."""

    place: Place
    transforms: tuple[str, ...] = ()
    is_mapped: bool = False
    """`jax.tree.map` or its like called it, and so may call it again."""
    is_direct: bool = True
    """No library's frame lies between."""
    layer: LayerMethod | None = None
    is_users: bool = True
    entries: tuple[Any, ...] = ()
    """The jaxprs that were entered on the way, as `steps.Entry`."""
    instance: str = ""
    """The name that a layer's framework gave it."""


class Stack(NamedTuple):
    levels: tuple[Level, ...] = ()
    library: tuple[Frame, ...] = ()
    """The frames below the last visible one, down to where a primitive was bound."""
    transforms: tuple[str, ...] = ()
    """Those that the library's frames apply."""
    root: types.CodeType | None = None

    @property
    def all_transforms(self) -> list[tuple[str, ...]]:
        """Those above each level, and those below the last."""
        return [*(level.transforms for level in self.levels), self.transforms]

    @property
    def calls_jax(self) -> bool:
        """Whether the last visible frame called JAX itself, and no other library."""
        return all(jax_internals.is_jax_code(code) for code, _ in self.library[:1])


def differentiates(transform: str) -> bool:
    return transform in ("grad", "value_and_grad", "jacfwd", "jacrev", "vjp", "jvp", "linearize")


class Stacks:
    """Reads tracebacks, and remembers what it learnt of each function."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._layers = LayerMethods()
        self._codes: dict[int, tuple[types.CodeType, Level | None]] = {}
        self._functions: dict[Any, Function] = {}
        self._stacks: dict[Any, Stack] = {}

    def refresh(self) -> None:
        """Layer classes may have been defined since the last traceback was read."""
        self._layers = LayerMethods()

    def read(self, traceback: Any) -> Stack:
        # Tracebacks compare by their frames, so a loop's iterations share the work.
        stack = self._stacks.get(traceback)
        if stack is None:
            stack = self._stacks[traceback] = self._read(jax_internals.frames_of(traceback))
        return stack

    def _read(self, frames: list[Frame]) -> Stack:
        levels: list[Level] = []
        hidden: list[Frame] = []
        for code, offset in frames:
            if code.co_filename.startswith(_OUR_ROOT):
                continue
            running = levels[-1].place.function if levels else None
            if running and sources.is_comprehension(code) and running.holds(code):
                levels[-1] = levels[-1]._replace(place=running.place(code, offset))
            elif (known := self._visible(code)) is None:
                hidden.append((code, offset))
                continue
            else:
                place = known.place.function.place(code, offset)
                level = _reached(known._replace(place=place), [code for code, _ in hidden])
                is_mapped = level.is_direct and levels and levels[-1].place.maps
                levels.append(level._replace(is_mapped=True) if is_mapped else level)
            hidden = []
        binds = (i for i, (code, _) in enumerate(hidden) if jax_internals.binds_a_primitive(code))
        library = tuple(hidden[: next(binds, len(hidden))])
        transforms = jax_internals.transforms_in([code for code, _ in library])
        return Stack(tuple(levels), library, tuple(transforms), frames[0][0] if frames else None)

    def _visible(self, code: types.CodeType) -> Level | None:
        if id(code) not in self._codes:
            self._codes[id(code)] = code, self._classify(code)
        return self._codes[id(code)][1]

    def _classify(self, code: types.CodeType) -> Level | None:
        is_users = self._follower.is_users_code(code, sources.module_of(code.co_filename))
        is_jax = not is_users and jax_internals.is_jax_code(code)
        layer = None if is_jax else self._layers.get(code)
        if not (layer or is_users) or is_generated(code):
            return None
        function = Function(code, self._follower.describe_file(code.co_filename))
        if function.definition is not None:
            # A hooked copy is the same function.
            function = self._functions.setdefault(function.definition, function)
        return Level(Place(function, None, 0), layer=layer, is_users=is_users)


def _reached(level: Level, through: list[types.CodeType]) -> Level:
    transforms = tuple(jax_internals.transforms_in(through))
    is_mapped = any(map(jax_internals.maps_over_a_tree, through))
    if not (transforms or is_mapped or level.layer) and jax_internals.calls_back(through):
        transforms, is_mapped = (CALLBACK,), True
    return level._replace(transforms=transforms, is_mapped=is_mapped, is_direct=not through)


def name_layers(levels: Sequence[Level], scopes: Sequence[str]) -> tuple[Level, ...]:
    """Give each layer the name scope that its framework opened for it."""
    named, remaining, current = [], list(scopes), ""
    for level in levels:
        method = level.place.function.method
        if remaining and method != "__call__" and remaining[0] == method and len(remaining) > 1:
            remaining.pop(0)
        if remaining and level.layer and level.layer.framework.own_name:
            current = remaining.pop(0).removesuffix(f".{method}")
            named.append(level._replace(instance=current))
        else:
            # A private method has a scope too.
            if current and remaining[:1] in ([current], [f"{current}.{method}"]):
                remaining.pop(0)
            named.append(level)
        del remaining[: sum(map(opens_a_scope, level.place.managers))]
    return tuple(named)


def opens_a_scope(manager: ast.expr) -> bool:
    function = getattr(manager, "func", None)
    return "named_scope" in (getattr(function, "attr", None), getattr(function, "id", None))
