"""Progress bars: for a program that compiles in many parts, and for an analysis."""

from __future__ import annotations

import contextlib
import contextvars
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

Watcher = Callable[[str, float], None]

_PATIENCE = 1.5
_INTERVAL = 0.1
_FORMAT = "{l_bar}{bar}| {elapsed}"
_watcher: contextvars.ContextVar[Watcher | None] = contextvars.ContextVar("watcher", default=None)


class Progress:
    """It shows only while parts are being compiled, and never for fewer than two."""

    def __init__(self, name: str, parts: int) -> None:
        self._name, self._parts = name, parts
        self._bar: Any = None

    def advance(self) -> None:
        """A part begins to compile, and so the one before it is done."""
        if self._bar is not None:
            self._bar.update()
        elif self._parts > 1:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._parts, desc=f"Compiling {self._name}", unit="part")

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.update(kind is None)
            self._bar.close()
            self._bar = None


class Work:
    """The progress of an analysis. Its bar appears only if that takes a while."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total = title, total
        self._done = 0.0
        self._shown_at = time.monotonic() + _PATIENCE - _INTERVAL
        self._watcher = _watcher.get()
        self._bar: Any = None

    def advance(self, steps: float = 1) -> None:
        self.reach(self._done + steps)

    def reach(self, done: float) -> None:
        self._done = done
        if (now := time.monotonic()) - self._shown_at < _INTERVAL:
            return
        self._shown_at = now
        self._total = max(self._total, math.ceil(self._done), 1)
        if self._watcher is not None:
            self._watcher(self._title, self._done / self._total)
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=100, desc=self._title, bar_format=_FORMAT, leave=False)
        self._bar.update(int(100 * self._done / self._total) - self._bar.n)

    def __enter__(self) -> Work:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            # In a notebook, a bar that is closed before it is full turns red and stays.
            self._bar.n = self._bar.total
            self._bar.close()


@contextlib.contextmanager
def watched(watcher: Watcher) -> Iterator[None]:
    """In place of a bar, `watcher` gets the title and the share that is done. It may raise."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
