"""The values that Python would read from the new shapes, and whether its guards allow them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.findings import formula_text
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.sizes import Axis, Computed, Formula, Returned, SizeGuard, in_order
from inspector.ir.source import Span
from inspector.meta.inference.formulas import Expression, Unknown, compute, sizes_in
from inspector.meta.inference.space import Space


class MisfitError(Exception):
    """The code does not take these sizes. `operands` are the metas and numbers in question."""

    def __init__(
        self,
        span: Span,
        problem: str,
        operands: Sequence[Any] = (),
        error: BaseException | None = None,
    ) -> None:
        super().__init__(problem)
        self.span, self.problem, self.operands, self.error = span, problem, operands, error
        """With an `error`, the last statement that was inferred is marked as failed."""
        self.is_final = False
        """No other sizes would fare better."""


class NotReachedError(Exception):
    """The statement that defines an array has not been inferred."""


class Measures:
    def __init__(
        self,
        symbols: Mapping[int, Any],
        space: Space,
        returned: Callable[[Any], Mapping[Any, Any] | None],
        *,
        replays: bool,
    ) -> None:
        self.space, self.replays = space, replays
        self.conditions: dict[tuple[str, Span], None] = {}
        """What Python's branches need of symbolic sizes."""
        self._symbols, self._returned = symbols, returned
        self._values: dict[Formula, Any] = {}

    def meta(self, symbol: Symbol) -> MetaInfo:
        if symbol.id >= 0 and symbol.id not in self._symbols:
            raise NotReachedError(symbol.name)
        meta: MetaInfo = self._symbols.get(symbol.id, symbol).meta
        return meta

    def value(self, formula: Formula, span: Span) -> Any:
        """A number, a dimension, an `Expression` or `Unknown`."""
        values = self._values
        for part in in_order(formula, values.__contains__) if formula not in values else ():
            values[part] = self._evaluate(part, span)
        return values[formula]

    def _evaluate(self, formula: Formula, span: Span) -> Any:
        if type(formula) is Axis:
            shape = self.meta(formula.symbol).shape
            if len(shape) != len(formula.symbol.meta.shape):
                raise MisfitError(
                    span, f"reads the shape of {formula.symbol.name}, of another rank"
                )
            return Unknown(formula.value) if shape[formula.axis] is None else shape[formula.axis]
        if type(formula) is Returned:
            numbers = self._returned(formula.call)
            if numbers is None:
                return formula.value
            return numbers.get(formula.path, Unknown(formula.value))
        if type(formula) is not Computed:
            # A replay has a guard on its value.
            return formula.value if self.replays else Unknown(formula.value)
        parts = [o for o in formula.operands if isinstance(o, Formula)]
        if all(self.is_as_recorded(part, self._values[part]) for part in parts):
            return formula.value
        operands = [self._values[o] if isinstance(o, Formula) else o for o in formula.operands]
        try:
            return compute(
                self.space, formula.operation, formula.form, operands, formula.pick, formula.value
            )
        except Exception as error:
            problem = f"raises {type(error).__name__} in `{formula_text(formula)}`"
            raise MisfitError(span, problem, operands) from error

    @staticmethod
    def is_as_recorded(formula: Formula, value: Any) -> bool:
        return type(value) is type(formula.value) and bool(value == formula.value)

    def check(self, guards: Iterable[SizeGuard]) -> None:
        """Those on arrays that were not reached are left out."""
        for guard in guards:
            try:
                value = self.value(guard.formula, guard.span)
            except NotReachedError:
                continue
            if not self.is_as_recorded(guard.formula, value):
                self._check(guard, value)

    def _check(self, guard: SizeGuard, value: Any) -> None:
        formula, span = guard.formula, guard.span
        subject, recorded = f"`{formula_text(formula)}`", formula.value
        if type(value) is Unknown:
            if self.replays:
                raise MisfitError(
                    span, f"needs {subject}, which cannot be computed for other sizes"
                )
            return
        now = value.text if type(value) is Expression else self.space.spell(value)
        needed = recorded
        if guard.measure == "truth" or type(recorded) is bool:
            needed = "nonzero" if recorded and type(recorded) in (int, float) else recorded
            recorded = bool(recorded)
            if type(value) is JAX_DIMENSION:
                text = f"{self.space.spell(value)} != 0"
                value = Expression(text, self.space.at(value) != 0, (value,), is_equality=False)
            if type(value) is not Expression and bool(value) == recorded:
                return
            if type(value) is Expression and value.is_equality != recorded:
                text = value.text if recorded else f"not ({value.text})"
                self.conditions[text, span] = None
                return
        problem = f"needs {subject} to be {needed}, as recorded, but it is {now}"
        raise MisfitError(span, problem, sizes_in(value))


@dataclasses.dataclass
class GivenAt:
    """What a saved call is given."""

    measures: Measures
    span: Span

    def meta(self, symbol: Symbol) -> MetaInfo:
        meta, data = self.measures.meta(symbol), self.measures.space.data
        if not meta.is_sized_by_data:
            return meta
        return dataclasses.replace(meta, shape=tuple(data if s is None else s for s in meta.shape))

    def number(self, formula: Formula) -> Any:
        value = self.measures.value(formula, self.span)
        if type(value) is Expression and (self.measures.replays or type(value.value) is not float):
            raise MisfitError(self.span, f"needs the value of {value.text}", value.sizes)
        if type(value) is Unknown and self.measures.replays:
            raise MisfitError(self.span, "uses a number that cannot be computed for other sizes")
        # A float is next to never a size.
        return formula.value if type(value) in (Expression, Unknown) else value
