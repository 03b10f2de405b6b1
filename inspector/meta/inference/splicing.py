"""Put a saved call, traced again at other sizes, in the place of its recorded statements."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from inspector.ir.guards import guard_node, untraced_node
from inspector.ir.meta import NUMBER_TYPES
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.sizes import Formula
from inspector.ir.source import Span
from inspector.ir.statement import Statement
from inspector.meta.inference.calls import NotRetracedError, Retraced, Retracing
from inspector.meta.inference.leaves import NEEDS_VALUES
from inspector.meta.inference.measuring import GivenAt, Measures, MisfitError
from inspector.meta.inference.rewriting import Rewriter, new_symbol


class Symbols(dict[int, Any]):
    """What stands for each old symbol. Of a call that was traced again, only results are known."""

    def __init__(self, pairs: Iterable[tuple[int, Any]]) -> None:
        super().__init__(pairs)
        self.replaced: list[tuple[range, Span]] = []

    def __missing__(self, number: int) -> NoReturn:
        span = next(span for ids, span in self.replaced if number in ids)
        problem = "hands on an array in a way that cannot be followed at other sizes"
        raise _final(MisfitError(span, problem))


class SavedCalls:
    def __init__(self, outer: Rewriter, measures: Measures, retracing: Retracing) -> None:
        self._outer, self._measures, self._retracing = outer, measures, retracing
        self._numbers: dict[Any, Mapping[Any, Any] | None] = {}

    def numbers(self, call: Any) -> Mapping[Any, Any] | None:
        """Those that the call now returns or stores; None if they are the recorded ones."""
        if call not in self._numbers:
            # None of its statements was kept.
            self._numbers[call] = (
                self._retrace(call, [])[0].numbers if self._differs(call) else None
            )
        return self._numbers[call]

    def run(self, call: Any, statements: Sequence[Statement], *, afresh: bool = False) -> bool:
        """Returns whether it was traced again, which `afresh` asks for at any sizes."""
        outer = self._outer
        if not (afresh or self._differs(call)):
            self._numbers[call] = None
            Rewriter(outer.values, outer.current).run(statements)
            return False
        retraced, slots = self._retrace(call, statements)
        self._numbers[call] = retraced.numbers
        spell = self._measures.space.spell
        for a, b, span in retraced.unequal if self._measures.replays else ():
            self._measures.conditions[f"{spell(a)} != {spell(b)}", span] = None
        ids = range(statements[0]._node.start, statements[-1]._node.stop)
        assert isinstance(outer.values, Symbols)
        outer.values.replaced.append((ids, call.span))
        inner = Rewriter(self._inputs(call, retraced, slots), outer.current)
        inner.run(retraced.ir._top())
        if retraced.failure is not None:
            numbers = [self._measures.value(f, call.span) for f in _formulas(call)]
            raise _misfit(call, retraced, [*map(self._measures.meta, call.arrays()), *numbers])
        for path, old in call.exports.items():
            if old.id >= 0 and type(found := retraced.exports.get(path)) is Symbol:
                new = outer.values[old.id] = inner.read(found)
                if found.id >= 0:
                    new.name = "" if old.name.startswith("%") else old.name
        return True

    def _differs(self, call: Any) -> bool:
        measures = self._measures
        return any(measures.meta(symbol) != symbol.meta for symbol in call.arrays()) or not all(
            measures.is_as_recorded(f, measures.value(f, call.span)) for f in _formulas(call)
        )

    def _retrace(self, call: Any, old: Sequence[Statement]) -> tuple[Retraced, Sequence[Any]]:
        measures = self._measures
        try:
            if measures.replays and any(measures.meta(s).is_sized_by_data for s in call.arrays()):
                raise NotRetracedError("it is given an array whose size depends on the data.")
            if old:
                self._retracing.check(call, old, strictly=measures.replays)
            return self._retracing.retrace(call, GivenAt(measures, call.span))
        except NotRetracedError as error:
            problem = f"cannot be traced at other sizes: {str(error).rstrip('.')}"
            raise _final(MisfitError(call.span, problem)) from error

    def _inputs(self, call: Any, retraced: Retraced, slots: Sequence[Any]) -> dict[int, Any]:
        """What stands for each input of the new statements."""
        outer, values = self._outer, dict[int, Any]()
        for slot in call.slots if self._measures.replays else ():
            # The call has run on the recorded value, which it may now use in another way.
            is_number = type(slot.source) is Symbol and type(slot.value) in NUMBER_TYPES
            if is_number and slot not in slots and slot.source.id in outer.values:
                symbol = outer.values[slot.source.id]
                outer.current.append(guard_node("value", symbol, slot.value, call.span))
        for symbol, slot in zip(retraced.inputs, slots, strict=True):
            if isinstance(slot.source, Formula):
                values[symbol.id] = GivenAt(self._measures, call.span).number(slot.source)
            elif slot.source is not None and slot.source.id in outer.values:
                values[symbol.id] = outer.values[slot.source.id]
            elif slot.source is None or not slot.source.meta.is_array:
                values[symbol.id] = slot.value
        for symbol in (*retraced.ir.inputs, *retraced.ir.params):
            if symbol.id not in values:
                values[symbol.id] = new_symbol(symbol.name, symbol.meta)
                outer.current.append(untraced_node(values[symbol.id], call.span))
        return values


def _formulas(call: Any) -> list[Formula]:
    return [slot.source for slot in call.slots if isinstance(slot.source, Formula)]


def _final(misfit: MisfitError) -> MisfitError:
    misfit.is_final = True
    return misfit


def _misfit(call: Any, retraced: Retraced, given: list[Any]) -> MisfitError:
    assert retraced.failure is not None
    statement, error = retraced.failure.statement, retraced.failure.exception
    if isinstance(error, NEEDS_VALUES):
        problem = "reads values in Python, and so cannot be traced at other sizes"
        return _final(MisfitError(statement.span if statement else call.span, problem))
    if statement is None:
        problem = f"raises {type(error).__name__}: {retraced.failure.message.partition(chr(10))[0]}"
        return MisfitError(call.span, problem, given)
    operands = [o.meta if type(o) is Symbol else o for o in statement._node.operands]
    if not operands or statement._node.body:
        operands += given + [s.meta for n in walk_nodes(retraced.ir._nodes) for s in n.outputs]
    return MisfitError(statement.span, "", operands, error)
