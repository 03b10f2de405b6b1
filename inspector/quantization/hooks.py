"""Evaluate a statement's jaxpr with some of its products handed to a hook."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inspector.analysis.partitioning.owners import INSERTED
from inspector.analysis.stepping.walker import where_rows
from inspector.quantization.products import Product
from inspector.quantization.rounding import Rounding, straight_through
from inspector.quantization.sites import Placement
from inspector.quantization.sources import Address
from inspector.rules import jax_internals, jax_interpreters

_Counters = tuple[tuple[Any, int], ...]
"""For each scan around an equation, the iteration and the length."""


class Call(NamedTuple):
    """One execution of a product."""

    product: Product
    placement: Placement
    round: Any
    """Which of the placement's sites this is; traced, if there are several."""
    operands: Sequence[Any]
    multiply: Callable[..., Any]

    @property
    def site_number(self) -> Any:
        return self.placement.sites[0].number + self.round

    def rounded(self) -> list[Any]:
        with jax_internals.name_scope(INSERTED):
            return [self.apply(at, Rounding.__call__, lambda x: x) for at in range(2)]

    def apply(
        self, at: int, action: Callable[[Rounding, Any], Any], otherwise: Callable[[Any], Any]
    ) -> Any:
        """`action` on an operand and on its rounding at this site, if it has one."""
        side, forward = self.product.sides[at], self.product.forward or self.product
        found = [dict(site.roundings(forward)).get(side) for site in self.placement.sites]  # type: ignore[arg-type]
        kinds: list[Hashable] = [rounding and rounding.scheme.likeness for rounding in found]
        branches = {
            kind: functools.partial(action, rounding) if rounding else otherwise
            for kind, rounding in zip(kinds, found, strict=True)
        }
        if len(branches) == 1:
            return branches[kinds[0]](self.operands[at])
        table = np.array([list(branches).index(kind) for kind in kinds], np.int32)
        index = jnp.asarray(table)[self.round]
        return jax.lax.switch(index, list(branches.values()), self.operands[at])


Hook = Callable[[Call], Any]


def quantized(call: Call) -> Any:
    return call.multiply(*call.rounded())


class Hooked:
    """Equations that hold no such product are bound as they are."""

    def __init__(self, placed: Mapping[Product, Placement], hook: Hook) -> None:
        self._placed, self._hook = placed, hook
        self._products = {product.address: product for product in placed}
        self._around = {address[:n] for address in self._products for n in range(len(address))}
        self._closed = next(iter(placed)).closed

    def __call__(self, *operands: Any) -> list[Any]:
        return self._jaxpr(self._closed, (), (), *map(jnp.asarray, operands))

    def _jaxpr(self, closed: Any, at: Address, counters: _Counters, *given: Any) -> list[Any]:
        positions = itertools.count()

        def apply(equation: Any, operands: list[Any]) -> Sequence[Any]:
            with jax_internals.source_of(equation):
                return self._equation(equation, (*at, next(positions)), counters, operands)

        return list(map(jnp.asarray, jax_interpreters.interpret(closed, given, apply)))

    def _equation(
        self, equation: Any, at: Address, counters: _Counters, operands: list[Any]
    ) -> Sequence[Any]:
        if at in self._products:
            return [self._product(equation, self._products[at], counters, operands)]
        if at not in self._around:
            return jax_internals.bind_equation(equation, operands)
        name, parts = equation.primitive.name, jax_interpreters.parts_of(equation)
        if name == "scan":
            return self._scan(equation, at, counters, operands)
        run = [functools.partial(self._jaxpr, p, (*at, n), counters) for n, p in enumerate(parts)]
        if name == "cond":
            return list(jax.lax.switch(operands[0], run, *operands[1:]))
        if name == "while":
            return _while(equation, run, operands)
        if name in jax_interpreters.CUSTOM_CALLS:
            # The values are the hooked function's, and the derivative is the custom rule's.
            hooked = jax.lax.stop_gradient(run[0](*operands))
            return list(
                map(_with_derivative, hooked, jax_internals.bind_equation(equation, operands))
            )
        if name == "remat2":
            options = {key: equation.params[key] for key in ("prevent_cse", "policy")}
            return list(jax.checkpoint(run[0], **options)(*operands))
        return run[0](*operands)

    def _product(
        self, equation: Any, product: Product, counters: _Counters, operands: list[Any]
    ) -> Any:
        placement, index = self._placed[product], 0
        for depth in placement.depths:
            index = index * counters[depth][1] + counters[depth][0]

        def multiply(*given: Any) -> Any:
            return jax_internals.bind_equation(equation, list(given))[0]

        return self._hook(Call(product, placement, index, [*map(jnp.asarray, operands)], multiply))

    def _scan(
        self, equation: Any, at: Address, counters: _Counters, operands: list[Any]
    ) -> list[Any]:
        options, carried = (
            jax_internals.scan_options(equation),
            jax_interpreters.scan_carry(equation.params),
        )
        fixed, length = operands[: carried.start], options["length"]

        def step(carry: list[Any], rows: tuple[Any, list[Any]]) -> tuple[list[Any], list[Any]]:
            inner = (*counters, (rows[0], length))
            results = self._jaxpr(
                jax_interpreters.parts_of(equation)[0], (*at, 0), inner, *fixed, *carry, *rows[1]
            )
            return results[: len(carried)], results[len(carried) :]

        rows = jnp.arange(length, dtype=np.int32), operands[carried.stop :]
        carry, stacked = jax.lax.scan(step, operands[carried.start : carried.stop], rows, **options)
        return [*carry, *stacked]


def _while(equation: Any, run: Sequence[Callable[..., Any]], operands: list[Any]) -> list[Any]:
    start = len(operands) - len(equation.outvars)

    def part(index: int, carry: list[Any]) -> Any:
        return run[index](
            *jax_interpreters.operands_of_part(equation, index, operands[:start] + carry)
        )

    def step(carry: list[Any]) -> list[Any]:
        # Under `vmap` each row stops for itself.
        (holds,), after = part(0, carry), part(1, carry)
        return (
            [where_rows(holds, *pair) for pair in zip(after, carry, strict=True)]
            if holds.shape
            else after
        )

    return list(jax.lax.while_loop(lambda carry: part(0, carry)[0].any(), step, operands[start:]))


def _with_derivative(value: Any, original: Any) -> Any:
    return straight_through(original, value) if jnp.issubdtype(value.dtype, jnp.inexact) else value
