"""The kernel's side of the sidebar: traces that know their cells, and those with no output."""

from __future__ import annotations

import collections
from typing import Any

import comm
from IPython.core.getipython import get_ipython

from inspector.analysis.report import Report
from inspector.notebook import cells
from inspector.runtime.interrupts import shielded
from inspector.tracing.history import MOST_TRACES
from inspector.tracing.trace import Trace
from inspector.view.bundle import MIME_TYPE

# The same name is in extension/src/lab/traces/quiet-traces.ts.
_COMM_TARGET = "graph-inspector.sidebar"

_quiet: collections.deque[dict[str, Any]] = collections.deque(maxlen=MOST_TRACES)
"""What was published, for a page that is loaded later."""


def load(shell: Any) -> None:
    shell.events.register("pre_run_cell", _before_cell)
    for kind in (Trace, Report):
        shell.display_formatter.mimebundle_formatter.for_type(kind, bundle)
    if manager := getattr(getattr(shell, "kernel", None), "comm_manager", None):
        manager.register_target(_COMM_TARGET, lambda asker, _: asker.close({"traces": [*_quiet]}))


def unload(shell: Any) -> None:
    shell.events.unregister("pre_run_cell", _before_cell)
    for kind in (Trace, Report):
        shell.display_formatter.mimebundle_formatter.pop(kind, None)


@shielded
def bundle(shown: Trace | Report) -> dict[str, Any]:
    """A trace or a report as an output that can be linked to the notebook's cells."""
    data = shown._repr_mimebundle_()
    return data | {MIME_TYPE: cells.with_cells(data[MIME_TYPE])} if MIME_TYPE in data else data


def publish(view: dict[str, Any]) -> None:
    """Show a view model in the sidebar, as a trace of the running cell.

    Outside a kernel this does nothing.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None:
        return
    cell_id = kernel.get_parent().get("metadata", {}).get("cellId")
    _quiet.append({"view": cells.with_cells(view), "cell_id": cell_id})
    comm.create_comm(target_name=_COMM_TARGET, data={"traces": [_quiet[-1]]}).close()


def _before_cell(info: Any) -> None:
    cells.remember(get_ipython(), info)
    if info.cell_id:
        kept = [entry for entry in _quiet if entry["cell_id"] != info.cell_id]
        _quiet.clear()
        _quiet.extend(kept)
