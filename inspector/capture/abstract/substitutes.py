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
import numpy as np

from inspector.capture.library.listener import Listener
from inspector.capture.observe.expressions import Expressions
from inspector.capture.rewrite.sites import Kind, Site
from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import is_tracer
from inspector.ir.source import Span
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

    def __init__(self, observer: Any, unequal: list[tuple[Any, Any, Span]]) -> None:
        super().__init__(observer)
        self._unequal = unequal

    def see(self, site: Site, frame: types.FrameType, value: Any, getter: Any) -> Any:
        if type(value) in (int, JAX_DIMENSION):
            self._note_comparison(site, frame, value)
        if type(value) is JAX_DIMENSION and self._is_a_needless_length(site, frame, value):
            value = None
        value = super().see(site, frame, value, getter)
        substitute = _substitute(value) if is_callee(site) else None
        return value if substitute is None else functools.partial(_call, value, substitute)

    def _note_comparison(self, site: Site, frame: types.FrameType, size: Any) -> None:
        """JAX takes two sizes for unequal unless they always are equal."""
        test = site.parent
        if test is None or test.kind is not Kind.OPERATOR or test.name not in ("eq", "ne"):
            return
        if site is test.operands[0] and test.operands[1].kind is not Kind.CONSTANT:
            # The right side is yet to come.
            return
        other = test.operands[1 if site is test.operands[0] else 0]
        activation = self._observer.activation(site, frame)
        operand: Any = other.constant or (activation and activation.slots.get(other))
        is_size = operand and type(operand.value) in (int, JAX_DIMENSION)
        if is_size and type(size - operand.value) is JAX_DIMENSION:
            self._unequal.append((size, operand.value, test.span))

    def _is_a_needless_length(self, site: Site, frame: types.FrameType, size: Any) -> bool:
        call, activation = site.parent, self._observer.activation(site, frame)
        if call is None or call.kind is not Kind.CALL or call.spreads or activation is None:
            return False
        given = [activation.slots.get(operand) for operand in call.operands]
        values = [operand.value if operand else None for operand in given]
        values[call.operands.index(site)] = size
        count = len(values) - len(call.keywords)
        kwargs = dict(zip(call.keywords, values[count:], strict=True))
        key = needless_length(values[0], values[1:count], kwargs)
        keys = [*range(count - 1), *call.keywords]
        return key is not None and keys[call.operands.index(site) - 1] == key


class LibrariesWithSymbolicSizes(Listener):
    def callee(self, site: Site, callee: Any) -> Any:
        if (substitute := _substitute(callee)) is None:
            return super().callee(site, callee)
        return functools.partial(_call, self._answer(site, callee), substitute)


def needless_length(callee: Any, args: list[Any], kwargs: dict[Any, Any]) -> int | str | None:
    """Which argument of a `scan` repeats its arrays' length. JAX refuses a symbolic one."""
    if callee is not jax.lax.scan:
        return None
    given = dict(enumerate(args)) | kwargs
    key: int | str = 3 if 3 in given else "length"
    lengths = {np.shape(x)[:1] for x in jax.tree.leaves(given.get(2, given.get("xs")))}
    return key if lengths == {(given.get(key),)} else None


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
