"""Try an operation on small stand-ins, to learn what shapes alone do not tell.

That is the memory order of its results, whether they share memory, and whether NumPy objects.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inspector.capture.deferred.memory import is_dense
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node

_SMALL = 4096
"""Elements. Up to here the stand-ins have the real sizes."""
_CLIPPED = 3
_LARGEST_SETTING = 8


def quietly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A warning is raised, unless it is about floating-point values."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error")
        return function(*args, **kwargs)


def stand_ins(leaves: Sequence[Any], node: Node, *, indexes: bool) -> list[Any]:
    """With `indexes`, the integers among the leaves are positions in the first."""
    sizes = [math.prod(symbol.meta.shape) for symbol in (*node.symbols(), *node.outputs)]
    is_small = max(sizes, default=0) <= _SMALL
    made: dict[int, Any] = {}

    def stand_in(position: int, leaf: Any) -> Any:
        if type(leaf) is np.ndarray:
            shape = leaf.shape if is_small else tuple(min(n, _CLIPPED) for n in leaf.shape)
            return made.setdefault(id(leaf), _like(leaf, shape, indexes=indexes))
        if isinstance(leaf, np.generic):
            return leaf.dtype.type(not indexes)
        is_size = type(leaf) is int and not is_small and abs(leaf) > _LARGEST_SETTING
        return _CLIPPED if is_size and position not in node.data else leaf

    return list(itertools.starmap(stand_in, enumerate(leaves)))


def _like(array: Any, shape: tuple[int, ...], *, indexes: bool) -> Any:
    """With the same order of axes, and gaps and repeats where it has them."""
    strides, rank = array.strides, array.ndim
    order = sorted(range(rank), key=lambda axis: -abs(strides[axis]))
    order = list(range(rank)) if array.flags.c_contiguous else order
    unsigned = array[(..., *(slice(None, None, -1 if s < 0 else 1) for s in strides))]
    gap = 1 if is_dense(unsigned) else 2
    stored = [shape[axis] * gap if strides[axis] else 1 for axis in order]
    value = not indexes or array.dtype.kind not in "iu"
    made: Any = np.full(stored, value, array.dtype).transpose(np.argsort(order))
    made = made[(..., *(slice(None, None, -gap if s < 0 else gap) for s in strides))]
    if made.shape != shape:
        return np.broadcast_to(made, shape)
    if rank > 1 and shape[-1] == shape[-2] and value:
        # Positive definite, for linear algebra.
        made[..., range(shape[-1]), range(shape[-1])] = 2
    return made


def whole_axes(key: Any) -> Any:
    """A subscript that fits a stand-in of any size."""

    def fitting(part: Any) -> Any:
        if type(part) is slice:
            return slice(None)
        if type(part) in (list, tuple):
            return np.zeros_like(part)[(slice(_CLIPPED),) * np.ndim(part)]
        return 0 if type(part) is int else part

    return tuple(map(fitting, key)) if type(key) is tuple else fitting(key)


def strides_for(meta: MetaInfo, sample: Any) -> tuple[int, ...]:
    """Those of a dense array whose axes lie in memory as the sample's do."""
    axes = list(range(len(meta.shape)))
    if not sample.flags.c_contiguous:
        order = sorted(axes, key=lambda axis: -abs(sample.strides[axis]))
        axes = axes[::-1] if sample.flags.f_contiguous else order
    strides, pitch = [0] * len(axes), meta.dtype.itemsize
    for axis in reversed(axes):
        strides[axis] = pitch
        pitch *= meta.shape[axis]
    return tuple(strides)


def shares_memory(result: Any, leaves: Sequence[Any]) -> list[bool]:
    """For each leaf of the result."""
    arrays = [leaf for leaf in leaves if type(leaf) is np.ndarray]
    return [
        type(part) is np.ndarray and any(np.may_share_memory(part, array) for array in arrays)
        for part in trees.leaves_of(result)
    ]
