"""Through which operands of an operation a gradient flows, for each of its results.

A *flow* is a set of operands, as the bits of an integer.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend import core

from inspector.ir.nodes import Operation
from inspector.rules import jax_interpreters as interpreters

EVERY = -1
_FIRST = 1


def _each(flow: int, words: str) -> dict[str, int]:
    return dict.fromkeys(words.split(), flow)


# By the last part of a name, in NumPy and in JAX. All else passes gradients to every operand.
_FLOWS = {
    **_each(0, "stop_gradient round around rint floor ceil trunc fix sign one_hot"),
    **_each(0, "floordiv ifloordiv floor_divide zeros_like ones_like empty_like"),
    **_each(0, "bitcast_convert_type"),
    **_each(_FIRST, "copysign"),
    **_each(~_FIRST, "full_like where heaviside"),
}
_FLOWS_BY_RESULT = {"divmod": (0, EVERY), "modf": (EVERY, 0)}
# Each result is one operand, moved or rearranged.
_PAIRED = frozenset(
    {"broadcast_arrays", "meshgrid", "atleast_1d", "atleast_2d", "atleast_3d", "device_put"}
    | {"optimization_barrier", "sort", "sort_key_val"}
)
_FLAT_PRIMITIVES = frozenset(
    {"stop_gradient", "round", "floor", "ceil", "sign", "bitcast_convert_type"}
    | {"pure_callback", "io_callback"}
)


def of_operation(operation: Operation, arrays: Sequence[int], count: int) -> Sequence[int]:
    """The flows of its `count` results. `arrays` are the positions of its array operands."""
    name = operation.last_name
    if name in _PAIRED and len(arrays) == count:
        return [1 << position for position in arrays]
    flows = _FLOWS_BY_RESULT.get(name, ())
    return flows if len(flows) == count else [_FLOWS.get(name, EVERY)] * count


@functools.lru_cache(maxsize=1024)
def reaches_all(operation_name: str) -> bool:
    name = operation_name.rpartition(".")[2]
    return name not in _FLOWS and name not in _PAIRED


def union(flows: Iterable[int]) -> int:
    return functools.reduce(operator.or_, flows, 0)


def compose(flow: int, operands: Sequence[int]) -> int:
    """What `flow` leads to, if each operand leads to its entry in `operands`."""
    flow &= (1 << len(operands)) - 1
    found = 0
    while flow:
        lowest = flow & -flow
        found |= operands[lowest.bit_length() - 1]
        flow ^= lowest
    return found


@functools.lru_cache(maxsize=64)
def _has_gradient(dtype: Any) -> bool:
    return dtype is not None and bool(jnp.issubdtype(dtype, np.inexact))


def has_gradient(atom: Any) -> bool:
    return _has_gradient(getattr(atom.aval, "dtype", None))


class JaxprFlows:
    """`constants` has the flow of some closed-over arrays, by their ids."""

    def __init__(self, constants: Mapping[int, int] | None = None) -> None:
        self._constants = constants or {}

    def of_jaxpr(self, closed: Any, operands: Sequence[int]) -> list[int]:
        jaxpr, constants = interpreters.opened(closed)
        pairs = zip(jaxpr.constvars, constants, strict=False)
        flows = {variable: self._constants.get(id(value), 0) for variable, value in pairs}
        flows.update(zip(jaxpr.invars, operands, strict=True))
        self.follow(jaxpr.eqns, flows)
        return [0 if type(v) is core.Literal else flows.get(v, 0) for v in jaxpr.outvars]

    def follow(self, equations: Iterable[Any], flows: dict[Any, int]) -> None:
        """Add the flow of each floating variable that the equations define."""
        for equation in equations:
            operands = [0 if type(v) is core.Literal else flows.get(v, 0) for v in equation.invars]
            results = self._of_equation(equation, operands)
            pairs = zip(equation.outvars, results, strict=False)
            flows.update([(v, flow) for v, flow in pairs if flow and has_gradient(v)])
            if equation.effects:
                # It may have written any operand to a reference among them.
                references = (v for v in equation.invars if hasattr(v.aval, "inner_aval"))
                flows.update(dict.fromkeys(references, union(operands)))

    def _of_equation(self, equation: Any, operands: list[int]) -> Sequence[int]:
        name, parameters = equation.primitive.name, equation.params
        if name in _FLAT_PRIMITIVES:
            return ()
        if name in interpreters.CALLS or name == "shard_map":
            return self.of_jaxpr(parameters[interpreters.jaxpr_key(parameters)], operands)
        if name == "cond":
            branches = (self.of_jaxpr(branch, operands[1:]) for branch in parameters["branches"])
            return [union(flows) for flows in zip(*branches, strict=True)]
        if name == "scan":
            return self._of_loop(parameters["jaxpr"], operands, interpreters.scan_carry(parameters))
        if name == "while":
            operands = operands[parameters["cond_nconsts"] :]
            carry = range(parameters["body_nconsts"], len(operands))
            results = self._of_loop(parameters["body_jaxpr"], operands, carry)
            # It may not run at all.
            return [*map(operator.or_, results, operands[carry.start :])]
        if name in _PAIRED:
            return operands
        # A custom derivative may also lead where its function's own would not.
        return [union(operands)] * len(equation.outvars)

    def _of_loop(self, body: Any, operands: list[int], carry: range) -> list[int]:
        operands = list(operands)
        while True:
            results, before = self.of_jaxpr(body, operands), operands[carry.start : carry.stop]
            after = [*map(operator.or_, before, results)]
            if after == before:
                return results
            operands[carry.start : carry.stop] = after
