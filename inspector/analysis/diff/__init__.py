"""What changed between two programs, and where their values begin to drift."""

from __future__ import annotations

from typing import Any

from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.changes import Changes
from inspector.analysis.diff.outline import Outline
from inspector.analysis.diff.report import Diff
from inspector.analysis.diff.values import Comparison
from inspector.analysis.diff.wiring import Wiring
from inspector.analysis.stepping.walker import Walker
from inspector.analysis.subject import Subject
from inspector.capture.garbage import without_collections
from inspector.errors import InputError
from inspector.ir.statement import select
from inspector.runtime import devices
from inspector.runtime.progress import Work

__all__ = ["Diff", "diff"]

_PURPOSE = "Comparing values"


def diff(old: Subject, new: Subject, *, values: bool = False, device: Any = None) -> Diff:
    """With `values`, each runs where it was recorded, or `new` on `device`."""
    if device is not None and not values:
        raise InputError("`device` is where the other trace runs. Pass values=True with it.")
    before, after = (old.values(_PURPOSE), new.values(_PURPOSE)) if values else (None, None)
    device = new.device if device is None else devices.local(device)
    with without_collections(), Work("Aligning", _size(old) + 2 * _size(new)) as work:
        alignment = Alignment(Outline(old, work), Outline(new, work), work)
        wiring = Wiring(alignment)
        changes = Changes(alignment, wiring)
    notes = [
        f"{subject.ir.name} is incomplete, so only what it recorded is compared."
        for subject in (old, new)
        if not subject.is_complete
    ]
    report = Diff(changes.listed(), list(wiring.input_changes(before, after)), notes)
    if before is not None and after is not None:
        walkers = _walker(old, before, old.device), _walker(new, after, device)
        Comparison(report, alignment, changes.by_item).run(*walkers)
    return report


def _size(subject: Subject) -> int:
    return sum(count for _, count in select(subject.ir, lambda n: not (n.body or n.runs)))


def _walker(subject: Subject, values: dict[int, Any], device: Any) -> Walker:
    kept = {symbol.id for symbol in subject.ir.outputs}
    return Walker(subject.ir, values, kept=kept, device=device)
