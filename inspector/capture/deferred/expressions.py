"""Show the gate each value and each operation, just before the recorder sees it."""

from __future__ import annotations

import contextlib
import functools
import types
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.capture.deferred import callees, proxies, reach
from inspector.capture.deferred.deferral import Deferred
from inspector.capture.deferred.gate import Verdict
from inspector.capture.deferred.iteration import FillingIteration
from inspector.capture.observe.activation import Activation
from inspector.capture.observe.beginnings import Beginnings
from inspector.capture.observe.expressions import Expressions
from inspector.capture.observe.stores import Store
from inspector.capture.rewrite.code import instructions
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.errors import GraphBreakError
from inspector.ir.meta import is_array
from inspector.ir.tree import PLAIN_TYPES

if TYPE_CHECKING:
    from inspector.capture.deferred.observer import DeferringObserver

_CALL, _OPERATOR, _ATTRIBUTE, _FORMAT = Kind.CALL, Kind.OPERATOR, Kind.ATTRIBUTE, Kind.FORMAT
_PASSING = (Use.KEEP, Use.ARGUMENT, Use.RETURN, Use.IDENTITY, Use.SPREAD)
_HARMLESS_MANAGERS = (
    np.errstate, warnings.catch_warnings, contextlib.nullcontext, contextlib.suppress,
)  # fmt: skip
_NOTHING = object()


class DeferringExpressions(Expressions):
    """An activation's slots also hold, under `(site,)`, the callee that a call was given."""

    _observer: DeferringObserver

    def __init__(self, observer: DeferringObserver) -> None:
        super().__init__(observer)
        self.uses.iteration = FillingIteration(observer)
        self.operand: Any = _NOTHING
        """What the running hook returns in place of its value, which is the last operand."""
        self._gate, self._held = observer.gate, observer.interrupts.held
        self.fault: Exception | None = None
        """Of a hook that still had to answer."""

    def see(self, site: Site, frame: types.FrameType, value: Any, getter: Any) -> Any:
        observer, kind, parent = self._observer, site.kind, site.parent
        answer = _NOTHING
        if kind is _OPERATOR or kind is _CALL:
            self._gate.finished()
            if observer.result is not None:
                value = answer = observer.result[0]
                observer.result = None
        try:
            if self.fault is not None:
                raise self.fault
            if parent is not None and parent.kind is _CALL and parent.operands[0] is site:
                answer = self._callee(site, frame, value, answer)
            elif site.use not in _PASSING or (parent is not None and parent.kind is _FORMAT):
                self._use(site, frame, value)
            seen = super().see(site, frame, value, getter)
        except Exception as fault:
            if isinstance(fault, GraphBreakError) or self.operand is answer is _NOTHING:
                self.operand, observer.result = _NOTHING, None
                raise
            # The operation may be on tape and must not run twice, so the next hook gives up.
            self.fault, seen = fault, value
            observer.stop()
        except BaseException:
            observer.stop()
            raise
        if self.operand is not _NOTHING:
            seen, self.operand = self.operand, _NOTHING
            return seen
        return answer if type(answer) is functools.partial else seen

    def _callee(self, site: Site, frame: types.FrameType, value: Any, answer: Any) -> Any:
        call = site.parent
        assert call is not None
        activation = self._observer.activation(site, frame)
        if call.spreads or activation is None or not callees.may_be_numpys(value):
            return answer
        slots: dict[Any, Any] = activation.slots
        slots[call,] = proxies.switchable(value)
        return slots[call,]

    def _use(self, site: Site, frame: types.FrameType, value: Any) -> None:
        observer, gate, use, span = self._observer, self._gate, site.use, site.span
        if use is Use.ASSIGN:
            self._assign(site, frame, value)
        elif use is Use.MANAGER:
            gate.note_context()
            if type(value) not in _HARMLESS_MANAGERS:
                observer.unknown_managers.add(site)
                observer.settle(span)
        elif use is Use.YIELD:
            observer.hand_to_consumer(frame, site)
        elif use is Use.ITERATE:
            if site.opens is None and site.pattern is None:
                self._yield_from(site, frame, value)
        elif type(value) in PLAIN_TYPES:
            return
        elif use is Use.TEST:
            self._held(gate.test, value, span)
        elif use is Use.RESULT or (use is Use.DROP and _displays(frame.f_code)):
            observer.settle(span, "")
        elif use is Use.ESCAPE:
            is_inert = is_array(value) or type(value) in (list, tuple, dict)
            if site.ends_iteration is None and not is_inert:
                # An `await`, or a decorator.
                observer.settle(span)
        elif use is not Use.DROP:
            self._held(gate.read, [value], span)

    def _yield_from(self, site: Site, frame: types.FrameType, value: Any) -> None:
        self._observer.hand_to_consumer(frame, site)
        if reach.read_by_iterating(value) is None and hasattr(type(value), "send"):
            # Nothing can stand between a library's generator and the one that consumes it.
            self._observer.stop()

    def _assign(self, site: Site, frame: types.FrameType, value: Any) -> None:
        patterns = site.patterns
        if patterns is None:
            activation = self._observer.activation(site, frame)
            if activation is not None:
                update, old = activation.updating[-1]
                operands = (old.value, value)
                verdict = self._held(self._gate.operator, update.name, operands, update.span)
                if type(verdict) is Deferred:
                    self.operand = proxies.Answer(verdict.result)
        elif len(patterns) > 1 and any(isinstance(pattern, tuple) for pattern in patterns):
            self._observer.settle(site.span)


class DeferringBeginnings(Beginnings):
    _observer: DeferringObserver

    def begin(self, activation: Activation, site: Site) -> None:
        observer, kind, slots = self._observer, site.kind, activation.slots
        gate, held = observer.gate, observer.interrupts.held
        values = [(part.constant or slots[part]).value for part in site.operands]
        verdict: Verdict = False
        if kind is _OPERATOR:
            verdict = held(gate.operator, site.name, values, site.span)
            if type(verdict) is Deferred:
                self._answer(site, verdict)
        elif kind is _CALL:
            verdict = held(self._gate_call, activation, site, values)
        elif kind is _ATTRIBUTE:
            verdict = held(gate.attribute, values[0], site.name, site.span)
        super().begin(activation, site)
        if verdict is True:
            observer.trust_newest()

    def _answer(self, site: Site, verdict: Deferred) -> None:
        observer = self._observer
        if site.name != "getitem":
            observer.deferring.operand = proxies.Answer(verdict.result)
            return
        # An array does not let its subscript answer, so it gives a view that the next hook drops.
        observer.result = verdict
        is_hooked = site.operands[1].kind is not Kind.CONSTANT
        observer.deferring.operand = ... if is_hooked else _Subscriptable()

    def _gate_call(self, activation: Activation, site: Site, values: list[Any]) -> Verdict:
        gate, slots = self._observer.gate, activation.slots
        callee = slots.pop((site,), None)  # type: ignore[call-overload]
        if site in slots:
            # It drains an iterator.
            return gate.settle(site.span)
        count = len(values) - len(site.keywords)
        args: list[Any] = []
        for part, value in zip(site.operands[1:count], values[1:count], strict=True):
            args += value if part.use is Use.SPREAD else [value]
        kwargs: dict[str, Any] = {}
        for keyword, value in zip(site.keywords, values[count:], strict=True):
            if keyword is None and type(value) is not dict:
                return gate.settle(site.span)
            kwargs |= value if keyword is None else {keyword: value}
        verdict = gate.call(values[0], args, kwargs, site.span, may_defer=callee is not None)
        if type(verdict) is Deferred:
            proxies.switch(callee, verdict.result)
        return verdict


class _Subscriptable:
    def __getitem__(self, key: Any) -> None:
        return None


class DeferringStore(Store):
    _observer: DeferringObserver

    def _begin(self, name: str, key: Any, *value: Any) -> None:
        observer, owner, span = self._observer, self._owner.value, self._site.span
        gate, held = observer.gate, observer.interrupts.held
        gate.finished()
        if name.endswith("item"):
            verdict = held(gate.operator, name, (owner, key, *value), span)
        else:
            verdict = held(gate.attribute, owner, key, span, is_set=name != "getattr")
        if type(verdict) is Deferred:
            self.ready = verdict
        super()._begin(name, key, *value)
        if verdict is True:
            observer.trust_newest()

    def _finish(self, name: str, result: Any) -> None:
        self._observer.gate.finished()
        super()._finish(name, result)


@functools.lru_cache(maxsize=256)
def _displays(code: types.CodeType) -> bool:
    """IPython can be set to display the value of every expression statement."""
    return any(
        step.opname == "PRINT_EXPR" or step.argrepr == "INTRINSIC_PRINT"
        for step in instructions(code)
    )
