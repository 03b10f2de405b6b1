"""Sites: the products as a user counts them.

A product in a loop is one site for each weight that it gets: a stack of layers has one for each
layer, and a recurrence one for all its steps.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from inspector.errors import ShapeError
from inspector.ir.statement import Statement
from inspector.quantization.products import Found, Operand, Product
from inspector.quantization.rounding import Rounding, Scheme

MOST_LAYERS = 256
"""A line that sees more weights than this steps through data, and is one site."""


@dataclasses.dataclass(eq=False)
class Site:
    number: int
    name: str
    product: Product
    """The first of its products."""
    iteration: tuple[int, ...]
    """Of the scans over its weight."""
    schemes: tuple[Scheme | None, Scheme | None] = (None, None)

    @property
    def statement(self) -> Statement:
        return self.product.statement

    @property
    def op(self) -> str:
        return self.product.op

    @property
    def layers(self) -> list[str]:
        """The names of the classes of the layers around it."""
        return [s._node.operation.name for s in self.statement._chain() if s.kind == "layer"]

    @property
    def weight_name(self) -> str | None:
        weights = (o for o in reversed(self.product.operands) if o.role == "weight")
        return next(filter(None, map(self.name_of, weights)), None)

    @property
    def path(self) -> str:
        """Its statement's, and then its weight or its op."""
        label = self.weight_name or self.op + "".join(f"[{n}]" for n in self.iteration)
        return "/".join(filter(None, (self.statement.path, label)))

    def roundings(self, product: Product | None = None) -> Iterator[tuple[int, Rounding]]:
        """Each with the side of the product that it is for."""
        operands = (product or self.product).operands
        for side, scheme in enumerate(self.schemes):
            if scheme is not None:
                yield side, Rounding(scheme, operands[side].axes)

    def name_of(self, operand: Operand) -> str | None:
        rows = self.iteration[: len(operand.source.scans)]
        return operand.source.name and operand.source.name + "".join(f"[{n}]" for n in rows)


class Placement(NamedTuple):
    """The sites of one product: one for each iteration of some scans around it, or just one."""

    sites: Sequence[Site]
    depths: tuple[int, ...]
    """Which of the product's scans those are."""


class Sites:
    def __init__(self, found: Found) -> None:
        self.all: list[Site] = []
        self._signature = _signature(found)
        lines = list(_lines(found.products))
        weights = list(_weights(found.products))
        counts = collections.Counter(line for line, _ in set(zip(lines, weights, strict=True)))
        placements: dict[Hashable, Placement] = {}
        self._placements: list[Placement] = []
        for product, line, (weight, scans) in zip(found.products, lines, weights, strict=True):
            key = line, weight if counts[line] <= MOST_LAYERS else None
            if key not in placements:
                placements[key] = self._placement(product, scans)
            self._placements.append(placements[key])
        _name(self.all)

    def _placement(self, product: Product, scans: frozenset[Hashable]) -> Placement:
        depths = tuple(n for n, scan in enumerate(product.scans) if scan.address in scans)
        if not 0 < math.prod(product.scans[depth].length for depth in depths) <= MOST_LAYERS:
            depths = ()
        iterations = itertools.product(*(range(product.scans[depth].length) for depth in depths))
        return Placement([self._site(product, iteration) for iteration in iterations], depths)

    def _site(self, product: Product, iteration: tuple[int, ...]) -> Site:
        self.all.append(Site(len(self.all), "", product, iteration))
        return self.all[-1]

    def place(self, found: Found) -> dict[Product, Placement]:
        """In the same program at any sizes, since its products come in the same order."""
        pairs = list(zip(found.products, self._placements, strict=False))
        if _signature(found) != self._signature or not all(itertools.starmap(_fits, pairs)):
            raise ShapeError(
                f"At these sizes {found.ir.name} multiplies otherwise than where it was "
                "quantized. Trace it at these sizes, and quantize that trace."
            )
        placed = dict(pairs)
        for derivative in found.derivatives:
            assert derivative.forward is not None
            if _fits(derivative, placement := placed[derivative.forward]):
                placed[derivative] = placement
        return placed


def _name(sites: list[Site]) -> None:
    """By the weight where that tells it from the others, and else by the path."""
    weights = collections.Counter(site.weight_name for site in sites)
    taken = collections.Counter[str]()
    for site in sites:
        name = (
            site.weight_name if site.weight_name and weights[site.weight_name] == 1 else site.path
        )
        taken[name] += 1
        site.name = name if taken[name] == 1 else f"{name}#{taken[name]}"


def _fits(product: Product, placement: Placement) -> bool:
    lengths = [scan.length for n, scan in enumerate(product.scans) if n in placement.depths]
    return len(lengths) == len(placement.depths) and math.prod(lengths) == len(placement.sites)


def _signature(found: Found) -> list[Hashable]:
    return [
        tuple((o.role, o.source.origins & found.input_bits) for o in product.operands)
        for product in found.products
    ]


def _lines(products: list[Product]) -> Iterator[Hashable]:
    """For each, its place in the source whatever the iteration."""
    seen = collections.Counter[Hashable]()
    for product in products:
        line = tuple(statement.span for statement in product.statement._chain())
        seen[line, product.statement.indices] += 1
        yield line, seen[line, product.statement.indices]


def _weights(products: list[Product]) -> Iterator[tuple[Hashable, frozenset[Hashable]]]:
    """One without weights, such as attention's, goes with the last weight before it."""
    last: tuple[Hashable, frozenset[Hashable]] = None, frozenset()
    for product in products:
        if own := [o.source for o in product.operands if o.role == "weight"]:
            # A constant is another array in each iteration, but no other layer.
            identities = tuple(source.identity if source.origins else None for source in own)
            last = identities, frozenset().union(*(source.scans for source in own))
        yield last
