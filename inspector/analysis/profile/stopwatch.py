"""Time a call, and again if it was cold or may have been disturbed."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from typing import Any

Rewind = Callable[[], None]

_MOST_REPEATS = 5
_PATIENCE = 0.03
"""No further repeat begins after so many seconds, once there has been one."""
_SURPRISE, _JITTER = 3, 5e-5


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


class Stopwatch:
    """The first call under a key is repeated, and so is one that is far slower than the last."""

    def __init__(self) -> None:
        self._usual: dict[Hashable, float] = {}

    def time(
        self,
        key: Hashable,
        call: Callable[[], Any],
        save: Callable[[], Rewind] | None = None,
        *,
        is_spent: bool = False,
    ) -> tuple[Any, float]:
        """A call that writes needs `save`, which returns what undoes all writes from then on.

        `is_spent` says that it has less to do on its own result, as a sort has.
        """
        usual = self._usual.get(key)
        rewind = save() if save and usual is None else None
        result, seconds = once(call)
        if usual is None:
            seconds = min(seconds, _best(call, before=rewind))
        elif seconds > _SURPRISE * usual + _JITTER and not is_spent:
            seconds = min(seconds, _best(call, after=save() if save else None))
        self._usual[key] = seconds
        return result, seconds


def _best(
    call: Callable[[], Any], *, before: Rewind | None = None, after: Rewind | None = None
) -> float:
    start, times = time.perf_counter(), list[float]()
    while not times or (len(times) < _MOST_REPEATS and time.perf_counter() - start < _PATIENCE):
        if before:
            before()
        times.append(once(call)[1])
        if after:
            after()
    return min(times)
