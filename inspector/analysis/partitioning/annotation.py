"""A copy of an IR that tells its shardings and its collectives."""

from __future__ import annotations

import collections
import functools
import logging
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.analysis.partitioning.survey import Survey
from inspector.ir.collectives import Traffic
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import passed_in
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.sharding import Layout
from inspector.runtime.sharding.recorded import Recorded

logger = logging.getLogger("inspector")


class Partitioned(NamedTuple):
    ir: StatementIR
    gap: str | None = None
    """Why some of it is not known, as a sentence."""


def partitioned(ir: StatementIR, inputs: Inputs, layout: Layout | None) -> Partitioned:
    """The IR itself if nothing in it is split. This compiles, but never runs or raises."""
    recorded = Recorded.of(ir)
    mesh = recorded.mesh or (layout.mesh if layout else None)
    if mesh is None or mesh.size == 1:
        return Partitioned(ir)
    try:
        given = {} if layout is None else layout.symbols(inputs, strict=False)
        survey = Survey(ir, mesh, given)
        with warnings.catch_warnings(action="ignore"), recorded.context():
            survey.run()
        return Partitioned(_annotated(ir, survey, given), survey.gap)
    except Exception as fault:
        logger.debug("the collectives were not found", exc_info=True)
        cause = str(fault).partition("\n")[0][:200]
        return Partitioned(ir, f"The collectives are not known ({type(fault).__name__}: {cause}).")


def _annotated(recorded: StatementIR, survey: Survey, given: dict[int, Any]) -> StatementIR:
    ir, found = recorded.copy(), dict(survey.shardings)
    origin = functools.cache(ir._origin)

    def sharding_of(symbol: Symbol) -> Any:
        if symbol.meta.sharding is not None:
            return symbol.meta.sharding
        return given.get(symbol.id) if symbol.id < 0 else found.get(origin(symbol.id))

    for node in walk_nodes(ir._nodes):
        for inner, outer in passed_in(node):
            if inner.meta.shape == outer.meta.shape:
                found[origin(inner.id)] = sharding_of(outer)
    for symbol in _symbols(ir):
        if (sharding := sharding_of(symbol)) is not None:
            symbol.meta = symbol.meta.with_sharding(sharding)
    traffic = collections.defaultdict(list)
    for (node_id, kind, nbytes), count in survey.collectives.items():
        traffic[node_id].append(Traffic(kind, nbytes, count))
    ir._traffic = dict(traffic)
    return ir


def _symbols(ir: StatementIR) -> Iterator[Symbol]:
    """In a copy, each use of a symbol is an object of its own."""
    yield from (*ir.inputs, *ir.params)
    for variable in ir._results.values():
        yield from variable.symbols()
    for node in walk_nodes(ir._nodes):
        yield from (*node.symbols(), *node.outputs)
        for run in node.runs:
            yield from (value for row in run.bindings for value in row if type(value) is Symbol)
