"""Decide which statements a replay needs, and cut them into parts that compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inspector.errors import ReplayError
from inspector.interpreter import Interpreter
from inspector.ir.findings import explain
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules import registry

# XLA's compile time grows faster than the program. A longer one is cut where an iteration
# begins, so that a loop's parts are alike and compile once.
WHOLE_PROGRAM = 1500
PART_OF_A_LOOP = 200


@dataclasses.dataclass
class Part:
    """Host statements, one compiled program, and host statements that need its results."""

    before: list[Statement] = dataclasses.field(default_factory=list)
    compiled: list[Statement] = dataclasses.field(default_factory=list)
    after: list[Statement] = dataclasses.field(default_factory=list)
    in_order: list[Statement] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Selection:
    statements: list[Statement]
    pins: dict[Symbol, Statement]
    """Inputs that must keep their recorded values, each with the guard that demands it."""
    needed: set[int]


class _Steps(Interpreter):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Statement] = []

    def step(self, statement: Statement) -> None:
        self.steps.append(statement)


def select(ir: StatementIR) -> Selection:
    """Keep what the outputs and the guards need, and whatever could raise on other values."""
    collector = _Steps()
    collector.run(ir._top())
    computable = _computable(collector.steps, (*ir.inputs, *ir.params))
    needed = {symbol.id for symbol in ir.outputs}
    pinned: dict[int, Statement] = {}
    statements = []
    blocker = None
    for statement in reversed(collector.steps):
        node = statement._node
        if node.is_guard and node.operation.name == "unchanged":
            pinned.update((symbol.id, statement) for symbol in node.symbols())
            continue
        if guard := next((pinned[s.id] for s in node.outputs if s.id in pinned), None):
            if node.place == "nowhere" and node.cause != "shown":
                blocker = statement
            pinned.update((symbol.id, guard) for symbol in node.symbols())
        wanted = node.is_guard or any(symbol.id in needed for symbol in node.outputs)
        if wanted and node.place == "nowhere":
            blocker = statement
        if wanted or (_may_raise(node) and all(s.id in computable for s in node.symbols())):
            needed.update(symbol.id for symbol in node.symbols())
            statements.append(statement)
    if blocker is not None:
        # The earliest one: those after it often only inherit its fault.
        raise _refusal(blocker)
    if leaked := {i for i in needed if i >= 0} - computable:
        name = next(s.name for s in _all_read(ir, statements) if s.id in leaked)
        raise ReplayError(f"Cannot replay {ir.name}: {name} leaked out of a JAX transform.")
    pins = {s: pinned[s.id] for s in (*ir.inputs, *ir.params) if s.id in pinned}
    return Selection(statements[::-1], pins, needed | {symbol.id for symbol in pins})


def _all_read(ir: StatementIR, statements: list[Statement]) -> Iterator[Symbol]:
    yield from ir.outputs
    for statement in statements:
        yield from statement._node.symbols()


def _computable(steps: list[Statement], inputs: Iterable[Symbol]) -> set[int]:
    known = {symbol.id for symbol in inputs}
    for statement in steps:
        node = statement._node
        if node.place != "nowhere" and all(symbol.id in known for symbol in node.symbols()):
            known.update(symbol.id for symbol in node.outputs)
    return known


def _may_raise(node: Node) -> bool:
    if node.place == "nowhere":
        return False
    if node.settings.jax and node.operation.style == "function":
        # A scalar may set the result's shape, as in `jnp.arange(n)`, which must then be checked.
        return node.place == "host" or any(not s.meta.shape for s in node.symbols())
    rule = registry.lookup(node.operation.rule)
    return node.place == "host" or (rule is not None and rule.may_raise)


def _refusal(statement: Statement) -> ReplayError:
    reason, hint = explain(statement._node)
    return ReplayError(f"Cannot replay {statement._where()}. {reason} {hint}")


def lift_varying_numbers(statements: list[Statement], first_id: int) -> dict[int, Any]:
    """In a long program, give symbols to the constants that differ between a loop's iterations.

    The statements are replaced in place. Returns the values of the new symbols.
    """
    if len(statements) <= WHOLE_PROGRAM:
        return {}
    first_seen: dict[tuple[int, int], Any] = {}
    varying = {
        (statement.id, position)
        for statement in statements
        for position, number in _numbers(statement._node)
        if first_seen.setdefault((statement.id, position), number) != number
    }
    values: dict[int, Any] = {}
    for index, statement in enumerate(statements):
        node, operands = statement._node, list(statement._node.operands)
        lifted = [(p, number) for p, number in _numbers(node) if (node.id, p) in varying]
        for position, number in lifted:
            operands[position] = Symbol(first_id + len(values), repr(number), MetaInfo.of(number))
            values[operands[position].id] = number
        if lifted:
            node = dataclasses.replace(node, operands=tuple(operands))
            statements[index] = Statement(node, statement._ir, statement.parent, statement.indices)
    return values


def _numbers(node: Node) -> Iterator[tuple[int, Any]]:
    return ((p, node.operands[p]) for p in node.data if type(node.operands[p]) in (int, float))


def partition(statements: Sequence[Statement], on_host: set[int]) -> list[Part]:
    """Cut only where a compiled statement needs a host statement that waits for the same part.

    `on_host` holds the ids of statements that turned out not to compile.
    """
    parts = [Part()]
    inside: set[int] = set()
    waiting: set[int] = set()
    is_long = len(statements) > WHOLE_PROGRAM
    for statement in statements:
        node, part = statement._node, parts[-1]
        reads = {symbol.id for symbol in node.symbols()}
        defines = [symbol.id for symbol in node.outputs]
        if node.place == "device" and node.id not in on_host:
            if reads & waiting or (is_long and _is_full(part, statement)):
                parts.append(part := Part())
                inside, waiting = set(), set()
            part.compiled.append(statement)
            inside.update(defines)
        elif reads & inside or reads & waiting:
            part.after.append(statement)
            waiting.update(defines)
        else:
            part.before.append(statement)
        part.in_order.append(statement)
    return parts


def _is_full(part: Part, following: Statement) -> bool:
    size = len(part.compiled)
    begins_iteration = size >= PART_OF_A_LOOP and following.id <= part.compiled[-1].id
    return begins_iteration or size >= WHOLE_PROGRAM
