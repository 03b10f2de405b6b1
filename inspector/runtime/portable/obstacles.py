"""What an exported module cannot hold: it can neither call Python nor raise."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from inspector.errors import ExportError
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.findings import guard_condition
from inspector.ir.meta import GENERATOR_TYPES, is_tracer
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules.arrays.memory import OVERLAY
from inspector.runtime.hardware import platforms
from inspector.runtime.hardware.speed import EXACT
from inspector.runtime.planning.tables import Row, rows_of
from inspector.runtime.replay import Replay
from inspector.runtime.running.evaluation import LoweringError
from inspector.runtime.traceable.function import guards_a_known_shape

_GENERATORS = {kind.__name__ for kind in GENERATOR_TYPES}


def refusal(statement: Statement, reason: str) -> ExportError:
    return ExportError(f"Cannot export {statement._where()} to StableHLO: {reason}")


def check(replay: Replay, varying: Iterable[Symbol]) -> None:
    """`varying` are the inputs that differ from call to call."""
    selection = replay.selection
    rows = list(rows_of(selection.steps))
    for symbol, guard in selection.pins.items():
        if symbol.meta.is_array:
            raise refusal(guard, f"it holds only for the recorded value of {symbol.name}.")
    reached = _reach(replay, [s.id for s in varying], [r for r in rows if _is_symbolic(r.node)])
    for row in rows:
        node = row.node
        if node.operation == OVERLAY:
            raise refusal(
                row.statement,
                "it writes to an input that shares memory with another. "
                "Trace the code on separate arrays.",
            )
        if drawn := next((s for s in node.symbols() if _is_given_generator(s)), None):
            raise refusal(
                row.statement,
                f"it draws from {drawn.name}, and every call would get the recorded numbers. "
                "Pass them in as an array, or use jax.random.",
            )
        if node.is_guard and not guards_a_known_shape(node) and _reads(row, reached):
            condition = guard_condition(node)
            reason = f"the trace holds only if {condition}, which a module cannot check."
            advice = " Use `where` or `jax.lax.cond`, or export to .py, which checks its guards."
            raise refusal(row.statement, reason + advice * (not node.raised))


def check_ranks(ir: StatementIR) -> None:
    """A symbolic size may turn out to be 1."""
    for statement in ir.walk():
        node = statement._node
        has_axis = any(operand is not None for operand in node.operands[1:])
        if node.operation.name.endswith("squeeze") and not has_axis and _is_symbolic(node):
            reason = "the rank of its result depends on a symbolic size. Give it an axis."
            raise refusal(statement, reason)


def check_outputs(replay: Replay, doubtful: Collection[Statement]) -> None:
    """Where a rule cannot vouch for a statement the results are NaN, which an integer cannot be."""
    spans = {statement.span for statement in doubtful}
    rows = [row for row in rows_of(replay.selection.steps) if row.node.span in spans]
    exact = [s for s in replay.ir.outputs if not (s.meta.is_floating or s.meta.dtype == "float")]
    for row in rows if exact else ():
        reached = _reach(replay, [], [row])
        output = next((symbol for symbol in exact if reached[symbol.id]), None)
        if output is not None and not _always_holds(row):
            raise refusal(
                row.statement,
                "on some values the original raises or gives another answer, and the output "
                f"{output.name} ({output.meta}) has no NaN to show that. Export to .py, which "
                "raises there.",
            )


def _always_holds(row: Row) -> bool:
    """Whether its rule asks only something of its constants, as that of `i % 3` does."""
    pairs = zip(row.node.operands, row.operands, strict=True)
    if any(table is not None and type(operand) is not Symbol for operand, table in pairs):
        return False
    conditions: list[Any] = []

    def find(*arguments: Any) -> None:
        with jax.ensure_compile_time_eval():
            conditions.extend(alone.__wrapped__(*arguments)[len(row.node.outputs) :])

    with jax.enable_x64(True):
        alone, arguments = platforms.alone(row.node, EXACT)
        try:
            jax.eval_shape(find, *arguments)
        except LoweringError:
            return False
    return all(not is_tracer(condition) and bool(condition) for condition in conditions)


def _reach(replay: Replay, inputs: Sequence[int], starts: Sequence[Row]) -> Any:
    """By id, whether a symbol is computed from these inputs or by way of these rows."""
    reached = np.zeros(len(replay.selection.last_use), bool)
    reached[list(inputs)] = True
    for table in (table for row in starts for table in row.outputs):
        reached[table] = True
    waiting, count = list(rows_of(replay.selection.steps)), -1
    # Only a loop can lead backwards, and takes a further pass.
    while count != (count := len(waiting)):
        rest = []
        for row in waiting:
            if not _reads(row, reached):
                rest.append(row)
                continue
            for table in row.outputs:
                reached[table] = True
        waiting = rest
    return reached


def _reads(row: Row, reached: Any) -> bool:
    return any(reached[table].any() for table in row.reads())


def _is_symbolic(node: Node) -> bool:
    sizes = (size for symbol in node.outputs for size in symbol.meta.shape)
    return JAX_DIMENSION in map(type, (*node.operands, *sizes))


def _is_given_generator(symbol: Symbol) -> bool:
    return symbol.id < 0 and not symbol.meta.is_array and symbol.meta.dtype in _GENERATORS
