"""Evaluate a plan under `jit`, with each op in a numbered name scope, and count its trips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.analysis.profile.plans import Block, Op, Plan
from inspector.rules import jax_internals

SCOPE = "inspector_op_"
FILLER = "inspector_filler"
"""The scope of what makes up for the steps that were cut from a scan."""

Counts = dict[int, Any]
"""How often a block has run, by its number."""


class Marked:
    """A function from a plan's arguments to its results, and the counts that values decide.

    No `scan` takes more than `most_steps`, and no `while` more than `most_rounds`. Results are
    wrong if that cuts a loop short, but have their shapes.
    """

    def __init__(self, plan: Plan, most_steps: int | None, most_rounds: int | None) -> None:
        self._plan, self._most_steps, self._most_rounds = plan, most_steps, most_rounds

    def __call__(self, *arguments: Any) -> tuple[list[Any], Counts]:
        counts = dict.fromkeys(self._counted(self._plan.top.walk()), np.uint32(0))
        return self._block(self._plan.top, arguments, counts)

    def _counted(self, ops: Any) -> list[int]:
        kinds = ("while", "cond", "scan") if self._most_steps else ("while", "cond")
        return [
            block.number
            for op in ops
            if op.kind in kinds
            for block in (op.blocks[1:] if op.kind == "while" else op.blocks)
        ]

    def _block(
        self, block: Block, given: Sequence[Any], counts: Counts
    ) -> tuple[list[Any], Counts]:
        plan, counts = self._plan, dict(counts)
        values = dict(zip(block.parameters, given, strict=True))
        if block.number in counts:
            counts[block.number] += np.uint32(1)
        for op in block.ops:
            with jax_internals.name_scope(f"{SCOPE}{op.number}"):
                if op.blocks:
                    inside = [op, *(inner for own in op.blocks for inner in own.walk())]
                    own = {number: counts[number] for number in self._counted(inside)}
                    results, own = getattr(self, f"_{op.kind}")(op, values, own)
                    counts.update(own)
                else:
                    operands = [plan.read(slot, values) for slot in op.inputs]
                    results = jax_internals.bind_equation(op.equation, operands)
            values.update(zip(op.outputs, results, strict=True))
        return [plan.read(slot, values) for slot in block.results], counts

    def _operands(self, block: Block, values: dict[int, Any]) -> list[Any]:
        return [self._plan.read(slot, values) for slot in block.operands]

    def _checkpoint(self, op: Op, values: dict[int, Any], counts: Counts) -> Any:
        operands = self._operands(op.blocks[0], values)
        return self._block(op.blocks[0], jax.lax.optimization_barrier(operands), counts)  # type: ignore[no-untyped-call]

    def _cond(self, op: Op, values: dict[int, Any], counts: Counts) -> Any:
        def branch(block: Block) -> Any:
            return lambda: self._block(block, self._operands(block, values), counts)

        return jax.lax.switch(self._plan.read(op.inputs[0], values), list(map(branch, op.blocks)))

    def _while(self, op: Op, values: dict[int, Any], counts: Counts) -> Any:
        test, body = op.blocks
        carried = len(op.outputs)
        test_fixed, body_fixed = (self._operands(block, values)[:-carried] for block in op.blocks)

        def wanted(carry: list[Any], counts: Counts) -> Any:
            return self._block(test, [*test_fixed, *carry], counts)[0][0]

        def goes_on(state: tuple[list[Any], Counts]) -> Any:
            going = jnp.any(wanted(*state))
            if self._most_rounds is None:
                return going
            return going & (state[1][body.number] - counts[body.number] < self._most_rounds)

        def step(state: tuple[list[Any], Counts]) -> tuple[list[Any], Counts]:
            carry, counts = self._block(body, [*body_fixed, *state[0]], state[1])
            if self._plan.types[test.results[0]].shape:
                # Under `vmap`, the examples that are done keep their values.
                mask = wanted(*state)
                carry = [_where(mask, new, old) for new, old in zip(carry, state[0], strict=True)]
            return carry, counts

        return jax.lax.while_loop(goes_on, step, (self._operands(body, values)[-carried:], counts))

    def _scan(self, op: Op, values: dict[int, Any], counts: Counts) -> Any:
        plan, (body,) = self._plan, op.blocks
        operands, options = self._operands(body, values), jax_internals.scan_options(op.equation)
        scanned = len(operands) - sum(map(plan.is_stacked, body.operands, body.parameters))
        carried = len(op.outputs) - sum(map(plan.is_stacked, op.outputs, body.results))
        fixed, xs = operands[: scanned - carried], operands[scanned:]
        length = options["length"]
        options["length"] = steps = min(length, self._most_steps or length)

        def step(state: tuple[list[Any], Counts], x: list[Any]) -> Any:
            results, counts = self._block(body, [*fixed, *state[0], *x], state[1])
            return (results[:carried], counts), results[carried:]

        with jax_internals.name_scope(FILLER):
            xs = [x[:steps] for x in xs] if steps < length else xs
        state = operands[scanned - carried : scanned], counts
        (carry, counts), ys = jax.lax.scan(step, state, xs, **options)
        with jax_internals.name_scope(FILLER):
            if steps < length:
                ys = [y[jnp.arange(length) % steps] for y in ys]
                ys = jax.lax.optimization_barrier(ys)  # type: ignore[no-untyped-call]
        return [*carry, *ys], counts


def _where(mask: Any, new: Any, old: Any) -> Any:
    spread = jax.lax.broadcast_in_dim(mask, jnp.shape(old), range(mask.ndim))
    return jax.lax.select(spread, new, old)
