"""What a run under `--device` adds to a view."""

from __future__ import annotations

from inspector.ir.program import StatementIR
from inspector.runtime.execution import Execution
from inspector.view.model import View


def with_execution(view: View, ir: StatementIR, execution: Execution) -> View:
    return view | {"notes": [*view["notes"], *execution.lines()]}
