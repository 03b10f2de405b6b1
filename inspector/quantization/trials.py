"""Run the program with some sites quantized, and measure how far its outputs move."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from inspector.errors import GuardError, QuantizationError
from inspector.interpreter import Interpreter
from inspector.ir.meta import MetaInfo
from inspector.ir.statement import Statement
from inspector.ir.tree import leaves_of
from inspector.quantization import probes
from inspector.quantization.batches import Batches
from inspector.quantization.plan import Plan
from inspector.quantization.sites import Site


@dataclasses.dataclass
class _Energies:
    """Sums of squares: of the exact values, and of what quantization adds to them."""

    signal: float = 0.0
    noise: float = 0.0

    @property
    def error(self) -> float:
        if not self.noise:
            return 0.0
        return math.sqrt(self.noise / self.signal) if self.signal else math.inf

    def compare(self, exact: Any, other: Any) -> None:
        wide = np.promote_types(np.float64, complex if np.iscomplexobj(exact) else float)
        exact, other = np.asarray(exact).astype(wide), np.asarray(other).astype(wide)
        if exact.shape != other.shape:
            self.noise = math.inf
            return
        # Such as masked logits.
        is_finite = np.isfinite(exact)
        if not is_finite.all():
            is_same = np.array_equal(exact[~is_finite], other[~is_finite], equal_nan=True)
            self.noise += 0 if is_same else math.inf
            exact, other = exact[is_finite], other[is_finite]
        other -= exact
        noise = float(np.vdot(other, other).real)
        self.signal += float(np.vdot(exact, exact).real)
        self.noise += math.inf if math.isnan(noise) else noise


@dataclasses.dataclass
class Trial:
    error: float
    """The largest relative error of an output."""
    own_errors: dict[int, float]
    """Of the products that ran, by the number of their site."""
    fault: str | None = None
    """The guard that failed, which makes the error infinite."""


class Trials:
    """All of them run one program, whose sites have switches."""

    def __init__(
        self, plan: Plan, replays: probes.Replays, batches: Batches, outputs: list[str]
    ) -> None:
        self._plan, self._batches = plan, batches
        self._probe = probes.Probe(plan, replays, probes.gated, outputs)
        self._exact = []
        for number, batch in enumerate(batches.first):
            with batches.blaming(number):
                self._exact.append(_arrays(self._probe.run(batch)[0]))

    def run(self, sites: Collection[Site]) -> Trial:
        outputs = {name: _Energies() for name in self._exact[0]}
        own: dict[int, _Energies] = {}
        fault = None
        for number, (batch, exact) in enumerate(zip(self._batches.first, self._exact, strict=True)):
            try:
                results, received = self._probe.run(batch, [site.number for site in sites])
            except GuardError as failed:
                fault = str(failed).removesuffix(" Trace the code again on these inputs.")
                continue
            for site_number, unit, signal, noise in sorted(received, key=lambda sent: int(sent[0])):
                if not np.isfinite(signal):
                    where = self._plan.sites.all[site_number].statement._where()
                    raise self._batches.not_finite(number, batch, where)
                energies = own.setdefault(int(site_number), _Energies())
                energies.signal += float(signal) * float(unit) * float(unit)
                energies.noise += float(noise) * float(unit) * float(unit)
            for name, arrays in _arrays(results).items():
                for pair in zip(exact[name], arrays, strict=True):
                    outputs[name].compare(*pair)
        error = math.inf if fault else max((e.error for e in outputs.values()), default=0.0)
        return Trial(error, {number: energies.error for number, energies in own.items()}, fault)


def _arrays(outputs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Integers count only in a variable that has no floats, and so a step counter never does."""
    found = {}
    for name, value in outputs.items():
        metas = [(leaf, MetaInfo.of(leaf)) for leaf in leaves_of(value)]
        floats = [leaf for leaf, meta in metas if meta.is_floating or meta.dtype == "float"]
        whole = [leaf for leaf, meta in metas if getattr(meta.dtype, "kind", "O") in "biu"]
        found[name] = floats or whole
    return found


def chosen_outputs(plan: Plan, names: str | Iterable[str] | None) -> list[str]:
    """By default, the last ones: those that the products lead to, and that lead to no other."""
    results = plan.found.ir._results
    if names is not None:
        chosen = [names] if isinstance(names, str) else list(names)
        if not chosen or not results.keys() >= set(chosen):
            raise QuantizationError(
                f"outputs is {names!r}, and takes some of: {', '.join(results)}."
            )
        return chosen
    reach = _Reach(plan, list(results))
    reach.run(plan.found.ir._top())
    return reach.last()


class _Reach(Interpreter):
    """Its values are bits: the lowest for the products, and one for each output before it."""

    def __init__(self, plan: Plan, names: list[str]) -> None:
        super().__init__()
        self._results = plan.found.ir._results
        self._holders = {product.holder for product in plan.found.products}
        self._bits = {name: 2 << position for position, name in enumerate(names)}
        self._own: dict[int, int] = {}
        for name, variable in self._results.items():
            for symbol in variable.symbols():
                self._own[symbol.id] = self._own.get(symbol.id, 0) | self._bits[name]

    def apply(self, statement: Statement) -> list[int]:
        bits = int(statement in self._holders)
        for symbol in statement._node.symbols():
            bits |= self.values.get(symbol.id, 0) | self._own.get(symbol.id, 0)
        return [bits] * len(statement._node.outputs)

    def last(self) -> list[str]:
        floats: dict[str, int] = {}
        others: dict[str, int] = {}
        for name, variable in self._results.items():
            for symbol in variable.symbols():
                if (bits := self.values.get(symbol.id, 0)) & 1:
                    into = floats if symbol.meta.is_floating else others
                    into[name] = into.get(name, 0) | bits
        reached = floats or others
        last = [
            name
            for name in reached
            if not any(bits & self._bits[name] for other, bits in reached.items() if other != name)
        ]
        return last or list(reached) or list(self._results)
