"""Which product an equation of a traced derivative belongs to.

By the straight-through rule, a product's derivative multiplies by the other operand as it was
rounded. So that operand gets the forward site's rounding again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.quantization.products import Product
from inspector.quantization.sources import Address, Source
from inspector.rules import jax_internals


class Links:
    """For one statement's jaxpr, in the order of its equations."""

    def __init__(self) -> None:
        self._forward: dict[Product, Any] = {}
        """Recomputed ones too, each with its equation."""

    def add(self, product: Product, equation: Any) -> None:
        self._forward[product] = equation

    def is_tangent(self, equation: Any, sources: Sequence[Source], address: Address) -> bool:
        """Forward mode puts a product's derivative right behind it, with one operand the same."""
        if not self._forward or "jvp" not in jax_internals.name_stack(equation)[1]:
            return False
        last, its_equation = next(reversed(self._forward.items()))
        pairs = zip(last.operands, sources, strict=True)
        shared = sum(ours.source.identity == theirs.identity for ours, theirs in pairs)
        is_same_call = last.address[:-1] == address[:-1] and _call(its_equation) == _call(equation)
        return shared == 1 and is_same_call

    def could_belong(self, product: Product) -> list[Product]:
        """The forward products on its line, those of its own statement first."""
        wanted = product.statement.forward or product.statement
        found = [
            forward
            for forward in reversed(self._forward)
            if wanted._node.body or (forward.forward or forward).statement.span == wanted.span
        ]
        return sorted(found, key=lambda forward: (forward.forward or forward).statement != wanted)

    def link(self, product: Product, equation: Any, *, is_recomputed: bool) -> bool:
        if is_recomputed:
            return self._link_again(product, equation)
        for forward in self.could_belong(product):
            theirs = [operand.source.identity for operand in forward.operands]
            for side, operand in enumerate(product.operands):
                if operand.source.identity in theirs:
                    own = theirs.index(operand.source.identity)
                    product.forward = forward.forward or forward
                    product.sides = (own, None) if side == 0 else (None, own)
                    return True
        return False

    def _link_again(self, product: Product, equation: Any) -> bool:
        """`jax.checkpoint` computes the forward products once more, in their order."""
        taken = {other.forward for other in self._forward}
        alike = [
            forward
            for forward, its_equation in self._forward.items()
            if forward.forward is None and forward not in taken
            if its_equation.params == equation.params
            if [o.meta for o in forward.operands] == [o.meta for o in product.operands]
        ]

        def agreement(forward: Product) -> tuple[int, bool]:
            pairs = zip(forward.operands, product.operands, strict=True)
            shared = sum(ours.source.identity == theirs.source.identity for ours, theirs in pairs)
            return shared, forward.statement == product.statement.forward

        product.forward = max(alike, key=agreement, default=None)
        if product.forward is not None:
            self.add(product, equation)
        return product.forward is not None


def _call(equation: Any) -> list[int]:
    """Two calls of one jitted function have the same traceback, but scopes of their own."""
    scopes = jax_internals.name_stack(equation)[0]
    return [id(jax_internals.traceback_of(equation)), *map(id, scopes)]
