"""Answers a viewer that asks the kernel for what its view model leaves out."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from inspector.capture.garbage import without_collections
from inspector.ir.program import StatementIR
from inspector.notebook import analyses, jobs
from inspector.tracing import trace as traces
from inspector.view import primitives, search, served

logger = logging.getLogger("inspector")

# The same names are in extension/src/lab/kernel.ts.
_COMM_TARGETS = ("graph-inspector.questions", "graph-inspector.jobs")


def reply(
    question: Any, tell: Callable[[jobs.Message], None], finish: Callable[[jobs.Message], None]
) -> None:
    """`finish` gets the answer. A job first gives its progress to `tell`, and may end later."""
    match question:
        case {"ask": "stop", "job": str(job_id)}:
            jobs.stop(job_id)
            finish({})
        case {"job": str(job_id), "trace": str(view_id)} if trace := traces.find(view_id):
            jobs.start(job_id, lambda: analyses.answer(trace, question), tell, finish)
        case _:
            finish(answer(question))


def answer(question: Any) -> dict[str, Any]:
    """Empty if the question is unfit, or its trace is gone."""
    match question:
        case {"trace": str(view_id), "node": int(node_id)} if trace := traces.find(view_id):
            try:
                return _answer(trace.ir, node_id, question)
            except Exception as fault:
                logger.debug("a viewer's question was not answered", exc_info=True)
                return {"fault": repr(fault)}
    return {}


@without_collections()
def _answer(ir: StatementIR, node_id: int, question: dict[str, Any]) -> dict[str, Any]:
    match question:
        case {"ask": "primitives"}:
            return primitives.listing(ir, node_id)
        case {"ask": "hlo"}:
            return served.optimized_hlo(ir, node_id)
        case {"ask": "index"}:
            return search.index(ir)
        case {"ask": "text", "row": int() | None as row}:
            return served.text_page(ir, row, node_id)
        case {
            "ask": "contents",
            "groups": list(groups),
            "withheld": list(withheld),
            "reach": int() | None as reach,
            "deep": bool(is_deep),
            "overlays": list(names),
        }:
            return served.contents(
                ir,
                groups,
                withheld,
                reach=reach,
                is_deep=is_deep,
                overlay_names=names,
                answer_id=question.get("answer"),
            )
    return {}


def listen(shell: Any) -> None:
    """JupyterLab opens a comm with its question, which is closed with the answer."""
    manager = getattr(getattr(shell, "kernel", None), "comm_manager", None)
    if manager is not None:
        for target in _COMM_TARGETS:
            manager.register_target(target, _on_open)


def _on_open(comm: Any, message: dict[str, Any]) -> None:
    reply(message["content"]["data"], comm.send, comm.close)
