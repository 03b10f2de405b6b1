"""Find the axis that `vmap` added, so that shapes are those that the user's function saw."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from inspector.capture.recovery.leaves import meta_seen, results_of, symbol_of
from inspector.capture.recovery.nesting import Visit
from inspector.capture.recovery.parameters import Arguments
from inspector.capture.recovery.steps import Step, Value
from inspector.capture.rewrite import syntax
from inspector.ir.nodes import Symbol


def unbatch(visit: Visit, arguments: Arguments) -> None:
    """Note the axes that the `vmap`s of one call add, on its values and on its arguments."""
    for _ in range(visit.transforms.count("vmap")):
        axes = (
            None if arguments.unplaced else _written_axes(arguments.call, len(arguments.positional))
        )
        for symbol, size in _mark_batched(visit.steps(), arguments.symbols(), axes).items():
            arguments.batch_sizes.setdefault(symbol, []).append(size)


def _written_axes(call: Any, count: int) -> Sequence[Any] | None:
    """The `in_axes` of `jax.vmap(f, ...)(...)`, for each of `count` arguments."""
    made = getattr(call, "func", None)
    if not isinstance(made, ast.Call) or not ast.unparse(made.func).endswith("vmap"):
        return None
    given = [*made.args[1:2], *(k.value for k in made.keywords if k.arg == "in_axes")]
    axes = syntax.constant_value(given[0]) if given else 0
    if type(axes) is int:
        return [axes] * count
    return axes if type(axes) is tuple and len(axes) == count else None


def _mark_batched(
    steps: Sequence[Step], arguments: Sequence[Sequence[Symbol]], axes: Sequence[Any] | None
) -> dict[Symbol, int]:
    """Note the batch's size on all that depends on a mapped argument. Returns those arguments.

    Without `axes`, an argument is taken as mapped if its arrays begin with the result's size.
    """
    mapped = _by_axes(arguments, axes) if axes else {}
    mapped = mapped or _by_result(steps, arguments)
    sizes: dict[Value, int] = {}

    def size_of(value: Value | None) -> int | None:
        while value is not None and value not in sizes and value.symbol is None:
            value = value.source
        if value is None:
            return None
        return sizes.get(value) or (mapped.get(value.symbol) if value.symbol else None)

    for step in steps:
        size = next(filter(None, map(size_of, step.inputs)), None)
        if size is not None:
            sizes.update(dict.fromkeys(step.outputs, size))
        for value in (value for entry in step.entries for value in entry.parameters):
            if (size := size_of(value)) is not None:
                sizes[value] = size
    for value, size in sizes.items():
        value.batch_sizes += (size,)
    return mapped


def _by_axes(arguments: Sequence[Sequence[Symbol]], axes: Sequence[Any]) -> dict[Symbol, int]:
    return {
        symbol: symbol.meta.shape[axis] or 0
        for symbols, axis in zip(arguments, axes, strict=False)
        for symbol in symbols
        if type(axis) is int and -len(symbol.meta.shape) <= axis < len(symbol.meta.shape)
    }


def _by_result(steps: Sequence[Step], arguments: Sequence[Sequence[Symbol]]) -> dict[Symbol, int]:
    shapes = [meta_seen(value).shape for value in results_of(steps)]
    size = next((shape[0] for shape in shapes if shape), None)
    if not size:
        return {}
    if not any(arguments):
        read = dict.fromkeys(symbol_of(value) for step in steps for value in step.inputs)
        arguments = [[symbol] for symbol in read if symbol]
    batches = [part for part in arguments if all(s.meta.shape[:1] == (size,) for s in part)]
    return {symbol: size for part in batches for symbol in part}
