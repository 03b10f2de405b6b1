"""Keeps the stack of running functions, loops and operations, as the hooks report them."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Hashable
from typing import Any

from inspector.capture import hooks
from inspector.capture.functions import Follower
from inspector.capture.library.listener import Listener
from inspector.capture.observe import stores
from inspector.capture.observe.activation import Activation
from inspector.capture.observe.beginnings import Beginnings
from inspector.capture.observe.bypass import Bypass
from inspector.capture.observe.entries import Entries
from inspector.capture.observe.expressions import Expressions
from inspector.capture.operations import extremes
from inspector.capture.operations.calls import Calls
from inspector.capture.operations.memo import Memo
from inspector.capture.operations.pending import Pending
from inspector.capture.rewrite.sites import Kind, Scope, Site
from inspector.capture.state.loops import OpenLoop
from inspector.capture.state.provenance import Operand, Provenance, shadow_for
from inspector.capture.state.variables import Variables
from inspector.errors import AbstractValueError, GraphBreakError
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span

Open = Activation | Pending | tuple[Activation, Site]


_NEXT = Kind.NEXT


class Observer:
    store_type = stores.Store

    def __init__(
        self, provenance: Provenance, follower: Follower, variables: Variables, span: Span
    ) -> None:
        self.provenance = provenance
        self.graph = provenance.graph
        self.follower = follower
        self.variables = variables
        self.calls = Calls(provenance, follower, variables)
        self.memo = Memo(provenance)
        self.stand_ins = self.calls.stager.stand_ins
        self.bypass = Bypass(provenance, follower, variables)
        self.cell = Activation(Scope("cell"))
        self.outer: Observer | None = None
        self.is_listening = True
        """False inside a hook, which may run user code, during a bypass, and after a fault."""
        self.ran_in_another_thread = False
        self.is_abstract = False
        """Only the hooks keep the code from the user's variables, so it stops where they do."""
        self.fault: BaseException | None = None
        self._span = span
        self.activations: dict[int, Activation] = {}
        self.stack: list[Open] = [self.cell]
        self.beginnings = Beginnings(self)
        self.expressions = Expressions(self)
        self.entries = Entries(self)
        self.library = Listener(self)

    @property
    def top(self) -> Open:
        return self.stack[-1]

    @property
    def is_active(self) -> bool:
        return self.is_listening and hooks.current() is self

    def guarded(self, function: Callable[..., Any], fallback: Any, *args: Any) -> Any:
        """A fault of ours costs the graph, and never the cell."""
        self.is_listening = False
        try:
            result = function(*args)
        except Exception as error:
            if self.is_for_the_user(error):
                raise
            return fallback
        self.is_listening = self.bypass.site is None
        return result

    def is_for_the_user(self, error: Exception) -> bool:
        """Any other exception in a hook is a fault, which ends the recording."""
        if isinstance(error, (GraphBreakError, AbstractValueError)):
            # The frames of ours below this one say nothing to the user.
            error.__traceback__ = None
            return True
        self.fault = error
        return self.is_abstract

    def wake(self) -> bool:
        """A hook was called, so a bypass is over. Returns whether the hook is to be heard."""
        if self.bypass.site is not None:
            self.guarded(self.bypass.end, None)
        return self.is_listening

    def ask(self, loop: Site, frame: types.FrameType, getter: Any, item: Any) -> None:
        if (activation := self.activation(loop, frame)) is None:
            return
        self.graph.hooks_since_array += 1
        if loop.binds is not None:
            shadows = activation.item_shadows.get(loop)
            operand = Operand(item, shadow_for(next(shadows, None), item) if shadows else None)
            self.expressions.bind_item(activation, loop.binds, frame, operand)
        if (running := activation.loops.get(loop)) is None:
            return
        running.has_entered = True
        if self.bypass.is_worth_trying(loop):
            self.bypass.try_loop(activation, loop, frame, activation.iterables.get(loop), getter)

    def ask_ahead(self, site: Site, frame: types.FrameType, held: Any, getter: Any) -> Any:
        """Returns what the comprehension is to iterate over."""
        if (activation := self.activation(site, frame)) is None:
            return held
        iterable = activation.take(site).value
        if self.bypass.is_long(iterable):
            self.bypass.try_loop(activation, site, frame, iterable, getter)
        return iterable if self.bypass.site is site else held

    def lose_sight(self, name: str) -> None:
        self.graph.refuse(name, self._span)

    def activation(self, site: Site, frame: types.FrameType) -> Activation | None:
        """None for a function that was already running when the trace began."""
        if site.scope.kind == "cell":
            return self.cell
        for _ in range(site.frames) if site.frames else ():
            frame = frame.f_back or frame
        found = self.activations.get(id(frame))
        if found is not None and found.scope is site.scope:
            return found
        if site.scope.name:
            return None
        found = self.activations[id(frame)] = Activation(site.scope, id(frame))
        return found

    def lose_sight_once(self) -> None:
        if not any(node.cause == "unseen" for node in self.graph.current[-1:]):
            self.lose_sight("a generator that an earlier trace began")

    def target(self, site: Site, frame: types.FrameType, owner: Any) -> Any:
        activation = self.activation(site, frame)
        return (
            stores.proxy(self.store_type(self, activation, site, frame), owner)
            if activation
            else owner
        )

    def release(self, array: Any, span: Span) -> None:
        self.provenance.forget(array, span)

    def operator(
        self, place: Hashable, name: str, operands: list[Operand], span: Span
    ) -> Pending | None:
        if self.provenance.has_picked:
            extremes.drop_types(name, operands)
        decide = self.calls.operators.operator
        return self.memo.begin((place, name), None, operands, span, decide, name, operands, span)

    def push(self, pending: Pending | None, site: Site) -> None:
        pending = pending or Pending()
        pending.site = site
        self.stack.append(pending)

    def pop(self, site: Site, result: Any) -> Symbol | None:
        """The operation at `site` has returned."""
        while not (isinstance(top := self.stack[-1], Pending) and top.site is site):
            # An exception ended these, and a library swallowed it.
            self.close_top(None)
        del self.stack[-1]
        shadow = top.finish(result)
        return shadow if top.saving is None else top.saving.finish(result, shadow)

    def abort(self, site: Site, error: BaseException | None) -> None:
        """The operation at `site` has raised, or without an error is not to be recorded."""
        while not (isinstance(top := self.stack[-1], Pending) and top.site is site):
            self.close_top(error)
        self.stack.pop()
        if error is not None:
            top.fail(error)
        if top.saving is not None:
            top.saving.abandon()

    def hand_over(self, operand: Operand, span: Span) -> None:
        """A generator or a callback gives a value to whatever is running it."""
        top = self.stack[-1]
        if isinstance(top, Pending) and top.reads_callbacks:
            self.provenance.steer(operand, span)
        else:
            self.provenance.drop_shadow(operand, span)

    def leave(self, site: Site, frame: types.FrameType) -> None:
        activation = self.activation(site, frame)
        if activation is None:
            return
        if site.scope.kind == "function":
            self.entries.leave(site, activation)
            return
        self._recover(activation, None)
        del self.activations[activation.frame_id]
        if activation.result is not None:
            self.hand_over(activation.result, site.span)

    def mark(self, site: Site, frame: types.FrameType, getter: Any) -> None:
        activation = self.activation(site, frame)
        if activation is None:
            return
        if site.kind is _NEXT:
            self.next_iteration(activation, site.value)
            return
        match site.kind:
            case Kind.LOOP:
                self.open_loop(activation, site)
            case Kind.ITERATION if site.value in activation.loops:
                activation.loops[site.value].has_entered = True
            case Kind.LOOP_END:
                self.close_loop(activation, site.value)
            case Kind.RECOVER:
                self._recover(activation, site.value)
            case Kind.WITH_END:
                managers, loop = site.value
                self._recover(activation, loop)
                ended = [activation.contexts.pop(manager, None) for manager in managers]
                self.graph.contexts = tuple(
                    c for c in self.graph.contexts if all(c is not e for e in ended)
                )
            case Kind.UNBIND:
                self.expressions.bind(activation, site, frame, Operand(None), getter)
                self.sweep()
            case Kind.CLASS:
                self.expressions.read_unseen(activation, site, frame, getter)

    def sweep(self) -> None:
        """Let go of containers that the user has let go of, and so of the arrays in them."""
        self.variables.sweep()
        self.provenance.sweep()

    def open_loop(self, activation: Activation, site: Site, iterable: Any = None) -> None:
        if activation.scope.kind != "suspending" and not self.graph.is_too_deep:
            activation.loops[site] = OpenLoop(self.graph, site.name, site.span)
            activation.iterables[site] = iterable
            self.stack.append((activation, site))

    def next_iteration(self, activation: Activation, site: Site) -> None:
        if (loop := activation.loops.get(site)) is not None:
            self.unwind_to((activation, site))
            loop.next()
            activation.older_symbols = self.graph.newest

    def close_loop(self, activation: Activation, site: Site) -> None:
        if site in activation.loops:
            self.unwind_to((activation, site))
            self.close_top(None)

    def _recover(self, activation: Activation, loop: Site | None) -> None:
        """Close what an exception, a `break` or a `return` left open inside this block."""
        if sys.exception() is not None:
            activation.forget_expression()
        if activation.scope.kind != "suspending":
            self.unwind_to((activation, loop) if loop in activation.loops and loop else activation)
            return
        own = (
            i
            for i, o in enumerate(self.stack)
            if isinstance(o, Pending) and o.site and o.site.scope is activation.scope
        )
        first = max(own, default=None) if sys.exception() is not None else None
        while first is not None and len(self.stack) > first:
            self.close_top(sys.exception())

    def unwind_to(self, entry: Open) -> None:
        while self.stack[-1] != entry:
            self.close_top(sys.exception())

    def unwind(self, error: BaseException | None) -> None:
        while len(self.stack) > 1:
            self.close_top(error)
        self.cell.forget_expression()
        self.activations.clear()

    def close_top(self, error: BaseException | None) -> None:
        if len(self.stack) == 1:
            raise AssertionError("the hooks lost track of the running code")
        top = self.stack.pop()
        if isinstance(top, Pending):
            top.fail(error)
            if top.saving is not None:
                top.saving.abandon()
        elif isinstance(top, Activation):
            self.graph.close()
            if top.group is not None and top.region is None:
                self.graph.drop_if_empty(top.group)
            self.activations.pop(top.frame_id, None)
            self.entries.in_library.pop(top.frame_id, None)
        else:
            activation, site = top
            del activation.iterables[site]
            activation.item_shadows.pop(site, None)
            activation.loops.pop(site).close()
