"""Sends the sidebar the traces that leave no output for it to find."""

from typing import Any

import comm
from IPython.core.getipython import get_ipython

# The same name is in extension/src/lab/notebook-traces.ts.
_COMM_TARGET = "graph-inspector.sidebar"


def publish(view: dict[str, Any]) -> None:
    """Show a view model in the sidebar, as a trace of the running cell.

    Outside a kernel this does nothing.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    if kernel is None:
        return
    cell_id = kernel.get_parent().get("metadata", {}).get("cellId")
    comm.create_comm(target_name=_COMM_TARGET, data={"view": view, "cell_id": cell_id}).close()
