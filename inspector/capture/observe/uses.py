"""Pass a value to where it goes. Each method returns what the code is to use in its place."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax

from inspector.capture.observe.activation import Activation
from inspector.capture.observe.iteration import Iteration
from inspector.capture.operations.operators import operator_operation
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.capture.state.provenance import Operand
from inspector.ir.meta import NUMBER_TYPES, is_array, is_generator
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.rules import contexts, effects
from inspector.rules.effects import Effect

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_PYTHONS = (type, types.BuiltinFunctionType)


class Uses:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._provenance = observer.provenance
        self._graph = observer.graph
        self._calls = observer.calls
        self.iteration = Iteration(observer)
        self.by_name = {use.name: getattr(self, f"_{use.name.lower()}") for use in Use}

    def _drop(self, activation: Activation, site: Site, operand: Operand) -> Any:
        return operand.value

    def _keep(self, activation: Activation, site: Site, operand: Operand) -> Any:
        activation.slots[site.slot or site] = operand
        return operand.value

    def _argument(self, activation: Activation, site: Site, operand: Operand) -> Any:
        """Python's own iterating functions get a stand-in that reports the items."""
        activation.slots[site] = operand
        value, call = operand.value, site.parent
        if call is None or type(callee := activation.slots[call.operands[0]].value) not in _PYTHONS:
            return value
        if type(value) in PLAIN_TYPES:
            return value
        first = activation.slots.get(call.operands[1])
        name, effect = self._calls.effect(callee, first and first.value)
        position = call.operands.index(site) - 1
        if position >= len(call.operands) - 1 - len(call.keywords):
            return value
        iterates = name in effects.ITERATING or (name == "builtins.next" and position == 0)
        if iterates and effect is Effect.MOVES and self.iteration.has_rows(value):
            # The user gets what `iter` returns, so NumPy's iterator is followed where it is used.
            is_kept = name == "builtins.iter" and not isinstance(value, jax.Array)
            is_wrong = name == "builtins.next" and is_array(value)
            if not (is_kept or is_wrong) and (position <= 1 or name != "functools.reduce"):
                value = self.iteration.iterable(operand, call.span)
                activation.slots[site] = Operand(value)
        elif (
            name in effects.DRAINING
            and position == 0
            and "key" not in call.keywords
            and _is_lazy(value)
            and value not in self._provenance.tracked
            and not self._observer.bypass.has_just_left(site.span)
        ):
            items, value = self.iteration.collecting(value, call.span)
            activation.slots[site], activation.slots[call] = Operand(items), True
        return value

    def _spread(self, activation: Activation, site: Site, operand: Operand) -> Any:
        if self._provenance.holds_shadows(operand.value) and self._provenance.items(operand):
            activation.slots[site] = operand
            return operand.value
        value, call = self.iteration.iterable(operand, site.span), site.parent
        is_at_hand = type(value) in (tuple, list)
        items = value if is_at_hand else []
        activation.slots[site] = Operand(items)
        if is_at_hand or call is None or call.kind is not Kind.CALL or not _is_iterable(value):
            return value

        def finish() -> None:
            if activation.spreading.pop(call):
                self._observer.beginnings.begin(activation, call)

        # Python takes the items when it sees fit, and the call begins only after that.
        activation.spreading[call] = False
        return self.iteration.noting(value, items.append, finish)

    def spread_out(self, sites: Sequence[Site], operands: Sequence[Operand]) -> list[Operand]:
        """With the items of each `*` part in its place."""
        spread: list[Operand] = []
        for site, operand in zip(sites, operands, strict=True):
            if site.use is Use.SPREAD:
                spread += self._provenance.items(operand) or map(Operand, operand.value)
            else:
                spread.append(operand)
        return spread

    def _escape(self, activation: Activation, site: Site, operand: Operand) -> Any:
        self._provenance.drop_shadow(operand, site.span)
        return operand.value

    def _steer(self, activation: Activation, site: Site, operand: Operand) -> Any:
        self._provenance.steer(operand, site.span)
        return operand.value

    def _identity(self, activation: Activation, site: Site, operand: Operand) -> Any:
        if operand.shadow is not None and operand.shadow.meta.dtype == "bool":
            self._provenance.drop_shadow(operand, site.span)
        return operand.value

    def _test(self, activation: Activation, site: Site, operand: Operand) -> Any:
        if site.slot is not None:
            activation.slots[site.slot] = operand
        self.check_truth(operand, site.span)
        return operand.value

    def check_truth(self, operand: Operand, span: Span) -> None:
        value = operand.value
        symbol = None if is_generator(value) else self._provenance.symbol_unless_size(operand, span)
        if symbol is None:
            if (formula := self._provenance.formula(operand)) is not None:
                self._graph.sizes.guard(formula, span, "truth")
            return
        if not (is_array(value) or type(value) in NUMBER_TYPES):
            self._graph.guard(symbol, value, span)
            return
        try:
            truth = bool(value)
        except Exception as error:
            # Python is about to raise the same.
            operation = operator_operation("bool")
            self._calls.operators.record(span, operation, Effect.COMPUTES, operand).fail(error)
        else:
            self._graph.check("truth", symbol, truth, span)

    def _chain(self, activation: Activation, site: Site, operand: Operand) -> Any:
        link = site.parent
        if link is not None:
            pair = [activation.take(link.operands[0]), operand]
            if link.name in ("eq", "ne", "lt", "le", "gt", "ge") and all(
                _is_scalar(o.value) for o in pair
            ):
                pending = self._calls.operators.operator(link.name, pair, link.span)
                function = operator_operation(link.name).function
                assert function is not None
                result = function(pair[0].value, operand.value)
                self.check_truth(
                    Operand(result, pending.finish(result) if pending else None), link.span
                )
            else:
                for part in pair:
                    self._provenance.steer(part, link.span)
        if site.slot is not None:
            activation.slots[site] = operand
        return operand.value

    def _iterate(self, activation: Activation, site: Site, operand: Operand) -> Any:
        loop, value = site.opens, operand.value
        if loop is not None and loop.binds is not None:
            activation.item_shadows.pop(loop, None)
            provenance = self._provenance
            if provenance.holds_shadows(value) and provenance.items(operand):
                items = (Leaf(item, value, key) for key, item in enumerate(value))
                activation.item_shadows[loop] = map(provenance.operand, items)
                return value
        iterable = self.iteration.iterable(operand, site.span)
        if site.slot is not None:
            activation.slots[site.slot] = Operand(iterable)
        if not isinstance(site.pattern, tuple):
            return iterable

        def unpack(item: Any) -> Any:
            if not site.value:
                return self.iteration.unpack_unbound(Operand(item), site.pattern, site.span)
            return self.iteration.unpack(Operand(item), site.pattern, activation.binding, site.span)

        if not _is_iterable(iterable):
            return iterable
        return self.iteration.each_until_bypassed(iterable, unpack, site.opens)

    def _assign(self, activation: Activation, site: Site, operand: Operand) -> Any:
        patterns, value = site.patterns, operand.value
        if patterns is None:
            update, old = activation.updating.pop()
            pending = self._observer.operator(update, update.name, [old, operand], update.span)
            self._observer.push(pending, update)
            return value
        activation.stores_left = patterns.count(None)
        activation.assigned = operand if activation.stores_left else None
        for pattern in filter(lambda pattern: pattern is not None, patterns):
            if len(patterns) > 1 and isinstance(pattern, tuple):
                self._provenance.escape(operand, site.span)
                self._provenance.open_up(value, site.span)
            else:
                value = self.iteration.unpack(operand, pattern, activation.binding, site.span)
        for name, part in activation.binding.items() if site.kind is Kind.CALL else ():
            self._observer.expressions.name_results(activation, name, part.value)
        return value

    def _return(self, activation: Activation, site: Site, operand: Operand) -> Any:
        activation.result = operand
        return operand.value

    def _result(self, activation: Activation, site: Site, operand: Operand) -> Any:
        self._observer.expressions.name(activation, "result", operand)
        return self._return(activation, site, operand)

    def _yield(self, activation: Activation, site: Site, operand: Operand) -> Any:
        self._observer.hand_over(operand, site.span)
        return operand.value

    def _manager(self, activation: Activation, site: Site, operand: Operand) -> Any:
        context = activation.contexts.get(site) or contexts.context_from_manager(
            operand.value, site.span.one_line()
        )
        if context is not None:
            activation.contexts[site] = context
            self._graph.contexts += (context,)
        return operand.value


def _is_lazy(value: Any) -> bool:
    return hasattr(type(value), "__next__") or type(value).__name__ in ("dict_values", "dict_items")


def _is_iterable(value: Any) -> bool:
    kind = type(value)
    return not is_array(value) and (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__"))


def _is_scalar(value: Any) -> bool:
    return type(value) in (bool, int, float) or (
        is_array(value) and not value.shape and value.dtype.kind in "biuf"
    )
