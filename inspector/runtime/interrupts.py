"""An interrupt waits a moment where it would leave a setting changed, or be lost.

Python raises it between any two calls, also at the first line of an `__exit__`, which then restores
nothing, and in a weak reference's callback, which swallows it.
"""

from __future__ import annotations

# What `signal` wraps around it, to make enums of handlers, would add 30 µs to each replay.
import _signal  # type: ignore[import-not-found]
import _thread
import functools
import signal
import sys
import threading
import time
import types
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from inspector.ir.origins import is_generated, is_user_file

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 0.002
_PATIENCE_SECONDS = 2.0
# Blocks that begin or end, imports, and methods whose errors compiled code replaces with its own.
_BRITTLE_CALLS = frozenset(
    {"__enter__", "__exit__", "enter_context", "_find_and_load", "__hash__", "__eq__"}
)
_FINALIZERS = frozenset({"__del__", "_xla_gc_callback"})
# A graph that pygraphviz has half built complains when it is collected.
_FINALIZING_MODULES = frozenset({"weakref", "_weakrefset", "pygraphviz.agraph"})

_brittle_code: set[types.CodeType] = set()


def brittle(function: Callable[P, T]) -> Callable[P, T]:
    """Under a `Shield`, no interrupt comes in this function's own lines. It can in its callees."""
    _brittle_code.add(function.__code__)
    return function


class Shield:
    """Stands before the handler of SIGINT. It does nothing in other threads, or inside another."""

    _current: Shield | None = None

    def __init__(self) -> None:
        self.raised = 0
        self._is_over = False
        self._previous: Any = None
        self._waiting_since: float | None = None
        self._retry_lock = threading.RLock()

    def __enter__(self) -> Shield:
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main:
            return self
        if Shield._current is None:
            self._previous = _signal.getsignal(signal.SIGINT)
            if callable(self._previous):
                _signal.signal(signal.SIGINT, self._handle)
                Shield._current = self
        return Shield._current or self

    def __exit__(self, *_: object) -> None:
        if Shield._current is not self:
            return
        is_installed = _signal.getsignal(signal.SIGINT) == self._handle
        with self._retry_lock:
            Shield._current = None
        # The user's code may have put in a handler of its own, which stays.
        if is_installed:
            _signal.signal(signal.SIGINT, self._previous)
        self._is_over = True
        if self._waiting_since is not None:
            self._deliver(None)

    def _handle(self, _: int, frame: types.FrameType | None) -> None:
        __tracebackhide__ = True
        now = time.monotonic()
        since = self._waiting_since = self._waiting_since or now
        is_due = self._is_over or now - since > _PATIENCE_SECONDS
        if is_due or not _must_wait(frame or sys._getframe()):
            self._deliver(frame)
        else:
            _thread.start_new_thread(self._retry, ())

    def _deliver(self, frame: types.FrameType | None) -> None:
        __tracebackhide__ = True
        self._waiting_since = None
        try:
            self._previous(signal.SIGINT, frame)
        except KeyboardInterrupt:
            self.raised += 1
            raise

    def _retry(self) -> None:
        time.sleep(_RETRY_SECONDS)
        with self._retry_lock:
            if Shield._current is not self or self._waiting_since is None:
                return
            if hasattr(signal, "pthread_kill"):
                # Only a real signal ends a `sleep`.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                _thread.interrupt_main()


def shielded(function: Callable[P, T]) -> Callable[P, T]:
    """For work of our own, which an interrupt ends even if a library swallows it."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        with Shield() as shield:
            before = shield.raised
            try:
                result = function(*args, **kwargs)
            except Exception:
                if shield.raised == before:
                    raise
            if shield.raised > before:
                raise KeyboardInterrupt
        return result

    return wrapper


def _must_wait(frame: types.FrameType | None) -> bool:
    """The user's code, and the blocks that it enters itself, are interrupted as ever."""
    if frame is not None and frame.f_code in _brittle_code:
        return True
    is_brittle = False
    while frame is not None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        is_ours = module.startswith("inspector.")
        if not (is_ours or is_generated(code)) and is_user_file(code.co_filename):
            return False
        is_brittle = is_brittle or code.co_name in _BRITTLE_CALLS
        is_finalizer = code.co_name in _FINALIZERS or module in _FINALIZING_MODULES
        if is_finalizer or (is_brittle and is_ours):
            return True
        frame = frame.f_back
    return False
