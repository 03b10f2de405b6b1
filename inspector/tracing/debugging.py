"""The methods of a `Trace` that answer the debugging questions."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inspector.errors import InputError
from inspector.runtime.interrupts import shielded
from inspector.tracing.presentation import Presentation

if TYPE_CHECKING:
    from inspector.analysis.diff import Diff
    from inspector.analysis.nans import NanReport
    from inspector.analysis.profile import Profile
    from inspector.analysis.subject import Subject
    from inspector.analysis.values.describing import Description
    from inspector.analysis.values.scales import Scales
    from inspector.ir.nodes import Symbol
    from inspector.ir.statement import Statement
    from inspector.tracing.trace import Trace


class Debugging(abc.ABC):
    """Each analysis is imported when it is first asked for."""

    @abc.abstractmethod
    def _subject(self, given: Mapping[str, Any] | None) -> tuple[Trace, Subject]:
        """What an analysis runs, and the trace on whose graph it is shown."""

    @abc.abstractmethod
    def _structure(self) -> Subject:
        """For an analysis that runs nothing, with symbolic sizes as they are."""

    @shielded
    def find_nans(self, inputs: Mapping[str, Any] | None = None) -> NanReport:
        """Run again, and find the first statement whose NaN or infinity reaches an output.

        That is the report's `first`. Those that reach none are `harmless`, and leave it `ok`.
        """
        from inspector.analysis.nans import find_nans
        from inspector.view.answers.nans import answer

        shown, subject = self._subject(inputs)
        return Presentation(shown, answer).of(find_nans(subject))

    @shielded
    def value(self, statement: Statement | Symbol, inputs: Mapping[str, Any] | None = None) -> Any:
        """A statement's array, computed again; a tuple if it has several.

        Inside a scan or a `while_loop`, the iterations are stacked along a first axis.
        """
        from inspector.analysis.values import describing

        return describing.value(self._subject(inputs)[1], statement)

    @shielded
    def gradient(
        self, statement: Statement | Symbol, inputs: Mapping[str, Any] | None = None
    ) -> Any:
        """The gradient that the traced backward pass has for `value(statement)`."""
        from inspector.analysis.values import describing

        return describing.gradient(self._subject(inputs)[1], statement)

    @shielded
    def describe(
        self,
        statement: Statement | Symbol,
        inputs: Mapping[str, Any] | None = None,
        *,
        index: Sequence[int] | None = None,
    ) -> Description:
        """Statistics, a histogram and a slice of its `values`, and of their `gradients`.

        The slice is of the last two axes, at `index` of the others.
        """
        from inspector.analysis.values import describing

        return describing.describe(self._subject(inputs)[1], statement, index)

    @shielded
    def scales(self, inputs: Mapping[str, Any] | None = None) -> Scales:
        """The root mean square of each statement's result and gradient, and of each layer's."""
        from inspector.analysis.values.scales import scales
        from inspector.view.answers.scales import answer

        shown, subject = self._subject(inputs)
        return Presentation(shown, answer).of(scales(subject))

    @shielded
    def profile(self, inputs: Mapping[str, Any] | None = None, *, device: Any = None) -> Profile:
        """Time, FLOPs and bytes for each statement, and the memory along the way.

        The report's `rows` are sorted by time. A trace without values gets estimates.
        """
        from inspector.analysis.profile import profile
        from inspector.view.answers.profile import answer

        shown, subject = self._subject(inputs)
        return Presentation(shown, answer).of(profile(subject, device))

    @shielded
    def diff(
        self,
        other: Trace,
        *,
        values: bool = False,
        inputs: Mapping[str, Any] | None = None,
        device: Any = None,
    ) -> Diff:
        """What changed from this trace to `other`. The report's `changes` are empty if nothing did.

        With `values`, both run, on `inputs` if given, and `drift` is where their results part.
        `device` runs `other` there.
        """
        from inspector.analysis.diff import diff
        from inspector.view.answers.diff import answer

        if not isinstance(other, Debugging):
            raise InputError(f"diff compares two traces, and got a {type(other).__name__}.")
        if values or inputs is not None:
            (_, old), (shown, new) = self._subject(inputs), other._subject(inputs)
        else:
            old, shown, new = self._structure(), other, other._structure()
        return Presentation(shown, answer).of(diff(old, new, values=values, device=device))
