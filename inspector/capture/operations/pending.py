"""An operation between the moment that its operands are ready and the moment that it returns."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inspector.capture.rewrite.sites import Site
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span

if TYPE_CHECKING:
    from inspector.capture.operations.saving import Saving


class Pending:
    """As it stands, an operation that records nothing."""

    site: Site | None = None
    saving: Saving | None = None
    reads_callbacks = False
    """Whether it uses the values that the user's functions and generators hand to it."""
    passes_results_on = False
    """Whether it is known not to look at them, so that they need not be filled."""
    stops_gradients = False
    """Whether its result must go through `stops.with_copies`."""

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        """It calls a function of the user's. Returns the arguments that have shadows."""
        return {}

    def returned(self, operand: Operand) -> bool:
        """That function returns. Answer true to take over the value's shadow."""
        return False

    def finish(self, result: Any) -> Symbol | None:
        """Returns the result's shadow."""
        return None

    def fail(self, error: BaseException | None) -> None:
        """It raised, or an exception passed through it."""


class Lookup(Pending):
    """Takes an item or an attribute from a container that may hold shadows."""

    def __init__(self, provenance: Provenance, container: Any, key: Any) -> None:
        self._provenance, self._container, self._key = provenance, container, key
        self._returned: Operand | None = None

    def returned(self, operand: Operand) -> bool:
        self._returned = operand
        return True

    def finish(self, result: Any) -> Symbol | None:
        if self._returned is not None and self._returned.value is result:
            return self._returned.shadow
        return self._provenance.recall(self._container, self._key, result)


class Holding(Pending):
    """Makes an object that keeps an operand under `key`."""

    def __init__(self, provenance: Provenance, key: Any, operand: Operand) -> None:
        self._provenance, self._key, self._operand = provenance, key, operand

    def finish(self, result: Any) -> Symbol | None:
        self._provenance.remember(result, self._key, self._operand)
        return None


class Followed(Pending):
    """Runs code of the user's, whose own hooks do the recording."""

    def __init__(
        self,
        provenance: Provenance,
        span: Span,
        operands: Sequence[Operand],
        function: types.FunctionType | None = None,
        arguments: dict[str, Operand] | None = None,
        *,
        must_enter: bool = False,
    ) -> None:
        self._provenance = provenance
        self._span = span
        self._operands = operands
        self._function = function
        self._arguments = arguments or {}
        self._must_enter = must_enter
        self._returned: Operand | None = None
        named = {id(operand) for operand in self._arguments.values()}
        for operand in operands:
            if id(operand) not in named:
                provenance.drop_shadow(operand, span)

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        self._must_enter = False
        if self._function is None or code is not self._function.__code__:
            return {}
        arguments, self._arguments = self._arguments, {}
        return arguments

    def returned(self, operand: Operand) -> bool:
        if self._returned is not None:
            self._provenance.drop_shadow(self._returned, self._span)
        self._returned = operand
        return True

    def finish(self, result: Any) -> Symbol | None:
        for operand in self._arguments.values():
            self._provenance.drop_shadow(operand, self._span)
        if self._must_enter:
            # Inherited or generated code did the work, unseen.
            for operand in self._operands:
                self._provenance.steer(operand, self._span)
        if self._returned is not None and self._returned.value is result:
            return self._returned.shadow
        if self._returned is not None:
            self._provenance.steer(self._returned, self._span)
        return None
