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
from inspector.analysis.subject import Subject, installed_versions
from inspector.capture.garbage import without_collections
from inspector.errors import InputError
from inspector.ir.statement import select
from inspector.runtime.hardware import devices
from inspector.runtime.progress import Work

__all__ = ["Diff", "diff"]

_PURPOSE = "Comparing values"
_MOST_LOADED = 5_000_000
"""A diff holds every execution, and a small file can claim more of them than fit in memory."""


def diff(old: Subject, new: Subject, *, values: bool = False, device: Any = None) -> Diff:
    """With `values`, each runs where it was recorded, or `new` on `device`."""
    if device is not None and not values:
        raise InputError("`device` is where the other trace runs. Pass values=True with it.")
    for subject in (old, new):
        if subject.versions is not None and (size := _size(subject)) > _MOST_LOADED:
            raise InputError(
                f"{subject.ir.name} ran {size:,} statements. "
                f"A trace that was loaded from a file is compared up to {_MOST_LOADED:,}."
            )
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
    report.notes += _other_versions(old, new) if report.changes else []
    if before is not None and after is not None:
        walkers = _walker(old, before, old.device), _walker(new, after, device)
        Comparison(report, alignment, changes.by_item).run(*walkers)
    return report


def _other_versions(old: Subject, new: Subject) -> list[str]:
    before, after = (subject.versions or installed_versions() for subject in (old, new))
    texts = [f"{k} {v} → {after[k]}" for k, v in before.items() if after.get(k, v) != v]
    note = f"They were recorded with other versions, which may cause changes: {', '.join(texts)}."
    return [note] if texts else []


def _size(subject: Subject) -> int:
    return sum(count for _, count in select(subject.ir, lambda n: not (n.body or n.runs)))


def _walker(subject: Subject, values: dict[int, Any], device: Any) -> Walker:
    kept = {symbol.id for symbol in subject.ir.outputs}
    return Walker(subject.ir, values, kept=kept, device=device)
