"""Compute a block with JAX: its statements by their rules, and its loops with `lax.fori_loop`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.rules import python_numbers
from inspector.rules.jax_internals import weakly_typed
from inspector.rules.mixed import narrowing
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.loops.blocks import Block, Loop, Pick, Put
from inspector.runtime.loops.series import Series
from inspector.runtime.running.evaluation import Lowering, LoweringError

_PYTHON_DTYPES = {**python_numbers.DTYPES, "complex": np.complex128}


class LoopLoweringError(LoweringError):
    """JAX took a loop's statements, but not the loop."""


def dtype_of(meta: MetaInfo, speed: Speed = EXACT) -> Any:
    """In the width that JAX is set to."""
    dtype = meta.dtype if meta.is_array else _PYTHON_DTYPES[meta.dtype]
    if speed.narrow and meta.is_numpy:
        dtype = narrowing.narrow_dtype(dtype)
    return jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)


class BlockLowering(Lowering):
    """`failed` is 0 if the results are valid, and else counts into `checked` from 1.

    A Python number is bound to one value, of any type. `is_nested` tells that it runs under the
    caller's transforms.
    """

    def __init__(self, values: dict[int, Any], *, is_nested: bool, gambles: bool = False) -> None:
        super().__init__(values)
        self.failed: Any = np.int32(0)
        self.checked: list[Statement] = []
        self.lost_gambles: set[int] = set()
        """The values of `failed` that only call for the careful statements."""
        self._gambles = gambles
        self.is_simplified = self._is_nested = is_nested

    def block(self, block: Block, counters: Sequence[Any], execution: Any) -> None:
        self.speed = block.facts.speed
        for symbol, series in block.series:
            self.values[symbol.id] = _evaluate(series, counters, execution)
        for instruction in block.instructions:
            match instruction:
                case Statement():
                    self._statement(instruction, block)
                case Loop():
                    self._loop(instruction, counters, execution)
                case Pick(stack, position, symbol):
                    self.values[symbol.id] = lax.dynamic_index_in_dim(
                        self.read(stack), self._number(position), keepdims=False
                    )
                case Put(stack, position, symbol):
                    self.values[stack.id] = lax.dynamic_update_index_in_dim(
                        self.read(stack), self._strong(symbol), self._number(position), 0
                    )

    def _statement(self, statement: Statement, block: Block) -> None:
        made = statement._node.outputs[0].id if statement._node.outputs else -1
        quick = block.gambles.get(made) if self._gambles else None
        self.step(quick or statement)
        if quick:
            self._note(quick, jnp.isfinite(self.values[made]))
            self.lost_gambles.add(len(self.checked))
        if made in block.unfused and not self._is_nested:
            self.values[made] = _stored(self.values[made])

    def step(self, statement: Statement) -> None:
        super().step(statement)
        if self.conditions:
            self._note(statement, jnp.stack(self.conditions))
            self.conditions.clear()

    def _note(self, statement: Statement, holds: Any) -> None:
        self.checked.append(statement)
        self.failed = jnp.where(holds.all() | (self.failed > 0), self.failed, len(self.checked))

    def apply(self, statement: Statement) -> Sequence[Any]:
        node = statement._node
        if node.place != "host":
            return super().apply(statement)
        try:
            values = list(map(self._number, node.operands))
            return python_numbers.lower(node, values, self.conditions.append)
        except Exception as error:
            raise LoweringError(statement) from error

    def _number(self, operand: Any) -> Any:
        return self.read(operand) if type(operand) is Symbol else operand

    def _operand(self, symbol: Symbol, *, wide: bool) -> Any:
        if symbol.meta.is_array:
            return super()._operand(symbol, wide=wide)
        value, dtype = self.read(symbol), dtype_of(symbol.meta)
        if not isinstance(value, jax.Array) or dtype.kind == "b":
            return value
        narrowed = weakly_typed(value, dtype)
        if dtype.kind == "i" and value.dtype.itemsize > dtype.itemsize:
            with jax.enable_x64(True):
                self.conditions.append(narrowed.astype(value.dtype) == value)
        return narrowed

    def _zeros(self, meta: MetaInfo) -> Any:
        return jnp.zeros(meta.shape, dtype_of(meta, self.speed))

    def _strong(self, symbol: Symbol) -> Any:
        value, dtype = self.read(symbol), dtype_of(symbol.meta, self.speed)
        return value if jnp.issubdtype(dtype, jax.dtypes.extended) else jnp.asarray(value, dtype)

    def _loop(self, loop: Loop, counters: Sequence[Any], execution: Any) -> None:
        self.values.update((inner.id, self.read(outer)) for inner, outer in loop.links)
        if loop.root is loop:
            self.values.update((s.symbol.id, self._zeros(s.symbol.meta)) for s in loop.stacked_out)
        puts = (put for inner in loop.loops() for put in inner.instructions if type(put) is Put)
        stacks = [put.stack for put in puts]
        first = _evaluate(loop.first, counters, execution)

        def bind(state: Any) -> None:
            carried, stacked, self.failed = state
            self.values.update(zip((stack.id for stack in stacks), stacked, strict=True))
            for carry, value in zip(loop.carries, carried, strict=True):
                is_weak = carry.following.meta.weak_type
                self.values[carry.symbol.id] = (
                    weakly_typed(value, value.dtype) if is_weak else value
                )

        def iterate(counter: Any, state: Any) -> Any:
            bind(state)
            counter = jnp.asarray(counter, dtype_of(MetaInfo.of(0)))
            self.block(loop, [*counters, counter], first + counter)
            carried = [self._strong(carry.following) for carry in loop.carries]
            return carried, list(map(self.read, stacks)), self.failed

        initial = [
            self._strong(carry.initial) if carry.initial else self._zeros(carry.symbol.meta)
            for carry in loop.carries
        ]
        state = initial, list(map(self.read, stacks)), self.failed
        try:
            bind(self._repeat(loop, _evaluate(loop.count, counters, execution), iterate, state))
        except TypeError as error:
            raise LoopLoweringError(loop.repeat.loop) from error

    def _repeat(self, loop: Loop, count: Any, iterate: Any, state: Any) -> Any:
        most = int(loop.repeat.counts.max())
        if loop.repeat.is_uniform:
            # Buffers that swap places are back where they began, and so need no copy.
            return lax.fori_loop(0, most, iterate, state, unroll=min(loop.lag, 3))
        if not self._is_nested:
            return lax.fori_loop(jnp.zeros_like(count), count, iterate, state)

        # Only a loop of a fixed length has a reverse derivative.
        def iterate_or_skip(counter: Any, state: Any) -> Any:
            return lax.cond(counter < count, iterate, lambda _, same: same, counter, state)

        return lax.fori_loop(0, most, iterate_or_skip, state)


def _evaluate(series: Series, counters: Sequence[Any], execution: Any) -> Any:
    if series.slopes is None:
        return lax.dynamic_index_in_dim(jnp.asarray(series.table), execution, keepdims=False)
    terms = zip(series.slopes, counters, strict=True)
    return sum(
        (counter if slope == 1 else slope * counter for slope, counter in terms if slope),
        series.base,
    )


def _stored(array: Any) -> Any:
    """The same values, by an operation that XLA does not fuse. It drops barriers too early."""
    ones = (1,) * array.ndim
    return lax.reduce_window(array, np.array(-0.0, array.dtype), lax.add, ones, ones, "VALID")
