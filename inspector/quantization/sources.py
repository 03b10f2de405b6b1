"""What an array was made from, and so whether it is a weight or an activation."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Collection, Hashable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.weights import Weights

Role = Literal["weight", "activation"]
Address = tuple[int, ...]
"""Of an equation: its position, after those of the equations and the jaxprs around it."""

_COMPUTED = 1
"""The origin of all that a product with an activation has gone into."""
_WEIGHT_NAME = re.compile(
    r"(?i:weight|kernel|param|theta|filter|coef)|(?<![A-Za-z])[wW][a-z]{0,2}\d*(?![A-Za-z])"
)
_DATA_NAME = re.compile(
    r"(?i)(\w+_)?(xs?|ys?|inputs?|data|batch|images?|features?|tokens|labels|targets)"
    r"(\d*|_(train|test|val|batch|in|new))"
)


class Source(NamedTuple):
    origins: int
    """One bit for each input, and for each named array that the code made from nothing."""
    identity: Hashable
    """Equal for arrays that are known to be equal."""
    name: str | None = None
    order: tuple[int, ...] | None = None
    """If it is the named array itself, for each of its axes the one that it has there."""
    itemsize: int = 0
    """Of the named array, whatever it was converted to since."""
    scans: frozenset[Address] = frozenset()
    """Those in whose iterations it is another row."""
    argument: tuple[int, tuple[int, ...]] | None = None
    """If it is an operand of the present statement, which one, and its `order` in that."""


class Sources:
    """`data` has the ids of the inputs that the calibration batches change."""

    def __init__(self, ir: StatementIR, data: Collection[int]) -> None:
        self._known = Weights(ir)
        self._identities = itertools.count()
        self._bits = (1 << position for position in itertools.count(1))
        self._weights, self._data = 0, _COMPUTED
        self._named: dict[tuple[str, tuple[int, ...]], Source] = {}
        given = sorted((*ir.inputs, *ir.params), key=lambda symbol: symbol.id)
        self.of_inputs = {s.id: self._origin(s, is_data=s.id in data) for s in given}
        self.input_bits = self.joined(self.of_inputs.values()).origins

    def fresh(self, origins: int = 0) -> Source:
        return Source(origins, next(self._identities))

    def joined(self, operands: Iterable[Source]) -> Source:
        """Any operation's result. It keeps the name of an operand that has all its origins."""
        operands = list(operands)
        origins = functools.reduce(operator.or_, (o.origins for o in operands), 0)
        main = next((o for o in operands if o.origins == origins), self.fresh())
        scans = frozenset[Address]().union(*(o.scans for o in operands))
        return self.fresh(origins)._replace(name=main.name, itemsize=main.itemsize, scans=scans)

    def _origin(self, symbol: Symbol, *, is_data: bool = False) -> Source:
        meta, name = symbol.meta, symbol.name
        is_key = str(meta.dtype).startswith("key") or meta.dtype == np.dtype("uint32")
        if not meta.is_array or not meta.shape or is_key or meta.dtype == np.dtype(bool):
            return self.fresh()
        bit = next(self._bits)
        is_listed = symbol in self._known
        is_chosen = is_listed and name.isidentifier()
        words = re.findall(r"[^\W\d]\w*", name)
        sounds_like_data = any(map(_DATA_NAME.fullmatch, (*words[:1], *words[-1:])))
        if not meta.is_floating:
            self._data |= bit
        elif is_chosen:
            self._weights |= bit
        elif not _WEIGHT_NAME.search(name) and (sounds_like_data or is_data):
            self._data |= bit
        elif is_listed or _WEIGHT_NAME.search(name):
            self._weights |= bit
        order = tuple(range(len(meta.shape)))
        source = self.fresh(bit)._replace(name=name, order=order, itemsize=meta.dtype.itemsize)
        self._named[name, meta.shape] = source
        return source

    def of_result(self, symbol: Symbol, source: Source) -> Source:
        """A weight that training has updated is still that weight."""
        if not source.origins and (not symbol.name.startswith("%") or symbol in self._known):
            return self._origin(symbol)
        before = self._named.get((symbol.name, symbol.meta.shape))
        is_updated = before and before.origins & source.origins and self.is_weight(before)
        return before if before and is_updated and not self.is_weight(source) else source

    def is_weight(self, source: Source) -> bool:
        return bool(source.origins) and not source.origins & ~self._weights

    def roles(self, left: Source, right: Source) -> tuple[Role, Role]:
        """Where neither is known as a weight, one that could be is taken for it from now on."""
        are_weights = [self.is_weight(left), self.is_weight(right)]
        if not any(are_weights) and not left.origins & right.origins:
            for side, source in ((1, right), (0, left)):
                if source.origins.bit_count() <= 1 and not source.origins & self._data:
                    self._weights |= source.origins
                    are_weights[side] = True
                    break
        for source, is_weight in zip((left, right), are_weights, strict=True):
            if not is_weight and source.origins.bit_count() == 1:
                self._data |= source.origins
        first, second = are_weights
        return "weight" if first else "activation", "weight" if second else "activation"

    def of_product(self, operands: Iterable[Source], roles: Iterable[Role]) -> Source:
        source = self.joined(operands)._replace(name=None)
        is_computed = "activation" in roles
        return source._replace(origins=source.origins | _COMPUTED) if is_computed else source
