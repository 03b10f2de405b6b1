"""What the host computed under `--device`, as an overlay."""

from __future__ import annotations

from inspector.ir.nodes import walk_nodes
from inspector.ir.program import StatementIR
from inspector.runtime.hardware.execution import Execution
from inspector.view.overlays import Indices, Overlay


def overlays_of(ir: StatementIR, execution: Execution) -> list[Overlay]:
    """A mark stands out, so the device's statements have none."""
    on_host = {place.span for place in execution.on_host}
    marks: dict[tuple[int, Indices], float | str] = {
        (node.id, None): "partly on host" if node.span in execution.on_device else "on host"
        for node in walk_nodes(ir._nodes)
        if node.span in on_host
        and not (node.implicit or node.is_guard or node.operation.style == "group")
    }
    return [Overlay("On the host", "", marks)] if marks else []
