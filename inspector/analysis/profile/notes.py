"""Sentences on what limits a profile's figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from inspector.analysis.profile import units
from inspector.analysis.profile.accounts import HOST, Accountant
from inspector.analysis.profile.report import OP_BY_OP, Row
from inspector.analysis.subject import Subject
from inspector.ir.statement import Statement

_MOST_NAMED = 3


def notes(subject: Subject, accountant: Accountant, rows: Sequence[Row]) -> Iterator[str]:
    seen = accountant.seen
    if subject.lack is not None:
        yield (
            f"Times are estimates for a typical {accountant.platform.upper()}. "
            f"Measuring needs values, and {subject.ir.name} has none. {subject.lack}"
        )
    if sizes := accountant.assumed.sizes:
        listed = ", ".join(f"{name} = {size}" for name, size in sorted(sizes.items()))
        yield f"Times and memory are for {listed}."
    if not subject.is_complete:
        yield "The trace is incomplete. The figures are for what was recorded."
    yield from list(seen.problems.values())[:_MOST_NAMED]
    if accountant.skipped:
        after = " Made-up arrays stand in for the results." * seen.has_stand_ins
        yield f"Not called again, and so not timed: {_listed(accountant.skipped)}.{after}"
    if seen.cut:
        yield f"Timed on the first iterations only: {_listed(list(seen.cut.values()))}."
    if accountant.guessed:
        yield (
            f"Without values, trips and branches are not known in {_listed(accountant.guessed)}. "
            "A `while_loop` counts as one trip."
        )
    if accountant.unplanned:
        yield f"Cannot run again, and so estimated: {_listed(accountant.unplanned)}."
    measured = (own for calls in seen.calls.values() for own in calls.items())
    if any(seen.meters[p].is_compiled and own.method == OP_BY_OP for p, own in measured):
        yield "JAX's profiler is in use or reports nothing, so compiled code was timed op by op."
    on_host = [row.statement for row in rows if row.device == HOST]
    if accountant.is_numpy_moved and on_host:
        yield f"In NumPy, and not on {accountant.label}: {_listed(on_host)}."
    if unknown := [row.statement for row in rows if row.flops is None]:
        yield f"The sums of FLOPs leave out {_listed(unknown)}."
    yield from _planned_memory(accountant)


def _planned_memory(accountant: Accountant) -> Iterator[str]:
    seen = accountant.seen
    planned = [
        (nbytes, node_id)
        for node_id, calls in seen.calls.items()
        for own in calls
        if (nbytes := seen.meters[own].planned_bytes)
    ]
    if planned:
        nbytes, node_id = max(planned)
        name = accountant.places.stored[node_id].name
        yield f"Once fused, {name} needs {units.memory(nbytes)} beside its arguments, says XLA."


def _listed(statements: Sequence[Statement]) -> str:
    spans = list(dict.fromkeys(statement.span for statement in statements))
    named = ", ".join(f"`{span.one_line(40)}` ({span})" for span in spans[:_MOST_NAMED])
    return named + f" and {len(spans) - _MOST_NAMED} more" * (len(spans) > _MOST_NAMED)
