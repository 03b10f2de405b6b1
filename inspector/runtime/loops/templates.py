"""Write a row as statements that are right in every one of its executions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import NUMBER_TYPES
from inspector.ir.nodes import Symbol
from inspector.runtime.loops import padded_rules, subscripts
from inspector.runtime.loops.writer import UnfoldableError, Writer, refusal
from inspector.runtime.planning.tables import Row

_CONTRACTIONS = ("matmul", "imatmul", "dot", "vdot", "inner", "tensordot", "einsum", "vecdot")
_ALGEBRA = re.compile(r"linalg\.(?!norm)|scipy\.|cov|corr|convolve|poly|matvec|vecmat|average")


def write(writer: Writer, row: Row, registers: Sequence[Symbol | None]) -> Sequence[Symbol]:
    """`registers` has one for each operand that is a symbol. Returns those of the outputs."""
    operands = [r or constant for r, constant in zip(registers, row.node.operands, strict=True)]
    varying = {p for p, t in enumerate(row.operands) if t is not None and registers[p] is None}
    is_ragged = changes_size(row)
    if (varying or is_ragged) and row.site in writer.static:
        raise refusal(row, "needs its sizes and constants while compiling, and they change")
    for position, register in enumerate(registers if is_ragged else ()):
        if register and register.id not in writer.extents and _varies(row.shapes(position)):
            raise refusal(row, f"reads {register.name}, whose size changes")
    subscript = subscripts.plan(writer, row, operands)
    ignored = subscript.consumed if subscript else padded_rules.ignored(row) if is_ragged else ()
    for position in varying.difference(ignored):
        operands[position] = writer.number(_numbers(row, position))
    if subscript:
        return [subscript.write(operands)]
    if is_ragged:
        return [padded_rules.write(writer, row, operands)]
    outputs = [writer.register_like(symbol) for symbol in row.node.outputs]
    if row.node.operation.last_name in _CONTRACTIONS and _has_empty_operand(row):
        meta = outputs[0].meta
        writer.call(row, outputs[0], jnp.zeros, shape=meta.shape, dtype=meta.dtype)
    else:
        writer.emit(row, operands, outputs)
    return outputs


def can_write(row: Row, writer: Writer) -> bool:
    """Whether it compiles once for all its executions, on its own."""
    registers = [o if type(o) is Symbol else None for o in row.node.operands]
    try:
        return not changes_size(row) and write(writer, row, registers) is not None
    except UnfoldableError:
        return False


def may_crash_xla(row: Row) -> bool:
    """Without its simplifier, XLA's CPU compiler dies of a product over an empty axis."""
    is_algebra = row.node.kind == "transform" or _ALGEBRA.search(row.node.operation.name)
    return bool(is_algebra) and _has_empty_operand(row) and not changes_size(row)


def _has_empty_operand(row: Row) -> bool:
    return any(0 in symbol.meta.shape for symbol in row.node.symbols())


def changes_size(row: Row) -> bool:
    if len(row.sources) == 1:
        return False
    nodes = (row.sources[source]._node for source in np.unique(row.which))
    shapes = ([s.meta.shape for s in (*node.symbols(), *node.outputs)] for node in nodes)
    return any(a != b for a, b in itertools.pairwise(shapes))


def _varies(table: Any) -> bool:
    return bool((table != table[0]).any())


def _numbers(row: Row, position: int) -> Any:
    node, constants = row.node, row.constants(position)
    kind = type(constants[0])
    # JAX itself refuses a traced value where it needs a constant.
    is_data = position in node.data or node.operation.rule == "jax"
    if kind in NUMBER_TYPES and (node.place == "host" or (is_data and kind is not bool)):
        try:
            return constants.astype(kind)
        except OverflowError:
            raise refusal(row, "takes an integer of more than 64 bits") from None
    what = "program" if node.operation.rule == "jax" and position == 0 else "setting"
    raise refusal(row, f"has another {what} in each iteration")
