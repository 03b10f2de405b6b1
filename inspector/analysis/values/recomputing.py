"""Run a program as far as some statements, and gather their arrays."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.analysis.stepping.walker import Walker, stacked
from inspector.analysis.subject import Subject
from inspector.errors import ReplayError
from inspector.ir.statement import Statement


class Source(NamedTuple):
    """One of a statement's results, or the gradient of that."""

    statement: Statement
    position: int
    is_gradient: bool = False


class _Gatherer(Walker):
    around: Collection[Statement] = ()

    def opens(self, transform: Statement) -> bool:
        return transform in self.around


def gather(
    subject: Subject, values: dict[int, Any], sources: Collection[Source]
) -> dict[Source, Any]:
    """Those that can be had. In a scan or a `while_loop`, the iterations are stacked."""
    if not sources:
        return {}
    is_given = subject.given is not None
    walker = _Gatherer(subject.ir, values, device=subject.device, checks_guards=is_given)
    walker.around = {group for source in sources for group in source.statement._chain()[:-1]}
    walker.around |= {source.statement for source in sources if source.is_gradient}
    pending = {_outermost(source.statement) for source in sources}
    rows: dict[Source, dict[tuple[int, ...], Any]] = collections.defaultdict(dict)
    for event in walker.events(f"Running {subject.ir.name}"):
        for position, array in enumerate(event.arrays):
            source = Source(event.statement, position, event.is_gradient)
            if source in sources and array is not None:
                rows[source][tuple(index for _, index in event.rounds)] = array
        pending.discard(event.statement)
        if not pending:
            break
    else:
        if walker.failure is not None:
            raise walker.failure[1]
        made = (symbol.id for statement in pending for symbol in statement._node.outputs)
        if not rows and (blocker := next(filter(None, map(walker.blockers.get, made)), None)):
            raise ReplayError(
                f"The value depends on {blocker._where()}, which cannot be run again."
            )
    with jax.enable_x64(True):
        return {source: _stacked(own) for source, own in rows.items()}


def own_copy(value: Any) -> Any:
    """A NumPy array may be a kept input, or a view of one."""
    return value.copy() if isinstance(value, np.ndarray) else value


def _outermost(statement: Statement) -> Statement:
    """What the walker takes as one statement."""
    return next((s for s in statement._chain() if s.kind == "transform"), statement)


def _stacked(rows: dict[tuple[int, ...], Any]) -> Any:
    """One axis for each loop, unless the inner ones differ in length."""
    if () in rows:
        return own_copy(rows[()])
    keys = sorted(rows)
    whole = stacked(*(rows[key] for key in keys))
    axes = [sorted(set(indices)) for indices in zip(*keys, strict=False)]
    is_full = len(keys) == np.prod(list(map(len, axes))) and keys == list(itertools.product(*axes))
    return whole.reshape(*map(len, axes), *whole.shape[1:]) if is_full else whole
