"""Collects the statements of a block, with the numbers that vary between its executions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import plain_form
from inspector.runtime.loops.series import Series
from inspector.runtime.tables import Repeat, Row, Site, Table


class UnfoldableError(Exception):
    """Says why, as a clause about the loop."""

    def __init__(self, reason: str, loop: Repeat | None = None) -> None:
        super().__init__(reason)
        self.loop = loop


class Extent(NamedTuple):
    """An axis of `padded` entries. In each execution, `size` of them count, from `offset` on."""

    offset: Table
    size: Table
    padded: int

    @property
    def is_full(self) -> bool:
        return bool((self.size == self.padded).all())


class Writer:
    def __init__(
        self, numbers: Iterator[int], counters: Sequence[Table], static: set[Site]
    ) -> None:
        self.counters = list(counters)
        """Of the loops around it. The first counts the calls of the compiled program."""
        self.static = static
        self.instructions: list[Any] = []
        self.series: list[tuple[Symbol, Series]] = []
        self.extents: dict[int, list[Extent]] = {}
        """For the registers whose size varies."""
        self.stores: dict[int, Any] = {}
        """For the result of a write, what was written where."""
        self._numbers = numbers
        self._by_table: dict[tuple[str, bytes], Symbol] = {}

    def register(self, name: str, meta: MetaInfo) -> Symbol:
        return Symbol(next(self._numbers), name, meta)

    def register_like(self, symbol: Symbol, shape: Sequence[int] | None = None) -> Symbol:
        meta = symbol.meta if shape is None else dataclasses.replace(symbol.meta, shape=(*shape,))
        return self.register(symbol.name, meta)

    def padded(self, symbol: Symbol, extents: Sequence[Extent]) -> Symbol:
        padded = self.register_like(symbol, [extent.padded for extent in extents])
        if not all(extent.is_full for extent in extents):
            self.extents[padded.id] = list(extents)
        return padded

    def extents_of(self, symbol: Symbol) -> list[Extent]:
        return self.extents.get(symbol.id) or [self.full(size) for size in symbol.meta.shape]

    def full(self, size: int) -> Extent:
        zeros = np.zeros_like(self.counters[0])
        return Extent(zeros, zeros + size, size)

    def number(self, table: Table) -> Any:
        """A Python number, or a register for one that varies."""
        key = table.dtype.str, table.tobytes()
        if key[1] == table[:1].tobytes() * len(table):
            return table[0].item()
        if key not in self._by_table:
            self._by_table[key] = symbol = self.register("", MetaInfo.of(table[0].item()))
            self.series.append((symbol, Series.fit(table, self.counters)))
        return self._by_table[key]

    def emit(self, row: Row, operands: Sequence[Any], outputs: Sequence[Symbol]) -> None:
        """The row's own operation."""
        node = dataclasses.replace(row.node, operands=tuple(operands), outputs=tuple(outputs))
        self._append(row, node)

    def call(
        self, row: Row, output: Symbol, function: Callable[..., Any], *operands: Any, **options: Any
    ) -> Symbol:
        """A function of JAX arrays, on the row's behalf."""
        bound = functools.partial(function, **options)
        operation = Operation(row.node.operation.name, "function", bound, "jax")
        node = Node("api", operation, row.node.span, plain_form(len(operands)), operands, (output,))
        node.id, node.settings = row.node.id, row.node.settings
        self._append(row, node)
        return output

    def _append(self, row: Row, node: Node) -> None:
        source = row.statement
        self.instructions.append(Statement(node, source._ir, source.parent, source.indices))


def refusal(row: Row, why: str) -> UnfoldableError:
    return UnfoldableError(f"{row.statement._where()} {why}")
