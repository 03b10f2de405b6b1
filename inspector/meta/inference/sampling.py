"""Find symbolic results by trying concrete sizes, where a library cannot take symbolic ones."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node
from inspector.meta.inference import leaves
from inspector.meta.inference.space import Space

# Far apart, and with every remainder by 2, 3 and 4, so that no formula fits by chance.
_OFFSETS = (0, 1, 2, 3, 38, 1001)


def sample(node: Node, operands: Sequence[Any], space: Space) -> list[Any] | None:
    """None unless every trial succeeds, and each size follows the operands' simply."""
    symbolic = list(dict.fromkeys(dimensions_in(operands)))
    if not symbolic:
        return None
    trials = [
        {
            name: size + offset * (rank + 1)
            for rank, (name, size) in enumerate(space.variables().items())
        }
        for offset in _OFFSETS
    ]
    try:
        results = [leaves.evaluate(node, _at(operands, space, trial), space) for trial in trials]
    except Exception:
        return None
    candidates = [0, *symbolic, sum(symbolic), math.prod(symbolic), *(s // 2 for s in symbolic)]
    values = [[space.at(candidate, trial) for trial in trials] for candidate in candidates]
    metas = []
    for found in zip(*results, strict=True):
        if any(type(meta) is not MetaInfo or meta.is_sized_by_data for meta in found):
            return None
        if len({len(meta.shape) for meta in found}) > 1:
            return None
        axes = zip(*(meta.shape for meta in found), strict=True)
        shape = [next(_fitting(sizes, candidates, values), None) for sizes in axes]
        if any(size is None for size in shape):
            return None
        metas.append(dataclasses.replace(found[0], shape=tuple(shape)))
    return metas


def dimensions_in(operands: Sequence[Any]) -> Iterator[Any]:
    for operand in operands:
        sizes = operand.shape if type(operand) is MetaInfo else (operand,)
        yield from (size for size in sizes if type(size) is JAX_DIMENSION)


def _at(operands: Sequence[Any], space: Space, trial: dict[str, int]) -> list[Any]:
    def concrete(value: Any) -> Any:
        if type(value) is MetaInfo:
            return dataclasses.replace(value, shape=tuple(map(concrete, value.shape)))
        return space.at(value, trial) if type(value) is JAX_DIMENSION else value

    return list(map(concrete, operands))


def _fitting(sizes: Sequence[int], candidates: list[Any], values: list[list[int]]) -> Iterator[Any]:
    for candidate, own in zip(candidates, values, strict=True):
        differences = {size - value for size, value in zip(sizes, own, strict=True)}
        if len(differences) == 1:
            yield candidate + differences.pop()
