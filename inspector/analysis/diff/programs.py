"""Compare the jaxprs of two transforms, whatever the order of independent equations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend import core

from inspector.ir.meta import is_array
from inspector.ir.nodes import Node, Symbol
from inspector.ir.saved import Equation, Literal, SavedEquations, Summary, checksum
from inspector.rules.jax_internals import inner_jaxprs
from inspector.rules.jax_interpreters import CUSTOM_CALLS
from inspector.rules.staged.programs import Program

_LABELS = ("name", "debug_info")
_MOST_LETTERS = 60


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
        self._summaries: dict[tuple[int, tuple[str, ...]], Summary] = {}

    def difference(self, old: Program, new: Program) -> str | None:
        """The first thing that differs, or None if they compute the same in the same way."""
        ours, theirs = self.summary(old), self.summary(new)
        while ours.whole != theirs.whole:
            a = next((e for key, e in ours.equations.items() if key not in theirs.equations), None)
            b = next((e for key, e in theirs.equations.items() if key not in ours.equations), None)
            if a is None:
                return f"its jaxpr gained `{b.primitive}`" if b else "it returns other values"
            if b is None:
                return f"its jaxpr lost `{a.primitive}`"
            if a.primitive != b.primitive:
                return f"its jaxpr has `{b.primitive}` for `{a.primitive}`"
            if found := _own_difference(a, b):
                return f"in its jaxpr, `{a.primitive}` has {found}"
            pairs = zip(a.inner, b.inner, strict=False)
            inner = next(((x, y) for x, y in pairs if x.whole != y.whole), None)
            if inner is None:
                return f"in its jaxpr, `{a.primitive}` has other operands"
            ours, theirs = inner
        return None

    def summary(self, program: Program) -> Summary:
        if program.summary is not None:
            return program.summary
        return self._summary(program._closed.jaxpr, program._closed.consts, program)

    def _summary(self, jaxpr: Any, constants: Sequence[Any], program: Program) -> Summary:
        places = [(program._place_of(constant), constant) for constant in constants]
        given = tuple(_content(x) if place is None else f"lifted {place}" for place, x in places)
        if (known := self._summaries.get((id(jaxpr), given))) is not None:
            return known
        keys = {v: checksum((place, str(v.aval))) for place, v in enumerate(jaxpr.invars)}
        keys.update(zip(jaxpr.constvars, given, strict=False))

        def read(atom: Any) -> str:
            return _content(atom.val) if isinstance(atom, core.Literal) else keys.get(atom, "")

        equations = {}
        for equation in jaxpr.eqns:
            inner = [self._summary(j.jaxpr, j.constants, program) for j in inner_jaxprs(equation)]
            name, options = equation.primitive.name, _options(equation)
            operands = list(map(read, equation.invars))
            key = checksum((name, options, operands, [summary.whole for summary in inner]))
            constant = {
                place: Literal(operands[place], _number(atom))
                for place, atom in enumerate(equation.invars)
                if isinstance(atom, core.Literal)
            }
            equations[key] = Equation(name, options, constant, tuple(inner))
            keys.update((v, f"{key}.{place}") for place, v in enumerate(equation.outvars))
        summary = Summary(equations, tuple(map(read, jaxpr.outvars)))
        self._summaries[id(jaxpr), given] = summary
        return summary


def _content(value: Any) -> str:
    try:
        return checksum(np.asarray(value).tobytes())
    except TypeError:
        # A random key, or a tracer.
        return ""


def _options(equation: Any) -> dict[str, str]:
    """The rules of a custom derivative are made anew for each call."""
    if equation.primitive.name in CUSTOM_CALLS:
        return {}
    return {
        name: _option_text(option)
        for name, option in sorted(equation.params.items())
        if name not in _LABELS and not _holds_a_jaxpr(option)
    }


def _option_text(option: Any) -> str:
    """The same in every process, and without the elements of an array that a callback holds."""
    text = str(sorted(map(str, option)) if isinstance(option, (set, frozenset)) else option)
    text = re.sub(r" at 0x[0-9a-f]+", "", text)
    start = 0 if is_array(option) and option.shape else text.lower().find("array([")
    start = _MOST_LETTERS if start < 0 else min(start, _MOST_LETTERS)
    return text if len(text) <= start else f"{text[:start]}…{checksum(text)}"


def _holds_a_jaxpr(option: Any) -> bool:
    return hasattr(option[0] if type(option) is tuple and option else option, "eqns")


def _own_difference(old: Equation, new: Equation) -> str | None:
    for name, option in new.options.items():
        if (before := old.options.get(name, "")) != option:
            return f"{name}: {before[:_MOST_LETTERS]} → {option[:_MOST_LETTERS]}"
    for place, a in old.literals.items():
        if (b := new.literals.get(place, a)).checksum != a.checksum:
            is_scalar = a.number is not None and b.number is not None
            return f"{a.number!s} → {b.number!s}" if is_scalar else "another constant"
    return None


def _number(literal: Any) -> Any:
    """As a NumPy scalar, if it is a number."""
    aval = literal.aval
    is_number = getattr(aval, "shape", None) == () and isinstance(aval.dtype, np.dtype)
    return np.asarray(literal.val, aval.dtype)[()] if is_number and aval.dtype.itemsize else None


def literals(equations: Sequence[Any]) -> Iterator[Any]:
    """The numbers that stand in equations, as NumPy scalars."""
    for equation in equations:
        if type(equation) is SavedEquations:
            yield from equation.numbers
            continue
        numbers = (_number(atom) for atom in equation.invars if isinstance(atom, core.Literal))
        yield from (number for number in numbers if number is not None)
        for inner in inner_jaxprs(equation):
            yield from literals(inner.jaxpr.eqns)


def literals_of(program: Program) -> Iterator[Any]:
    saved = program.summary
    return literals(program._closed.jaxpr.eqns) if saved is None else saved.numbers()


def is_empty(program: Program) -> bool:
    saved = program.summary
    return not (program._closed.jaxpr.eqns if saved is None else saved.equations)
