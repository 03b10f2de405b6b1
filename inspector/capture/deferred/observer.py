"""The observer under `--device`: it also tells the gate where control goes."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from inspector.capture.deferred.deferral import Deferred
from inspector.capture.deferred.expressions import (
    DeferringBeginnings,
    DeferringExpressions,
    DeferringStore,
)
from inspector.capture.deferred.gate import READ, UNSEEN, Gate
from inspector.capture.deferred.interrupts import Interrupts
from inspector.capture.deferred.launcher import Target
from inspector.capture.deferred.store import Store
from inspector.capture.functions import Follower
from inspector.capture.observe.activation import Activation
from inspector.capture.observe.observer import Observer
from inspector.capture.operations.pending import Pending
from inspector.capture.rewrite.sites import Kind, Site
from inspector.capture.state.provenance import Provenance
from inspector.capture.state.variables import Variables
from inspector.ir.origins import is_user_file
from inspector.ir.source import Span

_TO_A_LIBRARY = "a library takes a result"


class DeferringObserver(Observer):
    store_type = DeferringStore

    def __init__(
        self,
        provenance: Provenance,
        follower: Follower,
        variables: Variables,
        span: Span,
        target: Target,
    ) -> None:
        super().__init__(provenance, follower, variables, span)
        self.store = Store(target, provenance.tracked.holds)
        self.gate = Gate(self.store, follower, self.graph)
        self.interrupts = Interrupts(self.stop)
        self.result: Deferred | None = None
        """Of the subscript that is running."""
        self.unknown_iterators = 0
        """How many are making an item just now."""
        self.unknown_managers: set[Site] = set()
        self.beginnings = DeferringBeginnings(self)
        self.expressions = self.deferring = DeferringExpressions(self)
        self.graph.before_reading = self._read

    def settle(self, span: Span, reason: str = UNSEEN) -> None:
        self.interrupts.held(self.gate.settle, span, reason)

    def stop(self) -> None:
        """Fill all arrays, and leave the rest of the code to NumPy."""
        self.store.is_stopped = True
        self.settle(self._span, "")

    def _read(self, value: Any, span: Span) -> None:
        self.interrupts.held(self.store.read, value, span, READ)

    def release(self, array: Any, span: Span) -> None:
        self.settle(span)
        super().release(array, span)

    def trust_newest(self) -> None:
        if isinstance(top := self.stack[-1], Pending):
            top.passes_results_on = True

    def guarded(self, function: Callable[..., Any], fallback: Any, *args: Any) -> Any:
        try:
            return super().guarded(function, fallback, *args)
        except BaseException:
            self.stop()
            raise

    def is_for_the_user(self, error: Exception) -> bool:
        self.stop()
        return super().is_for_the_user(self.deferring.fault or error)

    def lose_sight_once(self) -> None:
        self.stop()
        super().lose_sight_once()

    def leave(self, site: Site, frame: types.FrameType) -> None:
        activation = self.activation(site, frame)
        if site.scope.kind != "function":
            self.hand_to_consumer(frame, site)
        elif not (activation and activation.caller and activation.caller.passes_results_on):
            self.settle(site.span, _TO_A_LIBRARY)
        super().leave(site, frame)

    def hand_to_consumer(self, generator: types.FrameType, site: Site) -> None:
        top, consumer = self.stack[-1], generator.f_back
        if isinstance(top, Pending) and top.site is site:
            # This made the item. What asked for it lies below.
            top = self.stack[-2]
        is_users = consumer is not None and is_user_file(consumer.f_code.co_filename)
        is_passed_on = not isinstance(top, Pending) or top.passes_results_on
        if self.unknown_iterators or not (is_users and is_passed_on):
            self.settle(site.span, _TO_A_LIBRARY)

    def mark(self, site: Site, frame: types.FrameType, getter: Any) -> None:
        if site.kind is Kind.WITH_END:
            self.gate.note_context()
            if not self.unknown_managers.isdisjoint(site.value[0]):
                self.settle(site.span)
        elif site.kind is Kind.CLASS:
            self.settle(site.span)
        super().mark(site, frame, getter)

    def open_loop(self, activation: Activation, site: Site, iterable: Any = None) -> None:
        depth = len(self.stack)
        super().open_loop(activation, site, iterable)
        if len(self.stack) > depth:
            self.interrupts.held(self.store.open_loop, site.span)

    def next_iteration(self, activation: Activation, site: Site) -> None:
        super().next_iteration(activation, site)
        if site in activation.loops:
            self.interrupts.held(self.store.next_iteration, site.span)

    def close_top(self, error: BaseException | None) -> None:
        if type(self.stack[-1]) is tuple:
            self.interrupts.held(self.store.close_loop)
        super().close_top(error)
