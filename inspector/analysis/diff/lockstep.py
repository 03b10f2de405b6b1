"""Run two programs side by side, so that a value is held only until its partner's has come."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Generator, Hashable, Iterator, Mapping
from typing import NamedTuple, cast

from inspector.analysis.diff.outline import Item, Outline, descend
from inspector.analysis.stepping.walker import Event, Walker
from inspector.runtime import progress
from inspector.runtime.binding.kept import size_in_bytes

MOST_WAITING_BYTES = 256 << 20
_BYTES_OF_AN_EVENT = 1024


class Meeting(NamedTuple):
    item: Item
    """In the new program."""
    old: Event
    new: Event


class _Side:
    def __init__(self, events: Iterator[Event], items: Mapping[Hashable, Item]) -> None:
        self.events, self._items = events, items
        self.is_done = False
        self.pulled = self.met = 0
        """How many events have come, and the number of the latest that has met its partner."""
        self.dropped = 0
        self._waiting: collections.OrderedDict[Hashable, tuple[int, Event, int]]
        self._waiting = collections.OrderedDict()
        self._bytes = 0

    def pull(self) -> tuple[Item, Event] | None:
        """The next event of a statement with a partner, and its item in the new program."""
        for event in self.events:
            item = self._items.get((event.statement.id, event.statement.indices))
            if item is not None and not event.is_gradient:
                self.pulled += 1
                return item, event
        self.is_done = True
        return None

    def hold(self, key: Hashable, event: Event) -> None:
        self._release(key)
        size = _BYTES_OF_AN_EVENT + sum(map(size_in_bytes, event.arrays))
        self._waiting[key] = self.pulled, event, size
        self._bytes += size
        while self._bytes > MOST_WAITING_BYTES and len(self._waiting) > 1:
            self._release(next(iter(self._waiting)))
            self.dropped += 1

    def take(self, key: Hashable) -> Event | None:
        if (found := self._release(key)) is None:
            return None
        self.met = max(self.met, found[0])
        return found[1]

    def _release(self, key: Hashable) -> tuple[int, Event, int] | None:
        found = self._waiting.pop(key, None)
        self._bytes -= found[2] if found else 0
        return found


class Lockstep:
    def __init__(self, new: Outline, old_walker: Walker, new_walker: Walker) -> None:
        paired = [item for item in descend(new.items) if item.computes and item.partner]
        self._old = _Side(
            _unwatched(old_walker), {_key(item.partner): item for item in paired if item.partner}
        )
        self._new = _Side(
            new_walker.events("Comparing values"), {_key(item): item for item in paired}
        )

    @property
    def dropped(self) -> int:
        """How many results were let go before their partners came, to bound memory."""
        return self._old.dropped + self._new.dropped

    def meetings(self) -> Iterator[Meeting]:
        """The side that has gone less far since the last meeting takes the next step."""
        sides = self._new, self._old
        with contextlib.ExitStack() as stack:
            for side in sides:
                stack.callback(cast("Generator[Event]", side.events).close)
            while running := [side for side in sides if not side.is_done]:
                side = min(running, key=lambda own: own.pulled - own.met)
                other = sides[side is self._new]
                if (pulled := side.pull()) is None:
                    continue
                item, event = pulled
                key = item, *(index for _, index in event.rounds)
                if (partner := other.take(key)) is not None:
                    side.met = side.pulled
                    yield Meeting(
                        item, *((partner, event) if side is self._new else (event, partner))
                    )
                elif not other.is_done:
                    side.hold(key, event)


def _key(item: Item) -> Hashable:
    return item.statement.id, item.statement.indices


def _unwatched(walker: Walker) -> Iterator[Event]:
    """One progress bar is enough. A walker looks for its watcher as it takes its first step."""
    events = walker.events("")
    with progress.watched(lambda _title, _share: None):
        first = next(events, None)
    if first is not None:
        yield first
        yield from events
