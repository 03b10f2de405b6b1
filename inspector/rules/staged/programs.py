"""A call of a JAX transform, kept as a jaxpr so that a replay never calls the user's code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend import core

from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.nodes import Node
from inspector.ir.saved import Summary
from inspector.rules.custom import scopes, table
from inspector.rules.jax_internals import bind_equation, is_jit_equation, name_stack, source_of
from inspector.rules.jax_interpreters import CUSTOM_CALLS, interpret
from inspector.rules.mixed import casting, precision
from inspector.rules.staged import derivatives
from inspector.rules.staged.jaxprs import same_bytes, same_jaxpr


class Program:
    """A jaxpr whose operands are its arguments and then the constants that `lift` picks.

    A constant is an array that a function closed over. Lifting it lets a replay change it.
    """

    summary: Summary | None = None
    """One that was loaded from a file has this in place of its jaxpr."""

    def __init__(self, closed: Any, lift: Callable[[Any], bool]) -> None:
        self._closed, self._generation = closed, table.generation()
        self.buried = {id(constant) for constant in _buried_constants(closed.jaxpr)}
        reachable = {id(c): c for c in _open_constants(closed) if id(c) not in self.buried}
        self.lifted = [constant for constant in reachable.values() if lift(constant)]
        self._lifted_ids = [id(constant) for constant in self.lifted]
        self._types = [*closed.in_avals, *map(jax.typeof, self.lifted)]

    @classmethod
    def saved(cls, summary: Summary, lifted: int) -> Program:
        """It can be compared, and not called."""
        program = cls.__new__(cls)
        program.summary, program._lifted_ids = summary, list(range(lifted))
        return program

    @property
    def has_effects(self) -> bool:
        """Whether it has effects that cannot be left out."""
        return _has_buried_effects(self._closed.jaxpr)

    def is_like(self, other: Program) -> bool:
        """Whether either can stand for the other, as in two iterations of a loop."""

        def same_constant(a: Any, b: Any) -> bool:
            place = self._place_of(a)
            return place == other._place_of(b) and (place is not None or same_bytes(a, b))

        pairs = zip(_open_constants(self._closed), _open_constants(other._closed), strict=False)
        return (
            self._types == other._types
            and same_jaxpr(self._closed, other._closed, same_constant)
            and all(same_constant(a, b) for a, b in pairs)
        )

    def _place_of(self, constant: Any) -> int | None:
        ids = self._lifted_ids
        return ids.index(id(constant)) if id(constant) in ids else None

    @functools.cached_property
    def flows(self) -> list[int]:
        """For each result, the operands that its gradient flows to, as bits."""
        bits = [1 << position for position in range(len(self._types))]
        count = len(bits) - len(self._lifted_ids)
        constants = dict(zip(self._lifted_ids, bits[count:], strict=True))
        return derivatives.JaxprFlows(constants).of_jaxpr(self._closed, bits[:count])

    @functools.cached_property
    def _is_typed(self) -> bool:
        """Whether it is a derivative or has a custom one. Either fixes its dtypes ahead."""
        equations = self._closed.jaxpr.eqns
        return all(equation.primitive.name in CUSTOM_CALLS for equation in equations) or any(
            {"jvp", "transpose"}.intersection(name_stack(equation)[1]) for equation in equations
        )

    @functools.cached_property
    def _ops(self) -> set[str]:
        return set(scopes.labels_in(self._closed.jaxpr))

    def __call__(self, *operands: Any) -> list[Any]:
        """Under autocast, floating operands may have other dtypes than the recorded ones."""
        if table.generation() != self._generation:
            table.check_current(self._ops)
        evaluate = precision.jaxpr_evaluator(lambda: self._is_typed)
        if evaluate is None:
            return self._call(*operands)
        arrays = [jax.numpy.asarray(operand) for operand in operands]
        types = [
            jax.typeof(x).update(dtype=aval.dtype) if casting.is_real(x.dtype) else jax.typeof(x)
            for x, aval in zip(arrays, self._types, strict=True)
        ]
        closed = jax.make_jaxpr(lambda *given: self._call(*given))(*types)  # noqa: PLW0108
        return [jax.numpy.asarray(result) for result in evaluate(closed, arrays)]

    def _call(self, *operands: Any) -> list[Any]:
        count = len(operands) - len(self._lifted_ids)
        constants = dict(zip(self._lifted_ids, operands[count:], strict=True))
        return _evaluate(self._closed, [jax.numpy.asarray(x) for x in operands[:count]], constants)


def program_of(node: Node) -> Program | None:
    first = node.operands[0] if node.operands else None
    return first if isinstance(first, Program) else None


def call_program(program: Program, *operands: Any) -> list[Any]:
    return program(*operands)


def meta_of(aval: Any, shape: tuple[int, ...] | None = None) -> MetaInfo:
    """Of a variable in a jaxpr, or of one like it with another shape."""
    if not hasattr(aval, "dtype"):
        return MetaInfo((), type(aval).__name__, stop_gradient=True, holder="python")
    return _meta(aval.shape if shape is None else shape, aval.dtype, aval.weak_type)


@functools.lru_cache(maxsize=4096)
def _meta(shape: tuple[int, ...], dtype: Any, weak_type: bool) -> MetaInfo:
    is_constant = not MetaInfo(shape, dtype).is_floating
    return MetaInfo(shape, dtype, stop_gradient=is_constant, weak_type=weak_type)


def _open_constants(closed: Any) -> Iterator[Any]:
    yield from closed.consts
    for equation in closed.jaxpr.eqns:
        if is_jit_equation(equation):
            yield from _open_constants(equation.params["jaxpr"])


def _buried_constants(jaxpr: Any, *, buried: bool = False) -> Iterator[Any]:
    """The constants that `_evaluate` cannot replace: literals, and those under control flow."""
    for equation in jaxpr.eqns:
        yield from (
            v.val for v in equation.invars if isinstance(v, core.Literal) and is_array(v.val)
        )
        inside = buried or not is_jit_equation(equation)
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    yield from getattr(inner, "consts", ()) if inside else ()
                    yield from _buried_constants(inner, buried=inside)


def _has_buried_effects(jaxpr: Any) -> bool:
    return any(
        _has_buried_effects(equation.params["jaxpr"].jaxpr)
        if is_jit_equation(equation)
        else bool(equation.outvars)
        for equation in jaxpr.eqns
        if equation.effects
    )


def _evaluate(closed: Any, arguments: Sequence[Any], constants: dict[int, Any]) -> list[Any]:
    """Like `eval_jaxpr`, but it replaces constants, also under `jit`, and skips prints."""

    def apply(equation: Any, operands: list[Any]) -> list[Any]:
        if equation.effects and not equation.outvars:
            return []
        # A backward pass finds its forward statements by the equations' sources.
        with source_of(equation):
            if is_jit_equation(equation):
                return _evaluate(equation.params["jaxpr"], operands, constants)
            return bind_equation(equation, operands)

    results = interpret(closed, arguments, apply, constant=lambda c: constants.get(id(c), c))
    return list(map(jax.numpy.asarray, results))
