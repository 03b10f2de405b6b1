"""A replay under the caller's JAX transforms, where no statement can fall back to the host."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import GuardError, InputError, ReplayError
from inspector.ir import tree as trees
from inspector.ir.findings import explain
from inspector.ir.meta import MetaInfo, is_array, is_tracer
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.rules import contexts, python_numbers
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.inputs import Binder, fit
from inspector.runtime.loops.lowering import BlockLowering
from inspector.runtime.planning.parts import Stage
from inspector.runtime.planning.tables import Row, rows_of
from inspector.runtime.replay import Replay, in_order, pin_message, results_of
from inspector.runtime.running.evaluation import LoweringError, uses_x64
from inspector.runtime.running.host import Host, Values
from inspector.runtime.running.stacks import Item, plain, stack_of
from inspector.runtime.traceable import wide
from inspector.runtime.traceable.checks import Checks

# These do the same with a list of like arrays as with one array of them.
_TAKE_A_STACK = "array asarray stack vstack hstack concatenate column_stack mean max min std var"


class BlockedError(ReplayError):
    """A host statement needs a traced value."""

    statement: Statement


def call(replay: Replay, given: Mapping[str, Any] | None, *, narrow: bool) -> dict[str, Any]:
    is_wide = any(uses_x64(row.node) for row in rows_of(replay.selection.steps))
    fit_traced = functools.partial(_fit, narrow=narrow, is_wide=is_wide)
    try:
        inputs = Binder(replay.inputs, replay.selection.needed, fit_traced).bind(given)
    except jax.errors.TracerArrayConversionError:
        raise InputError(
            "Inputs that were one object when the trace was recorded must be passed as one."
        ) from None
    has_x64 = contexts.jax_flag("enable_x64")
    if not is_tracer(jnp.zeros((), bool)) and not any(map(is_tracer, inputs.values())):
        results = replay.run(given, None)
    else:
        checks = Checks()
        if is_wide and not has_x64:
            values = wide.call(functools.partial(compute, replay, checks), checks.enforce, inputs)
        else:
            values = checks.enforce(*compute(replay, checks, inputs))
        results = results_of(replay.ir, lambda symbol: values[symbol.id])
    with jax.enable_x64(has_x64 or not narrow):
        return jax.tree.map(_as_jax, results)  # type: ignore[no-any-return]


def compute(replay: Replay, checks: Checks, inputs: dict[int, Any]) -> tuple[dict[int, Any], Any]:
    """The outputs, and the codes of the checks that have to wait until it runs."""

    def attempt(stages: Sequence[Stage]) -> Values:
        checks.clear()
        host = _TracingHost(Values(inputs, replay.selection.last_use), checks)
        _check_pins(replay, inputs, checks)
        for part, execution in in_order(stages):
            host.run(part.before, execution)
            if compiled := replay.compiled.get(part):
                failed = compiled.trace(host.values, execution)
                checks.add(failed, functools.partial(_fault, compiled.checked), compiled.checked)
            host.run(part.after, execution)
        return host.values

    values = replay.with_plan(attempt)
    return {symbol.id: plain(values[symbol.id]) for symbol in replay.ir.outputs}, checks.codes()


def _check_pins(replay: Replay, inputs: dict[int, Any], checks: Checks) -> None:
    for symbol, guard in replay.selection.pins.items():
        value, kept = inputs[symbol.id], replay.inputs.kept[symbol].get(symbol.name)
        same = jnp.array_equal(value, kept, True) if is_tracer(value) else same_value(value, kept)
        checks.add(same ^ True, functools.partial(_changed, pin_message(symbol, guard)))


def _as_jax(leaf: Any) -> Any:
    if not is_array(leaf) or getattr(leaf.dtype, "kind", "V") not in "biufc":
        return leaf
    dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
    return leaf if isinstance(leaf, jax.Array) and leaf.dtype == dtype else jnp.asarray(leaf, dtype)


def _fit(path: str, symbol: Symbol, value: Any, *, narrow: bool, is_wide: bool) -> Any:
    meta = symbol.meta
    if not isinstance(value, jax.Array):
        return fit(path, symbol, value)
    if not meta.is_array and meta.dtype not in python_numbers.DTYPES:
        return fit(path, symbol, value)
    dtype = meta.dtype if meta.is_array else np.dtype(python_numbers.DTYPES[meta.dtype])
    with jax.enable_x64(False):
        narrowed = jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)
    was_narrowed = value.dtype == narrowed != dtype
    # JAX refuses a Python integer that it cannot hold, and its own code narrows floats anyway.
    if was_narrowed and not narrow and (meta.is_array or (meta.dtype == "float" and is_wide)):
        raise InputError(
            f"The input {path} was recorded as {dtype}, but JAX has narrowed it to {narrowed}. "
            "Call inside `with jax.enable_x64(True):`, or allow it with as_function(narrow=True)."
        )
    if was_narrowed or (meta.dtype == "float" and not meta.is_array):
        with jax.enable_x64(is_wide):
            value = value.astype(dtype) if is_wide else value
    elif value.dtype != dtype:
        raise InputError(f"The input {path} must be {meta}, but it is {MetaInfo.of(value)}.")
    if value.shape != meta.shape:
        raise InputError(f"The input {path} must be {meta}, but it is {MetaInfo.of(value)}.")
    return value if is_tracer(value) or meta.is_array else value.item()


class _TracingHost(Host):
    """Host statements run as ever on known values, and by their rules on traced ones."""

    def __init__(self, values: Values, checks: Checks) -> None:
        super().__init__(values)
        self._checks = checks

    def row(self, row: Row, execution: int) -> None:
        statement = row.instance(execution)
        node = statement._node
        if guards_a_known_shape(node):
            return
        values = {symbol.id: self.values[symbol.id] for symbol in node.symbols()}
        if not any(type(value) is Item or is_tracer(value) for value in values.values()):
            super().row(row, execution)
            return
        if node.place == "host" and not python_numbers.can_lower(node):
            raise _blocked(statement, explain(node)[0] if node.cause else "It runs on the host.")
        with jax.enable_x64(node.place == "host" or uses_x64(node)):
            statement = _with_stack(statement, values)
            read = {symbol.id: plain(values[symbol.id]) for symbol in statement._node.symbols()}
            lowering = BlockLowering(read, is_nested=True)
            try:
                lowering.step(statement)
            except LoweringError as error:
                raise _blocked(statement, "JAX cannot compute it.") from error.__cause__
        for symbol in node.outputs:
            self.values[symbol.id] = lowering.read(symbol)
        self._checks.add(lowering.failed, functools.partial(_fault, [statement]), lowering.checked)


def guards_a_known_shape(node: Node) -> bool:
    """Then it holds for any value that has its operand's meta."""
    if not node.is_guard or node.raised or node.operation.name not in ("shape", "length"):
        return False
    meta = node.operands[0].meta
    return bool(meta.is_array and not meta.is_sized_by_data)


def _with_stack(statement: Statement, values: dict[int, Any]) -> Statement:
    """`np.array(losses)` then costs the same for any number of iterations."""
    node = statement._node
    args, kwargs = trees.build(node.form, iter(node.operands))
    items = args[0] if args and type(args[0]) in (list, tuple) else ()
    metas = {item.meta if type(item) is Symbol else None for item in items}
    name = node.operation.last_name
    is_library = node.operation.rule == "jax" or node.operation.rule.startswith("numpy.")
    if not is_library or name not in _TAKE_A_STACK.split() or len(metas) != 1 or None in metas:
        return statement
    stack = stack_of([values[item.id] for item in items])
    symbol = Symbol(node.outputs[0].id, "", MetaInfo.of(stack))
    values[symbol.id] = stack
    leaves: list[trees.Leaf] = []
    form = trees.flatten(((symbol, *args[1:]), kwargs), leaves)
    node = dataclasses.replace(node, form=form, operands=tuple(leaf.value for leaf in leaves))
    return Statement(node, statement._ir, statement.parent, statement.indices)


def _blocked(statement: Statement, reason: str) -> BlockedError:
    error = BlockedError(
        f"A JAX transform cannot pass through the host statement {statement._where()}. {reason} "
        "Trace.run() can replay it."
    )
    error.statement = statement
    return error


def _changed(message: str, code: int) -> Exception:
    return GuardError(message)


def _fault(checked: Sequence[Statement], code: int) -> Exception:
    statement = checked[code - 1]
    if statement._node.is_guard:
        return GuardError(
            f"On these inputs, {statement._where()} does not go as it was recorded. "
            "Trace the code again on them."
        )
    return ReplayError(
        f"On these inputs, JAX cannot vouch for {statement._where()}: the original may raise, or "
        "give another answer. Trace.run() gives the original's."
    )
