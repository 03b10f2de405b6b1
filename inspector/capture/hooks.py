"""The object that rewritten code calls. Outside a trace, and in other threads, it does nothing."""

from __future__ import annotations

import builtins
import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.capture.rewrite.sites import HOOKS_NAME, SITES
from inspector.rules.custom import scopes
from inspector.runtime.interrupts import brittle

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer


class _State(threading.local):
    observer: Observer | None = None
    held: Any = None
    is_muffled = False
    """A custom op's own code is running."""


_state = _State()
_observers: list[Observer] = []


@brittle
def activate(observer: Observer) -> None:
    vars(builtins)[HOOKS_NAME] = HOOKS
    if _state.observer is not None:
        _state.observer.lose_sight("a trace inside this trace")
    observer.outer, _state.observer = _state.observer, observer
    _observers.append(observer)
    HOOKS.plain = -1


@brittle
def deactivate(observer: Observer) -> None:
    if observer in _observers:
        _observers.remove(observer)
        _state.observer = observer.outer
        HOOKS.plain = -1


def are_shared() -> bool:
    """Whether several traces are running, and so one of them may not take hooks away."""
    return len(_observers) > 1


def current() -> Observer | None:
    return _state.observer


@contextlib.contextmanager
def _muffled() -> Iterator[None]:
    before = _state.observer, _state.is_muffled
    _state.observer, _state.is_muffled = None, True
    try:
        yield
    finally:
        _state.observer, _state.is_muffled = before


scopes.muffle_with(_muffled)


def _listening(site_id: int) -> Observer | None:
    observer = _state.observer
    is_heard = observer is not None and (observer.is_listening or observer.wake())
    return observer if is_heard and site_id in SITES else None


class Hooks:
    """Each hook hands any fault of ours to the observer, so that the user's code runs on."""

    plain = -1
    """The site of the loop that is to run its body without hooks."""

    def see(self, site_id: int, value: Any, getter: Any = None) -> Any:
        # This is `_listening` and `Observer.guarded`, spelled out for speed.
        observer, site = _state.observer, SITES.get(site_id)
        if observer is None or not (observer.is_listening or observer.wake()) or site is None:
            return value
        observer.is_listening = False
        try:
            result = observer.expressions.see(site, sys._getframe(1), value, getter)
        except Exception as error:
            if observer.is_for_the_user(error):
                raise
            return value
        observer.is_listening = observer.bypass.site is None
        return result

    def ask(self, site_id: int, getter: Any, item: Any = None) -> bool:
        """An iteration begins. Returns whether it is to run without hooks."""
        if observer := _listening(site_id):
            observer.guarded(observer.ask, None, SITES[site_id], sys._getframe(1), getter, item)
        return self.plain == site_id

    def hold(self, site_id: int, iterable: Any, getter: Any) -> bool:
        """A comprehension begins. Returns whether it is to run without hooks."""
        if observer := _listening(site_id):
            site, frame = SITES[site_id], sys._getframe(1)
            iterable = observer.guarded(observer.ask_ahead, iterable, site, frame, iterable, getter)
        _state.held = iterable
        return self.plain == site_id

    def held(self, site_id: int) -> Any:
        iterable, _state.held = _state.held, None
        return iterable

    def mark(self, site_id: int, getter: Any = None) -> None:
        if observer := _listening(site_id):
            observer.guarded(observer.mark, None, SITES[site_id], sys._getframe(1), getter)

    def target(self, site_id: int, owner: Any) -> Any:
        if observer := _listening(site_id):
            return observer.guarded(observer.target, owner, SITES[site_id], sys._getframe(1), owner)
        return owner

    def is_ndarray(self, site_id: int, value: Any) -> bool:
        return type(value) is np.ndarray

    def release(self, site_id: int, array: Any, argument: Any) -> Any:
        """The array is about to be resized, and this is the call's last argument."""
        if observer := _listening(site_id):
            observer.guarded(observer.release, None, array, SITES[site_id].span)
        return argument

    def enter(self, site_id: int, *values: Any) -> bool:
        observer = _state.observer
        if observer is None:
            for other in () if _state.is_muffled else _observers:
                other.ran_in_another_thread = True
        elif _listening(site_id):
            observer.guarded(observer.entries.enter, None, SITES[site_id], sys._getframe(1), values)
        elif site_id in SITES:
            return observer.stand_ins.prepare(SITES[site_id], sys._getframe(1), values)
        return False

    def stand_in(self, site_id: int) -> Any:
        assert _state.observer is not None
        return _state.observer.stand_ins.take()

    def leave(self, site_id: int, value: Any) -> Any:
        if observer := _listening(site_id):
            observer.guarded(observer.leave, None, SITES[site_id], sys._getframe(1))
        return value

    def __reduce__(self) -> str:
        return "HOOKS"


HOOKS = Hooks()
