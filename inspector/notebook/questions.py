"""Answers a viewer that asks the kernel for what its view model leaves out."""

from __future__ import annotations

import logging
from typing import Any

from inspector.tracing import trace as traces
from inspector.view import primitives

logger = logging.getLogger("inspector")

# The same name is in extension/src/lab/kernel.ts.
_COMM_TARGET = "graph-inspector.primitives"


def answer(question: Any) -> dict[str, Any]:
    """The primitives of a node. Empty if the question is unfit, or its trace is gone."""
    match question:
        case {"trace": str(view_id), "node": int(node_id)} if trace := traces.find(view_id):
            try:
                return primitives.listing(trace.ir, node_id)
            except Exception:
                logger.warning("the primitives of a statement were not found", exc_info=True)
    return {}


def listen(shell: Any) -> None:
    """JupyterLab opens a comm with its question, which is closed with the answer."""
    manager = getattr(getattr(shell, "kernel", None), "comm_manager", None)
    if manager is not None:
        manager.register_target(
            _COMM_TARGET, lambda comm, message: comm.close(answer(message["content"]["data"]))
        )
