"""What is slow, and what fills memory: time, FLOPs and bytes for each statement."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.analysis.profile import running
from inspector.analysis.profile.accounts import Accountant
from inspector.analysis.profile.catalogue import Catalogue
from inspector.analysis.profile.estimates import Estimates, check_length, restore
from inspector.analysis.profile.lifetimes import Lifetimes
from inspector.analysis.profile.memory import Interior, Survey, interiors_of
from inspector.analysis.profile.notes import notes
from inspector.analysis.profile.places import Places
from inspector.analysis.profile.report import Profile
from inspector.analysis.profile.sizes import Assumed, sizes_of
from inspector.analysis.profile.sums import Sums
from inspector.analysis.subject import Subject
from inspector.errors import InputError, InspectorError
from inspector.runtime.hardware import devices
from inspector.runtime.progress import Work

__all__ = ["Profile", "profile", "profile_saved"]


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
    assumed = Assumed(sizes_of(subject.inputs))
    accountant = Accountant(places, catalogue, seen, assumed, platform, label, device is not None)
    statements = [row.statement for row in lifetimes.rows]
    with _countable(subject):
        with Work(f"Counting {ir.name}", len(statements)) as work:
            for statement in statements:
                accountant.add(statement)
                work.advance()
        return _report(subject, lifetimes, accountant, interiors_of(statements, accountant))


def profile_saved(subject: Subject, saved: Estimates, platform: str | None) -> Profile:
    """From what a file has. It needs no device, also not for the rates of another `platform`."""
    check_length(subject.ir)
    with _countable(subject):
        accountant = restore(subject.ir, saved, platform)
        return _report(subject, Lifetimes(subject.ir), accountant, saved.interiors)


def _report(
    subject: Subject,
    lifetimes: Lifetimes,
    accountant: Accountant,
    interiors: Mapping[int, Interior],
) -> Profile:
    sums = Sums(accountant.accounts, accountant.places, accountant.assumed)
    rows, memory = sums.rows(), Survey(subject.ir, lifetimes, accountant, interiors).memory()
    limits = list(notes(subject, accountant, rows))
    return Profile(
        rows, sums.lines(rows), sums.groups(), memory, accountant.skipped, limits, sums.shares()
    )


@contextlib.contextmanager
def _countable(subject: Subject) -> Iterator[None]:
    try:
        yield
    except OverflowError:
        raise InspectorError(
            f"The sizes in {subject.ir.name} are too large to profile: its arrays may have "
            "2**61 bytes in all. Trace the code with smaller ones."
        ) from None


def _with_values(subject: Subject) -> tuple[Subject, dict[int, Any] | None]:
    """Recorded inputs that are gone still leave the estimates."""
    try:
        return subject, None if subject.lack else subject.values("Measuring time")
    except InputError as error:
        if subject.given is not None:
            raise
        lack = str(error).replace("to run()", "in `inputs`")
        return dataclasses.replace(subject, lack=lack), None
