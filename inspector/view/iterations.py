"""The names that differ between like iterations, so that a viewer can step without a kernel."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inspector.ir.nodes import Node, Run, Symbol

_MOST_NAMES = 200
_MOST_COLUMNS = 500


def varying_names(run: Run, outer: Callable[[Symbol], Symbol]) -> list[dict[str, Any]]:
    """`outer` gives what a transform's parameter stands for, which a node may show instead."""
    if not run.varying:
        return []
    owners = list(_owners(run.body))
    columns: dict[tuple[int, tuple[str, ...]], None] = {}
    for position, column in zip(run.varying, zip(*run.bindings, strict=True), strict=True):
        owner = owners[position]
        if all(type(value) is Symbol for value in column):
            columns[owner.id, tuple(symbol.name for symbol in column)] = None
            columns[owner.id, tuple(outer(symbol).name for symbol in column)] = None
        elif type(column[0]) is str and owner.kind in ("layer", "loop"):
            columns[owner.id, column] = None
    differing = ((node, names) for node, names in columns if len(set(names)) > 1)
    kept = itertools.islice(differing, _MOST_COLUMNS)
    return [{"node": node, **(_as_count(names) or _as_list(names))} for node, names in kept]


def _owners(nodes: list[Node]) -> Iterator[Node]:
    """The node that each position of a `Run` belongs to. A node's note takes a position too."""
    for node in nodes:
        yield from itertools.repeat(node, len(node.operands) + 1)
        yield from _owners(node.body)
        for run in node.runs:
            yield from _owners(run.body)
            yield from itertools.repeat(node, len(run.varying) * run.count)


def _as_count(names: Sequence[str]) -> dict[str, Any] | None:
    """Most names differ in one number, as `blocks[7].w` does."""
    for number in re.finditer(r"\d{1,18}", names[0]):
        before, after = names[0][: number.start()], names[0][number.end() :]
        second = names[1].removeprefix(before).removesuffix(after)
        if re.fullmatch(r"\d{1,18}", second):
            start, step = int(number[0]), int(second) - int(number[0])
            if all(name == f"{before}{start + i * step}{after}" for i, name in enumerate(names)):
                return {"before": before, "start": start, "step": step, "after": after}
    return None


def _as_list(names: Sequence[str]) -> dict[str, Any]:
    """The last name holds for all later iterations."""
    end = len(names)
    while names[end - 2] == names[-1]:
        end -= 1
    return {"names": [*names[:_MOST_NAMES], "…"] if end > _MOST_NAMES else list(names[:end])}
