"""Tell the evaluations of one expression apart, where no other statement lies between them."""

from __future__ import annotations

import itertools
from typing import Any

from inspector.capture.recovery.steps import Step
from inspector.rules import jax_internals


def split_calls(steps: list[Step]) -> list[list[Step]]:
    """Cut the steps of one expression into its evaluations. Only the first may be unlike."""
    units: list[list[Step]] = []
    for step in steps:
        traceback = jax_internals.traceback_of(step.equation)
        is_same = units and traceback is jax_internals.traceback_of(units[-1][0].equation)
        if is_same and not any(step.equation is other.equation for other in units[-1]):
            units[-1].append(step)
        else:
            units.append([step])
    keys = [_key(unit) for unit in units]
    period, covered = len(keys), 0
    for size in range(1, len(keys) // 2 + 1):
        start = len(keys) - size
        while start >= size and keys[start - size : start] == keys[-size:]:
            start -= size
        if len(keys) - start > max(covered, size):
            period, covered = size, len(keys) - start
        if covered > len(keys) - period:
            break
    if not covered:
        return [steps]
    cuts = sorted({0, *range(len(keys) - covered, len(keys), period), len(keys)})
    return [[s for unit in units[a:b] for s in unit] for a, b in itertools.pairwise(cuts)]


def _key(unit: list[Step]) -> Any:
    library = unit[0].stack.library
    if not any(jax_internals.maps_over_a_tree(code) for code, _ in library):
        return library
    return library, [value.aval for step in unit for value in step.outputs]
