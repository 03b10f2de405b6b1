"""A value or a mark for each statement, which the viewer draws without knowing what it means."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from inspector.ir.totals import Amount, Totals
from inspector.view.census import Census, ids_of
from inspector.view.fields import Fields, number
from inspector.view.hierarchy import Part

Indices = tuple[int, ...] | None
_Entry = tuple[int, Indices, float | str]

MOST_ENTRIES = 2000
_MOST_MARKS_OF_A_NODE = 3
_MOST_LETTERS = 60


@dataclasses.dataclass(frozen=True)
class Overlay:
    """`values` is keyed by a statement's `id` and `indices`, or by None for each iteration.

    Numbers add up over iterations and groups, and a group's own number stands for its contents.
    A string is a mark. The viewer scales the units "bytes" and "s".
    """

    name: str
    unit: str
    values: Mapping[tuple[int, Indices], float | str]
    is_scale: bool = False
    """Magnitudes: groups and iterations show their largest, and colour goes by the logarithm."""

    @functools.cached_property
    def _entries(self) -> list[_Entry]:
        entries = ((node, indices, _plain(value)) for (node, indices), value in self.values.items())
        return sorted(entries, key=lambda entry: entry[0])

    def _within(self, ids: range) -> list[_Entry]:
        start, stop = (
            bisect.bisect_left(self._entries, end, key=lambda entry: entry[0])
            for end in (ids.start, ids.stop)
        )
        return self._entries[start:stop]


def encode(overlay: Overlay, parts: Mapping[Part, bool], census: Census, most: int) -> Fields:
    """`parts` says of each whether its contents are withheld. It then has their sums."""
    entries: list[_Entry] = []
    for part, is_withheld in parts.items():
        if is_withheld:
            entries += _sums(overlay, part, census)
        elif part.role == "statement":
            entries += overlay._within(range(part.id, part.id + 1))
    encoded: Fields = {"name": overlay.name, "unit": overlay.unit}
    if overlay.is_scale:
        encoded["scale"] = True
    if len(entries) <= most:
        return encoded | {"entries": list(map(_listed, entries))}
    repeats = {part.id: _repeats(part) for part in parts}
    merged = _merged(entries, repeats, is_scale=overlay.is_scale)
    return encoded | {"averaged": True, "entries": list(map(_listed, merged))}


def built_in(whole: Totals, totals: Mapping[Part, Totals]) -> list[Fields]:
    """Groups have figures of their own: a scan hides its steps, and weights may be shared."""

    def figure(name: str, unit: str, amount: Callable[[Totals], Amount]) -> Fields | None:
        if type(amount(whole)) is not int or not amount(whole):
            return None
        amounts = ((part.id, amount(own)) for part, own in totals.items())
        entries = [[node, value] for node, value in amounts if type(value) is int and value]
        return {"name": name, "unit": unit, "total": amount(whole), "entries": entries}

    memory = figure("Bytes computed", "bytes", lambda own: own.activation_bytes)
    weights = figure("Parameters", "params", lambda own: own.param_count)
    return [overlay for overlay in (memory, weights and weights | {"once": True}) if overlay]


def _plain(value: Any) -> float | str:
    """NaN and the infinities become marks."""
    return value[:_MOST_LETTERS] if isinstance(value, str) else number(value)


def _loops_around(part: Part) -> list[int]:
    return [p.node.runs[p.iterates].count for p in part.chain()[:-1] if p.iterates is not None]


def _repeats(part: Part) -> int:
    return math.prod(_loops_around(part))


def _sums(overlay: Overlay, part: Part, census: Census) -> Iterator[_Entry]:
    depth, repeats = len(_loops_around(part)), _repeats(part)
    sums: dict[Indices, float] = collections.defaultdict(float)
    marks: dict[Indices, dict[str, None]] = collections.defaultdict(dict)
    covered = range(0)
    for node_id, indices, value in overlay._within(part.ids):
        outside = None if indices is None else indices[:depth]
        if isinstance(value, str):
            if len(marks[outside]) < _MOST_MARKS_OF_A_NODE:
                marks[outside][value] = None
        elif node_id not in covered[1:]:
            if overlay.is_scale:
                sums[outside] = max(sums.get(outside, value), value)
            else:
                times = census.repeats[node_id] / repeats if indices is None else 1
                sums[outside] += value * times
            covered = ids_of(census.nodes[node_id], census.nodes[node_id])
    yield from ((part.id, indices, total) for indices, total in sums.items())
    yield from ((part.id, indices, mark) for indices, own in marks.items() for mark in own)


def _merged(
    entries: Sequence[_Entry], repeats: Mapping[int, int], *, is_scale: bool
) -> Iterator[_Entry]:
    """One number for each node, which keeps the sums or the largest, and its first few marks."""
    means: dict[int, float] = collections.defaultdict(float)
    marks: collections.Counter[int] = collections.Counter()
    for node_id, indices, value in entries:
        if isinstance(value, str):
            marks[node_id] += 1
            if marks[node_id] <= _MOST_MARKS_OF_A_NODE:
                yield node_id, indices, value
        elif is_scale:
            means[node_id] = max(means.get(node_id, value), value)
        else:
            means[node_id] += value if indices is None else value / repeats[node_id]
    yield from ((node_id, None, mean) for node_id, mean in means.items())


def _listed(entry: _Entry) -> list[Any]:
    node_id, indices, value = entry
    return [node_id, value, list(indices)] if indices else [node_id, value]
