"""Run rows with the original libraries, and let go of each value after its last use."""

from __future__ import annotations

import copy
import heapq
from collections.abc import Sequence
from typing import Any

from inspector.ir.meta import MetaInfo, is_generator
from inspector.ir.nodes import Node, Symbol
from inspector.ir.tree import build, leaves_of, plain_form
from inspector.runtime.planning.tables import Row, Step, Table
from inspector.runtime.running.evaluation import Native


class Values(dict[int, Any]):
    """By symbol id."""

    def __init__(self, inputs: dict[int, Any], last_use: Table) -> None:
        super().__init__(inputs)
        self._last_use = last_use
        self._expiring: list[tuple[int, int]] = []

    def __setitem__(self, symbol_id: int, value: Any) -> None:
        super().__setitem__(symbol_id, value)
        heapq.heappush(self._expiring, (self._last_use.item(symbol_id), symbol_id))

    def release(self, clock: int) -> None:
        while self._expiring and self._expiring[0][0] <= clock:
            self.pop(heapq.heappop(self._expiring)[1], None)


class Host:
    def __init__(self, values: Values) -> None:
        self.values = values
        self._native = Native(values)

    def run(self, steps: Sequence[Step], execution: int, *, in_order: bool = False) -> None:
        """Only `in_order`, with no statement left out, can it tell that a value is done with."""
        for step in steps:
            if isinstance(step, Row):
                self.row(step, execution)
                if in_order:
                    self.values.release(step.clock.item(execution))
                continue
            first = int(step.counts[:execution].sum())
            iterations = range(first, first + int(step.counts[execution]))
            if in_order or not self._run_quickly(step.body, iterations):
                for iteration in iterations:
                    self.run(step.body, iteration, in_order=in_order)

    def row(self, row: Row, execution: int) -> None:
        self._native.step(row.instance(execution))

    def _run_quickly(self, steps: Sequence[Step], iterations: range) -> bool:
        """For draws and Python's arithmetic. If anything is amiss, `Native` is left to say what."""
        rows = [step for step in steps if isinstance(step, Row) and _takes_no_array(step)]
        if len(rows) < len(steps):
            return False
        calls = [_Call(row, iterations) for row in rows]
        generators: dict[int, Any] = {}
        try:
            for iteration in range(len(iterations)):
                for call in calls:
                    call.make(iteration, self.values, generators)
        except Exception:
            return False
        return True


def _takes_no_array(row: Row) -> bool:
    node = row.node
    is_plain = not (node.raised or node.contexts or node.settings.jax or node.settings.numpy_errors)
    return (
        is_plain
        and len(row.sources) == 1
        and all(s.meta.dtype not in ("list", "tuple") for s in node.symbols())
        and not any(symbol.meta.is_array for symbol in node.symbols())
    )


class _Call:
    """A row's executions as lists, which Python reads far quicker than arrays."""

    def __init__(self, row: Row, executions: range) -> None:
        self._node: Node = row.node
        part = slice(executions.start, executions.stop)
        operands = row.node.operands
        self._operands = list(
            zip(*(row.constants(p)[part].tolist() for p in range(len(operands))), strict=True)
        )
        self._outputs = [table[part].tolist() for table in row.outputs]
        self._symbols = [p for p, operand in enumerate(operands) if type(operand) is Symbol]
        self._is_flat = row.node.form == plain_form(len(operands))

    def make(self, execution: int, values: Values, generators: dict[int, Any]) -> None:
        """`generators` are the copies that it may advance."""
        node, operands = self._node, list(self._operands[execution])
        for position in self._symbols:
            operands[position] = values[operands[position]]
        for position in node.writes:
            if id(operands[position]) not in generators and is_generator(operands[position]):
                operands[position] = own = copy.deepcopy(operands[position])
                generators[id(own)] = own
        function = node.operation.function
        assert function is not None
        if node.is_guard:
            if function(operands[0]) != operands[1]:
                raise ValueError
            return
        args, kwargs = (operands, {}) if self._is_flat else build(node.form, iter(operands))
        result = function(*args, **kwargs)
        returned = [result] if node.returned is None else leaves_of(result)
        results = [returned[pick] for pick in node.picks] + [operands[p] for p in node.writes]
        for symbol, ids, value in zip(node.outputs, self._outputs, results, strict=True):
            if not symbol.meta.admits(MetaInfo.of(value)):
                raise ValueError
            values[ids[execution]] = value
