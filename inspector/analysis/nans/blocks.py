"""Runs of primitives that are compiled together, and tell whether anything in them is not finite.

A sum or a product of a NaN or an infinity is not finite either, so only the last array of such a
chain is looked at.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from inspector.analysis.nans.elements import is_inexact
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.walker import where_rows
from inspector.rules import jax_internals
from inspector.rules.jax_interpreters import scan_carry
from inspector.rules.mixed.casting import words
from inspector.runtime.running.compiled import EXACT_OPTIONS, NUMPY_OPTIONS

_FEWEST_STEPS, _MOST_STEPS = 60, 240
_MOST_TRIPS_APART = 128
_PASSING_ON = words("""
    add add_any sub mul neg abs square sqrt log dot_general reduce_sum cumsum reshape transpose
    squeeze broadcast_in_dim concatenate copy stop_gradient convert_element_type
""")


class Block:
    def __init__(self, body: Body, steps: Sequence[Step]) -> None:
        self.steps = steps
        made = {slot for step in steps for slot in step.writes}
        self.frees = {slot for step in steps for slot in step.frees}
        read = dict.fromkeys(slot for step in steps for slot in step.reads if slot not in made)
        self._literals = {s: body.constants[s] for s in read if _is_literal(body, s)}
        self.reads = [slot for slot in read if slot not in self._literals]
        self.writes = sorted(made - self.frees)
        self._watch = _Watch(body, steps, self.writes)
        self.watched = self._watch.all_steps
        """The step behind each flag."""
        self.places: list[Hashable] = [(s.statement.span, s.is_backward) for s in self.watched]
        self.flag_of = {s: self._watch.covers[s] for s in self.writes if s in self._watch.covers}
        """For each result that may not be finite, a flag that is set if it is not."""
        self.has_backward = any(step.is_backward for step in steps)
        self.run = jax.jit(self._compute, compiler_options=NUMPY_OPTIONS | EXACT_OPTIONS)

    def _compute(self, *operands: Any) -> tuple[list[Any], Any]:
        values = self._literals | dict(zip(self.reads, operands, strict=True))
        flags = self._watch.stage(values)
        return [values[slot] for slot in self.writes], flags


def cut(body: Body) -> list[Block | Step]:
    """A short scan over a large body, such as a stack of layers, is left to be run step by step."""
    pieces: list[Block | Step] = []
    start = 0
    for position, step in enumerate([*body.steps, None]):
        if step is None or _is_run_apart(step):
            pieces += (Block(body, steps) for steps in _split(body.steps[start:position]))
            pieces += [] if step is None else [step]
            start = position + 1
    return pieces


def _is_run_apart(step: Step) -> bool:
    if not step.bodies or step.name != "scan":
        return False
    is_large = sum(1 for _ in step.bodies[0].all_steps()) >= _FEWEST_STEPS
    return is_large and step.equation.params["length"] <= _MOST_TRIPS_APART


def _split(steps: Sequence[Step]) -> Iterator[Sequence[Step]]:
    """Between layers or iterations, where few arrays are alive and none holds a mask."""
    start = 0
    while len(steps) - start > _MOST_STEPS:
        ends = range(start + _MOST_STEPS, start + _FEWEST_STEPS, -1)
        end = min(ends, key=lambda end: _shared_depth(steps[end - 1], steps[end]))
        yield steps[start:end]
        start = end
    if steps[start:]:
        yield steps[start:]


def _shared_depth(before: Step, after: Step) -> int:
    pairs = zip(before.statement._chain(), after.statement._chain(), strict=False)
    return sum(2 * (one == other) or one.indices == other.indices for one, other in pairs)


def _is_literal(body: Body, slot: int) -> bool:
    return slot in body.constants and not body.types[slot].shape


class _Watch:
    """Stages steps, with a flag for each array whose NaNs and infinities could vanish unseen."""

    def __init__(self, body: Body, steps: Sequence[Step], results: Sequence[int]) -> None:
        self._steps = steps
        wanted = {s for step in steps for claim in step.claims for s in claim.slots}.union(results)
        watched: dict[int, Step] = {}
        covers: dict[int, int] = {}
        for step in reversed(steps):
            arrays = [s for s in step.writes if is_inexact(body.types[s]) and body.types[s].size]
            for slot in arrays:
                if slot in wanted and slot not in covers:
                    covers[slot], watched[slot] = slot, step
            if step.name in _PASSING_ON and arrays and arrays[0] in covers:
                covers |= {slot: covers[arrays[0]] for slot in step.reads if slot not in covers}
        self._slots = list(reversed(watched))
        positions = {slot: position for position, slot in enumerate(self._slots)}
        self.covers = {slot: positions[cover] for slot, cover in covers.items()}
        self._inner = {b: _Watch(b, b.steps, b.results) for step in steps for b in step.bodies}
        self.all_steps: list[Step] = [watched[slot] for slot in self._slots]
        self.all_steps += (step for inner in self._inner.values() for step in inner.all_steps)

    def stage(self, values: dict[int, Any]) -> Any:
        inside = []
        for step in self._steps:
            operands = [values[slot] for slot in step.reads]
            if step.bodies:
                flow = {"scan": self._scan, "while": self._while, "cond": self._cond}[step.name]
                results, flags = flow(step, operands)
                inside += flags
            else:
                results = jax_internals.bind_equation(step.equation, operands)
            values.update(zip(step.writes, results, strict=True))
        own = [is_spoiled(values[slot])[None] for slot in self._slots]
        return jnp.concatenate([jnp.zeros(0, bool), *own, *inside])

    def _call(self, body: Body, *arguments: Any) -> tuple[list[Any], Any]:
        values = body.constants | dict(zip(body.parameters, arguments, strict=True))
        flags = self._inner[body].stage(values)
        return [jnp.asarray(values[s], body.types[s].dtype) for s in body.results], flags

    def _clear(self, body: Body) -> Any:
        return jnp.zeros(len(self._inner[body].all_steps), bool)

    def _scan(self, step: Step, operands: list[Any]) -> tuple[list[Any], list[Any]]:
        options, (body,) = step.equation.params, step.bodies
        first, count = scan_carry(options).start, len(scan_carry(options))

        def advance(state: Any, rows: Any) -> Any:
            results, flags = self._call(body, *operands[:first], *state[0], *rows)
            return (results[:count], state[1] | flags), results[count:]

        start = operands[first : first + count], self._clear(body)
        scanned, length = operands[first + count :], options["length"]
        (carry, flags), stacks = jax.lax.scan(advance, start, scanned, length, options["reverse"])
        return [*carry, *stacks], [flags]

    def _while(self, step: Step, operands: list[Any]) -> tuple[list[Any], list[Any]]:
        tested, read = (step.equation.params[key] for key in ("cond_nconsts", "body_nconsts"))
        test, body = step.bodies

        def with_test(carry: Any, seen: Any, flags: Any) -> Any:
            (holds,), found = self._call(test, *operands[:tested], *carry)
            return holds, carry, seen | found, flags

        def advance(state: Any) -> Any:
            holds, carry, seen, flags = state
            after, found = self._call(body, *operands[tested:][:read], *carry)
            if holds.shape:
                after = [where_rows(holds, *pair) for pair in zip(after, carry, strict=True)]
            return with_test(after, seen, flags | found)

        start = with_test(operands[tested + read :], self._clear(test), self._clear(body))
        _, carry, *flags = jax.lax.while_loop(lambda state: state[0].any(), advance, start)
        return carry, flags

    def _cond(self, step: Step, operands: list[Any]) -> tuple[list[Any], list[Any]]:
        def branch(taken: Body) -> Any:
            results, flags = self._call(taken, *operands[1:])
            return results, [flags if body is taken else self._clear(body) for body in step.bodies]

        branches = [functools.partial(branch, body) for body in step.bodies]
        results, flags = jax.lax.switch(operands[0], branches)
        return results, flags


def is_spoiled(array: Any) -> Any:
    return ~jnp.isfinite(array).all()
