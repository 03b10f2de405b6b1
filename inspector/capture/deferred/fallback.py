"""Run a tape with NumPy, where the device could not or should not."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.capture.deferred import programs
from inspector.capture.deferred.tape import Tape
from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.runtime import sharding


def run(tape: Tape, inputs: Sequence[Any], wanted: Sequence[int]) -> tuple[list[Any], list[str]]:
    """Also returns what went wrong. A statement that raises gives zeros."""
    symbols = [Symbol(~position, "", meta) for position, meta in enumerate(tape.input_metas)]
    values = {s.id: on_host(x, s.meta.holder) for s, x in zip(symbols, inputs, strict=True)}
    last_use = {
        value: position
        for position, entry in enumerate(tape.entries)
        for value in (() if isinstance(entry, str) else entry[1])
    }
    last_use.update(dict.fromkeys(wanted, len(tape.entries)))
    problems = []
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for position, node in enumerate(programs.nodes_of(tape, symbols, tape.numbers, [])):
            if type(node) is not Node:
                continue
            try:
                results = _apply(node, values)
            except Exception as error:
                problems.append(f"`{node.span.one_line(60)}` ({node.span}) raised {error!r}")
                metas = [symbol.meta for symbol in node.outputs]
                results = [np.broadcast_to(np.zeros((), m.dtype), m.shape) for m in metas]
            values.update(zip((symbol.id for symbol in node.outputs), results, strict=True))
            for symbol in (*node.symbols(), *node.outputs):
                if last_use.get(symbol.id, position) == position:
                    values.pop(symbol.id, None)
    return [values[value] for value in wanted], problems


def on_host(value: Any, holder: str) -> Any:
    array = value if isinstance(value, (np.ndarray, np.generic)) else sharding.fetch(value)
    return np.asarray(array)[()] if holder == "scalar" else np.asarray(array)


def _apply(node: Node, values: dict[int, Any]) -> list[Any]:
    operands = [values[o.id] if type(o) is Symbol else o for o in node.operands]
    for position in node.writes:
        operands[position] = np.array(operands[position])
    args, kwargs = trees.build(node.form, iter(operands))
    assert node.operation.function is not None
    result = node.operation.function(*args, **kwargs)
    return [operands[position] for position in node.writes] or trees.leaves_of(result)
