"""Open a leaf into its JAX primitives, abstractly: nothing is allocated or compiled."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.statement import Statement, data_symbols
from inspector.ir.tree import plain_form
from inspector.rules import jax_internals
from inspector.rules.arrays import selections
from inspector.rules.staged.programs import meta_of
from inspector.runtime.running.evaluation import Lowering, LoweringError

logger = logging.getLogger("inspector")

# Primitives are not stored in the IR, so their ids lie in a range of their own for each leaf.
_IDS_PER_LEAF = 1 << 24
FIRST_SYMBOL = 1 << 48


def expand(leaf: Statement) -> list[Node]:
    """Empty for what JAX does not compute, and for what leaves an array as it is."""
    node = leaf._node
    listing = _Listing(leaf)
    if node.equations:
        listing.add(node.equations, {})
    elif node.place == "device" and not (node.raised or selections.involves(node)):
        symbols = list(dict.fromkeys(node.symbols()))
        try:
            jaxpr, inputs = _stage(leaf, symbols)
        except LoweringError as error:
            logger.debug("%s has no primitives: %r", node.span, error.__cause__)
            return []
        listing.add(jaxpr.eqns, dict(zip(jaxpr.invars, inputs, strict=True)))
    return listing.finish()


def _stage(leaf: Statement, symbols: list[Symbol]) -> tuple[Any, list[Symbol]]:
    def run(*arguments: Any) -> Sequence[Any]:
        values = {s.id: value for s, value in zip(symbols, arguments, strict=True)}
        return Lowering(values).apply(leaf)

    abstract = [_abstract(symbol.meta) for symbol in symbols]
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        jaxpr = jax.make_jaxpr(run)(*abstract).jaxpr
    return jaxpr, [s for s, x in zip(symbols, abstract, strict=True) for _ in jax.tree.leaves(x)]


def _abstract(meta: MetaInfo) -> Any:
    if meta.is_array:
        return MetaInfo(meta.shape, meta.dtype, weak_type=meta.weak_type).to_struct()
    # `Lowering` takes a Python number in 32 and in 64 bits.
    wide = np.dtype(meta.dtype)
    narrow = np.dtype(f"{wide.kind}{wide.itemsize // 2}") if wide.itemsize > 1 else wide
    return tuple(
        MetaInfo((), dtype, weak_type=wide.kind != "b").to_struct() for dtype in (narrow, wide)
    )


def primitive_node(
    leaf: Node, number: int, name: str, operands: list[Any], results: list[Symbol]
) -> Node:
    operation, form = Operation(name, "function"), plain_form(len(operands))
    node = Node("api", operation, leaf.span, form, tuple(operands), tuple(results))
    node.picks, node.place = tuple(range(len(results))), "nowhere"
    node.contexts, node.backward = leaf.contexts, leaf.backward
    node.id = -1 - (leaf.id * _IDS_PER_LEAF + number)
    return node


class _Listing:
    def __init__(self, leaf: Statement) -> None:
        self._leaf = leaf._node
        self._nodes: list[Node] = []
        self._unclaimed = list(dict.fromkeys(data_symbols(self._leaf)))
        self._count = 0

    def add(self, equations: Sequence[Any], values: dict[Any, Any]) -> None:
        for equation in equations:
            operands = [self._read(atom, values) for atom in equation.invars]
            if jax_internals.only_calls(equation):
                jaxpr = jax_internals.inner_jaxprs(equation)[0].jaxpr
                inner = dict(zip(jaxpr.invars[::-1], operands[::-1], strict=False))
                self.add(jaxpr.eqns, inner)
                results = [self._read(atom, inner) for atom in jaxpr.outvars]
            else:
                results = [self._symbol(variable.aval, "") for variable in equation.outvars]
                number, name = len(self._nodes), equation.primitive.name
                self._nodes.append(primitive_node(self._leaf, number, name, operands, results))
            values.update(zip(equation.outvars, results, strict=True))

    def _read(self, atom: Any, values: dict[Any, Any]) -> Any:
        if isinstance(atom, core.Literal) and not meta_of(atom.aval).shape:
            return np.asarray(atom.val).item()
        if isinstance(atom, core.Literal):
            return self._symbol(atom.aval, "constant")
        if atom not in values:
            values[atom] = self._operand(atom.aval)
        return values[atom]

    def _operand(self, aval: Any) -> Symbol:
        """A recovered leaf has only its equations, so its operands are told by their shapes."""
        meta = meta_of(aval)
        for symbol in self._unclaimed if self._leaf.equations else ():
            if symbol.meta.admits(meta):
                self._unclaimed.remove(symbol)
                return symbol
        return self._symbol(aval, "saved" if self._leaf.backward else "value")

    def _symbol(self, aval: Any, name: str) -> Symbol:
        self._count += 1
        return Symbol(FIRST_SYMBOL + self._count, name, meta_of(aval))

    def finish(self) -> list[Node]:
        """The last primitives give the leaf's own results, and take their names."""
        outputs = list(self._leaf.outputs)
        read = {symbol for node in self._nodes for symbol in node.symbols()}
        made = [symbol for node in self._nodes for symbol in node.outputs]
        for number, symbol in enumerate(made, 1):
            own = next((s for s in outputs if s.meta.admits(symbol.meta)), None)
            if own is not None and symbol not in read:
                outputs.remove(own)
                symbol.id, symbol.name, symbol.meta = own.id, own.name, own.meta
            else:
                symbol.name = f"%p{number}"
        return self._nodes
