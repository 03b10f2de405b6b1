"""Compute one statement alone, with either library."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from inspector.errors import InspectorError
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.runtime.running.compiled import EXACT_OPTIONS, NUMPY_OPTIONS
from inspector.runtime.running.evaluation import Lowering, LoweringError, Native, uses_x64

# Past this many compilations for one place in the source, they get ever rarer.
MOST_COMPILATIONS = 6


def natively(statement: Statement, values: Mapping[int, Any]) -> Sequence[Any] | None:
    """None if it raises."""
    try:
        return Native(dict(values)).apply(statement)
    except InspectorError:
        return None


class Compiler:
    """Like statements share a compilation. Numbers that vary between them become arguments."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._functions: dict[Hashable, Callable[..., Any] | None] = {}
        self._first: dict[Hashable, tuple[Any, ...]] = {}
        self._misses: collections.Counter[Hashable] = collections.Counter()
        self.passed_over = 0
        """How many statements it declined, to save compilations."""

    def compute(self, statement: Statement, values: Mapping[int, Any]) -> Sequence[Any] | None:
        """None where a replay would leave it to the original library, or if it is passed over."""
        node = statement._node
        place = node.span, node.operation.name, node.implicit
        first = self._first.setdefault((place, len(node.operands)), node.operands)
        arguments = {
            position: values[operand.id] if type(operand) is Symbol else operand
            for position, operand in enumerate(node.operands)
            if type(operand) is Symbol or _varies(node, position, first)
        }
        key = place, _structure(node, arguments)
        if key not in self._functions:
            self._misses[place] += 1
            count = self._misses[place]
            if count > MOST_COMPILATIONS and count.bit_count() > 1:
                self.passed_over += 1
                return None
            self._functions[key] = _compile(statement, list(arguments))
        function = self._functions[key]
        if function is None:
            return None
        try:
            results, is_valid = self._call(function, node, list(arguments.values()))
        except LoweringError:
            self._functions[key] = None
            return None
        except OverflowError:
            # A Python integer that JAX cannot hold.
            return None
        return results if is_valid is None or is_valid else None

    def _call(self, function: Callable[..., Any], node: Node, arguments: list[Any]) -> Any:
        with jax.enable_x64(uses_x64(node)):
            if self._device is None:
                return function(*arguments)
            with jax.default_device(self._device):
                return function(*jax.device_put(arguments, self._device))


def _varies(node: Node, position: int, first: tuple[Any, ...]) -> bool:
    operand, before = node.operands[position], first[position]
    is_number = position in node.data and type(operand) in (int, float)
    return is_number and type(before) is type(operand) and before != operand


def _structure(node: Node, arguments: Mapping[int, Any]) -> Hashable:
    def key(position: int, operand: Any) -> Any:
        if position in arguments:
            return operand.meta if type(operand) is Symbol else type(operand)
        return repr(operand) if type(operand) in PLAIN_TYPES else id(operand)

    return node.id, *(key(position, operand) for position, operand in enumerate(node.operands))


def _compile(statement: Statement, positions: list[int]) -> Callable[..., Any]:
    operands = list(statement._node.operands)
    for position in positions:
        old = operands[position]
        operands[position] = Symbol(
            position, "", old.meta if type(old) is Symbol else MetaInfo.of(old)
        )
    node = dataclasses.replace(statement._node, operands=tuple(operands))
    alone = Statement(node, statement._ir, statement.parent, statement.indices)

    def compute(*arguments: Any) -> tuple[Sequence[Any], Any]:
        pairs = zip(positions, arguments, strict=True)
        lowering = Lowering({p: x if operands[p].meta.is_array else (x, x) for p, x in pairs})
        results = lowering.apply(alone)
        return results, jnp.stack(lowering.conditions).all() if lowering.conditions else None

    options: dict[str, Any] = EXACT_OPTIONS if node.settings.jax else NUMPY_OPTIONS
    return jax.jit(compute, compiler_options=options)
