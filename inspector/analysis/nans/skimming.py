"""The search at nearly the speed of a replay: only blocks with something new are examined."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.analysis.nans import blocks, elements, sites, stretches, taint
from inspector.analysis.nans.blocks import Block
from inspector.analysis.nans.search import Search, may_turn
from inspector.analysis.nans.stretches import Stretch
from inspector.analysis.nans.taint import Tainted
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.walker import Walk
from inspector.rules import contexts

_ONLY_COMPILED = (
    "rounding. It appears only when XLA fuses this with the statements before it, "
    "which can push an operand that should be zero just below zero"
)


class _Outcome(NamedTuple):
    results: list[Any]
    flagged: list[int]
    dirty: dict[int, Any]
    """By position, the results that are not finite."""


class Skimmer(Search):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._known: set[Hashable] = set()
        """The places whose flags have been examined."""
        self._spoiled: set[Step] = set()

    def program(self) -> Walk[None]:
        plan = self._plan
        if plan.lifetimes.steps > stretches.MOST_STATEMENTS or self._device is not None:
            yield from super().program()
            return
        if plan.stretches is None:
            plan.stretches = stretches.cut(list(self.numbered()), plan.lifetimes.values, self._kept)
        for piece in plan.stretches:
            if self.failure is None:
                is_stretch = isinstance(piece, Stretch)
                yield from self._stretch(piece) if is_stretch else self.statements(piece)

    def _stretch(self, stretch: Stretch) -> Walk[None]:
        operands = [self.values.get(number) for number in stretch.reads]
        flagged: list[int] = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(contexts.restored(stretch.statements[0]._node.settings, ()))
            stack.enter_context(jax.debug_nans(False))
            stack.enter_context(jax.debug_infs(False))
            # A statement may need the value of a Python number, or an operand may be missing.
            stack.enter_context(contextlib.suppress(Exception))
            outcome = _run(stretch, operands)
            flagged = outcome.flagged
            if self._accept(stretch, outcome, self.values):
                self.consume(dict(zip(stretch.reads, operands, strict=True)))
                self._work.reach(stretch.numbered[-1][0])
                return
        yield from self.statements(stretch.numbered)
        self._known.update(stretch.places[position] for position in flagged)

    def steps(self, body: Body, steps: Sequence[Step], values: dict[int, Any]) -> Walk[None]:
        if body not in self._plan.blocks:
            self._plan.blocks[body] = blocks.cut(body)
        for piece in self._plan.blocks[body]:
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
        with self.settings():
            outcome = _run(block, [values[slot] for slot in block.reads])
            if self._accept(block, outcome, values):
                self.advance(len(block.steps))
                return
        flagged, dirty = outcome.flagged, outcome.dirty
        del outcome
        steps = [block.watched[position] for position in flagged]
        self._spoiled -= set(steps)
        yield from super().steps(body, block.steps, values)
        self._known.update(block.places[position] for position in flagged)
        unseen = [step for step in steps if step not in self._spoiled]
        if dirty and unseen and not taint.origins_in(values[slot] for slot in block.writes):
            # The compiled results are the ones that the user gets.
            result = next(iter(dirty.values()))
            site = sites.of_step(self.here(unseen[0].statement), unseen[0], body, {})
            origin = self.birth(site, result, elements.kinds(result), _ONLY_COMPILED)
            self.show(origin)
            values.update((block.writes[p], Tainted.of(x, origin)) for p, x in dirty.items())

    def _accept(self, block: Block | Stretch, outcome: _Outcome, values: dict[int, Any]) -> bool:
        """Take the compiled results, unless there is something to be learned step by step."""
        found: dict[int, Any] | None = {}
        if outcome.dirty:
            found = _inherited(block, [values[slot] for slot in block.reads], outcome.dirty)
        elif not self._known.issuperset(block.places[position] for position in outcome.flagged):
            found = None
        if found is None:
            return False
        values.update((s, found.get(p, outcome.results[p])) for p, s in enumerate(block.writes))
        for slot in block.frees:
            values.pop(slot, None)
        return True


def _inherited(
    block: Block | Stretch, operands: list[Any], dirty: dict[int, Any]
) -> dict[int, Any] | None:
    """The spoiled results, if the block only passes on what it got, and tells nothing new."""
    if not taint.origins_in(operands) or _run(block, taint.keeping(operands, ())).dirty:
        return None
    found = taint.attribute(operands, dirty, lambda values: block.run(*values)[0])
    passed_on = taint.origins_in(found.values()).values()
    if not all(origin.finding.statement or origin.finding.first_reader for origin in passed_on):
        return None
    if block.has_backward and not all(origin.has_met_backward for origin in passed_on):
        return None
    if any(map(may_turn, passed_on)):
        nans = (origin for result in found.values() for origin in result.origins_of_nans())
        return None if any(map(may_turn, nans)) else found
    return found


def _run(block: Block | Stretch, operands: list[Any]) -> _Outcome:
    results, flags = block.run(*map(taint.plain, operands))
    flagged = np.flatnonzero(np.asarray(flags)).tolist()
    suspects = (p for p, slot in enumerate(block.writes) if block.flag_of.get(slot) in flagged)
    dirty = {p: results[p] for p in suspects if not elements.is_finite(results[p])}
    return _Outcome(results, flagged, dirty)
