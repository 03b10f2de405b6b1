"""The rows that Python takes out of an array when it iterates over it, or unpacks it."""

from __future__ import annotations

from inspector.capture.recovery import leaves
from inspector.capture.recovery.nesting import Visit
from inspector.capture.recovery.variables import Variables
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Operation
from inspector.rules import jax_internals


def takes_rows(visit: Visit) -> bool:
    is_iterated = visit.place is not None and visit.place.is_iterated
    return is_iterated and any(jax_internals.slices(step.equation) for step in visit.own_steps)


def row_statements(
    graph: Graph, visit: Visit, index: int | None, variables: Variables
) -> list[Node]:
    """That of a loop's iteration `index`, or else all. Some versions of JAX take them at once."""
    place, steps = visit.place, visit.own_steps
    assert place is not None
    array = next(iter(leaves.read_by(steps)), leaves.Text(place.span.one_line(40)))
    read = {value for step in steps for value in step.inputs}
    rows = list(enumerate(value for step in steps for value in step.outputs if value not in read))
    if index is not None:
        rows = rows[index : index + 1] if visit.has_all_rows else [(index, rows[0][1])]
    nodes = []
    for position, value in rows:
        operation, outputs = Operation("getitem", "operator"), leaves.define(graph, [value])
        nodes.append(leaves.describing("method", operation, place.span, [array, position], outputs))
        nodes[-1].equations = leaves.equations_for(steps, [value])
    if nodes:
        symbols = [node.outputs[0] for node in nodes]
        variables.take_rows(place.node, symbols, is_one_row=index is not None)
    return nodes
