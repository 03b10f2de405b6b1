"""Stored statements by id, and their instances in any iteration."""

from __future__ import annotations

import re

from inspector.analysis.profile.plans import Owner
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, select
from inspector.runtime.tables import _in_iteration

_NUMBER = re.compile(r"(\d+)")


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


def common_path(first: Statement, last: Statement) -> str:
    """From a stored statement to another's last iteration: `gpt/block[0..11]/attention`."""
    ours, theirs = _NUMBER.split(first.path), _NUMBER.split(_last_instance(last).path)
    if ours[::2] != theirs[::2]:
        return first.path
    pairs = zip(ours, theirs, strict=True)
    return "".join(a if a == b else "..".join(sorted((a, b), key=int)) for a, b in pairs)


def _last_instance(stored: Statement) -> Statement:
    chain, indices = stored._chain(), []
    for group, inner in zip(chain, chain[1:], strict=False):  # noqa: RUF007
        if len(inner.indices) > len(group.indices):
            run = next(run for run in group._node.runs if run.first == inner.indices[-1])
            indices.append(run.first + run.count - 1)
    return _in_iteration(stored, tuple(indices))
