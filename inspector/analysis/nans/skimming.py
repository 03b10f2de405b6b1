"""The search at nearly the speed of a replay: only blocks with something new are examined."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from inspector.analysis.nans import blocks, elements, sites, taint
from inspector.analysis.nans.blocks import Block
from inspector.analysis.nans.search import Search, may_turn
from inspector.analysis.nans.taint import Tainted
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.walker import Walk

_ONLY_COMPILED = (
    "rounding. It appears only when XLA fuses this with the statements before it, "
    "which can push an operand that should be zero just below zero"
)
_pieces: weakref.WeakKeyDictionary[Body, list[Block | Step]] = weakref.WeakKeyDictionary()


class Skimmer(Search):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._known: set[Hashable] = set()
        """The places whose flags have been examined."""
        self._spoiled: set[Step] = set()

    def steps(self, body: Body, steps: Sequence[Step], values: dict[int, Any]) -> Walk[None]:
        if body not in _pieces:
            _pieces[body] = blocks.cut(body)
        for piece in _pieces[body]:
            if isinstance(piece, Block):
                yield from self._block(body, piece, values)
            else:
                yield from super().steps(body, [piece], values)

    def primitive(self, body: Body, step: Step, values: dict[int, Any]) -> Sequence[Any]:
        results = super().primitive(body, step, values)
        if taint.origins_in(results):
            self._spoiled.add(step)
        return results

    def _block(self, body: Body, block: Block, values: dict[int, Any]) -> Walk[None]:
        operands = [values[slot] for slot in block.reads]
        with self.settings():
            results, flagged, dirty = _run(block, list(map(taint.plain, operands)))
            inherited = self._inherited(block, operands, dirty) if dirty else None
        if inherited is None and (dirty or not self._known.issuperset(map(_place, flagged))):
            self._spoiled -= set(flagged)
            yield from super().steps(body, block.steps, values)
            self._known.update(map(_place, flagged))
            if not taint.origins_in(values[slot] for slot in block.writes):
                self._blame_fusion(body, block, values, flagged, dirty)
            return
        found = (inherited or {}).get
        values.update((slot, found(p, results[p])) for p, slot in enumerate(block.writes))
        for slot in block.frees:
            values.pop(slot, None)
        self.advance(len(block.steps))

    def _inherited(
        self, block: Block, operands: list[Any], dirty: dict[int, Any]
    ) -> dict[int, Any] | None:
        """The spoiled results, if the block only passes on what it got, and tells nothing new."""
        origins = taint.origins_in(operands).values()
        if not origins or _run(block, taint.keeping(operands, ()))[2]:
            return None
        found = taint.attribute(operands, dirty, lambda values: block.run(*values)[0])
        passed_on = taint.origins_in(found.values()).values()
        if not all(o.finding.statement or o.finding.first_reader for o in passed_on):
            return None
        if block.has_backward and not all(origin.has_met_backward for origin in passed_on):
            return None
        if any(map(may_turn, passed_on)):
            nans = (origin for result in found.values() for origin in result.origins_of_nans())
            return None if any(map(may_turn, nans)) else found
        return found

    def _blame_fusion(
        self,
        body: Body,
        block: Block,
        values: dict[int, Any],
        flagged: list[Step],
        dirty: dict[int, Any],
    ) -> None:
        """The compiled results are the ones that the user gets."""
        with contextlib.suppress(StopIteration):
            result = next(iter(dirty.values()))
            step = next(step for step in flagged if step not in self._spoiled)
            site = sites.of_step(self.here(step.statement), step, body, {})
            origin = self.birth(site, result, elements.kinds(result), _ONLY_COMPILED)
            self.show(origin)
            values.update((block.writes[p], Tainted.of(x, origin)) for p, x in dirty.items())


def _run(block: Block, operands: list[Any]) -> tuple[list[Any], list[Step], dict[int, Any]]:
    """The results, the steps whose flags are set, and by position the results that are spoiled."""
    results, flags = block.run(*operands)
    flags = np.asarray(flags)
    if not flags.any():
        return results, [], {}
    suspects = (
        p for p, s in enumerate(block.writes) if s in block.flag_of and flags[block.flag_of[s]]
    )
    dirty = {place: results[place] for place in suspects if not elements.is_finite(results[place])}
    return results, [block.watched[position] for position in np.flatnonzero(flags)], dirty


def _place(step: Step) -> Hashable:
    return step.statement.span, step.is_backward
