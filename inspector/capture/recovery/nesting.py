"""Arrange steps into calls and iterations, which a traceback does not number.

A new iteration or call shows where the steps go back in the source. Where all of them come from
one expression, it shows in their repeating themselves.
"""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence
from typing import Any

from inspector.capture.recovery.periods import split_calls
from inspector.capture.recovery.sources import Loop, Place
from inspector.capture.recovery.stacks import Level, differentiates
from inspector.capture.recovery.steps import Step


@dataclasses.dataclass(eq=False)
class Visit:
    """One evaluation of an expression. The outermost one is the transform's call, with no place."""

    place: Place | None
    iterations: tuple[int, ...] = ()
    """Its index in each loop around the place."""
    parts: list[Activation | list[Step]] = dataclasses.field(default_factory=list)
    """The visible functions that it called, and the steps that libraries took for it."""
    backward: list[Step] = dataclasses.field(default_factory=list)
    forward: Visit | None = None
    """For the call of a pullback, that of its `jax.vjp`."""

    @property
    def activations(self) -> list[Activation]:
        return [part for part in self.parts if isinstance(part, Activation)]

    @property
    def transforms(self) -> tuple[str, ...]:
        return next((call.level.transforms for call in self.activations), ())

    @property
    def own_steps(self) -> list[Step]:
        return [step for part in self.parts if isinstance(part, list) for step in part]

    @property
    def has_all_rows(self) -> bool:
        """Whether a loop over an array took all its rows here, in its first iteration."""
        is_item = self.place is not None and self.place.takes_next_item
        return is_item and any(len(step.outputs) > 1 for step in self.own_steps)

    def steps(self) -> list[Step]:
        found: list[Step] = []
        for part in self.parts:
            found += part if isinstance(part, list) else part.steps()
        return found + self.backward


@dataclasses.dataclass(eq=False)
class Activation:
    """One call of a visible function."""

    level: Level
    visits: list[Visit] = dataclasses.field(default_factory=list)

    def steps(self) -> list[Step]:
        return [step for visit in self.visits for step in visit.steps()]

    def runs(self, level: Level) -> bool:
        own = self.level
        return (
            own.place.function is level.place.function
            and own.entries == level.entries
            and own.instance == level.instance
        )


def nest(steps: Sequence[Step]) -> Visit:
    nesting = _Nesting()
    start = 0
    while start < len(steps):
        first, stop = steps[start], start + 1
        if first.transposes:
            nesting.add_backward(first)
        else:
            while stop < len(steps) and _share_a_place(first, steps[stop]):
                stop += 1
            following = steps[stop] if stop < len(steps) else None
            nesting.add(list(steps[start:stop]), following)
        start = stop
    return nesting.root


def _share_a_place(step: Step, other: Step) -> bool:
    return (step.stack is other.stack or step.levels == other.levels) and not other.transposes


def owner_depth(step: Step) -> int:
    """How many levels lie above the transform whose backward pass this step is in."""
    remaining = step.passes[: step.passes.index("transpose")].count("jvp")
    for depth, transforms in enumerate(step.stack.all_transforms):
        remaining -= sum(map(differentiates, transforms))
        if remaining < 0:
            return depth
    return 0


class _Nesting:
    def __init__(self) -> None:
        self.root = Visit(None)
        self._open: list[Activation] = []
        self._differentiated: dict[Place, Visit] = {}

    def _visit(self, depth: int) -> Visit:
        """The visit that the activation at `depth` is, or would be, a part of."""
        return self._open[depth - 1].visits[-1] if depth else self.root

    def add(self, steps: list[Step], following: Step | None) -> None:
        levels = steps[0].levels
        goes_in = following and levels and following.levels[: len(levels)] == levels
        if goes_in and (early := _for_the_next(steps)):
            self.add([step for step in steps if step not in early], None)
            self._again(len(levels), levels, is_leaf=True)
            steps = early
        is_new = self._move_to(levels, calls_jax=steps[0].stack.calls_jax)
        calls = [steps]
        if is_new and levels and not steps[-1].entries and self._may_repeat(levels, following):
            calls = split_calls(steps)
        for position, call in enumerate(calls):
            if position:
                self._again(len(levels), levels, is_leaf=True)
            parts = self._visit(len(levels)).parts
            if parts and isinstance(parts[-1], list):
                parts[-1] += call
            else:
                parts.append(call)

    def _may_repeat(self, levels: Sequence[Level], following: Step | None) -> bool:
        """Only if it is all that an iteration, or a mapped function, does."""
        for depth in reversed(range(len(levels))):
            level, visits = levels[depth], self._open[depth].visits
            goes_on = following is not None and not following.transposes
            after = following.levels[depth:] if following and goes_on else ()
            later = after[0].place if after and self._open[depth].runs(after[0]) else None
            if loops := level.place.loops:
                others = [
                    later,
                    *(visit.place for visit in visits[-2:-1] if not visit.has_all_rows),
                ]
                is_alone = not any(p and p.loops[-1:] == loops[-1:] for p in others)
                return is_alone or bool(level.place.arms)
            if visits[1:] or (later and later is not level.place) or level.entries:
                return False
            if level.is_mapped:
                return True
        return False

    def add_backward(self, step: Step) -> None:
        depth = owner_depth(step)
        levels = step.levels[:depth]
        pairs = zip(self._open, levels, strict=False)
        is_open = len(self._open) >= depth and all(
            activation.visits[-1].place is level.place for activation, level in pairs
        )
        if depth and not (is_open and not self._is_pullback(step, depth)):
            self._open_pullback(levels)
        self._visit(depth).backward.append(step)

    def _is_pullback(self, step: Step, depth: int) -> bool:
        applied = step.stack.all_transforms[depth]
        return applied[:1] == ("vjp",) and self._visit(depth).forward is None

    def _open_pullback(self, levels: Sequence[Level]) -> None:
        """Its steps tell where `jax.vjp` was called, and not where the pullback was."""
        forward = self._differentiated.get(levels[-1].place)
        current = self._open[len(levels) - 1 : len(levels)]
        if not (current and current[0].runs(levels[-1])):
            self._move_to(levels)
        del self._open[len(levels) :]
        visits = self._open[-1].visits
        iterations = (*visits[-1].iterations, *[0] * len(levels[-1].place.loops))
        visit = Visit(levels[-1].place, iterations[: len(levels[-1].place.loops)])
        visit.forward = forward or visit
        visits.append(visit)

    def _move_to(self, levels: Sequence[Level], *, calls_jax: bool = False) -> bool:
        """Open what a step at `levels` is inside of. Returns whether its visit is new."""
        for depth, level in enumerate(levels):
            if depth == len(self._open) or not self._open[depth].runs(level):
                if self._is_complete(depth, level):
                    self._again(depth, levels)
                else:
                    self._descend(depth, levels)
                return True
            last = self._open[depth].visits[-1]
            if last.place is not level.place or last.forward:
                self._go_on(depth, levels)
                return True
        depth = len(levels)
        parts = self._visit(depth).parts
        called = parts[-1] if parts and depth else None
        if isinstance(called, Activation) and _is_whole_call(called.level, calls_jax=calls_jax):
            self._again(depth, levels, is_leaf=True)
            return True
        if isinstance(called, Activation) and called.level.is_mapped:
            del self._open[depth:]
        return False

    def _is_complete(self, depth: int, level: Level) -> bool:
        """Whether the visit that leads to a new function has made its call already."""
        visit = self._visit(depth)
        if not depth or level.is_mapped or not visit.parts:
            return False
        if not (called := visit.activations):
            return _is_whole_call(level, calls_jax=visit.own_steps[-1].stack.calls_jax)
        before = called[-1].level
        if before.entries and level.entries:
            return before.entries[0].siblings is not level.entries[0].siblings or (
                before.entries[0] is level.entries[0] and bool(visit.backward)
            )
        return bool(visit.backward) or not (before.transforms and level.transforms)

    def _go_on(self, depth: int, levels: Sequence[Level]) -> None:
        """The function at `depth` is at another place."""
        place, last = levels[depth].place, self._open[depth].visits[-1]
        assert last.place is not None
        shared = _shared_loops(last.place, place)
        goes_back = place.rank < last.place.rank or place.excludes(last.place)
        if _drains(place, last.place) or last.forward:
            goes_back = False
        before = self._open[depth].visits[-2:-1]
        if _drains(last.place, place) and before and before[0].iterations[len(shared) :]:
            *outer, index = before[0].iterations[: len(shared) + 1]
            self._begin_visit(depth, levels, (*outer, index + 1))
        elif goes_back and shared:
            self._iterate(depth, levels, len(shared))
        elif (goes_back or _has_returned(last.place, place)) and not levels[depth].entries:
            self._again(depth, levels)
        else:
            self._begin_visit(depth, levels, last.iterations[: len(shared)])

    def _again(self, depth: int, levels: Sequence[Level], *, is_leaf: bool = False) -> None:
        """What the visit above `depth` called is called again: find the loop that did it."""
        for inner in range(depth, 0, -1):
            level = levels[inner] if inner < len(levels) else None
            if level and level.is_mapped:
                self._descend(inner, levels)
                return
            if loops := levels[inner - 1].place.loops:
                self._iterate(inner - 1, levels, len(loops))
                return
            if levels[inner - 1].entries:
                break
        if is_leaf:
            del self._open[depth:]
        else:
            self._descend(depth, levels)

    def _iterate(self, depth: int, levels: Sequence[Level], count: int) -> None:
        """Begin the next iteration of the innermost of `count` loops that has one left."""
        indices = self._open[depth].visits[-1].iterations
        loops = levels[depth].place.loops
        while count > 1 and indices[count - 1] + 1 == _length(loops[count - 1]):
            count -= 1
        self._begin_visit(depth, levels, (*indices[: count - 1], indices[count - 1] + 1))

    def _begin_visit(self, depth: int, levels: Sequence[Level], indices: tuple[int, ...]) -> None:
        place = levels[depth].place
        indices += (0,) * (len(place.loops) - len(indices))
        self._open[depth].visits.append(Visit(place, indices))
        self._descend(depth + 1, levels)

    def _descend(self, depth: int, levels: Sequence[Level]) -> None:
        del self._open[depth:]
        for level in levels[depth:]:
            activation = Activation(level, [Visit(level.place, (0,) * len(level.place.loops))])
            visit = self._visit(len(self._open))
            visit.parts.append(activation)
            if visit.place and "vjp" in level.transforms:
                self._differentiated[visit.place] = visit
            self._open.append(activation)


def _for_the_next(steps: list[Step]) -> list[Step]:
    """What follows a transform's equation without reading its results prepares the next call."""
    ended = [position for position, step in enumerate(steps) if step.entries]
    made, early = set[Any](), []
    for step in steps[ended[-1] :] if ended else ():
        if step.entries or made.intersection(step.inputs):
            made.update(step.outputs)
        else:
            early.append(step)
    return early


def _is_whole_call(level: Level, *, calls_jax: bool) -> bool:
    """Whether a step at the same place is another call's, as in `for f in (layer, relu)`."""
    return level.is_direct or (calls_jax and not (level.transforms or level.is_mapped))


def _shared_loops(place: Place, other: Place) -> list[Loop]:
    return [a for a, b in zip(place.loops, other.loops, strict=False) if a is b]


def _has_returned(last: Place, place: Place) -> bool:
    return last.returns is not None and place.returns is not last.returns


def _drains(call: Place, item: Place) -> bool:
    """Whether `call` is such as `sum(...)`, whose steps alternate with its generator's."""
    arguments = getattr(call.node, "args", ())
    return isinstance(call.node, ast.Call) and any(x.node in arguments for x in item.loops)


def _length(loop: Loop) -> Any:
    """The number of iterations, if the source tells it."""
    source = loop.header and loop.header.iter
    if isinstance(source, (ast.Tuple, ast.List)):
        return len(source.elts)
    match source:
        case ast.Call(ast.Name("range"), [ast.Constant(count)]):
            return count
    return None
