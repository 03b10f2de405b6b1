"""Recent traces by name, and the budget for the inputs that they keep."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from inspector.runtime.binding.kept import Kept, size_in_bytes

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace

MOST_TRACES = 32
DEFAULT_BUDGET = 1 << 30
DEFAULT_STATEMENT_LIMIT = 1_000_000


class History(Mapping[str, "Trace"]):
    """The last 32 traces, oldest first. A trace that is given a name replaces its namesake."""

    def __init__(self) -> None:
        self._traces: dict[str, Trace] = {}
        self._budget = DEFAULT_BUDGET
        self._statement_limit = DEFAULT_STATEMENT_LIMIT
        self._holdings: collections.deque[list[weakref.ref[Kept]]] = collections.deque()
        self._taken_names: collections.Counter[str] = collections.Counter()

    def __getitem__(self, name: str) -> Trace:
        if name not in self._traces:
            raise KeyError(f"No trace named {name!r}. There are: {', '.join(self) or 'none'}")
        return self._traces[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._traces)

    def __len__(self) -> int:
        return len(self._traces)

    def __repr__(self) -> str:
        return f"<traces: {', '.join(self) or 'none'}>"

    def clear(self) -> None:
        """Forget all traces. Those that variables still refer to keep working."""
        self._traces.clear()

    @property
    def budget(self) -> int:
        """The bytes of recorded inputs that all traces together may keep."""
        return self._budget

    @budget.setter
    def budget(self, nbytes: int) -> None:
        if isinstance(nbytes, bool) or not isinstance(nbytes, (int, float)) or not nbytes >= 0:
            raise ValueError(f"The budget must be a number of bytes, not {nbytes!r}.")
        self._budget = int(nbytes)
        self._evict_down_to(self._budget, spare=None)

    @property
    def statement_limit(self) -> int:
        """How many statements that do not fold a trace records, before it stops."""
        return self._statement_limit

    @statement_limit.setter
    def statement_limit(self, count: int) -> None:
        if type(count) is not int or count < 1:
            raise ValueError(f"The statement limit must be a positive integer, not {count!r}.")
        self._statement_limit = count

    def _unique_name(self, stem: str) -> str:
        while True:
            self._taken_names[stem] += 1
            count = self._taken_names[stem]
            name = stem if count == 1 else f"{stem}_{count}"
            if name not in self._traces:
                return name

    def _add(self, trace: Trace) -> None:
        # As Python does, keep only the last error's frames, and so the arrays in their variables.
        for older in self._traces.values() if trace._error is not None else ():
            older._forget_frames()
        self._traces.pop(trace.name, None)
        self._traces[trace.name] = trace
        while len(self._traces) > MOST_TRACES:
            del self._traces[next(iter(self._traces))]

    def _evict_down_to(self, nbytes: int, spare: object) -> int:
        """Weaken whole traces, oldest first. Returns the bytes that are still held."""
        sizes = [sum(kept.nbytes for kept in _alive(holding)) for holding in self._holdings]
        total = sum(sizes)
        for holding, size in zip(list(self._holdings), sizes, strict=True):
            if holding is not spare and (total > nbytes or not size):
                for kept in _alive(holding):
                    kept.weaken()
                total -= size
                self._holdings = collections.deque(h for h in self._holdings if h is not holding)
        return total


class Keeper:
    """Keeps the inputs of one trace within the budget."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._holding: list[weakref.ref[Kept]] = []
        self._own = 0
        self._room = 0

    def __call__(self, value: Any) -> Kept:
        history, size = self._history, size_in_bytes(value)
        fits = self._own + size <= history.budget
        if fits and size > self._room:
            held = history._evict_down_to(history.budget - size, spare=self._holding)
            self._room = history.budget - held
        kept = Kept(value, strongly=fits)
        if kept.nbytes:
            if not self._holding:
                history._holdings.append(self._holding)
            self._holding.append(weakref.ref(kept))
            self._own += kept.nbytes
            self._room -= kept.nbytes
        return kept


def _alive(holding: list[weakref.ref[Kept]]) -> list[Kept]:
    return [kept for reference in holding if (kept := reference()) is not None]


traces = History()


def last() -> Trace | None:
    """The newest trace, also when its code raised. None before the first."""
    return next(reversed(traces._traces.values()), None)
