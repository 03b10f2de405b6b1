"""The symbolic dimensions of one inference, and what is assumed of them.

JAX knows of a dimension only that it is at least 1. Where the code needs more, as `table[:T]` or
`reshape(T // 4, 4)` do, inference assumes what held when the trace was recorded, and starts again.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import jax

from inspector.ir import dimensions
from inspector.ir.dimensions import JAX_DIMENSION, Polynomial
from inspector.ir.meta import MetaInfo
from inspector.ir.source import Span

DATA = "_data"
"""JAX's name for every size that depends on the data."""
_USUAL_SIZE = 16
# `x[2:]` and a window of 3 read best without a `max`. A larger bound is more of a restriction.
_SMALL_BOUND = 8
_COMPARISON = re.compile(r"comparison '([^']+)' (?:>=|>|<=|<) '([^']+)' is inconclusive")


class AtLeast(NamedTuple):
    """Both sides are in JAX's spelling."""

    larger: str
    smaller: str


class Multiple(NamedTuple):
    name: str
    factor: int


class Fixed(NamedTuple):
    """Only tried, to learn which dimension is to blame for a failure."""

    name: str
    size: int | str


Assumption = AtLeast | Multiple | Fixed


@functools.lru_cache(maxsize=64)
def _scope(constraints: tuple[AtLeast, ...]) -> Any:
    """Dimensions of different scopes are never equal, and so would miss every cache."""
    return jax.export.SymbolicScope([f"{a} >= {b}" for a, b in constraints])


def recorded_sizes(pairs: Iterable[tuple[Any, int]]) -> dict[str, int]:
    """What each name stood for, given the formula and the recorded size of each axis."""
    found: dict[str, int] = {}
    formulas = [(formula, size) for formula, size in pairs if type(formula) is str]
    for formula, size in sorted(formulas, key=lambda pair: len(pair[0])):
        unknown = [name for name in dimensions.names_in(formula) if name not in found]
        found.update(dict.fromkeys(unknown, _USUAL_SIZE))
        if len(unknown) == 1:
            base, far = (dimensions.evaluate(formula, found | {unknown[0]: n}) for n in (0, 720720))
            if far != base:
                found[unknown[0]] = max(round((size - base) * 720720 / (far - base)), min(size, 1))
    return found


@dataclasses.dataclass
class Space:
    """JAX's variable `T` stands for `T // 4` once `T` is assumed to be a multiple of 4."""

    recorded: Mapping[str, int]
    assumed: dict[Assumption, Span] = dataclasses.field(default_factory=dict)
    derived: dict[str, int] = dataclasses.field(default_factory=dict)
    """Sizes such as `int(0.8*N)`, each with its value at the recorded sizes."""

    def __post_init__(self) -> None:
        self.scope = _scope(tuple(a for a in self.assumed if type(a) is AtLeast))
        self.data = self._variable(DATA)
        self._factors = dict.fromkeys(self.recorded, 1)
        self._factors.update(a for a in self.assumed if type(a) is Multiple)
        self._names = {name: self._variable(name) * n for name, n in self._factors.items()}
        for fixed in (a for a in self.assumed if type(a) is Fixed):
            self._names[fixed.name] = self.size(fixed.size)
        self._spelled: dict[Any, Any] = {}

    def _variable(self, name: str) -> Any:
        return jax.export.symbolic_shape(name, scope=self.scope)[0]

    def assuming(self, more: Iterable[Assumption], span: Span) -> Space:
        added = dict.fromkeys(more, span)
        is_rescaled = any(type(assumption) is not AtLeast for assumption in added)
        # Bounds are in the old variables. Those that are still needed will be found again.
        kept = {a: s for a, s in self.assumed.items() if not (is_rescaled and type(a) is AtLeast)}
        return Space(self.recorded, added | kept | added, self.derived)

    def size(self, size: Any) -> Any:
        """A user's formula as one of JAX's dimensions."""
        return dimensions.evaluate(size, self._names) if type(size) is str else size

    def derive(self, text: str, value: int) -> Any:
        self.derived.setdefault(text, value)
        return self._variable(f"_{list(self.derived).index(text)}")

    def spell(self, size: Any) -> Any:
        """One of JAX's dimensions as a formula in the user's names; anything else as it is."""
        if type(size) is not JAX_DIMENSION:
            return size
        if size not in self._spelled:
            self._spelled[size] = (
                None if DATA in str(size) else Polynomial.of(size, self._meanings()).size
            )
        return self._spelled[size]

    def read(self, size: Any) -> Any:
        """Undo `spell`."""
        if size is None or size == "?":
            return self.data
        return next((ours for ours, text in self._spelled.items() if text == size), size)

    def _meanings(self) -> dict[str, Polynomial]:
        bound = {f"_{i}": Polynomial.factor(text) for i, text in enumerate(self.derived)}
        for name, factor in self._factors.items():
            bound[name] = Polynomial.factor(name) * Polynomial.of(Fraction(1, factor))
        return bound

    def spell_meta(self, meta: MetaInfo) -> MetaInfo:
        if not any(type(size) is JAX_DIMENSION for size in meta.shape):
            return meta
        return dataclasses.replace(meta, shape=tuple(map(self.spell, meta.shape)))

    @property
    def speaks_as_jax(self) -> bool:
        """Whether JAX's messages use the names as the user does."""
        return not self.derived and all(factor == 1 for factor in self._factors.values())

    def at(self, size: Any, sizes: Mapping[str, int] | None = None) -> int:
        """Its value for these sizes of JAX's variables; by default, for the recorded ones."""
        return int(dimensions.evaluate(str(size), sizes or self.variables()))

    def variables(self) -> dict[str, int]:
        # A recorded size of 1 is a special case to most code, and so a poor guide.
        own = {name: max(self.recorded[name], 2) // n for name, n in self._factors.items()}
        return {DATA: _USUAL_SIZE, **own} | {
            f"_{i}": n for i, n in enumerate(self.derived.values())
        }

    def conditions(self) -> Iterator[tuple[str, Span]]:
        for assumption, span in self.assumed.items():
            if type(assumption) is Multiple and self._factors[assumption.name] == assumption.factor:
                yield f"{assumption.name} is a multiple of {assumption.factor}", span
            elif type(assumption) is AtLeast and DATA not in "".join(assumption):
                yield self._inequality(*assumption), span

    def _inequality(self, larger: str, smaller: str) -> str:
        """With no minus on either side, and no fraction."""
        terms = Polynomial.of(f"{larger} - ({smaller})", self._meanings()).terms
        common = math.lcm(*(scale.denominator for scale in terms.values()))
        left, right = (
            Polynomial({f: sign * common * scale for f, scale in terms.items() if sign * scale > 0})
            for sign in (1, -1)
        )
        return f"{right} <= {left}" if type(left.size) is int else f"{left} >= {right}"

    def small_bounds(self, size: Any) -> list[AtLeast]:
        """What would rid a size of a `max` or a `min` that only tiny arrays need."""
        found = (self._as_recorded(a, b) for a, b in _extremes(str(size)))
        return [
            bound
            for bound in found
            if bound not in self.assumed
            and re.fullmatch(r"-?\d+", bound.smaller)
            and not _extremes(bound.larger)
            and self._least(bound) <= _SMALL_BOUND
        ]

    def bounds_to_exist(self, size: Any) -> list[AtLeast]:
        bound = AtLeast(str(size), "1")
        return [bound] if bound not in self.assumed and self._least(bound) > 1 else []

    def _least(self, bound: AtLeast) -> int:
        """How far the bound is from holding when every variable is 1."""
        return int(bound.smaller) - self.at(bound.larger, dict.fromkeys(self.variables(), 1)) + 1

    def bounds_for(self, message: str, sizes: Iterable[Any]) -> list[AtLeast]:
        """What would decide the comparisons that a failure may be due to."""
        pairs = [pair for size in dict.fromkeys(map(str, sizes)) for pair in _extremes(size)]
        found = [self._as_recorded(a, b) for a, b in pairs if not _extremes(f"({a},{b})")]
        found = [bound for bound in found if bound not in self.assumed]
        for a, b in () if found else _COMPARISON.findall(message):
            if not set(dimensions.names_in(f"{a}+{b}")) <= self.variables().keys():
                continue
            bound = self._as_recorded(a, b)
            candidates = [
                bound,
                AtLeast(*bound[::-1]),
                AtLeast(bound.larger, f"{bound.smaller} + 1"),
            ]
            holding = (c for c in candidates if self.at(c.larger) >= self.at(c.smaller))
            found += [c for c in holding if c not in self.assumed][:1]
        return [bound for bound in dict.fromkeys(found) if bound not in self.assumed]

    def _as_recorded(self, a: str, b: str) -> AtLeast:
        first, second = self.at(a), self.at(b)
        is_first = first > second or (first == second and b.isdigit() and first <= _SMALL_BOUND)
        is_first |= first == second and a.isdigit() and first > _SMALL_BOUND
        return AtLeast(a, b) if is_first else AtLeast(b, a)

    def multiples_for(self, names: Iterable[str], divisors: Iterable[int]) -> Iterator[Multiple]:
        variables = self.variables()
        for divisor in sorted(set(divisors)):
            for name in names:
                if divisor > 1 and variables[name] % divisor == 0:
                    yield Multiple(name, self._factors[name] * divisor)

    def names_behind(self, sizes: Iterable[Any]) -> list[str]:
        spelled = (self.spell(size) for size in sizes)
        used = {name for size in spelled for name in dimensions.names_in(size)}
        return [name for name in self.recorded if name in used]


@functools.lru_cache(maxsize=1024)
def _extremes(text: str) -> tuple[tuple[str, str], ...]:
    """The arguments of each `min` and `max` in one of JAX's dimensions."""
    if "min(" not in text and "max(" not in text:
        return ()
    text = text.replace("^", "**")
    return tuple(
        (first.replace("**", "^"), second.replace("**", "^"))
        for node in ast.walk(ast.parse(text.strip(), mode="eval"))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("min", "max")
        for first, second in [[ast.get_source_segment(text.strip(), a) or "" for a in node.args]]
    )
