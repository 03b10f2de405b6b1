"""One statement as a JAX function of its data."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax

from inspector.ir import dimensions
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules.staged.programs import program_of
from inspector.runtime.running.evaluation import Lowering, uses_x64

_NUMBERS = {"bool": True, "int": 1, "float": 1.0, "complex": 1j}


def is_symbolic(node: Node) -> bool:
    shapes = (symbol.meta.shape for symbol in (*node.symbols(), *node.outputs))
    return any(isinstance(size, str) for shape in shapes for size in shape)


def with_jax_sizes(operand: Any) -> Any:
    """An operand or an output, with JAX's dimensions for its formulas."""
    if type(operand) is dimensions.Spelled:
        return dimensions.to_jax(str(operand)) if operand.stand_in is None else operand.stand_in
    if type(operand) is not Symbol or not any(isinstance(n, str) for n in operand.meta.shape):
        return operand
    shape = tuple(map(dimensions.to_jax, operand.meta.shape))
    return Symbol(operand.id, operand.name, dataclasses.replace(operand.meta, shape=shape))


def likeness(node: Node) -> Hashable:
    """Equal for leaves that do the same work."""

    def key(position: int, operand: Any) -> Any:
        if type(operand) is Symbol:
            return operand.meta
        if position in node.data and type(operand) in (int, float):
            return type(operand)
        return repr(operand) if type(operand) in PLAIN_TYPES else id(operand)

    operands = (key(position, operand) for position, operand in enumerate(node.operands))
    return node.span, node.operation.name, *operands, *(symbol.meta for symbol in node.outputs)


def data_positions(node: Node) -> list[int]:
    """Of its symbols, and of all the arguments of a transform."""
    is_program = program_of(node) is not None
    return [at for at, o in enumerate(node.operands) if type(o) is Symbol or (is_program and at)]


class Alone:
    """Each operand at its `data_positions` is an argument, also in `x @ x`."""

    def __init__(self, statement: Statement) -> None:
        self._node = node = statement._node
        self.positions = data_positions(node)
        operands = list(map(with_jax_sizes, node.operands))
        for position in self.positions:
            old = operands[position]
            meta = old.meta if type(old) is Symbol else MetaInfo.of(old)
            operands[position] = Symbol(position, "", meta)
        self._metas = [operands[position].meta for position in self.positions]
        outputs = tuple(map(with_jax_sizes, node.outputs))
        node = dataclasses.replace(node, operands=tuple(operands), outputs=outputs)
        self._statement = Statement(node, statement._ir, statement.parent, statement.indices)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        given = zip(self.positions, self._metas, arguments, strict=True)
        values = {position: x if meta.is_array else (x, x) for position, meta, x in given}
        return Lowering(values).apply(self._statement)

    def arguments(self, node: Node, values: Mapping[int, Any]) -> list[Any]:
        """For an execution of this statement, or of one like it."""
        operands = (node.operands[position] for position in self.positions)
        return [values[o.id] if type(o) is Symbol else o for o in operands]

    def jaxpr(self) -> Any:
        """Nothing is allocated or compiled."""
        program = program_of(self._node)
        with jax.enable_x64(uses_x64(self._node)), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if program is not None and is_symbolic(self._node):
                # Its dimensions are of a scope of their own, which holds what they assume.
                return jax.make_jaxpr(program.__call__)(*program._types)
            return jax.make_jaxpr(self.__call__)(*map(_abstract, self._metas))


def _abstract(meta: MetaInfo) -> Any:
    if not meta.is_array:
        return _NUMBERS[meta.dtype]
    return MetaInfo(meta.shape, meta.dtype, weak_type=meta.weak_type).to_struct()
