"""What happens when a hook sees a value: find its shadow, then pass it to where it goes."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

from inspector.capture.observe.activation import Activation
from inspector.capture.observe.iteration import Iteration
from inspector.capture.operations.call import Call
from inspector.capture.operations.operators import operator_operation
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.capture.state.provenance import Operand, shadow_for
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, is_array, is_generator
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import contexts, effects
from inspector.rules.effects import Effect
from inspector.rules.names import public_name

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_CODE_HOLDERS = (types.FunctionType, types.MethodType, functools.partial)
_OPERATIONS = (Kind.CALL, Kind.OPERATOR, Kind.ATTRIBUTE, Kind.FORMAT)


class Expressions:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._provenance = observer.provenance
        self._graph = observer.graph
        self._variables = observer.variables
        self._calls = observer.calls
        self._iteration = Iteration(observer)
        self._known_types: set[type] = {*PLAIN_TYPES, types.ModuleType}
        self._uses = {use: getattr(self, f"_{use.name.lower()}") for use in Use}

    def see(
        self, activation: Activation, site: Site, frame: types.FrameType, value: Any, getter: Any
    ) -> Any:
        kind, shadow = site.kind, None
        if kind is Kind.NAME:
            shadow = self._load(activation, site, frame, value, getter)
        elif kind in _OPERATIONS:
            shadow = self._observer.pop(site, value)
            if kind is Kind.ATTRIBUTE and is_array(value) and value not in self._provenance.tracked:
                self._read_module_array(activation, site, value)
        elif kind is Kind.DISPLAY:
            self._display(activation, site, value)
        elif kind is Kind.CHOICE:
            shadow = shadow_for(activation.slots.pop(site, None), value)
        elif kind is Kind.COMPREHENSION:
            self._observer.close_loop(activation, site)
        elif kind is Kind.BIND:
            shadow = self._bound(activation, site, frame, value, getter)
        if type(value) not in self._known_types:
            self._meet(value)
        if kind is Kind.ATTRIBUTE and (
            site.parent is None
            or site.parent.operands[0] is not site
            or site.parent.kind is not Kind.CALL
        ):
            activation.slots.pop(site.operands[0], None)
        given, value = value, self._uses[site.use](activation, site, Operand(value, shadow))
        if site.begins in activation.spreading:
            activation.spreading[site.begins] = True
        elif site.begins is not None:
            self._begin(activation, site.begins)
        if site.opens is not None:
            self._observer.open_loop(activation, site.opens, given)
        if site.ends_iteration is not None:
            self._observer.next_iteration(activation, site.ends_iteration)
        return value

    def _meet(self, value: Any) -> None:
        """Hook the user's code before Python or a library can call it unseen."""
        kind = type(value)
        self._observer.follower.meet(value)
        if kind not in _CODE_HOLDERS and not issubclass(kind, type):
            self._known_types.add(kind)

    def _load(
        self, activation: Activation, site: Site, frame: types.FrameType, value: Any, getter: Any
    ) -> Symbol | None:
        if site.storage == "global":
            return self._variables.read(frame.f_globals, site.name, value, site.span)
        if site.storage == "cell":
            return self._provenance.recall(getter.__closure__[0], None, value)
        return shadow_for(activation.shadows.get(site.name), value)

    def read_unseen(
        self, activation: Activation, site: Site, frame: types.FrameType, getter: Any
    ) -> None:
        """A class body is about to read this variable, if it exists."""
        try:
            if site.storage == "global":
                value = frame.f_globals[site.name]
            else:
                value = getter() if getter else activation.shadows[site.name].value
        except (KeyError, NameError):
            return
        if not callable(value):
            operand = Operand(value, self._load(activation, site, frame, value, getter))
            self._provenance.steer(operand, site.span)

    def _read_module_array(self, activation: Activation, site: Site, value: Any) -> None:
        owner = activation.slots[site.operands[0]].value
        if type(owner) is types.ModuleType:
            self._variables.read(vars(owner), site.name, value, site.span)

    def _display(self, activation: Activation, site: Site, value: Any) -> None:
        operands = [activation.take(part) for part in site.operands]
        if not any(operand.shadow for operand in operands):
            return
        level = trees.open_level(value)
        is_spread = any(part.use is Use.SPREAD for part in site.operands)
        for position, operand in enumerate(operands):
            if is_spread or level is None or len(level.keys) != len(operands):
                self._provenance.drop_shadow(operand, site.span)
            elif operand.shadow is not None:
                self._provenance.remember(value, level.keys[position], operand)

    def _bound(
        self, activation: Activation, site: Site, frame: types.FrameType, value: Any, getter: Any
    ) -> Symbol | None:
        known = (
            activation.take(site.operands[0])
            if site.operands
            else activation.binding.pop(site.name, None)
        )
        operand = Operand(value, shadow_for(known, value))
        self.bind(activation, site, frame, operand, getter)
        return operand.shadow

    def bind(
        self,
        activation: Activation,
        site: Site,
        frame: types.FrameType,
        operand: Operand,
        getter: Any,
    ) -> None:
        if site.storage == "global":
            self._variables.bind(frame.f_globals, site.name, operand, site.span)
        elif site.storage == "cell":
            self._provenance.remember(getter.__closure__[0], None, operand)
        elif operand.shadow is not None:
            activation.shadows[site.name] = operand
        else:
            activation.shadows.pop(site.name, None)
        self.name(activation, site.name, operand)

    def name(self, activation: Activation, name: str, operand: Operand) -> None:
        symbol = self._provenance.peek(operand)
        if symbol is not None and not symbol.name and symbol.id > activation.older_symbols:
            symbol.name = name

    def name_parts(self, activation: Activation, name: str, value: Any) -> None:
        """Name the new arrays in a structure, as in `grads['w']`."""
        leaves: list[trees.Leaf] = []
        tree = trees.flatten(value, leaves, self._provenance.open_argument)
        for path, leaf in zip(trees.paths(tree, name), leaves, strict=True):
            self.name(activation, path, Operand(leaf.value))

    def _begin(self, activation: Activation, site: Site) -> None:
        operators = self._calls.operators
        if site.kind is Kind.CALL:
            call = self._call(activation, site)
            pending = self._calls.begin(call)
            if self._observer.bypass.is_worth_trying(site):
                self._observer.bypass.try_call(site, call.callee.value, call.operands)
        elif site.kind is Kind.ATTRIBUTE:
            owner = activation.slots[site.operands[0]]
            is_module = type(owner.value) is types.ModuleType
            pending = None if is_module else operators.attribute(site.name, owner, site.span)
        else:
            operands = [activation.take(part) for part in site.operands]
            if site.kind is Kind.FORMAT:
                pending = operators.format(operands, site.span)
            else:
                pending = operators.operator(site.name, operands, site.span)
        self._observer.push(pending, site)

    def _call(self, activation: Activation, site: Site) -> Call:
        function, *arguments = site.operands
        receiver = (
            activation.take(function.operands[0]) if function.kind is Kind.ATTRIBUTE else None
        )
        text = function.span.one_line(40)
        call = Call(activation.take(function), site.span, text, receiver, function.name)
        call.is_collected = activation.slots.pop(site, False)
        count = len(arguments) - len(site.keywords)
        for part in arguments[:count]:
            operand = activation.take(part)
            call.args += map(Operand, operand.value) if part.use is Use.SPREAD else [operand]
        for keyword, part in zip(site.keywords, arguments[count:], strict=True):
            operand = activation.take(part)
            if keyword is not None:
                call.kwargs[keyword] = operand
            elif type(operand.value) is dict:
                pairs = operand.value.items()
                call.kwargs |= {
                    k: self._provenance.operand(trees.Leaf(v, operand.value, k)) for k, v in pairs
                }
            else:
                self._provenance.steer(operand, site.span)
        if site.use is Use.MANAGER and contexts.is_context_factory(
            name := public_name(call.callee.value) or ""
        ):
            values = [operand.value for operand in call.operands]
            activation.contexts[site] = contexts.context_from_call(
                name, values, site.span.one_line()
            )
        return call

    def _drop(self, activation: Activation, site: Site, operand: Operand) -> Any:
        return operand.value

    def _keep(self, activation: Activation, site: Site, operand: Operand) -> Any:
        activation.slots[site.slot or site] = operand
        return operand.value

    def _argument(self, activation: Activation, site: Site, operand: Operand) -> Any:
        """Python's own iterating functions get a stand-in that reports the items."""
        activation.slots[site] = operand
        value, call = operand.value, site.parent
        if call is None or type(value) in PLAIN_TYPES:
            return value
        callee = activation.slots[call.operands[0]].value
        if type(callee) not in (type, types.BuiltinFunctionType):
            return value
        first = activation.slots.get(call.operands[1])
        name, effect = self._calls.effect(callee, first and first.value)
        position = call.operands.index(site) - 1
        if position >= len(call.operands) - 1 - len(call.keywords):
            return value
        if (
            name in effects.ITERATING
            and effect is Effect.MOVES
            and self._provenance.is_array(value)
        ):
            if position <= 1 or name != "functools.reduce":
                value = self._iteration.iterable(operand, call.span)
                activation.slots[site] = Operand(value)
        elif (
            name in effects.DRAINING
            and position == 0
            and "key" not in call.keywords
            and _is_lazy(value)
            and value not in self._provenance.tracked
        ):
            items, value = self._iteration.collecting(value, call.span)
            activation.slots[site], activation.slots[call] = Operand(items), True
        return value

    def _spread(self, activation: Activation, site: Site, operand: Operand) -> Any:
        value, call = self._iteration.iterable(operand, site.span), site.parent
        is_at_hand = type(value) in (tuple, list)
        items = value if is_at_hand else []
        activation.slots[site] = Operand(items)
        if is_at_hand or call is None or call.kind is not Kind.CALL or not _is_iterable(value):
            return value

        def finish() -> None:
            if activation.spreading.pop(call):
                self._begin(activation, call)

        # Python takes the items when it sees fit, and the call begins only after that.
        activation.spreading[call] = False
        return self._iteration.noting(value, items.append, finish)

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
        if is_generator(value) or (symbol := self._provenance.symbol(operand, span)) is None:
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
        iterable = self._iteration.iterable(operand, site.span)
        if not isinstance(site.pattern, tuple):
            return iterable

        def unpack(item: Any) -> Any:
            bound = activation.binding if site.value else {}
            item = self._iteration.unpack(Operand(item), site.pattern, bound, site.span)
            for part in () if site.value else bound.values():
                self._provenance.drop_shadow(part, site.span)
            return item

        return self._iteration.each(iterable, unpack) if _is_iterable(iterable) else iterable

    def _assign(self, activation: Activation, site: Site, operand: Operand) -> Any:
        patterns, value = site.value, operand.value
        if patterns is None:
            update, old = activation.updating.pop()
            self._observer.push(
                self._calls.operators.operator(update.name, [old, operand], update.span), update
            )
            return value
        activation.stores_left = patterns.count(None)
        activation.assigned = operand if activation.stores_left else None
        for pattern in filter(lambda pattern: pattern is not None, patterns):
            if len(patterns) > 1 and isinstance(pattern, tuple):
                self._provenance.escape(operand, site.span)
                self._provenance.open_up(value, site.span)
            else:
                value = self._iteration.unpack(operand, pattern, activation.binding, site.span)
        if site.kind is Kind.CALL and trees.open_level(operand.value) is not None:
            for name, part in activation.binding.items():
                if (
                    trees.open_level(part.value) is not None
                    and self._graph.newest > activation.older_symbols
                ):
                    self.name_parts(activation, name, part.value)
        return value

    def _return(self, activation: Activation, site: Site, operand: Operand) -> Any:
        activation.result = operand
        return operand.value

    def _result(self, activation: Activation, site: Site, operand: Operand) -> Any:
        self.name(activation, "result", operand)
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
