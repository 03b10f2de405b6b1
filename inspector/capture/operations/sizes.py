"""Which axes of a result have a size that depends on data.

A wrong guess is safe: a replay checks every size that is not marked, and refuses if one differs.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from inspector.capture.operations.arguments import Arguments
from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.tree import build
from inspector.meta import numpy as numpy_rules
from inspector.rules import effects
from inspector.rules.arrays.numpy_indexing import has_mask
from inspector.rules.effects import Callee

_FIXES_THE_SIZE = frozenset({"size", "length", "total_repeat_length"})


def is_sized_by_data(name: str, arguments: Arguments) -> bool:
    last = name.rpartition(".")[2]
    if last == "getitem":
        return has_mask(arguments.args[1])
    if last not in ("repeat", "delete", "where") and last not in effects.SIZED_BY_DATA:
        return False
    if not _FIXES_THE_SIZE.isdisjoint(arguments.kwargs):
        return False
    given = [*arguments.args, *arguments.kwargs.values()]
    if last == "where":
        return len(given) == 1
    return last in effects.SIZED_BY_DATA or any(map(is_array, given[1:]))


def result_metas(callee: Callee, arguments: Arguments, values: list[Any]) -> list[MetaInfo]:
    name = callee.name
    inherited = {
        size
        for _, value, symbol in arguments.tracked()
        if symbol.meta.is_sized_by_data
        for size, known in zip(value.shape, symbol.meta.shape, strict=False)
        if known is None
    }
    is_sized = bool(values) and arguments.has_arrays and is_sized_by_data(name, arguments)
    metas = [MetaInfo.of(value) for value in values]
    if not (inherited or is_sized):
        return metas
    if len(metas) == 1 and metas[0].is_numpy and metas[0].shape:
        inferred = _inferred(callee, arguments)
        if type(inferred) is MetaInfo and inferred.admits(metas[0]):
            return [dataclasses.replace(metas[0], shape=inferred.shape)]
    selected = _selected_axis(name, arguments) if is_sized else None
    return [_marked(meta, inherited, selected) for meta in metas]


def _inferred(callee: Callee, arguments: Arguments) -> Any:
    """The rules for shapes know where a size comes from, even if it happens to equal another."""
    leaves = list(arguments.leaves)
    for position, value, symbol in arguments.tracked():
        is_given = symbol.id < 0 and not symbol.meta.is_array
        leaves[position] = value if is_given else symbol.meta
    try:
        return numpy_rules.infer(callee.operation, *build(arguments.form, iter(leaves)))
    except Exception:
        return None


def _selected_axis(name: str, arguments: Arguments) -> int:
    index = arguments.args[1] if name.endswith(".getitem") else None
    parts = index if type(index) is tuple else ()
    return next((axis for axis, part in enumerate(parts) if type(part) is not slice), 0)


def _marked(meta: MetaInfo, inherited: set[int], selected: int | None) -> MetaInfo:
    shape = [None if size in inherited else size for size in meta.shape]
    if selected is not None and shape:
        shape[min(selected, len(shape) - 1)] = None
    return dataclasses.replace(meta, shape=tuple(shape))
