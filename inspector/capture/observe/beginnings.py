"""An operation has all its operands, and is about to run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inspector.capture.functions import is_hooked_for_users
from inspector.capture.observe import nested
from inspector.capture.observe.activation import Activation
from inspector.capture.operations import extremes
from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Followed, Pending
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.capture.rewrite.syntax import COMPUTED_ATTRIBUTES
from inspector.capture.state.provenance import Operand
from inspector.ir import tree as trees
from inspector.ir.meta import is_array
from inspector.rules import contexts
from inspector.rules.names import public_name

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_CALL, _OPERATOR, _ATTRIBUTE = Kind.CALL, Kind.OPERATOR, Kind.ATTRIBUTE


class Beginnings:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._provenance = observer.provenance
        self._calls = observer.calls
        self._operators = observer.calls.operators
        self._memo = observer.memo

    def begin(self, activation: Activation, site: Site) -> None:
        kind, span, operators = site.kind, site.span, self._operators
        if kind is _CALL:
            pending = self._begin_call(activation, site)
        elif kind is _ATTRIBUTE:
            owner = activation.slots[site.operands[0]]
            pending = self._begin_attribute(site, owner)
        elif kind is _OPERATOR:
            operands = activation.take_all(site.operands)
            if self._provenance.has_picked:
                extremes.drop_types(site.name, operands)
            decide = operators.operator
            pending = self._memo.begin(
                site, None, operands, span, decide, site.name, operands, span
            )
        else:
            pending = operators.format(activation.take_all(site.operands), span)
        self._observer.push(pending, site)

    def _begin_attribute(self, site: Site, owner: Operand) -> Pending | None:
        decide = self._operators.attribute
        if site.name in COMPUTED_ATTRIBUTES:
            return self._memo.begin(
                site, None, [owner], site.span, decide, site.name, owner, site.span
            )
        return decide(site.name, owner, site.span)

    def _begin_call(self, activation: Activation, site: Site) -> Pending | None:
        function = site.operands[0]
        receiver = activation.take(function.operands[0]) if function.kind is _ATTRIBUTE else None
        operands = activation.take_all(site.operands)
        args = (activation, site, receiver, operands)
        if is_hooked_for_users(operands[0].value) and self._is_simple(site, operands):
            return Followed(self._provenance, site.span, ())
        if site.spreads or site in activation.slots:
            return self._decide_call(*args)
        if receiver is not None and is_array(receiver.value):
            # The method is made anew each time, and its owner is an operand.
            callee, given = None, [receiver, *operands[1:]]
        else:
            callee, given = operands[0].value, operands[1:]
        return self._memo.begin(site, callee, given, site.span, self._decide_call, *args)

    def _is_simple(self, site: Site, operands: list[Operand]) -> bool:
        """Whether a call of the user's function has nothing to pass on or to decide."""
        return not (
            site.spreads
            or any(shadow for _, shadow in operands)
            or self._observer.bypass.is_worth_trying(site)
        )

    def _decide_call(
        self, activation: Activation, site: Site, receiver: Operand | None, operands: list[Operand]
    ) -> Pending | None:
        call = self._call(activation, site, receiver, operands)
        if magic := nested.begin(self._observer, activation, site, call):
            return magic
        pending = self._calls.begin(call)
        if self._observer.bypass.is_worth_trying(site):
            self._observer.bypass.try_call(site, call.callee.value, call.operands)
        return pending

    def _call(
        self, activation: Activation, site: Site, receiver: Operand | None, operands: list[Operand]
    ) -> Call:
        function = site.operands[0]
        call = Call(operands[0], site.span, site.name, receiver, function.name)
        call.is_collected = activation.slots.pop(site, False)
        count = len(operands) - len(site.keywords)
        call.args = self._observer.expressions.uses.spread_out(
            site.operands[1:count], operands[1:count]
        )
        for keyword, operand in zip(site.keywords, operands[count:], strict=True):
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
