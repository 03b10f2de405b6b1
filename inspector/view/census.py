"""Which stored statements are drawn, and how many of them lie in any range of ids."""

from __future__ import annotations

import bisect
import weakref

from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR

_censuses: weakref.WeakKeyDictionary[StatementIR, Census] = weakref.WeakKeyDictionary()


def census(ir: StatementIR) -> Census:
    if ir not in _censuses:
        _censuses[ir] = Census(ir._nodes)
    return _censuses[ir]


class Census:
    """Ids are positions in a depth-first walk, so all that a group holds is one range of them."""

    def __init__(self, top: list[Node]) -> None:
        self.nodes = list(walk_nodes(top))
        self.repeats = [1] * len(self.nodes)
        """How often each node ran."""
        self.shown = {n.id for n in self.nodes if not n.implicit and n.operation.style != "group"}
        groups = [node for node in self.nodes if node.body or node.runs]
        for group in groups:
            repeats = self.repeats[group.id]
            for child in group.body:
                self.repeats[child.id] = repeats
            for run in group.runs:
                times = repeats * run.count
                for child in run.body:
                    self.repeats[child.id] = times
        self.groups: set[int] = set()
        """The nodes that hold something to draw."""
        for group in reversed(groups):
            if any(child.id in self.shown for child in group.children()):
                self.groups.add(group.id)
                self.shown.add(group.id)
        self._leaves = sorted(self.shown - self.groups)
        self._flagged: dict[str, list[int]] = {}
        for node in self.nodes:
            is_plain = not (node.cause or node.writes or node.backward or node.raised)
            if (not is_plain or node.is_guard) and node.id in self.shown:
                for flag in flags_of(node):
                    self._flagged.setdefault(flag, []).append(node.id)

    @property
    def executed(self) -> int:
        """The statements of all iterations."""
        return sum(map(self.repeats.__getitem__, self._leaves))

    def size(self, ids: range) -> int:
        """The statements in a range, with a loop's body counted once."""
        return count_within(self._leaves, ids)

    def flags(self, ids: range) -> list[str]:
        return [flag for flag, flagged in self._flagged.items() if count_within(flagged, ids)]


def flags_of(node: Node) -> list[str]:
    written = (node.operands[position] for position in node.writes)
    flags = {
        "break": node.cause,
        "write": any(type(operand) is Symbol and operand.meta.is_array for operand in written),
        "error": node.raised is not None and node.operation.style not in ("group", "guard"),
        "guard": node.is_guard,
        "backward": node.backward,
    }
    return [flag for flag, is_set in flags.items() if is_set]


def ids_of(first: Node, last: Node) -> range:
    """Of a row of siblings, and of all that they hold."""
    while inner := next((run.body for run in reversed(last.runs) if run.body), last.body):
        last = inner[-1]
    return range(first.id, last.id + 1)


def count_within(ordered: list[int], ids: range) -> int:
    return bisect.bisect_left(ordered, ids.stop) - bisect.bisect_left(ordered, ids.start)
