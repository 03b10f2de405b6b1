"""The JAX operations that one call of a library made, kept as one function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Operation, Settings, Symbol
from inspector.rules import contexts
from inspector.rules.mixed import precision
from inspector.rules.staged import derivatives
from inspector.rules.staged.programs import Program


class _Slot(NamedTuple):
    """A position among the inputs, and then the results of each step."""

    position: int


class _Step(NamedTuple):
    operation: Operation
    form: trees.Tree
    operands: tuple[Any, ...]
    picks: tuple[int, ...] | None
    settings: Settings
    are_floating: tuple[bool, ...]


class Composite:
    """Takes the values of `inputs(nodes)`, and returns the outputs of all the nodes."""

    def __init__(self, nodes: Sequence[Node], *, makes_a_layer: bool = False) -> None:
        self.makes_a_layer = makes_a_layer
        symbols = [*self.inputs(nodes), *(symbol for node in nodes for symbol in node.outputs)]
        slots = {symbol.id: _Slot(position) for position, symbol in enumerate(symbols)}
        self._input_count = len(symbols) - sum(len(node.outputs) for node in nodes)
        self._steps = [
            _Step(
                node.operation,
                node.form,
                tuple(slots[o.id] if type(o) is Symbol else o for o in node.operands),
                None if node.returned is None else node.picks,
                node.settings,
                tuple([symbol.meta.is_floating for symbol in node.outputs]),
            )
            for node in nodes
        ]

    @classmethod
    def saved(
        cls, steps: Sequence[tuple[str, tuple[Any, ...]]], *, makes_a_layer: bool
    ) -> Composite:
        """From the name and the operands of each step. It can be compared, and not called."""
        composite = cls((), makes_a_layer=makes_a_layer)
        composite._steps = [
            _Step(Operation(name, "function"), None, operands, None, Settings(), ())
            for name, operands in steps
        ]
        return composite

    @staticmethod
    def inputs(nodes: Sequence[Node]) -> list[Symbol]:
        defined = {symbol.id for node in nodes for symbol in node.outputs}
        read = {s.id: s for node in nodes for s in node.symbols() if s.id not in defined}
        return list(read.values())

    def is_like(self, other: Composite, same_constant: Callable[[Any, Any], bool]) -> bool:
        """Whether either can stand for the other, as in two iterations of a loop."""
        return (self._input_count, len(self._steps)) == (
            other._input_count,
            len(other._steps),
        ) and all(
            ours._replace(operands=()) == theirs._replace(operands=())
            and all(map(same_constant, ours.operands, theirs.operands))
            for ours, theirs in zip(self._steps, other._steps, strict=True)
        )

    @functools.cached_property
    def flows(self) -> list[int]:
        """For each result, the inputs that its gradient flows to, as bits."""
        flows = [1 << position for position in range(self._input_count)]
        for step in self._steps:
            operands = [flows[o.position] if type(o) is _Slot else 0 for o in step.operands]
            for flow, is_floating in zip(_own_flows(step), step.are_floating, strict=True):
                flows.append(derivatives.compose(flow, operands) if is_floating else 0)
        return flows[self._input_count :]

    def __call__(self, *inputs: Any) -> list[Any]:
        values = list(inputs)
        for operation, form, operands, picks, settings, _ in self._steps:
            leaves = (values[o.position] if type(o) is _Slot else o for o in operands)
            args, kwargs = trees.build(form, leaves)
            assert operation.function is not None
            with contexts.restored(settings, ()):
                result = precision.call_widening(operation.function, args, kwargs)
            results = trees.leaves_of(result)
            values += [result] if picks is None else [results[pick] for pick in picks]
        return values[len(inputs) :]


def _own_flows(step: _Step) -> Sequence[int]:
    if step.operands and isinstance(program := step.operands[0], (Program, Composite)):
        return [program.flows[pick] << 1 for pick in step.picks or ()]
    arrays = [position for position, o in enumerate(step.operands) if type(o) is _Slot]
    return derivatives.of_operation(step.operation, arrays, len(step.are_floating))
