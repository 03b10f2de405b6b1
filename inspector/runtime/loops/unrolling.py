"""How much a loop would cost to compile unrolled, and unrolling it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from inspector.runtime.loops import merging
from inspector.runtime.loops.blocks import Facts, Loop
from inspector.runtime.loops.writer import UnfoldableError
from inspector.runtime.planning.tables import Repeat, Row, Step

LONGEST_PART = 1500
"""In NumPy statements. XLA's compile time grows faster than the program."""
_JAX_WEIGHT = 0.15
"""A JAX model is one program for longer, as it would be under `jax.jit`."""
_LOOP_WEIGHT = 20


def is_short(repeat: Repeat) -> bool:
    return repeat.is_uniform and repeat.counts[0] < merging.FEWEST_ITERATIONS


def inlined(steps: Sequence[Step], unrolls: Callable[[Repeat], bool]) -> Iterator[Step]:
    """With the short loops unrolled, and those that `unrolls` picks."""
    for step in steps:
        if isinstance(step, Row):
            yield step
        elif is_short(step) or unrolls(step):
            yield from inlined(step.unrolled(), unrolls)
        else:
            yield Repeat(step.loop, list(inlined(step.body, unrolls)), step.counts)


def weight_of(steps: Sequence[Step]) -> float:
    return sum(
        _LOOP_WEIGHT * (not is_short(step)) + weight_of(step.body)
        if isinstance(step, Repeat)
        else (_JAX_WEIGHT if step.node.settings.jax else 1)
        for step in steps
    )


def unrolled_weight(repeat: Repeat) -> float:
    return int(repeat.counts.max()) * weight_of(repeat.body)


def can_unroll(repeat: Repeat) -> bool:
    return repeat.is_uniform and unrolled_weight(repeat) <= LONGEST_PART


def fold(
    facts: Facts, repeat: Repeat, may_unroll: Callable[[Repeat], bool], unfolded: Iterable[int] = ()
) -> Loop:
    """Inner loops that stand in the way are unrolled. `unfolded` has the ids of known ones."""
    unrolled = set(unfolded)
    while True:
        body = list(inlined(repeat.body, lambda r: r.loop.id in unrolled and may_unroll(r)))
        repeat = Repeat(repeat.loop, body, repeat.counts)
        try:
            return Loop(facts, repeat)
        except UnfoldableError as error:
            inner = error.loop or repeat
            if inner is repeat or inner.loop.id in unrolled or not may_unroll(inner):
                raise
            unrolled.add(inner.loop.id)
