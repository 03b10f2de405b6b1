"""Ties a report to the trace on whose graph it is shown."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from inspector.analysis.report import Report
from inspector.view import bundle
from inspector.view.answers.answer import Answer
from inspector.view.model import View

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace

AnyReport = TypeVar("AnyReport", bound=Report)


@dataclasses.dataclass(frozen=True)
class Presentation:
    trace: Trace
    answer: Callable[[Any], Answer]

    def of(self, report: AnyReport) -> AnyReport:
        report._presentation = self
        return report

    def view(self, report: Report) -> View:
        return self.trace._view(self.answer(report))

    def bundle(self, report: Report) -> dict[str, Any]:
        return bundle.mime_bundle(self.trace.ir, self.view(report))
