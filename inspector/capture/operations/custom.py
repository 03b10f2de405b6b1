"""A call of a custom op, or of a library function that the user gave a rule."""

from __future__ import annotations

import functools
import types
from collections.abc import Sequence
from typing import Any

from inspector.capture.functions import Follower, original_code
from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.placement import Placement
from inspector.capture.operations.reach import global_names
from inspector.capture.operations.recorded import Recorded
from inspector.capture.rewrite.code import instructions
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.meta import is_array, is_tracer
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.rules.arrays.numpy_values import is_supported
from inspector.rules.custom import table
from inspector.rules.custom.arguments import is_data_number
from inspector.rules.effects import Callee, Effect
from inspector.rules.names import qualified_name


class CalledOps:
    """A replay has one state of an op for all its calls: the one that the traced code left."""

    def __init__(self, provenance: Provenance, follower: Follower) -> None:
        self._provenance, self._follower = provenance, follower
        self._states: dict[table.Op, tuple[Span, list[Any]]] = {}
        self._refused: set[table.Op] = set()

    def note(self, op: table.Op, span: Span) -> None:
        state = self._state(op)
        first, before = self._states.setdefault(op, (span, state))
        if state != before and op not in self._refused:
            self._refused.add(op)
            self._provenance.graph.refuse(op.name, first, "redefined")

    def finish(self) -> None:
        for op, (span, _) in self._states.items():
            self.note(op, span)

    def _state(self, op: table.Op) -> list[Any]:
        """Its definition, and the globals that its functions read but do not assign."""
        state: list[Any] = [op._definition]
        pending, seen = [op._definition.source], set[int]()
        while pending:
            value = pending.pop()
            if type(value) in trees.PLAIN_TYPES:
                state.append(repr(value))
            elif is_array(value):
                state.append(self._provenance.peek(Operand(value)) or id(value))
            elif type(value) is types.FunctionType and id(value) not in seen:
                seen.add(id(value))
                state.append(value)
                if self._follower.is_users(value):
                    pending += map(value.__globals__.get, _only_read(original_code(value)))
        return state


@functools.lru_cache(maxsize=256)
def _only_read(code: types.CodeType) -> list[str]:
    assigned = {step.argval for step in instructions(code) if step.opname == "STORE_GLOBAL"}
    return [name for name in global_names(code) if name not in assigned]


class CustomCall(Recorded):
    """`hidden` are the traced values that the op's own code reads, past its arguments."""

    def __init__(
        self, function: Any, op: table.Op, arguments: Arguments, hidden: Sequence[Operand]
    ) -> None:
        name = qualified_name(function)
        operation = Operation(name, "function", function)
        super().__init__(Callee(operation, name, Effect.COMPUTES), arguments)
        self._op, self._is_rule = op, function is not op
        self._reads_results = False
        for operand in hidden:
            self._hold(operand)

    def _hold(self, operand: Operand) -> None:
        """A replay cannot hand the op another value of a variable, so it must stay as it is."""
        symbol = self._provenance.symbol(operand, self._span)
        if symbol is None:
            return
        if not symbol.meta.is_array:
            self._graph.guard(symbol, operand.value, self._span)
        elif symbol.id < 0 and not is_tracer(operand.value):
            self._graph.pin(symbol, self._span)
        else:
            self._reads_results = True

    def _placement(self, node: Node, values: list[Any]) -> Placement:
        usual = super()._placement(node, values)
        is_built_in = self.callee.is_numpy and usual.place == "device" and usual.rule != "jax"
        if usual.place == "nowhere" or node.writes or (self._is_rule and is_built_in):
            return usual
        if self._reads_results:
            return Placement("nowhere", "closure")
        metas = [symbol.meta for symbol in (*node.symbols(), *node.outputs)]
        if not node.outputs or not all(symbol.meta.is_array for symbol in node.outputs):
            return usual
        is_jax = bool(node.settings.jax)
        if any(meta.is_sized_by_data for meta in metas) or not (
            is_jax or all(is_supported(meta.dtype) for meta in metas if meta.is_array)
        ):
            return Placement("host")
        data = self._data(node)
        fixed = [i for i, o in enumerate(node.operands) if type(o) is Symbol and i not in data]
        rule = "jax" if is_jax and not self._is_rule else table.RULE
        return Placement("device", None, rule, fixed, data)

    def _data(self, node: Node) -> tuple[int, ...]:
        count, leaves = self._op._definition.operands, self.arguments.leaves
        places = trees.build(node.form, iter(range(len(leaves))))[0]
        numbers = {
            place
            for position, place in enumerate(places)
            if type(place) is int and is_data_number(type(leaves[place]), position, count)
        }
        return tuple(
            i
            for i, operand in enumerate(node.operands)
            if i in numbers or (type(operand) is Symbol and operand.meta.is_array)
        )
