"""Let Python code take symbolic sizes, where it hands them to functions that want numbers."""

from __future__ import annotations

import builtins
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from inspector.capture.library.listener import Listener
from inspector.capture.observe.expressions import Expressions
from inspector.capture.rewrite.sites import Kind, Site
from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import is_tracer
from inspector.rules.names import public_name

_BUILTINS: dict[Any, Callable[..., Any]] = {
    len: lambda array: array.shape[0],
    int: lambda size: size + 0,
    float: lambda size: jnp.asarray(size) * 1.0,
    builtins.min: lambda *sizes: functools.reduce(jax.core.min_dim, trees.leaves_of(sizes)),
    builtins.max: lambda *sizes: functools.reduce(jax.core.max_dim, trees.leaves_of(sizes)),
    **{getattr(math, name): getattr(jnp, name) for name in ("sqrt", "log", "log2", "log10", "exp")},
    math.pow: jnp.float_power,
}


def is_callee(site: Site) -> bool:
    call = site.parent
    return call is not None and call.kind is Kind.CALL and call.operands[0] is site


class WithSymbolicSizes(Expressions):
    """What they give is a tracer, so code that goes on to use it as a size still fails."""

    def see(self, site: Site, frame: types.FrameType, value: Any, getter: Any) -> Any:
        value = super().see(site, frame, value, getter)
        substitute = _substitute(value) if is_callee(site) else None
        return value if substitute is None else functools.partial(_call, value, substitute)


class LibrariesWithSymbolicSizes(Listener):
    def callee(self, site: Site, callee: Any) -> Any:
        if (substitute := _substitute(callee)) is None:
            return super().callee(site, callee)
        return functools.partial(_call, self._answer(site, callee), substitute)


def _substitute(function: Any) -> Callable[..., Any] | None:
    if type(function) in (type, types.BuiltinFunctionType) and function in _BUILTINS:
        return _BUILTINS[function]
    module, _, name = (public_name(function) or "").rpartition(".")
    counterpart = getattr(jnp, name, None) if module == "numpy" else None
    return counterpart and functools.partial(_strongly_typed, counterpart)


def _strongly_typed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """NumPy's results are never weakly typed."""
    return jax.tree.map(lambda x: x.astype(x.dtype), function(*args, **kwargs))


def _is_symbolic(value: Any) -> bool:
    return JAX_DIMENSION in map(type, value.shape if is_tracer(value) else (value,))


def _call(function: Any, substitute: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception:
        if not any(map(_is_symbolic, trees.leaves_of((args, kwargs)))):
            raise
    return substitute(*args, **kwargs)
