"""Stage statements so that the compiled program tells of them.

Each operation gets a numbered name scope, which survives into the HLO, and each result a probe.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.sharding import AxisType, NamedSharding

from inspector.analysis.partitioning import probes
from inspector.analysis.partitioning.owners import Owners, Trail
from inspector.ir.meta import is_tracer
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.rules import jax_internals
from inspector.rules.jax_interpreters import interpret, opened, parts_of
from inspector.runtime.loops.blocks import Block
from inspector.runtime.loops.lowering import BlockLowering

SCOPE = "inspector_statement_"
# These keep their jaxprs. Any other call is inlined, and a `shard_map` is not opened.
_NESTING = ("jit", "scan", "while", "cond", "remat2")


class Marks:
    """The scopes and the probes of one compiled part."""

    def __init__(self, devices: int) -> None:
        self._devices = devices
        self.scopes: list[tuple[int, int]] = []
        """A statement's id, and how often the scope runs."""
        self.outline: list[str] = []
        """What the scopes hold, which the program's text leaves out."""
        self.claims: dict[tuple[int, int], list[int]] = {}
        """For a statement's id and a place in its outputs, the probes that may be of that."""
        self.tilings: dict[int, probes.Tiling] = {}
        """By probe. XLA fills it in while it compiles."""
        self._probes: list[Any] = []

    def scope(self, node_id: int, times: int, what: str) -> contextlib.AbstractContextManager[Any]:
        self.scopes.append((node_id, times))
        self.outline.append(what)
        return jax_internals.name_scope(f"{SCOPE}{len(self.scopes) - 1}")

    def probe(self, value: Any) -> int:
        number = len(self._probes)
        is_plain = is_tracer(value) and not jnp.issubdtype(value.dtype, jax.dtypes.extended)
        note = functools.partial(self.tilings.__setitem__, number)
        self._probes.append(probes.probe(value, self._devices, note) if is_plain else None)
        return number


class MarkedLowering(BlockLowering):
    """`nodes` are the IR's own, by id. Those of a block have registers for symbols."""

    def __init__(self, values: dict[int, Any], nodes: Sequence[Node], marks: Marks) -> None:
        super().__init__(values, is_nested=False)
        self._nodes, self._marks = nodes, marks
        self._times = 1

    def block(self, block: Block, counters: Sequence[Any], execution: Any) -> None:
        outer, self._times = self._times, len(block.counters[0])
        super().block(block, counters, execution)
        self._times = outer

    def step(self, statement: Statement) -> None:
        node, stored = statement._node, self._nodes[statement.id].outputs
        with self._marks.scope(node.id, self._times, node.operation.name):
            super().step(statement)
            for position, (symbol, own) in enumerate(zip(node.outputs, stored, strict=False)):
                # A slice that moves or grows is several operations, or is padded.
                if own.meta.is_array and len(symbol.meta.shape) == len(own.meta.shape):
                    self.values[symbol.id] = value = _as_recorded(self.read(symbol), own)
                    self._marks.claims[node.id, position] = [self._marks.probe(value)]

    def _lower(self, statement: Statement) -> list[Any]:
        if not statement._node.body:
            return super()._lower(statement)
        known = len(self.conditions)
        closed = jax.make_jaxpr(functools.partial(super()._lower, statement))()
        del self.conditions[known:]
        stored = Statement(self._nodes[statement.id], statement._ir)
        transform = _Transform(Owners(stored, closed.jaxpr), self._marks)
        results = transform.evaluate(closed, [], Trail(), self._times)
        transform.claim(self._nodes)
        return results


def _as_recorded(value: Any, symbol: Symbol) -> Any:
    """JAX ran each statement alone, so no later one had a say in its result's sharding."""
    sharding = symbol.meta.sharding
    if sharding is None or value.shape != symbol.meta.shape:
        return value
    if isinstance(sharding, NamedSharding) and AxisType.Explicit in sharding.mesh.axis_types:
        return value
    return jax.lax.with_sharding_constraint(value, sharding)  # type: ignore[no-untyped-call]


class _Transform:
    """Binds the equations of a transform again, each in a scope of the statement that made it."""

    def __init__(self, owners: Owners, marks: Marks) -> None:
        self._owners, self._marks = owners, marks
        self._made: dict[int, list[tuple[Any, int]]] = collections.defaultdict(list)
        """By statement, the type and the probe of each value that may be one of its results."""

    def evaluate(
        self, closed: Any, arguments: Sequence[Any], trail: Trail, times: int
    ) -> list[Any]:
        def apply(equation: Any, operands: list[Any]) -> list[Any]:
            return self._bind(equation, operands, trail.then(equation), times)

        live = _live(opened(closed)[0])
        return list(map(jnp.asarray, interpret(closed, arguments, apply, equations=live)))

    def _bind(self, equation: Any, operands: list[Any], trail: Trail, times: int) -> list[Any]:
        owner, name = self._owners.of(equation, trail), equation.primitive.name
        with self._marks.scope(owner.id, times, name):
            if name in _NESTING:
                inside = times * equation.params.get("length", 1)
                rebuild = functools.partial(self._rebuilt, trail=trail, times=inside)
                options = {key: _each_jaxpr(rebuild, x) for key, x in equation.params.items()}
                results = jax_internals.bind_equation(equation.replace(params=options), operands)
            elif jax_internals.only_calls(equation):
                results = self.evaluate(parts_of(equation)[0], operands, trail, times)
            else:
                results = jax_internals.bind_equation(equation, operands)
            for variable, result in zip(equation.outvars, results, strict=True):
                self._offer(owner, variable.aval, result)
        return results

    def _rebuilt(self, closed: Any, trail: Trail, times: int) -> Any:
        types = [variable.aval for variable in getattr(closed, "jaxpr", closed).invars]
        rebuilt = jax.make_jaxpr(lambda *given: self.evaluate(closed, given, trail, times))(*types)
        return rebuilt if hasattr(closed, "consts") else rebuilt.jaxpr

    def _offer(self, owner: Statement, aval: Any, value: Any) -> None:
        kind = getattr(aval, "shape", None), getattr(aval, "dtype", None)
        takers = [
            statement.id
            for statement in owner._chain()[1:]
            if statement._node.operation.style != "group"
            and any((s.meta.shape, s.meta.dtype) == kind for s in statement._node.outputs)
        ]
        probe = self._marks.probe(value) if takers else 0
        for node_id in takers:
            self._made[node_id].append((kind, probe))

    def claim(self, nodes: Sequence[Node]) -> None:
        """A statement's results are the last values of their types that it made."""
        for node_id, made in self._made.items():
            kinds = [(symbol.meta.shape, symbol.meta.dtype) for symbol in nodes[node_id].outputs]
            for position, kind in enumerate(kinds):
                if alike := [probe for other, probe in made if other == kind]:
                    self._marks.claims[node_id, position] = alike[-kinds.count(kind) :]


def _each_jaxpr(function: Callable[[Any], Any], option: Any) -> Any:
    if type(option) is tuple:
        return tuple(_each_jaxpr(function, part) for part in option)
    return function(option) if hasattr(option, "eqns") else option


def _live(jaxpr: Any) -> list[Any]:
    """A probe would keep alive what XLA drops, such as the loss of a gradient."""
    needed = {atom for atom in jaxpr.outvars if not isinstance(atom, core.Literal)}
    kept = []
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(equation.outvars):
            needed.update(atom for atom in equation.invars if not isinstance(atom, core.Literal))
            kept.append(equation)
    return kept[::-1]
