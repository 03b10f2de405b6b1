"""Which of the NaNs and infinities that the search met do harm."""

from __future__ import annotations

from collections.abc import Hashable

from inspector.analysis.nans.report import Finding, NanReport, listed
from inspector.analysis.nans.search import Search, place_of
from inspector.analysis.nans.skimming import Skimmer
from inspector.analysis.nans.taint import Origin, Tainted
from inspector.analysis.subject import Subject
from inspector.errors import GuardError, ReplayError
from inspector.ir.nodes import Symbol


def find_nans(subject: Subject) -> NanReport:
    ir, outputs = subject.ir, list(subject.ir._outputs_by_path())
    search = Skimmer(
        ir,
        subject.values("Finding NaNs"),
        kept={symbol.id for _, symbol in outputs},
        device=subject.device,
        checks_guards=subject.given is not None,
    )
    for symbol in (*ir.inputs, *ir.params):
        search.taint_input(symbol.id, symbol.name)
    search.run(f"Finding NaNs in {ir.name}")
    reached = _reached(search, outputs, is_complete=subject.is_complete)
    notes = [] if subject.is_complete else ["The trace is incomplete. Its recorded part was run."]
    if search.failure is not None:
        statement, error = search.failure
        if not reached:
            raise error
        outcome = "takes another way" if isinstance(error, GuardError) else "raises"
        notes.append(f"The search ended at {statement._where()}, where the code {outcome}.")
    lost = [(name, s) for name, s in outputs if s.id in search.blockers and s.meta.is_floating]
    if lost:
        names, blocker = listed([name for name, _ in lost]), search.blockers[lost[0][1].id]
        gap = f"{blocker._where()} cannot be run again, so {names} went unchecked."
        if not reached:
            raise ReplayError(f"{gap} No NaN or infinity reaches that statement or another output.")
        notes.append(gap)
    harmful: dict[Hashable, Finding] = {}
    for origin in sorted(reached, key=lambda origin: origin.number):
        finding = harmful.setdefault(place_of(origin), origin.finding)
        finding.reaches = list(dict.fromkeys([*finding.reaches, *reached[origin]]))
    # What a spreading NaN swallows is not worth a mention.
    spreading = {origin.number for origin in reached if not origin.is_constant}
    others = (origin for place, origin in search.first_at.items() if place not in harmful)
    harmless = [origin.finding for origin in others if not origin.beside & spreading]
    return NanReport(list(harmful.values()), harmless, notes)


def _reached(
    search: Search, outputs: list[tuple[str, Symbol]], *, is_complete: bool
) -> dict[Origin, list[str]]:
    reached: dict[Origin, list[str]] = {}
    for name, symbol in outputs:
        value = search.values.get(symbol.id)
        if type(value) is Tainted:
            # A mask is an output too, if a variable holds it or the scores that it was added to.
            is_mask = value.is_as_born or value in search.consumed
            for origin in search.harmful_in([value]) if is_mask else value.origins.values():
                reached.setdefault(origin, []).append(name)
    for origin, places in search.escaped.items():
        reached.setdefault(origin, []).extend(places)
    if not reached and not (is_complete and search.failure is None):
        left = (o for o in search.harmful_in([search.latest]) if o.finding.dropped_by is None)
        reached = {origin: ["the end of what ran"] for origin in left}
    return reached
