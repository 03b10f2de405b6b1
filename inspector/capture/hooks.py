"""The object that rewritten code calls. Outside a trace, and in other threads, it does nothing."""

from __future__ import annotations

import builtins
import sys
import threading
from typing import TYPE_CHECKING, Any

from inspector.capture.rewrite.sites import HOOKS_NAME, SITES

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer


class _State(threading.local):
    observer: Observer | None = None


_state = _State()
_observers: list[Observer] = []


def activate(observer: Observer) -> None:
    vars(builtins)[HOOKS_NAME] = HOOKS
    if _state.observer is not None:
        _state.observer.lose_sight("a trace inside this trace")
    observer.outer, _state.observer = _state.observer, observer
    _observers.append(observer)


def deactivate(observer: Observer) -> None:
    if observer in _observers:
        _observers.remove(observer)
        _state.observer = observer.outer


def current() -> Observer | None:
    return _state.observer


def _listening(site_id: int) -> Observer | None:
    observer = _state.observer
    is_heard = observer is not None and (observer.is_listening or observer.wake())
    return observer if is_heard and site_id in SITES else None


class Hooks:
    """Each hook hands any fault of ours to the observer, so that the user's code runs on."""

    def see(self, site_id: int, value: Any, getter: Any = None) -> Any:
        if (observer := _listening(site_id)) is None:
            return value
        return observer.guarded(
            observer.see, value, SITES[site_id], sys._getframe(1), value, getter
        )

    def plain(self, site_id: int) -> bool:
        """Whether this loop is to run its body without hooks."""
        observer = _state.observer
        return observer is not None and observer.bypass.site is SITES.get(site_id, self)

    def ask(self, site_id: int, getter: Any) -> bool:
        observer = _listening(site_id)
        if observer is not None and observer.bypass.is_worth_trying(SITES[site_id]):
            observer.guarded(observer.ask, None, SITES[site_id], sys._getframe(1), getter)
        return self.plain(site_id)

    def mark(self, site_id: int, getter: Any = None) -> None:
        if observer := _listening(site_id):
            observer.guarded(observer.mark, None, SITES[site_id], sys._getframe(1), getter)

    def target(self, site_id: int, owner: Any) -> Any:
        if observer := _listening(site_id):
            return observer.guarded(observer.target, owner, SITES[site_id], sys._getframe(1), owner)
        return owner

    def enter(self, site_id: int, *values: Any) -> bool:
        observer = _state.observer
        if observer is None:
            for other in _observers:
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
