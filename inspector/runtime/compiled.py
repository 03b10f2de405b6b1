"""Compile a run of statements with `jax.jit`, once for all runs that are alike."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import precision
from inspector.runtime.evaluation import Lowering, uses_x64

# The simplifier rewrites `x / c` and `x * mask` in ways that change NumPy's results, and
# folding a large constant array takes XLA minutes.
_NUMPY_OPTIONS = {"xla_disable_hlo_passes": "algsimp,constant_folding"}
# XLA would skip the very roundings that autocast is to show.
_AUTOCAST_OPTIONS = {"xla_allow_excess_precision": False}


class Cache(dict[Hashable, Callable[..., Any]]):
    """The jitted functions of one replay."""

    times_compiled = 0


class Compiled:
    """One compiled program, with the symbols that it reads and those that it hands on."""

    def __init__(
        self,
        statements: Sequence[Statement],
        wanted: set[int],
        cache: Cache,
    ) -> None:
        nodes = [statement._node for statement in statements]
        defined = [symbol for node in nodes for symbol in node.outputs]
        local = {symbol.id for symbol in defined}
        read = dict.fromkeys(symbol for node in nodes for symbol in node.symbols())
        self._inputs = [symbol for symbol in read if symbol.id not in local]
        self._outputs = [symbol for symbol in defined if symbol.id in wanted]
        self._wide = any(map(uses_x64, nodes))
        self._narrowed = {s.id for node in nodes if not uses_x64(node) for s in node.symbols()}
        key = self._structure(statements, defined)
        if key not in cache:
            options: dict[str, Any] = {}
            if any(not node.settings.jax for node in nodes):
                options |= _NUMPY_OPTIONS
            if any(precision.dtype_in(node.contexts) is not None for node in nodes):
                options |= _AUTOCAST_OPTIONS
            cache[key] = jax.jit(
                _function(statements, self._inputs, self._outputs, cache),
                compiler_options=options or None,
            )
        self._function = cache[key]

    def _structure(self, statements: Sequence[Statement], defined: list[Symbol]) -> Hashable:
        numbers = {symbol.id: n for n, symbol in enumerate([*self._inputs, *defined])}

        def key(operand: Any) -> Hashable:
            if type(operand) is Symbol:
                return numbers[operand.id]
            return repr(operand) if type(operand) in PLAIN_TYPES else (id(operand),)

        wiring = tuple((s.id, *map(key, s._node.operands)) for s in statements)
        return wiring, tuple(map(key, self._outputs))

    def run(self, values: dict[int, Any], device: Any) -> bool:
        """Add the results to `values`, unless a rule could not vouch for its own."""
        with jax.enable_x64(self._wide):
            arguments = [self._argument(symbol, values[symbol.id]) for symbol in self._inputs]
            if device is not None:
                arguments = jax.device_put(arguments, device)
            results, is_valid = self._function(*arguments)
        if is_valid is not None and not is_valid:
            return False
        values.update(zip((symbol.id for symbol in self._outputs), results, strict=True))
        return True

    def _argument(self, symbol: Symbol, value: Any) -> Any:
        if symbol.meta.is_array:
            return value
        if not self._wide or symbol.id not in self._narrowed:
            return (None, value) if self._wide else (value, None)
        with jax.enable_x64(False):
            return jnp.asarray(value), value


def _function(
    statements: Sequence[Statement], inputs: list[Symbol], outputs: list[Symbol], cache: Cache
) -> Callable[..., Any]:
    def replay(*arguments: Any) -> tuple[list[Any], Any]:
        cache.times_compiled += 1
        lowering = Lowering(dict(zip((symbol.id for symbol in inputs), arguments, strict=True)))
        lowering.run(statements)
        is_valid = jnp.stack(lowering.conditions).all() if lowering.conditions else None
        return [lowering.read(symbol) for symbol in outputs], is_valid

    return replay
