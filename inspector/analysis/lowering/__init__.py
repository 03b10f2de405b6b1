"""Whether a platform can take a program. None of it needs such a device."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from inspector.analysis.lowering import topology as topologies
from inspector.analysis.lowering.rehearsal import Rehearsal, Staged
from inspector.analysis.lowering.report import Finding, Lowered
from inspector.errors import DeviceError, ReplayError
from inspector.interpreter import Interpreter
from inspector.ir.findings import explain
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules.custom.kernels import without_callbacks
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.hardware import faults, platforms
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.planning.tables import Site

__all__ = ["Lowered", "lower"]

_NAME = re.compile(r"(cpu|gpu|cuda|tpu)(?::[0-9]+)?|tpu:([a-z]\w*:[0-9]+(?:x[0-9]+){1,2})")


def lower(
    ir: StatementIR, inputs: Inputs, fault: str | None, platform: str, speed: Speed
) -> Lowered:
    """`fault` is why recording stopped early, if it did."""
    platform, topology = _parse(platform)
    if topology:
        topologies.require_libtpu(topology)
    survey = _Survey(platform, speed)
    survey.run(ir._top())
    notes = []
    if fault or survey.has_failed:
        notes.append("The trace is incomplete, so this covers only what was recorded.")
    parts: list[Staged] = []
    with warnings.catch_warnings(action="ignore"):
        try:
            parts = _rehearse(ir, inputs, survey)
        except ReplayError as error:
            if topology:
                raise
            notes.append(f"The statements were checked one by one, and not together. {error}")
        with without_callbacks() as host_ops:
            failures = [found for staged in parts if (found := _failure(staged, platform))]
            memory = None
            if topology and not failures:
                failures, memory = topologies.compile_for(topology, parts, speed)
    if host_ops:
        notes.append(f"The program calls back to the host for {', '.join(sorted(host_ops))}.")
    if memory is not None and survey.blocked:
        notes.append("That figure leaves out the statements that it cannot take.")
    findings = _one_for_each_place([*survey.missing, *failures, *survey.milder])
    name = f"tpu:{topology}" if topology else platform
    return Lowered(name, findings, _one_for_each_place(survey.on_host), len(parts), memory, notes)


def _parse(name: Any) -> tuple[str, str | None]:
    match = _NAME.fullmatch(name.strip().lower()) if isinstance(name, str) else None
    if match is None:
        raise DeviceError(
            f'Unknown platform {name!r}. Use "gpu" (or "cuda"), "tpu", "cpu", or a TPU with its '
            'topology, such as "tpu:v5e:2x2".'
        )
    return {"cuda": "gpu", None: "tpu"}.get(match[1], match[1]), match[2]


class _Survey(Interpreter):
    """Looks at each stored leaf, also at those that only feed a print or a plot."""

    def __init__(self, platform: str, speed: Speed) -> None:
        super().__init__()
        self.platform, self.speed = platform, speed
        self.missing: list[Finding] = []
        self.milder: list[Finding] = []
        self.on_host: list[Finding] = []
        self.blocked: set[Site] = set()
        self.has_failed = self.is_symbolic = False

    def call(self, statement: Statement) -> None:
        self.run(statement._children(unroll=False))

    loop = call

    def step(self, statement: Statement) -> None:
        node = statement._node
        self.has_failed |= statement.failed
        self.is_symbolic |= any(str in map(type, s.meta.shape) for s in node.symbols())
        if node.kind == "host" and not (node.implicit or node.is_guard):
            self.on_host.append(Finding(statement, explain(node)[0]))
        for inner, found in platforms.innermost(statement, self.platform, self.speed):
            finding = Finding(
                inner, found.reason, platforms.way_out(found, node, self.speed).strip()
            )
            (self.missing if found.kind == "missing" else self.milder).append(finding)
            self.blocked.add((node.span, node.operation.name))


def _rehearse(ir: StatementIR, inputs: Inputs, survey: _Survey) -> list[Staged]:
    if survey.is_symbolic:
        raise ReplayError("A program with symbolic sizes cannot be compiled.")
    if survey.has_failed:
        raise ReplayError("A program that raised cannot be compiled.")
    rehearsal = Rehearsal(ir, inputs, survey.speed)
    parts = rehearsal.staged(survey.platform, survey.blocked)
    survey.on_host += [Finding(*pair) for pair in rehearsal.turned_down.items()]
    return parts


def _failure(staged: Staged, platform: str) -> Finding | None:
    try:
        staged.lower(platform)
    except Exception as error:
        first = next(faults.rows_in([staged.part])).statement
        where = faults.span_of([staged.part])
        return Finding(first, f"JAX cannot lower {where}: {faults.first_line(error)}")
    return None


def _one_for_each_place(findings: Iterable[Finding]) -> Sequence[Finding]:
    by_span: dict[Any, Finding] = {}
    for found in findings:
        by_span.setdefault(found.statement.span, found)
    return list(by_span.values())
