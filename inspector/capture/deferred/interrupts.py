"""An interrupt waits while the tape changes, and then finds every array filled."""

from __future__ import annotations

import signal
import threading
import types
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Interrupts:
    def __init__(self, stop: Callable[[], None]) -> None:
        """`stop` fills all arrays, since hooks that an interrupt cut short are heard no more."""
        self._stop = stop
        self._previous: Any = None
        self._is_busy = False
        self._is_waiting = False

    def install(self) -> None:
        previous = signal.getsignal(signal.SIGINT)
        if callable(previous) and threading.current_thread() is threading.main_thread():
            self._previous = previous
            signal.signal(signal.SIGINT, self._handle)

    def uninstall(self) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, self._previous)

    def held(self, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        if self._is_busy:
            return function(*args, **kwargs)
        self._is_busy = True
        try:
            return function(*args, **kwargs)
        finally:
            self._is_busy = False
            if self._is_waiting:
                self._handle(signal.SIGINT, None)

    def _handle(self, number: int, frame: types.FrameType | None) -> None:
        if self._is_busy:
            self._is_waiting = True
            return
        self._is_busy = True
        try:
            self._stop()
        finally:
            self._is_busy = self._is_waiting = False
        self._previous(number, frame)
