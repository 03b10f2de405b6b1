"""Values that remember where each of their NaNs and infinities started."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from inspector.analysis.nans import elements
from inspector.analysis.nans.report import Finding
from inspector.analysis.values.summary import Array

_MOST_RERUNS = 32
"""Of one statement. Elements that are still in doubt then go to the earliest origin."""

Compute = Callable[[list[Any]], Sequence[Any]]


@dataclasses.dataclass(eq=False)
class Origin:
    """One execution of a statement, or an input, with what has since been learned of it."""

    number: int
    """It rises in program order, from 1."""
    finding: Finding
    has_nan: bool
    is_constant: bool = False
    """The user wrote it down, as with a mask."""
    is_visible: bool = True
    """False while it is only in a statement's temporaries, or in what its derivative needs."""
    has_met_backward: bool = False
    beside: frozenset[int] = frozenset()
    """The origins that its statement's operands already had."""


@dataclasses.dataclass(eq=False, slots=True)
class Tainted:
    value: Any
    origins: dict[int, Origin]
    """By number."""
    marks: Any = None
    """With several origins, the number for each element, and 0 where that is finite."""
    is_as_born: bool = False
    """Whether no arithmetic has touched those elements since."""

    @classmethod
    def of(cls, value: Any, origin: Origin, *, is_as_born: bool = False) -> Tainted:
        return cls(value, {origin.number: origin}, None, is_as_born)

    @classmethod
    def marked(cls, value: Any, marks: Any, known: dict[int, Origin]) -> Any:
        numbers = np.asarray(marks)
        origins = {int(n): known[int(n)] for n in np.unique(numbers[numbers != 0])}
        return cls(value, origins, marks if len(origins) > 1 else None) if origins else value

    def numbers(self) -> Any:
        if self.marks is not None:
            return self.marks
        return np.asarray((elements.kinds(self.value) != 0) * np.int32(*self.origins), np.int32)

    def origins_of_nans(self) -> list[Origin]:
        is_nan = elements.kinds(self.value) == elements.NAN
        return [self.origins[int(n)] for n in np.unique(np.asarray(self.numbers())[is_nan])]

    def keeping(self, numbers: Sequence[int]) -> Any:
        """The plain value, with the elements of all other origins made finite."""
        others = self.origins.keys() - numbers
        if len(others) == len(self.origins):
            return elements.healed(self.value)
        if not others:
            return self.value
        return elements.healed(self.value, np.isin(np.asarray(self.marks), list(others)))


def plain(value: Any) -> Any:
    return value.value if type(value) is Tainted else value


def origins_in(values: Iterable[Any]) -> dict[int, Origin]:
    return {n: o for value in values if type(value) is Tainted for n, o in value.origins.items()}


def keeping(values: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
    return [value.keeping(numbers) if type(value) is Tainted else value for value in values]


def moved(move: Callable[..., Any], values: Sequence[Any]) -> Any:
    """What a function that only rearranges elements makes of the values."""
    result, origins = move(*map(plain, values)), origins_in(values)
    if not origins or elements.is_finite(result):
        return result
    if len(origins) == 1:
        return Tainted(result, origins)
    marks = (x.numbers() if type(x) is Tainted else np.zeros(np.shape(x), np.int32) for x in values)
    return Tainted.marked(result, move(*marks), origins)


def attribute(
    operands: Sequence[Any], results: dict[int, Any], compute: Compute | None
) -> dict[int, Any]:
    """Results that are not finite, by position, with the operands' origins that they come from.

    An element belongs to the origin that leaves it as it is when all the others are made finite.
    """
    origins = origins_in(operands)
    if len(origins) == 1 or compute is None:
        return {place: Tainted.of(x, origins[min(origins)]) for place, x in results.items()}
    kinds = {place: elements.kinds(result) for place, result in results.items()}
    marks = {place: np.zeros(found.shape, np.int32) for place, found in kinds.items()}
    reruns = 0

    def explained(numbers: list[int], among: dict[int, Array]) -> dict[int, Array]:
        nonlocal reruns
        reruns += 1
        again = compute(keeping(operands, numbers))
        return {p: among[p] & (elements.kinds(again[p]) == kinds[p]) for p in among}

    def assign(numbers: list[int], among: dict[int, Array]) -> None:
        among = {place: chosen for place, chosen in among.items() if chosen.any()}
        if len(numbers) == 1 or reruns >= _MOST_RERUNS or not among:
            for place, chosen in among.items():
                marks[place][chosen] = numbers[0]
            return
        early, late = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        by_late = {place: among[place] & ~own for place, own in explained(early, among).items()}
        if any(chosen.any() for chosen in by_late.values()):
            by_late = explained(late, by_late)
        # What takes both halves, such as inf - inf, goes to the earlier.
        assign(early, {place: among[place] & ~by_late[place] for place in among})
        assign(late, by_late)

    assign(sorted(origins), {place: found != 0 for place, found in kinds.items()})
    return {place: Tainted.marked(x, marks[place], origins) for place, x in results.items()}
