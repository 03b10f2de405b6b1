"""Compare the jaxprs of two transforms, whatever the order of independent equations."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend import core

from inspector.ir.nodes import Node, Symbol
from inspector.rules.jax_internals import inner_jaxprs
from inspector.rules.jax_interpreters import CUSTOM_CALLS
from inspector.rules.programs import Program

_LABELS = ("name", "debug_info")
_MOST_LETTERS = 60


@dataclasses.dataclass(frozen=True)
class _Digest:
    equations: dict[int, Any]
    """By a hash of the equation and of all that it depends on."""
    results: tuple[int, ...]

    @property
    def whole(self) -> int:
        return hash((frozenset(self.equations), self.results))


def program_of(node: Node) -> Program | None:
    first = node.operands[0] if node.operands else None
    return first if isinstance(first, Program) else None


def operands_in_place(old: Node, new: Node) -> Iterator[tuple[Symbol, Symbol]]:
    """Of two transforms, what they pass for one argument or one constant of their jaxprs."""

    def parts(node: Node) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        cut = len(node.operands) - len(node.operands[0]._lifted_ids)
        return node.operands[1:cut], node.operands[cut:]

    for ours, theirs in zip(parts(old), parts(new), strict=True):
        pairs = zip(ours, theirs, strict=False)
        yield from ((a, b) for a, b in pairs if type(a) is Symbol and type(b) is Symbol)


class Programs:
    """It remembers jaxprs by identity, so it must not outlive them."""

    def __init__(self) -> None:
        self._digests: dict[tuple[int, tuple[int, ...]], _Digest] = {}

    def difference(self, old: Program, new: Program) -> str | None:
        """The first thing that differs, or None if they compute the same in the same way."""
        ours, theirs = self._of(old._closed, old), self._of(new._closed, new)
        while ours.whole != theirs.whole:
            a = next((e for key, e in ours.equations.items() if key not in theirs.equations), None)
            b = next((e for key, e in theirs.equations.items() if key not in ours.equations), None)
            if a is None:
                return f"its jaxpr gained `{b.primitive.name}`" if b else "it returns other values"
            if b is None:
                return f"its jaxpr lost `{a.primitive.name}`"
            if a.primitive.name != b.primitive.name:
                return f"its jaxpr has `{b.primitive.name}` for `{a.primitive.name}`"
            if found := _own_difference(a, b):
                return f"in its jaxpr, `{a.primitive.name}` has {found}"
            pairs = zip(self._inner(a, old), self._inner(b, new), strict=False)
            inner = next(((x, y) for x, y in pairs if x.whole != y.whole), None)
            if inner is None:
                return f"in its jaxpr, `{a.primitive.name}` has other operands"
            ours, theirs = inner
        return None

    def _inner(self, equation: Any, program: Program) -> list[_Digest]:
        found = inner_jaxprs(equation)
        return [self._digest(inner.jaxpr, inner.constants, program) for inner in found]

    def _of(self, closed: Any, program: Program) -> _Digest:
        return self._digest(closed.jaxpr, closed.consts, program)

    def _digest(self, jaxpr: Any, constants: Sequence[Any], program: Program) -> _Digest:
        places = [(program._place_of(constant), constant) for constant in constants]
        given = tuple(
            _content(x) if place is None else hash(("lifted", place)) for place, x in places
        )
        if (known := self._digests.get((id(jaxpr), given))) is not None:
            return known
        hashes = {v: hash((place, str(v.aval))) for place, v in enumerate(jaxpr.invars)}
        hashes.update(zip(jaxpr.constvars, given, strict=False))

        def read(atom: Any) -> int:
            return _content(atom.val) if isinstance(atom, core.Literal) else hashes.get(atom, 0)

        equations = {}
        for equation in jaxpr.eqns:
            inner = [digest.whole for digest in self._inner(equation, program)]
            own = equation.primitive.name, *_options(equation).items()
            key = hash((*own, *map(read, equation.invars), *inner))
            equations[key] = equation
            hashes.update((v, hash((key, place))) for place, v in enumerate(equation.outvars))
        digest = _Digest(equations, tuple(map(read, jaxpr.outvars)))
        self._digests[id(jaxpr), given] = digest
        return digest


def _content(value: Any) -> int:
    try:
        return hash(np.asarray(value).tobytes())
    except TypeError:
        # A random key, or a tracer.
        return 0


def _options(equation: Any) -> dict[str, str]:
    """The rules of a custom derivative are made anew for each call."""
    if equation.primitive.name in CUSTOM_CALLS:
        return {}
    return {
        name: re.sub(r" at 0x[0-9a-f]+", "", str(option))
        for name, option in sorted(equation.params.items())
        if name not in _LABELS and not _holds_a_jaxpr(option)
    }


def _holds_a_jaxpr(option: Any) -> bool:
    return hasattr(option[0] if type(option) is tuple and option else option, "eqns")


def _own_difference(old: Any, new: Any) -> str | None:
    before = _options(old)
    for name, option in _options(new).items():
        if before.get(name) != option:
            return f"{name}: {before.get(name, '')[:_MOST_LETTERS]} → {option[:_MOST_LETTERS]}"
    for a, b in zip(old.invars, new.invars, strict=False):
        are_literals = isinstance(a, core.Literal) and isinstance(b, core.Literal)
        if are_literals and _content(a.val) != _content(b.val):
            is_scalar = not (a.aval.shape or b.aval.shape)
            return f"{_number(a)!s} → {_number(b)!s}" if is_scalar else "another constant"
    return None


def _number(literal: Any) -> Any:
    return np.asarray(literal.val, literal.aval.dtype)[()]


def literals(equations: Sequence[Any]) -> Iterator[Any]:
    """The numbers that stand in equations, as NumPy scalars."""
    for equation in equations:
        for atom in equation.invars:
            is_number = isinstance(atom, core.Literal) and getattr(atom.aval, "shape", None) == ()
            if is_number and isinstance(atom.aval.dtype, np.dtype):
                yield _number(atom)
        for inner in inner_jaxprs(equation):
            yield from literals(inner.jaxpr.eqns)
