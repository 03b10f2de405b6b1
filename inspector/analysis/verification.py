"""Compare a replay with the original libraries, statement by statement and as a whole."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.analysis import rounding, single
from inspector.analysis.drift import Drift
from inspector.analysis.original import Original
from inspector.analysis.subject import bind_available
from inspector.ir import tree as trees
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules.arrays.selections import Selection
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.hardware import devices
from inspector.runtime.running.evaluation import as_recorded
from inspector.runtime.sharding import transfer
from inspector.runtime.sharding.recorded import Recorded
from inspector.runtime.sharding.replay import MeshReplay

_MOST_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Difference:
    """A statement whose result in a replay is not the original's."""

    statement: Statement
    gap: rounding.Gap
    inherited: bool = False
    """Whether JAX agrees with the original when it is given the original's operands."""

    @property
    def error(self) -> float:
        return self.gap.error

    @property
    def relative_error(self) -> float:
        return self.gap.relative_error

    def __str__(self) -> str:
        verb = "inherits a difference" if self.inherited else "differs"
        return f"{self.statement._where()} {verb}: the replay gives {self.gap}."

    __repr__ = __str__


@dataclasses.dataclass(frozen=True)
class Verification:
    """What `Trace.verify` found. The lists hold the first case at each place in the source."""

    differences: list[Difference]
    inherited: list[Difference]
    outputs: dict[str, rounding.Gap]
    """The outputs of `run` that are off, by path."""
    compared: int
    """How many statements were compared alone."""
    passed_over: int
    """How many were not, since each would take a compilation of its own."""

    @property
    def first(self) -> Difference | None:
        return next(iter(self.differences or self.inherited), None)

    @property
    def ok(self) -> bool:
        return self.first is None

    def __str__(self) -> str:
        if self.ok:
            return f"The replay agrees with the original, in {self.compared} statements compared."
        lines = [str(found) for found in (*self.differences, *self.inherited)]
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"{len(lines) - _MOST_SHOWN} more statements are off."]
        if not self.differences:
            lines.append("No statement differs alone: roundings grow, or operations were fused.")
        lines += [f"The output {path} is {gap}." for path, gap in self.outputs.items()]
        return "\n".join(lines if self.outputs else [*lines, "The outputs of `run` agree."])

    __repr__ = __str__


class _Comparison(Original):
    """Gives JAX the original's operands. Past a difference, it also follows JAX's own values."""

    def __init__(self, ir: StatementIR, inputs: dict[int, Any], device: Any) -> None:
        super().__init__(ir, inputs, {symbol.id for symbol in ir.outputs})
        self.compiler = single.Compiler(device)
        self.found: dict[Hashable, Difference] = {}
        self.compared = 0
        self.astray: dict[int, Any] = {}
        """JAX's values, where they are not the original's."""
        self._flushed: dict[int, Difference] = {}
        """Subnormal results that became zero. They count only if a later statement shows it."""
        self._selections: dict[int, Selection] = {}

    def forget(self, symbol_id: int) -> None:
        for table in (self.values, self.astray, self._flushed, self._selections):
            table.pop(symbol_id, None)

    def observe(self, statement: Statement, results: Sequence[Any]) -> None:
        node = statement._node
        operands = {symbol.id: self.read(symbol) for symbol in node.symbols()}
        replayed = self._with_jax(statement, operands)
        self.compared += replayed is not None
        if replayed is not None and self._judge(statement, operands, results, replayed):
            return
        if not self.astray.keys().isdisjoint(operands):
            own = {number: self.astray.get(number, value) for number, value in operands.items()}
            followed = self._with_jax(statement, own) or single.natively(statement, own) or ()
            for symbol, result, value in zip(node.outputs, results, followed, strict=False):
                if gap := rounding.gap(result, value, rounding.of_elements(result)):
                    self._note(Difference(statement, gap, inherited=True))
                    self.astray[symbol.id] = value

    def _with_jax(self, statement: Statement, operands: dict[int, Any]) -> list[Any] | None:
        node = statement._node
        sized = [symbol.id for symbol in node.symbols() if symbol.meta.is_sized_by_data]
        if node.place != "device" or not all(number in self._selections for number in sized):
            return None
        try:
            operands = operands | {n: self._selections[n].holding(operands[n]) for n in sized}
        except ValueError:
            # JAX's own mask has selected another number of elements.
            return None
        if (results := self.compiler.compute(statement, operands)) is None:
            return None
        if results and isinstance(results[0], Selection):
            self._selections.setdefault(node.outputs[0].id, results[0])
        pairs = zip(node.outputs, results, strict=True)
        return [as_recorded(s.meta, x) if s.meta.is_array else x.item() for s, x in pairs]

    def _judge(
        self,
        statement: Statement,
        operands: dict[int, Any],
        results: Sequence[Any],
        replayed: Sequence[Any],
    ) -> bool:
        """Whether it differs."""
        differs = False
        cause = next((self._flushed[n] for n in operands if n in self._flushed), None)
        for number, symbol in enumerate(statement._node.outputs):
            result, value = results[number], replayed[number]
            if same_value(result, value):
                if cause is not None and _has_subnormals(result):
                    self._flushed[symbol.id] = cause
                continue
            allowed = rounding.of_elements(result)
            if (gap := rounding.gap(result, value, allowed)) is None:
                continue
            if rounding.is_inexact(result):
                allowed = _allowance(statement, operands, number, result)
            if serious := rounding.gap(result, value, allowed + rounding.smallest_normal(result)):
                if cause is not None:
                    self._note(cause)
                self._note(Difference(statement, serious))
                self.astray[symbol.id], differs = value, True
            elif _has_subnormals(result):
                self._flushed[symbol.id] = cause or Difference(statement, gap)
        return differs

    def _note(self, difference: Difference) -> None:
        self.found.setdefault((difference.statement.span, difference.inherited), difference)


def _has_subnormals(value: Any) -> bool:
    if not rounding.is_inexact(value):
        return False
    sizes = np.abs(np.asarray(value))
    return bool(((sizes > 0) & (sizes < rounding.smallest_normal(value))).any())


def _allowance(statement: Statement, operands: dict[int, Any], number: int, result: Any) -> Any:
    def compute(nudged: list[Any]) -> Any:
        results = single.natively(statement, dict(zip(operands, nudged, strict=True)))
        is_alike = results is not None and np.shape(results[number]) == np.shape(result)
        return results[number] if results and is_alike else result

    return rounding.of_statement(statement._node, list(operands.values()), result, compute)


def verify(
    ir: StatementIR,
    inputs: Inputs,
    given: Mapping[str, Any] | None,
    device: Any,
    returned: dict[str, Any],
    shardings: Mapping[int, Any] | None = None,
) -> Verification:
    """`returned` is what a replay gave for the `given` inputs, split by `shardings`.

    On a mesh, only the outputs show what the splitting did: statements are compared whole.
    """

    def replay(probed: StatementIR) -> dict[str, Any]:
        again = MeshReplay(probed, inputs)
        results = again.execute(again.bind(given), device, shardings)
        return {name: transfer.local(value) for name, value in results.items()}

    values, recorded = bind_available(inputs, given), Recorded.of(ir)
    is_sharded = recorded.places_arrays or any(map(transfer.is_sharded, values.values()))
    alone = None if is_sharded or device is None else devices.local(device)
    comparison = _Comparison(ir, values, alone)
    drift = Drift(ir, values, replay)
    with np.errstate(all="ignore"), recorded.context():
        comparison.compute()
        found = list(comparison.found.values())
        if comparison.failure is not None:
            statement, error = comparison.failure
            gap = rounding.Gap(math.inf, f"an error ({error})", "a result")
            found.append(Difference(statement, gap, inherited=statement._node.is_guard))
        outputs = {}
        for path, symbol, value in _outputs(ir, returned):
            is_known, whole = symbol.id in comparison.values, transfer.local(value)
            if is_known and (off := drift.gap(symbol, comparison.read(symbol), whole)):
                outputs[path] = off
                if not found:
                    origin, off = drift.origin(symbol, off)
                    found.append(_blame(ir, values, alone, origin, off))
    return Verification(
        [difference for difference in found if not difference.inherited],
        [difference for difference in found if difference.inherited],
        outputs,
        comparison.compared,
        comparison.compiler.passed_over,
    )


def _blame(
    ir: StatementIR, inputs: dict[int, Any], device: Any, symbol: Symbol, gap: rounding.Gap
) -> Difference:
    """Its statement may be one that was passed over."""
    statement = ir.producer(symbol)
    assert statement is not None
    node = statement._node
    original = Original(ir, inputs, {s.id for s in (*node.symbols(), *node.outputs)})
    original.compute()
    alone = _Comparison(ir, original.values, device)
    alone.observe(statement, [original.read(output) for output in node.outputs])
    return next(iter(alone.found.values()), Difference(statement, gap, inherited=True))


def _outputs(ir: StatementIR, returned: dict[str, Any]) -> Iterator[tuple[str, Symbol, Any]]:
    for name, variable in ir._results.items():
        values = _leaves(variable.tree, returned[name])
        for path, leaf, value in zip(
            trees.paths(variable.tree, name), variable.leaves, values, strict=True
        ):
            if type(leaf) is Symbol:
                yield path, leaf, value


def _leaves(tree: trees.Tree, value: Any) -> Iterator[Any]:
    """By the recorded structure, in which a list may be one leaf."""
    level = None if tree is None else trees.open_level(value)
    if tree is None or level is None:
        yield from [value] * trees.count_leaves(tree)
        return
    for child, part in zip(tree.children, level.values, strict=True):
        yield from _leaves(child, part)
