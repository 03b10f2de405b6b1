"""What is slow, and what fills memory: time, FLOPs and bytes for each statement."""

from __future__ import annotations

import dataclasses
from typing import Any

from inspector.analysis.profile import running
from inspector.analysis.profile.accounts import Accountant
from inspector.analysis.profile.catalogue import Catalogue
from inspector.analysis.profile.lifetimes import Lifetimes
from inspector.analysis.profile.memory import Survey
from inspector.analysis.profile.notes import notes
from inspector.analysis.profile.places import Places
from inspector.analysis.profile.report import Profile
from inspector.analysis.profile.sizes import Assumed
from inspector.analysis.profile.sums import Sums
from inspector.analysis.subject import Subject
from inspector.errors import InputError
from inspector.runtime import devices
from inspector.runtime.progress import Work

__all__ = ["Profile", "profile"]


def profile(subject: Subject, device: Any = None) -> Profile:
    """Without a device, NumPy's statements are timed in NumPy. Without values, none is timed."""
    device = subject.device if device is None else device
    device = None if device is None else devices.local(device)
    ir, platform, label = subject.ir, devices.platform_of(device), devices.label(device)
    lifetimes, catalogue, places = Lifetimes(ir), Catalogue(platform), Places(ir)
    subject, values = _with_values(subject)
    seen = running.Observations()
    if values is not None:
        seen = running.observe(subject, values, lifetimes, catalogue, device)
    assumed = Assumed(subject.inputs)
    accountant = Accountant(places, catalogue, seen, assumed, platform, label, device is not None)
    with Work(f"Counting {ir.name}", len(lifetimes.rows)) as work:
        accountant.add([row.statement for row in lifetimes.rows], work)
    sums = Sums(accountant.accounts, places, assumed)
    rows, memory = sums.rows(), Survey(ir, lifetimes, accountant).memory()
    limits = list(notes(subject, accountant, rows))
    return Profile(
        rows, sums.lines(rows), sums.groups(), memory, accountant.skipped, limits, sums.shares()
    )


def _with_values(subject: Subject) -> tuple[Subject, dict[int, Any] | None]:
    """Recorded inputs that are gone still leave the estimates."""
    try:
        return subject, None if subject.lack else subject.values("Measuring time")
    except InputError as error:
        if subject.given is not None:
            raise
        lack = str(error).replace("to run()", "in `inputs`")
        return dataclasses.replace(subject, lack=lack), None
