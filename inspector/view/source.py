"""A whole graph, of which a view holds as much as fits. The kernel serves the rest from it."""

from __future__ import annotations

import collections
import functools
import json
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.ir.totals import ledger
from inspector.meta.hazards import Hazard
from inspector.view import overlays, text
from inspector.view.census import census
from inspector.view.edges import Wiring, lifted
from inspector.view.fields import Fields
from inspector.view.hierarchy import Hierarchy, Part
from inspector.view.nodes import Describer
from inspector.view.overlays import Overlay
from inspector.view.terminals import Terminals

_MOST_ANSWERS = 16
_kept: weakref.WeakKeyDictionary[StatementIR, Source] = weakref.WeakKeyDictionary()


def kept(ir: StatementIR) -> Source | None:
    return _kept.get(ir)


class Source:
    """It does not hold the IR, which is passed in, so that it ends when that does."""

    def __init__(self, ir: StatementIR, hazards: Sequence[Hazard]) -> None:
        self._census = census(ir)
        wiring = Wiring(ir, self._census.shown)
        self.hierarchy = Hierarchy(ir._nodes, self._census)
        self.terminals = Terminals(ir, wiring)
        self._overlays: dict[str | None, Sequence[Overlay]] = {}
        self._describer = Describer(ir, self.hierarchy, wiring, hazards)
        self._rows: list[text.Row] = []

    def keep(self, ir: StatementIR) -> None:
        _kept[ir] = self

    def keep_overlays(self, answer_id: str | None, shown: Sequence[Overlay]) -> None:
        """Two answers about one trace may give an overlay the same name."""
        self._overlays[answer_id] = shown
        for old in [key for key in self._overlays if key is not None][:-_MOST_ANSWERS]:
            del self._overlays[old]

    def overlays_of(self, answer_id: str | None, names: Collection[str]) -> list[Overlay]:
        return [overlay for overlay in self._overlays.get(answer_id, ()) if overlay.name in names]

    def rows(self, ir: StatementIR) -> list[text.Row]:
        self._rows = self._rows or list(text.rows(ir))
        return self._rows

    def select(
        self,
        ir: StatementIR,
        top: Sequence[Part],
        room: int,
        reach: Iterable[Part] = (),
        spoken: Mapping[int, Statement] | None = None,
    ) -> dict[Part, Fields]:
        """`top`, the ways to `reach`, and then whole groups level by level, up to `room` bytes.

        `spoken` has the statements to describe in another iteration than their first.
        """
        nodes: dict[Part, Fields] = {}
        waiting: collections.deque[Part] = collections.deque()

        def add(parts: Sequence[Part], *, must: bool) -> bool:
            nonlocal room
            new = [self._describer.node(p, ir, (spoken or {}).get(p.id)) for p in parts]
            cost = size_of(new)
            if must or cost <= room:
                room -= cost
                nodes.update(zip(parts, new, strict=True))
                waiting.extend(part for part in parts if part.is_group)
                return True
            return False

        add(top, must=True)
        opened = set()
        for group in (group for target in reach for group in target.chain()[:-1]):
            if group in nodes and group not in opened:
                add(self.hierarchy.children(group), must=True)
                opened.add(group)
        is_full = False
        while waiting:
            group = waiting.popleft()
            if group not in opened:
                is_full = is_full or not add(self.hierarchy.children(group), must=False)
                if is_full:
                    nodes[group]["withheld"] = self._describer.withheld(group)
        order = sorted(nodes, key=lambda part: part.ids.start)
        return {part: nodes[part] for part in order}

    @functools.cached_property
    def _ends(self) -> np.ndarray[Any, Any]:
        """The sources of all links, and their targets."""
        return np.array([[link[end] for link in self.terminals.links] for end in (0, 1)], int)

    def edges(self, withheld: Iterable[Part], touching: Sequence[Part] = ()) -> list[Fields]:
        """An end that lies in a withheld group is moved to that group."""
        owners = list(range(len(self._census.nodes)))
        for part in withheld:
            owners[part.ids.start : part.ids.stop] = [part.id] * len(part.ids)
        links = self.terminals.links
        if touching:
            ends, is_touched = self._ends, np.zeros(len(owners), bool)
            for part in touching:
                is_touched[part.ids.start : part.ids.stop] = True
            found = ((ends >= 0) & is_touched[np.maximum(ends, 0)]).any(axis=0)
            links = [links[position] for position in np.flatnonzero(found).tolist()]
        return lifted(links, owners)

    def figures(
        self, ir: StatementIR, nodes: Mapping[Part, Fields], asked: Sequence[Overlay], most: int
    ) -> list[Fields]:
        """These overlays, and the built-in ones."""
        parts = {part: "withheld" in node for part, node in nodes.items()}
        totals = {part: self._describer.totals(part) for part in nodes}
        return [
            *(overlays.encode(overlay, parts, self._census, most) for overlay in asked),
            *overlays.built_in(ledger(ir).whole, totals),
        ]


def size_of(data: object) -> int:
    """As compact JSON in UTF-8."""
    compact = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
    return len(compact.encode(errors="replace"))
