"""Where the values of two aligned programs part."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.distance import Distance, distance
from inspector.analysis.diff.lockstep import Lockstep, Meeting
from inspector.analysis.diff.outline import Item, unnumbered
from inspector.analysis.diff.report import Change, Deviation, Diff, described
from inspector.analysis.diff.tolerance import Tolerance
from inspector.analysis.diff.wiring import resized_families
from inspector.analysis.stepping.walker import Walker
from inspector.ir.nodes import Symbol
from inspector.ir.text import counted


class Comparison:
    """Fills in the fields of a report that take values."""

    def __init__(self, report: Diff, alignment: Alignment, changes: Mapping[Item, Change]) -> None:
        self._report, self._alignment, self._changes = report, alignment, changes
        self._worst: dict[Item, Deviation] = {}
        self._unlike = 0

    def run(self, old: Walker, new: Walker) -> None:
        report, tolerance = self._report, Tolerance(dict(new.values))
        lockstep, compared = Lockstep(self._alignment.new, old, new), 0
        for meeting in lockstep.meetings():
            found = list(self._distances(meeting))
            compared += bool(found)
            for symbol, own in found:
                self._note(meeting, own, *tolerance.judge(meeting.item, symbol, own))
        report.compared, report.deviations = compared, list(self._worst.values())
        report.outputs = dict(self._outputs(old, new))
        report.notes += self._limits(old, new, lockstep.dropped)

    def _outputs(self, old: Walker, new: Walker) -> Iterator[tuple[str, float]]:
        before, after = dict(old.ir._outputs_by_path()), dict(new.ir._outputs_by_path())
        renumbered = resized_families(before, after)
        for path, symbol in after.items():
            is_renumbered = unnumbered(path) in renumbered
            partner = self._alignment.to_old.get(symbol.id) if is_renumbered else before.get(path)
            if partner and (
                apart := distance(old.values.get(partner.id), new.values.get(symbol.id))
            ):
                yield path, apart.relative

    def _distances(self, meeting: Meeting) -> Iterator[tuple[Symbol, Distance]]:
        ids = (symbol.id for symbol in meeting.old.statement._node.outputs)
        before: dict[int, Any] = dict(zip(ids, meeting.old.arrays, strict=True))
        for symbol, value in zip(meeting.item.node.outputs, meeting.new.arrays, strict=True):
            partner = self._alignment.to_old.get(symbol.id)
            if partner is None or not _is_sure(meeting, symbol):
                continue
            if found := distance(before.get(partner.id), value):
                yield symbol, found
            elif symbol.meta.is_array and value is not None and before.get(partner.id) is not None:
                self._unlike += symbol.meta.shape != partner.meta.shape

    def _note(self, meeting: Meeting, found: Distance, is_past: bool, is_lost: bool) -> None:
        report, item = self._report, meeting.item
        rounds = tuple(index for _, index in meeting.new.rounds)
        own = Deviation(meeting.old.statement, item.statement, found.error, found.relative, rounds)
        if own.relative_error > self._worst.setdefault(item, own).relative_error:
            self._worst[item] = own
        if is_past and report.drift is None:
            report.drift, report.cause = own, self._cause(item)
        if is_lost and report.blowup is None:
            report.blowup = own

    def _cause(self, item: Item) -> str:
        change, old = self._changes.get(item), item.partner
        assert old is not None
        if change is not None and change.details:
            return f"That statement changed: {'; '.join(change.details)}."
        for outline, own, verb in (
            (self._alignment.new, item, "reads {}, which was added"),
            (self._alignment.old, old, "no longer reads {}, which was removed"),
        ):
            for maker in (outline.makers.get(symbol.id) for symbol in own.reads):
                if maker is not None and maker.computes and maker.partner is None:
                    return f"It {verb.format(described(maker.statement))}."
        altered = {c.name: c for c in self._report.inputs if c.kind == "changed"}
        for symbol in item.reads:
            if symbol.id < 0 and symbol.name in altered:
                return f"It reads an input that differs, {altered[symbol.name]}."
        makers = (self._alignment.new.makers.get(symbol.id) for symbol in item.reads)
        errors = [self._worst[maker].relative_error for maker in makers if maker in self._worst]
        if any(errors):
            return f"The statement is the same, and its operands are off by {max(errors):.2g}."
        return "The statement is the same."

    def _limits(self, old: Walker, new: Walker, dropped: int) -> Iterator[str]:
        for walker in (old, new):
            if walker.failure is not None:
                yield f"{walker.ir.name} stopped early: {walker.failure[1]}"
            if walker._compiler is not None and (count := walker._compiler.passed_over):
                yield f"{counted(count, 'statement')} ran on the host, to save compilations."
        if self._unlike:
            yield f"Not compared, since their shapes differ: {counted(self._unlike, 'result')}."
        if dropped:
            yield f"Not compared, since they ran too far apart: {counted(dropped, 'result')}."


def _is_sure(meeting: Meeting, symbol: Symbol) -> bool:
    """Among results of one shape, the order tells which is which only if both list them alike."""
    ours, theirs = meeting.old.statement._node, meeting.new.statement._node
    if sum(other.meta.shape == symbol.meta.shape for other in theirs.outputs) == 1:
        return True
    before, after = ([unnumbered(s.name) for s in node.outputs] for node in (ours, theirs))
    is_guessed = "nowhere" in (ours.place, theirs.place)
    return (
        ours.place == theirs.place and before == after if is_guessed else len(before) == len(after)
    )
