"""Which differences between two runs are past rounding."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from inspector.analysis import rounding
from inspector.analysis.diff.distance import Distance
from inspector.analysis.diff.outline import Item
from inspector.ir.nodes import Symbol

# What one statement may make of an error that is there already.
_GROWTH = 16
_CANCELS = re.compile(r"(.*\.)?(i?(add|sub)|subtract|(cum|nan)?sum|(nan)?mean|average|diff|trace)")
_CONTRACTS = re.compile(r".*(matmul|dot|einsum|conv|sum|mean|average|norm|var|std|linalg|fft).*")


class Tolerance:
    """Show it the results in program order."""

    def __init__(self, inputs: Mapping[int, Any]) -> None:
        self._inputs = inputs
        self._magnitudes: dict[int, float] = {}
        self._residues: dict[int, float] = {}
        """What a value may be off by, where cancellation has left little else of it."""
        self._noise = 0.0
        """The largest relative error so far that was put down to rounding."""
        self._finer = self._coarser = 0.0
        """The largest epsilons among the results that have differed."""

    def judge(self, item: Item, symbol: Symbol, found: Distance) -> tuple[bool, bool]:
        """Whether it is past the finer dtype's rounding, and past half the coarser's digits."""
        self._magnitudes[symbol.id] = found.magnitude
        if not found.error:
            return False, False
        if not found.coarser or math.isinf(found.error):
            return True, True
        self._finer, self._coarser = (
            max(self._finer, found.finer),
            max(self._coarser, found.coarser),
        )
        name, scale = item.node.operation.name, found.magnitude
        if _CANCELS.fullmatch(name) or item.node.backward:
            scale = max(scale, *map(self._magnitude, item.reads), 0.0)
        share = _roundings(found.finer) * found.finer
        if _CONTRACTS.fullmatch(name) and found.finer < 1e-4:
            share *= math.sqrt(max(map(_length, item.reads), default=1))
        share = min(max(share, _GROWTH * self._noise), math.sqrt(self._finer))
        inherited = max((self._residues.get(s.id, 0.0) for s in item.reads), default=0.0)
        allowed = max(share * scale, inherited)
        if found.error > allowed:
            return True, found.relative > math.sqrt(self._coarser)
        if found.relative > math.sqrt(self._finer):
            self._residues[symbol.id] = allowed
        else:
            self._noise = max(self._noise, found.relative)
        return False, False

    def _magnitude(self, symbol: Symbol) -> float:
        if symbol.id not in self._magnitudes and symbol.id in self._inputs:
            self._magnitudes[symbol.id] = rounding.magnitude(self._inputs[symbol.id])
        return self._magnitudes.get(symbol.id, 0.0)


def _roundings(epsilon: float) -> int:
    """As for a replay."""
    if epsilon < 1e-10:
        return rounding._ROUNDINGS_OF_DOUBLES
    return rounding._ROUNDINGS if epsilon < 1e-4 else rounding._ROUNDINGS_OF_HALVES


def _length(symbol: Symbol) -> int:
    return max((size for size in symbol.meta.shape if type(size) is int), default=1) or 1
