"""What goes into a transform that a recovered function called, and what comes out of it."""

from __future__ import annotations

from typing import Any

from inspector.capture.recovery import leaves
from inspector.capture.recovery.nesting import Visit
from inspector.capture.recovery.parameters import Arguments
from inspector.capture.recovery.steps import Value
from inspector.capture.recovery.variables import replaced, symbols_in
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Operation, Symbol, walk_nodes
from inspector.ir.source import Span
from inspector.ir.tree import plain_form


class TransformCall:
    """Made before the transform's body is recovered, which gives its values other symbols."""

    def __init__(
        self, graph: Graph, visit: Visit, arguments: Arguments, label: str, span: Span
    ) -> None:
        self._graph, self._visit, self._steps = graph, visit, visit.steps()
        self._older = graph.newest
        self._given = {s: path for value in arguments.positional for path, s in symbols_in(value)}
        ranks = {symbol: rank for rank, symbol in enumerate(self._given)}
        read = leaves.read_by(step for step in self._steps if not step.transposes)
        read.sort(key=lambda symbol: ranks.get(symbol, len(ranks)))
        self.node = leaves.describing("transform", Operation(label, "function"), span, read, [])

    def finish(self, returned: Any) -> tuple[list[Value], Any]:
        """Its results, and what its call evaluates to. `returned` is its function's result."""
        node, results = self.node, self._results()
        if self._visit.forward:
            linked = (other for other in walk_nodes(node.body) if other.equations)
            read = dict.fromkeys(symbol for other in linked for symbol in other.operands[:-1])
            node.operands = tuple(symbol for symbol in read if symbol.id <= self._older)
            node.form = plain_form(len(node.operands))
        inner = [self._inner_symbol(value) for value in results]
        for value in results:
            kept = len(value.batch_sizes) - self._visit.transforms.count("vmap")
            value.batch_sizes = value.batch_sizes[: max(kept, 0)]
        node.outputs = tuple(leaves.define(self._graph, results))
        node.picks = tuple(range(len(results)))
        values = [value for value in results if not value.transposes]
        value = replaced(returned, dict(zip(inner, node.outputs, strict=True)))
        if {symbol for _, symbol in symbols_in(value)} != {value.symbol for value in values}:
            value = leaves.as_result(values)
        gradients = leaves.as_result([value for value in results if value.transposes])
        if "value_and_grad" in self._visit.transforms:
            return results, (value, gradients)
        if len(values) == len(results):
            return results, (value, None) if "vjp" in self._visit.transforms[:1] else value
        # With `has_aux`, the gradient takes the place of the function's first result.
        has_aux = values and type(value) is tuple
        return results, (gradients, *value[1:]) if has_aux else gradients

    def _results(self) -> list[Value]:
        results = leaves.results_of(self._steps)
        if self.node.operation.name.endswith("fori_loop"):
            # Without its counter.
            results = [v for v in results if v.last_read > self._steps[-1].index] or results
        ranks = {path: rank for rank, path in reversed(list(enumerate(self._given.values())))}
        return sorted(results, key=lambda v: ranks.get(v.part, len(ranks)) if v.transposes else -1)

    def _inner_symbol(self, value: Value) -> Symbol | None:
        for step in self._visit.own_steps:
            if step.entries and value in step.outputs:
                inner = step.entries[-1].results[step.outputs.index(value) :]
                return leaves.symbol_of(inner[0]) if inner else None
        return leaves.symbol_of(value)
