"""The program under the `autocast` option: the same statements with other dtypes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.ir.dimensions import Spelled
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.meta.inference.leaves import Leaves
from inspector.meta.inference.rewriting import Rewriter, copies
from inspector.meta.inference.space import Space
from inspector.rules.mixed import casting, precision

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


class Narrowing(Rewriter):
    """A replay casts each result to the dtype found here, so the two cannot disagree."""

    def __init__(self, ir: StatementIR, dtype: Any, leaves: Leaves, space: Space) -> None:
        super().__init__(dict(copies((*ir.inputs, *ir.params))))
        self._low, self._context = dtype, precision.context(dtype)
        self._leaves, self._space = leaves, space
        self._makers: dict[int, Node] = {}

    def parameters(self, old: Node, node: Node) -> Sequence[MetaInfo]:
        outer = [*node.operands, *[None] * len(old.outputs)]
        return [
            _with_dtype(symbol.meta, given.meta.dtype) if type(given) is Symbol else symbol.meta
            for symbol, given in zip(old.outputs, outer, strict=False)
        ]

    def step(self, statement: Statement) -> None:
        old = statement._node
        node = self.add(old, self.operands(old))
        if old.outputs and not old.is_guard:
            node.contexts = (self._context, *old.contexts)
        node.outputs = old.outputs
        metas = [symbol.meta for symbol in old.outputs]
        if any(meta.is_floating for meta in metas):
            dtypes = self._backward(old) if old.backward else self._dtypes(node)
            shared = self._leaves.shared
            metas = [shared(_with_dtype(m, dtype)) for m, dtype in zip(metas, dtypes, strict=True)]
        self.define(node, old, metas)
        self._makers.update((symbol.id, old) for symbol in old.outputs)

    def _backward(self, old: Node) -> list[Any]:
        """A gradient has the dtype of what it is the gradient of."""
        forward = self._makers.get(old.operands[-1].id)
        primals = (
            {s.meta.shape: self.read(s).meta.dtype for s in forward.symbols()} if forward else {}
        )
        return [primals.get(symbol.meta.shape, symbol.meta.dtype) for symbol in old.outputs]

    def _dtypes(self, node: Node) -> list[Any]:
        recorded = [symbol.meta.dtype for symbol in node.outputs[: len(node.picks)]]
        written = [node.operands[position].meta.dtype for position in node.writes]
        given = [o.stand_in if type(o) is Spelled else o for o in node.operands]
        given = [o.meta if type(o) is Symbol else o for o in given]
        if node.settings.jax:
            return self._inferred(node, given) or recorded + written
        name = node.operation.rule or _name(node)
        if name in precision.NUMPY_LOW:
            return [self._low] * len(recorded) + written
        if not any(type(meta) is MetaInfo and casting.is_half(meta.dtype) for meta in given):
            return recorded + written
        # NumPy promotes float16 as JAX does bfloat16, which it does not know.
        found = None
        if not _is_wide(name, given):
            found = self._inferred(node, [_as(operand, _HALF) for operand in given])
        found = found or self._inferred(node, [_as(operand, _SINGLE) for operand in given])
        pairs = zip(found or recorded, recorded, strict=True)
        return [self._low if new == _HALF != old else new for new, old in pairs] + written

    def _inferred(self, node: Node, given: list[Any]) -> list[Any] | None:
        try:
            results = self._leaves.infer(node, given, self._space)
        except Exception:
            # It keeps its recorded dtypes.
            return None
        return [getattr(result, "dtype", None) for result in results]


def _name(node: Node) -> str:
    operation = node.operation
    return operation.name if operation.style == "function" else f"ndarray.{operation.name}"


def _is_wide(name: str, given: list[Any]) -> bool:
    if name in precision.NUMPY_POWERS:
        exponent = given[-1]
        return exponent.dtype != "int" if _is_number(exponent) else type(exponent) is not int
    return name in precision.NUMPY_WIDE


def _is_number(operand: Any) -> bool:
    return type(operand) is MetaInfo and not operand.is_array


def _as(operand: Any, dtype: Any) -> Any:
    is_half = type(operand) is MetaInfo and casting.is_half(operand.dtype)
    return dataclasses.replace(operand, dtype=dtype) if is_half else operand


def _with_dtype(meta: MetaInfo, dtype: Any) -> MetaInfo:
    is_cast = meta.is_array and casting.is_real(meta.dtype) and casting.is_real(dtype)
    return dataclasses.replace(meta, dtype=dtype) if is_cast and dtype != meta.dtype else meta
