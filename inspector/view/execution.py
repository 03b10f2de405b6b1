"""Where each statement ran under `--device`, as an overlay."""

from __future__ import annotations

from inspector.ir.nodes import walk_nodes
from inspector.ir.program import StatementIR
from inspector.runtime.execution import Execution
from inspector.view.model import View
from inspector.view.overlays import Indices, Overlay


def where_it_ran(ir: StatementIR, execution: Execution) -> Overlay:
    """NumPy makes views without computing, so they have no mark."""
    on_host = {place.span for place in execution.on_host}
    device = execution.device.partition(" (")[0]
    marks: dict[tuple[int, Indices], float | str] = {}
    for node in walk_nodes(ir._nodes):
        if node.implicit or node.is_guard or node.operation.style == "group":
            continue
        is_on_device = bool(node.settings.jax) or node.span in execution.on_device
        if places := [device] * is_on_device + ["host"] * (node.span in on_host):
            marks[node.id, None] = " and ".join(places)
    return Overlay("Where it ran", "", marks)


def with_execution(view: View, execution: Execution) -> View:
    """The overlay is drawn at first only if it has a difference to show."""
    overlay = view["overlay"] if execution.on_host else None
    return view | {"notes": [*view["notes"], *execution.lines()], "overlay": overlay}
