"""Judge what a replay returns, and find where it leaves the original though no statement does."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from inspector.analysis import rounding
from inspector.analysis.original import Original
from inspector.errors import InspectorError
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR, Variable
from inspector.ir.statement import Statement

Run = Callable[[StatementIR], dict[str, Any]]

# Each round of the search compiles the program once, with this many more outputs.
_PROBES = 24
_ROUNDINGS_IN_A_RESIDUE = 1024
_SCALING = re.compile(r"(.*\.)?i?(mul|multiply|truediv|divide|pow|power|exp)")


class _History(Original):
    """Notes what each value was made from, and the size of a mere residue of cancellation in it."""

    def __init__(self, ir: StatementIR, inputs: dict[int, Any]) -> None:
        super().__init__(ir, inputs, ())
        self.makers: list[Statement] = []
        self.residues: dict[int, float] = {}
        # A constant that swamps the inputs, as in `(x + 1e16) - 1e16`, excuses nothing.
        self._largest = max(map(rounding.magnitude, inputs.values()), default=0.0) or 1.0

    def observe(self, statement: Statement, results: Sequence[Any]) -> None:
        node = statement._node
        self.makers.append(statement)
        if _SCALING.fullmatch(node.operation.name):
            return
        size = max((rounding.magnitude(self.read(s)) for s in node.symbols()), default=0.0)
        inherited = max((self.residues.get(s.id, 0.0) for s in node.symbols()), default=0.0)
        for symbol, result in zip(node.outputs, results, strict=True):
            own = _ROUNDINGS_IN_A_RESIDUE * rounding.epsilon(result) * min(size, self._largest)
            if 0 < (residue := max(own, inherited)) >= rounding.magnitude(result):
                self.residues[symbol.id] = residue


class Drift:
    def __init__(self, ir: StatementIR, inputs: dict[int, Any], run: Run) -> None:
        self._ir, self._inputs, self._run = ir, inputs, run

    @functools.cached_property
    def _history(self) -> _History:
        history = _History(self._ir, self._inputs)
        history.compute()
        return history

    def gap(self, symbol: Symbol, original: Any, replayed: Any) -> rounding.Gap | None:
        allowed = rounding.of_program(original)
        if rounding.gap(original, replayed, allowed) is None:
            return None
        return rounding.gap(original, replayed, allowed + self._history.residues.get(symbol.id, 0))

    def origin(self, symbol: Symbol, gap: rounding.Gap) -> tuple[Symbol, rounding.Gap]:
        """The earliest value behind `symbol` that is off in a real replay, as probes show."""
        suspects = self._behind(symbol)
        while suspects:
            stride = -(-len(suspects) // _PROBES)
            probes = suspects[stride - 1 :: stride]
            found = self._first_off(probes)
            count = len(probes)
            if found is not None:
                count, gap = found
                symbol = probes[count]
            suspects = suspects[count * stride : (count + 1) * stride - 1]
        return symbol, gap

    def _behind(self, symbol: Symbol) -> list[Symbol]:
        needed, found = {symbol.id}, []
        for statement in reversed(self._history.makers):
            node = statement._node
            if outputs := [s for s in node.outputs if s.id in needed]:
                needed.update(s.id for s in node.symbols())
                found += [s for s in outputs if s.meta.is_array and not s.meta.is_sized_by_data]
        return [other for other in reversed(found) if other.id != symbol.id]

    def _first_off(self, probes: list[Symbol]) -> tuple[int, rounding.Gap] | None:
        ir = self._ir
        results = {f"%{symbol.id}": Variable(None, (symbol,)) for symbol in probes}
        try:
            replayed = self._run(
                StatementIR(ir.name, ir._nodes, ir.inputs, ir.params, ir._results | results)
            )
        except InspectorError:
            # More outputs change what is fused, and a guard may then fail.
            return None
        original = Original(ir, self._inputs, {symbol.id for symbol in probes})
        original.compute()
        for position, (name, symbol) in enumerate(zip(results, probes, strict=True)):
            if found := self.gap(symbol, original.read(symbol), replayed[name]):
                return position, found
        return None
