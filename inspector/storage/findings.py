"""What a trace reports beside its statements. A file has the wording, which needs live objects."""

from __future__ import annotations

import builtins
import dataclasses
import math
import typing
from collections.abc import Sequence
from typing import Any

from inspector.ir.findings import GraphBreak, Guard
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, select
from inspector.meta.failure import Failure
from inspector.meta.hazards import Hazard, Kind
from inspector.runtime.hardware.execution import Execution, OnHost
from inspector.runtime.planning.tables import _in_iteration
from inspector.storage import literals, structures, tables
from inspector.storage.entries import Entry, Json, filled

_COUNTS = ("statements", "launches", "compilations", "uploaded", "downloaded")
# The others cannot be made from a message alone.
_BUILT_IN: dict[str, type[BaseException]] = {
    kind.__name__: kind
    for kind in vars(builtins).values()
    if isinstance(kind, type)
    and issubclass(kind, BaseException)
    and not issubclass(kind, BaseExceptionGroup)
    and kind.__base__ is not UnicodeError
}


@dataclasses.dataclass(frozen=True)
class Findings:
    breaks: Sequence[GraphBreak]
    guards: Sequence[Guard]
    warnings: Sequence[Hazard]
    error: Failure | None
    fault: str | None
    """Why recording stopped early, if it did."""
    gap: str | None
    """Why some shardings are not known."""
    execution: Execution | None


@dataclasses.dataclass(frozen=True)
class SavedFailure(Failure):
    """Its exception has the name and the message of the original, and no traceback."""

    text: str = ""

    @property
    def explanation(self) -> str:
        return self.text


def write(found: Findings, shared: tables.Writer) -> Json:
    def site(finding: GraphBreak | Hazard) -> Json:
        place = {"statement": finding.statement.id, "span": shared.span(finding.span)}
        return place | {"reason": finding.reason, "count": finding.count}

    return filled(
        breaks=[site(own) | {"hint": own.hint} for own in found.breaks],
        guards=[
            {"condition": own.condition, "span": shared.span(own.span), "count": own.count}
            for own in found.guards
        ],
        warnings=[
            site(own) | {"kind": own.kind, "statements": list(own.node_ids)}
            for own in found.warnings
        ],
        error=found.error and _write_error(found.error),
        fault=found.fault,
        sharding_note=found.gap,
        execution=found.execution and _write_execution(found.execution, shared),
    )


def _write_error(error: Failure) -> Json:
    kind, statement = type(error.exception), error.statement
    base = next(own for own in kind.__mro__ if _BUILT_IN.get(own.__name__) is own)
    return {"type": kind.__name__, "base": base.__name__, "message": error.message} | filled(
        explanation=error.explanation,
        statement=statement.id if statement else None,
        iterations=list(statement.indices) if statement else None,
    )


def _write_execution(execution: Execution, shared: tables.Writer) -> Json:
    def places(own: Sequence[OnHost]) -> list[Json]:
        return [{"span": shared.span(p.span), "reason": p.reason, "count": p.times} for p in own]

    return {
        "device": execution.device,
        "seconds": [[name, literals.write(float(s))] for name, s in execution.seconds.items()],
        **{name: int(getattr(execution, name)) for name in _COUNTS},
        "on_device": [[shared.span(span), count] for span, count in execution.on_device.items()],
        "on_host": places(execution.on_host),
        "waits": places(execution.waits),
        "advice": list(execution.advice),
        "precision": execution.precision,
    }


def read(document: Entry, shared: tables.Reader, ir: StatementIR) -> Findings:
    stored = [statement for statement, _ in select(ir, lambda _: True)]

    def site(entry: Entry) -> dict[str, Any]:
        return {
            "statement": entry["statement"].among(stored),
            "span": entry["span"].among(shared.spans),
            "reason": entry["reason"].text(),
            "count": entry["count"].integer(),
        }

    return Findings(
        [GraphBreak(hint=own["hint"].text(), **site(own)) for own in document.each("breaks")],
        [
            Guard(own["condition"].text(), own["span"].among(shared.spans), own["count"].integer())
            for own in document.each("guards")
        ],
        [
            Hazard(
                own["kind"].choice(typing.get_args(Kind)),
                node_ids=tuple(number.among(stored).id for number in own["statements"]),
                **site(own),
            )
            for own in document.each("warnings")
        ],
        document.optional("error", lambda entry: _read_error(entry, stored)),
        document.optional("fault", Entry.text),
        document.optional("sharding_note", Entry.text),
        document.optional("execution", lambda entry: _read_execution(entry, shared)),
    )


def _read_error(entry: Entry, stored: list[Statement]) -> Failure:
    name, message = structures.class_name(entry["type"]), entry["message"].text()
    kind = _BUILT_IN.get(entry["base"].text(), Exception)
    if name != kind.__name__:
        kind = type(name, (kind,), {})
    statement = entry.optional("statement", lambda number: number.among(stored))
    if statement is not None:
        statement = _instance(statement, entry.get("iterations", []))
    return SavedFailure(kind(message), statement, message, entry.get("explanation", "").text())


def _instance(stored: Statement, entry: Entry) -> Statement:
    loops = [group._node for group in stored._chain()[:-1] if group.kind == "loop"]
    if len(indices := list(entry)) != len(loops):
        entry.fail(f"must have an iteration for each of {len(loops)} loops")
    for loop, first, index in zip(loops, stored.indices, indices, strict=True):
        count = next(run.count for run in loop.runs if run.first == first)
        index.integer(first, first + count - 1)
    return _in_iteration(stored, tuple(entry.value))


def _read_execution(entry: Entry, shared: tables.Reader) -> Execution:
    def places(key: str) -> tuple[OnHost, ...]:
        return tuple(
            OnHost(own["span"].among(shared.spans), own["reason"].text(), own["count"].integer())
            for own in entry[key]
        )

    def seconds(own: Entry) -> float:
        value = literals.read(own)
        return value if type(value) is float and math.isfinite(value) else own.fail("is no time")

    on_device = entry.pairs("on_device")
    return Execution(
        device=entry["device"].text(),
        seconds={name.text(): seconds(own) for name, own in entry.pairs("seconds")},
        on_device={span.among(shared.spans): count.integer() for span, count in on_device},
        on_host=places("on_host"),
        waits=places("waits"),
        advice=tuple(line.text() for line in entry["advice"]),
        precision=entry["precision"].text(),
        **{name: entry[name].integer() for name in _COUNTS},
    )
