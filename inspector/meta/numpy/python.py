"""Rules for Python's own functions on arrays, and for what reads an array's sizes."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import sizes
from inspector.meta.numpy.rows import resolve, rule
from inspector.meta.numpy.sizes import Shape, count, refuse
from inspector.meta.numpy.values import (
    array,
    as_meta,
    as_result,
    described,
    is_known,
    probe,
    shape_of,
    tiny,
)


def _length(a: Any) -> Any:
    if isinstance(a, (tuple, list)):
        return len(a)
    if not shape_of(a):
        raise TypeError(f"{a} has no length")
    return as_result(shape_of(a)[0])


def _size(a: Any, axis: Any = None) -> Any:
    if not is_known(axis):
        refuse("the value of `axis` is unknown")
    shape = shape_of(a)
    return as_result(count(shape[index] for index in sizes.axes_of(axis, len(shape))))


def _single(x: Shape) -> Shape:
    sizes.require(sizes.may_equal(count(x), 1), "it needs an array of one element")
    return ()


def _samples(iterable: Any) -> tuple[list[Any], list[Shape]]:
    """Stand-ins for the items, and their shapes. One row of an array stands for all."""
    if isinstance(iterable, (tuple, list)):
        if any(getattr(item, "holder", None) == "jax" for item in iterable):
            refuse("JAX computes it")
        return list(map(tiny, iterable)), list(map(shape_of, iterable))
    length, *rest = sizes.ranked(shape_of(iterable), 1)
    if as_meta(iterable).holder == "jax":
        refuse("JAX computes it")
    return (list(tiny(iterable)), [tuple(rest)]) if length >= 1 else ([], [])


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    items, shapes = _samples(iterable)
    return described(probe(sum, items, tiny(start)), sizes.broadcast(shape_of(start), *shapes))


def _extreme(first: Any, /, *others: Any) -> Any:
    """It returns one of the items, so they must all be alike."""
    items, shapes = _samples((first, *others) if others else first)
    sizes.require(items, "it has no result for an empty sequence")
    metas = set(map(described, items, shapes))
    if len(metas) > 1 or any(shapes):
        refuse("its type depends on which item it picks")
    return metas.pop()


def _picked(*items: Any, kinds: Any = ()) -> tuple[MetaInfo, MetaInfo]:
    """The number in NumPy's dtype, and the number of its type."""
    dtype = np.result_type(*map(tiny, items))
    return MetaInfo.of(dtype.type(0)), MetaInfo.of(np.int8(0))


def _truth(iterable: Any, /) -> MetaInfo:
    return MetaInfo.of(True)


def _number(name: str, /, *args: Any) -> Any:
    if any(shape_of(arg) for arg in args):
        _single(sizes.broadcast(*map(shape_of, args)))
    return described(probe(resolve(name), *map(tiny, args)), ())


def _item(x: Any, *index: Any) -> Any:
    if not index:
        _single(shape_of(x))
    return described(np.asarray(tiny(x)).item(), ())


def _copy(a: Any) -> Any:
    return a if type(a) is MetaInfo or isinstance(a, (tuple, list, dict)) else as_meta(a)


def _on_the_host(leaf: Any) -> Any:
    return array(leaf.shape, leaf.dtype) if getattr(leaf, "holder", None) == "jax" else leaf


def register_rules() -> None:
    rule("builtins: len", _length)
    rule("numpy ndarray: shape", lambda a: tuple(map(as_result, shape_of(a))))
    rule("numpy ndarray: size", _size)
    rule("numpy ndarray: ndim", lambda a: len(shape_of(a)))
    rule("ndarray: nbytes", lambda a: as_result(count(shape_of(a)) * as_meta(a).dtype.itemsize))
    rule("builtins: sum", _sum)
    rule("builtins: min max", _extreme)
    rule("builtins: min.mixed max.mixed", _picked)
    rule("builtins: as_picked", lambda number, kind: number)
    rule("builtins: any all", _truth)
    rule("jax: device_get", lambda x: jax.tree.map(_on_the_host, x))
    rule("copy: copy deepcopy", _copy)
    for name in ("bool", "int", "float", "complex", "round"):
        rule(f"builtins: {name}", functools.partial(_number, f"builtins.{name}"))
    rule("ndarray: item", _item)
    rule("ndarray: bool", functools.partial(_number, "builtins.bool"))
    rule("ndarray: in", lambda item, container: MetaInfo.of(True))
