"""Collects the statements of a block, with the numbers that vary between its executions."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import plain_form
from inspector.runtime.loops.series import Series
from inspector.runtime.planning.tables import Repeat, Row, Site, Table

_BIG = 1024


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


class Window(NamedTuple):
    """Where a subscript reads or writes `array`."""

    array: Symbol
    starts: list[Any]
    spans: tuple[int, ...]
    steps: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def is_most_of_it(self) -> bool:
        """And stands still, in an array big enough for that to matter."""
        size = math.prod(self.array.meta.shape)
        is_fixed = all(type(start) is int for start in self.starts) and set(self.steps) == {1}
        return is_fixed and _BIG <= size <= 2 * math.prod(self.spans)

    @property
    def is_little_of_it(self) -> bool:
        return math.prod(self.array.meta.shape) >= max(_BIG, 8 * math.prod(self.spans))

    @property
    def geometry(self) -> dict[str, Any]:
        return {"spans": self.spans, "steps": self.steps, "shape": self.shape}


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
        self.slices: dict[int, Window] = {}
        self.stores: dict[int, tuple[Any, Window]] = {}
        """For the result of a write, what was written where."""
        self.gambles: dict[int, Statement] = {}
        """Quicker ways to a register, which hold only where their result is finite."""
        self.unfused: set[int] = set()
        """The registers that XLA had better store than compute inside their readers."""
        self._operands: dict[int, list[Symbol]] = {}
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

    def spare(self, array: Symbol) -> Symbol | None:
        """In a loop, the buffer that `array` had one iteration ago."""
        return None

    def slices_behind(self, symbol: Symbol) -> Iterator[Window]:
        """Those that it is computed from, back to the last writes."""
        pending, seen = [symbol], {symbol.id}
        while pending:
            symbol = pending.pop()
            if symbol.id in self.slices:
                yield self.slices[symbol.id]
            if symbol.id not in self.stores:
                pending += [s for s in self._operands.get(symbol.id, ()) if s.id not in seen]
                seen.update(s.id for s in self._operands.get(symbol.id, ()))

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
        self._operands.update((symbol.id, list(node.symbols())) for symbol in node.outputs)
        self.instructions.append(Statement(node, source._ir, source.parent, source.indices))


def refusal(row: Row, why: str) -> UnfoldableError:
    return UnfoldableError(f"{row.statement._where()} {why}")
