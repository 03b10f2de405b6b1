"""Numbers that Python computed from symbolic sizes, such as `1.0 / B`, as inputs of the program."""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import ExportError
from inspector.ir.dimensions import JAX_DIMENSION, Spelled
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR, Variable
from inspector.meta.inference.space import Space

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "float": operator.pos,
    **{name: getattr(jnp, name) for name in ("sqrt", "exp", "log", "log2", "log10")},
}


class Numbers:
    """Gives each such operand of `ir` a symbol, in place."""

    def __init__(self, ir: StatementIR, space: Space, first_id: int) -> None:
        self._space, self._ids = space, itertools.count(first_id, -1)
        self._symbols: dict[tuple[str, MetaInfo], Symbol] = {}
        for node in walk_nodes(ir._nodes):
            node.operands = tuple(
                self._operand(operand, is_data=_is_data(node, position))
                for position, operand in enumerate(node.operands)
            )
            for run in node.runs:
                run.bindings = [tuple(map(self._operand, row)) for row in run.bindings]
        ir._results = {
            name: Variable(result.tree, tuple(map(self._operand, result.leaves)))
            for name, result in ir._results.items()
        }
        ir.inputs = (*ir.inputs, *self._symbols.values())

    @property
    def symbols(self) -> list[Symbol]:
        return list(self._symbols.values())

    def _operand(self, operand: Any, *, is_data: bool = False) -> Any:
        if type(operand) is JAX_DIMENSION and is_data:
            text, meta = str(self._space.spell(operand)), MetaInfo.of(0)
        elif type(operand) is Spelled:
            text, meta = str(operand), MetaInfo.of(operand.stand_in)
        else:
            return operand
        if (text, meta) not in self._symbols:
            self._symbols[text, meta] = Symbol(next(self._ids), text, meta)
        return self._symbols[text, meta]

    def values(self, needed: set[int]) -> dict[int, Any]:
        """While JAX traces the exported function."""
        with jax.enable_x64(True):
            return {s.id: self._number(s.name, s.meta) for s in self.symbols if s.id in needed}

    def _number(self, text: str, meta: MetaInfo) -> Any:
        if meta.dtype not in ("int", "float", "float64"):
            raise beyond_jax(text)
        value = self._value(ast.parse(text, mode="eval").body, text)
        return value.astype(np.int64) if meta.dtype == "int" else value

    def _value(self, node: ast.expr, text: str) -> Any:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return jnp.float64(number)
            case ast.Name(id=name) if name in self._space.recorded:
                return jnp.asarray(self._space.size(name), np.float64)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, text)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(left, text), self._value(right, text))
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](self._value(argument, text))
        raise beyond_jax(text)


def _is_data(node: Node, position: int) -> bool:
    """Whether a size is computed with there. JAX's own functions take one as it is."""
    if node.place == "host":
        return not node.is_guard
    return position in node.data and not node.settings.jax


def beyond_jax(text: str) -> ExportError:
    return ExportError(
        f"Cannot export `{text}` with symbolic sizes: JAX cannot compute it. Export fixed sizes."
    )
