"""Arithmetic on sizes, each of which is an int, one of JAX's dimensions, or `UNKNOWN`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import jax
import numpy as np
from jax.errors import InconclusiveDimensionOperation

from inspector.errors import InspectorError
from inspector.ir.dimensions import JAX_DIMENSION

Shape: TypeAlias = tuple[Any, ...]


class NoMetaRuleError(InspectorError):
    """The shape or dtype of a result cannot be known without running the operation."""


class _Unknown(JAX_DIMENSION):  # type: ignore[misc]
    """A size that depends on the data. As a subclass, its operators come before a dimension's."""

    def __init__(self) -> None:
        pass

    def _absorb(self, *_: Any) -> _Unknown:
        return self

    def _refuse(self, *_: Any) -> NoReturn:
        raise NoMetaRuleError("the result depends on a size that only the data can tell")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __int__ = _refuse
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __str__(self) -> str:
        return "?"


UNKNOWN: Any = _Unknown()


def is_symbolic(size: Any) -> bool:
    return type(size) is JAX_DIMENSION


def count(shape: Iterable[Any]) -> Any:
    sizes = list(shape)
    return 0 if 0 in sizes else functools.reduce(operator.mul, sizes, 1)


def larger(a: Any, b: Any) -> Any:
    return UNKNOWN if a is UNKNOWN or b is UNKNOWN else jax.core.max_dim(a, b)


def smaller(a: Any, b: Any) -> Any:
    return UNKNOWN if a is UNKNOWN or b is UNKNOWN else jax.core.min_dim(a, b)


def steps(distance: Any, step: Any) -> Any:
    """How many positive steps start within a distance."""
    distance = larger(distance, 0)
    return distance if step == 1 else (distance + step - 1) // step


def require(condition: Any, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def refuse(reason: str) -> NoReturn:
    raise NoMetaRuleError(reason)


def at_least(size: Any, least: Any, reason: str = "") -> Any:
    if size is not UNKNOWN and least is not UNKNOWN and not size >= least:
        raise ValueError(reason or f"the size {size} must be at least {least}")
    return size


def surely_at_least(size: Any, least: Any) -> bool:
    try:
        return size is not UNKNOWN and bool(size >= least)
    except InconclusiveDimensionOperation:
        return False


def may_equal(a: Any, b: Any) -> bool:
    """Two different polynomials are unequal, for to equate them would pin a dimension."""
    if a is UNKNOWN or b is UNKNOWN or a == b:
        return True
    if "(" in str(a - b):
        # Such as `min(T, 1024)` and `T`, which an assumption can make equal.
        return bool(a >= b and a <= b)
    return surely_at_least(a, b) and surely_at_least(b, a)


def same(a: Any, b: Any) -> Any:
    """The simpler of two sizes that must be equal."""
    if a == b or b is UNKNOWN:
        return a
    if a is UNKNOWN:
        return b
    require(may_equal(a, b), f"the sizes {a} and {b} differ")
    return min(a, b, key=lambda size: (is_symbolic(size), len(str(size))))


def same_shape(*shapes: Shape) -> Shape:
    require(len({len(shape) for shape in shapes}) == 1, "the numbers of axes differ")
    return tuple(functools.reduce(same, sizes) for sizes in zip(*shapes, strict=True))


def padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast(*shapes: Shape | None) -> Shape:
    given = [shape for shape in shapes if shape]
    rank = max(map(len, given), default=0)
    columns = zip(*(padded(shape, rank) for shape in given), strict=True)
    return tuple(functools.reduce(_broadcast_size, sizes) for sizes in columns)


def _broadcast_size(a: Any, b: Any) -> Any:
    if a == 1 or b == 1 or a == b:
        return b if a == 1 else a
    if a is UNKNOWN or b is UNKNOWN:
        known = b if a is UNKNOWN else a
        return known if known == 0 or surely_at_least(known, 2) else UNKNOWN
    for one, other in ((a, b), (b, a)):
        if is_symbolic(one) and surely_at_least(one, 1) and surely_at_least(1, one):
            return other
    require(may_equal(a, b), f"the sizes {a} and {b} cannot be broadcast together")
    return same(a, b)


def fit(shape: Shape | None, target: Shape) -> Shape:
    """Check that `shape` can be broadcast to `target`."""
    shape = shape or ()
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or not all(a == 1 or may_equal(a, b) for a, b in pairs):
        raise ValueError(f"the shape {shape} cannot be broadcast to {target}")
    return target


def fit_value(shape: Shape, target: Shape) -> Shape:
    """Like `fit` for an assignment, which drops leading axes of size 1."""
    return fit(shape, padded(target, len(shape)))


def axis_of(axis: Any, rank: int) -> int:
    index = operator.index(axis)
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(index, rank)
    return index % rank


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """None stands for all of them."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(axis_of(axis, rank) for axis in as_tuple(axes))
    require(len(set(found)) == len(found), "an axis is repeated")
    return found


def as_tuple(value: Any) -> tuple[Any, ...]:
    is_many = isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) > 0
    return tuple(value) if is_many else (value,)


def as_shape(sizes: Any) -> Shape:
    return tuple(at_least(size, 0, f"the size {size} is negative") for size in as_tuple(sizes))


def replaced(shape: Shape, axis: Any, *sizes: Any) -> Shape:
    index = axis_of(axis, len(shape))
    return (*shape[:index], *sizes, *shape[index + 1 :])


def along(shape: Shape, axis: Any) -> Any:
    return shape[axis_of(axis, len(shape))]


def flat_unless(shape: Shape, axis: Any) -> tuple[Shape, int]:
    """The shape and axis of a function that flattens its argument if no axis is given."""
    return ((count(shape),), 0) if axis is None else (shape or (1,), axis_of(axis, len(shape) or 1))


def without(shape: Shape, axes: Sequence[int], keepdims: Any = False) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def ranked(shape: Shape, least: int, most: int | None = 64) -> Shape:
    """With None for `most`, it must have just `least` axes."""
    fits = least <= len(shape) <= (least if most is None else most)
    require(fits, f"the shape {shape} has too {'few' if len(shape) < least else 'many'} axes")
    return shape
