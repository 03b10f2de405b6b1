"""A call into a library that is followed. What it computes in a row becomes one statement."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from inspector.capture.operations.pending import Pending
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.meta import is_array, is_generator
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import plain_form
from inspector.rules.custom.scopes import is_op_name
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import call_program


def guard_numbers(provenance: Provenance, operand: Operand, span: Span) -> None:
    """A library's code takes all but arrays for constants, and reads shapes unseen."""
    for leaf in provenance.leaves(operand):
        symbol = None if is_generator(leaf.value) else provenance.symbol(leaf, span)
        if symbol is None:
            continue
        if not is_array(leaf.value) or (leaf.shadow and leaf.value not in provenance.tracked):
            provenance.graph.guard(symbol, leaf.value, span)
        elif provenance.measure(leaf, span) and symbol.meta.is_sized_by_data:
            provenance.graph.check("shape", symbol, leaf.value.shape, span)


class LibraryCall(Pending):
    def __init__(
        self,
        provenance: Provenance,
        span: Span,
        name: str,
        operands: Sequence[Operand] = (),
        *,
        is_trusted: bool = True,
        makes_a_layer: bool = False,
    ) -> None:
        self._provenance, self._graph = provenance, provenance.graph
        self._span, self._name = span, name
        self._is_trusted, self._makes_a_layer = is_trusted, makes_a_layer
        for operand in operands:
            guard_numbers(provenance, operand, span)
        self._graph.open([])

    def note_varying(self) -> None:
        """It read a clock, a file or a generator. The frameworks keep those out of results."""
        if not self._is_trusted:
            self._is_trusted = True
            self._graph.refuse(self._name, self._span)

    def returned(self, operand: Operand) -> bool:
        guard_numbers(self._provenance, operand, self._span)
        return True

    def fail(self, error: BaseException | None) -> None:
        self._close(set())

    def finish(self, result: Any) -> Symbol | None:
        returned = set()
        if len(self._graph.current) > 1:
            symbols = (self._provenance.peek(Operand(leaf)) for leaf in trees.leaves_of(result))
            returned = {symbol.id for symbol in symbols if symbol}
        self._close(returned)
        return None

    def _close(self, returned: set[int]) -> None:
        nodes = self._graph.current
        self._graph.close()
        hoisting = self._graph.hoisting
        if hoisting is not None:
            nodes = [node for node in nodes if not hoisting.has_moved(node)]

        def kind(node: Node) -> tuple[bool, bool]:
            return _is_plain(node), hoisting is not None and hoisting.is_movable(node)

        for (is_plain, is_movable), group in itertools.groupby(nodes, kind):
            run = list(group)
            if is_plain and (len(run) > 1 or self._makes_a_layer):
                run = [self._joined(run, returned)]
                if hoisting is not None and is_movable:
                    hoisting.note(run[0])
            self._graph.current.extend(run)

    def _joined(self, nodes: list[Node], returned: set[int]) -> Node:
        composite = Composite(nodes, makes_a_layer=self._makes_a_layer)
        defined = [symbol for node in nodes for symbol in node.outputs]
        # Any of them may have been stored somewhere. Those that nothing reads are dropped later.
        picks = sorted(range(len(defined)), key=lambda i: defined[i].id not in returned)
        operands = (composite, *Composite.inputs(nodes))
        operation = Operation(self._name, "function", call_program, "jax")
        node = Node("api", operation, self._span, plain_form(len(operands)), operands)
        node.outputs, node.picks = tuple(defined[i] for i in picks), tuple(picks)
        node.returned = len(defined)
        node.optional = sum(symbol.id not in returned for symbol in defined)
        node.contexts, node.settings = nodes[0].contexts, nodes[0].settings
        return node


def _is_plain(node: Node) -> bool:
    is_jax = node.place == "device" and node.operation.rule == "jax"
    # A custom op stays a node of its own, also where a library calls it.
    is_jax &= not is_op_name(node.operation.name)
    return is_jax and node.kind in ("api", "method") and not (node.cause or node.writes)
