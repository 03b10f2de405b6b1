"""What to do about a function that a library's code is about to call, by its dotted name."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

from inspector.frameworks import FRAMEWORKS
from inspector.rules import effects, jax_internals
from inspector.rules.custom.table import op_under
from inspector.rules.effects import Effect
from inspector.rules.names import qualified_name


class Route(enum.Enum):
    NATIVE = enum.auto()
    RECORD = enum.auto()
    RECORD_IF_TRACKED = enum.auto()
    """Without a recorded array among its arguments, its result is a constant."""
    MAP = enum.auto()
    """It calls the function that it is given, and only moves the results."""
    ITERATE = enum.auto()
    ABSTRACT = enum.auto()
    """It traces a function for its shapes alone."""
    PARTIAL = enum.auto()
    """It traces a function, and returns the results that do not depend on its arguments."""
    VARIES = enum.auto()


_PARTIAL = frozenset(name for framework in FRAMEWORKS for name in framework.partial_evaluators)
_READING_BUILTINS = frozenset(f"builtins.{name}" for name in ("getattr", "range"))
_DRAWING = ("numpy.random.", "numpy.load", "numpy.fromfile")
# These make no array, and some run for every call of a layer.
_JAX_WITHOUT_ARRAYS = (
    *(f"jax.{name}" for name in ("tree.", "tree_util.", "named_", "numpy.promote_types")),
    *jax_internals.WITHOUT_ARRAYS,
)


def route_of(callee: Any) -> Route:
    if op_under(callee) is not None:
        return Route.RECORD
    if type(callee) is types.FunctionType and callee.__name__ in _PARTIAL:
        return Route.PARTIAL
    return _route_by_name(qualified_name(callee))


@functools.lru_cache(maxsize=4096)
def _route_by_name(name: str) -> Route:
    effect = effects.effect_of(name)
    if name in effects.MAPPERS:
        return Route.MAP
    if name in effects.ITERATING or name == "collections.deque.extend":
        return Route.ITERATE
    if name == "jax.eval_shape":
        return Route.ABSTRACT
    if effect is Effect.VARIES or name.startswith(_DRAWING):
        return Route.VARIES
    if name in _READING_BUILTINS or effect is Effect.COMPUTES or name.startswith("ufunc."):
        return Route.RECORD_IF_TRACKED
    binds = name.endswith(jax_internals.BINDING)
    is_jax = effect is Effect.STAGES or (effect is Effect.UNKNOWN and name.startswith("jax."))
    if binds or (is_jax and not name.startswith(_JAX_WITHOUT_ARRAYS)):
        return Route.RECORD
    return Route.NATIVE


def without_wrappers(
    function: types.FunctionType, is_followed: Callable[[types.FunctionType], bool]
) -> types.FunctionType:
    """The followed function under decorators that only call it, such as `jax.named_scope`."""
    inner = function
    while not is_followed(inner):
        wrapped = inner.__dict__.get("__wrapped__")
        only_calls = not jax_internals.transform_name(inner) or jax_internals.only_names_a_scope(
            inner
        )
        if type(wrapped) is not types.FunctionType or not only_calls:
            return function
        inner = wrapped
    return inner
