"""Stored statements by id, and their instances in any iteration."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from inspector.analysis.profile.plans import Owner
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, select
from inspector.runtime.planning.tables import _in_iteration

_NUMBER = re.compile(r"(\d{1,18})")
_MOST_RANGES = 4


class Places:
    def __init__(self, ir: StatementIR) -> None:
        found = list(select(ir, lambda _: True))
        self.stored = {statement.id: statement for statement, _ in found}
        self.repeats = {statement.id: count for statement, count in found}
        """How often Python's loops ran each."""

    def at(self, node_id: int, indices: tuple[int, ...]) -> Statement:
        return _in_iteration(self.stored[node_id], indices)

    def within(self, transform: Statement, owner: Owner) -> Statement:
        return self.at(transform.id + owner.offset, transform.indices + owner.indices)


def common_path(stored: Sequence[Statement]) -> str:
    """Over all the iterations of like statements: `gpt/block[0..6, 8..11]/attention`."""
    first = _NUMBER.split(stored[0].path)
    ends = [(_NUMBER.split(own.path), _NUMBER.split(_last_instance(own).path)) for own in stored]
    ends = [(a, b) for a, b in ends if a[::2] == b[::2] == first[::2]]
    for place in range(1, len(first), 2):
        if any(path[place] != first[place] for both in ends for path in both):
            first[place] = _ranges(sorted((int(a[place]), int(b[place]))) for a, b in ends)
    return "".join(first)


def _ranges(ranges: Iterable[list[int]]) -> str:
    joined: list[list[int]] = []
    for low, high in sorted(ranges):
        if joined and low <= joined[-1][1] + 1:
            joined[-1][1] = max(joined[-1][1], high)
        else:
            joined.append([low, high])
    texts = [f"{low}..{high}" if low < high else str(low) for low, high in joined]
    return ", ".join(texts if len(texts) <= _MOST_RANGES else [*texts[:2], "…", texts[-1]])


def _last_instance(stored: Statement) -> Statement:
    chain, indices = stored._chain(), []
    for group, inner in zip(chain, chain[1:], strict=False):  # noqa: RUF007
        if len(inner.indices) > len(group.indices):
            run = next(run for run in group._node.runs if run.first == inner.indices[-1])
            indices.append(run.first + run.count - 1)
    return _in_iteration(stored, tuple(indices))
