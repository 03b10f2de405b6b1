"""Trace a replay under `jax.export`."""

from __future__ import annotations

import re
import warnings
from typing import Any

import jax
import jax.numpy as jnp

from inspector.errors import ExportError, InspectorError, StaleOpError
from inspector.ir.findings import explain
from inspector.ir.nodes import Node
from inspector.ir.program import StatementIR
from inspector.ir.source import Span
from inspector.ir.statement import Statement
from inspector.meta.inference.solver import Inferred
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.hardware import faults, platforms
from inspector.runtime.hardware.speed import EXACT
from inspector.runtime.planning.tables import rows_of
from inspector.runtime.portable import boundary, obstacles
from inspector.runtime.portable.numbers import Numbers, beyond_jax
from inspector.runtime.replay import Replay
from inspector.runtime.running.evaluation import LoweringError, uses_x64
from inspector.runtime.source import settings
from inspector.runtime.traceable import function
from inspector.runtime.traceable.checks import Checks


class _Staged(Replay):
    """`turned_down` has, by span, what JAX would not compute and why."""

    def __init__(self, ir: StatementIR, inputs: Inputs) -> None:
        super().__init__(ir, inputs)
        self.turned_down: dict[Span, tuple[Statement, str]] = {}

    def _leave_to_host(self, statement: Statement, cause: str) -> None:
        self.turned_down[statement.span] = statement, f"JAX cannot compute it. {cause}"

    def _warn(self, message: str) -> None:
        """Nothing runs, so nothing is slow."""


def exported(ir: StatementIR, inputs: Inputs, inferred: Inferred | None) -> Any:
    """From a dict of the input arrays to a dict of the outputs, for JAX's default platform.

    `inferred` is what gave `ir` its sizes, unless those are the recorded ones.
    """
    numbers = _numbers(inferred, inputs) if inferred else None
    replay = _Staged(ir, inputs)
    needed = replay.selection.needed
    arguments = boundary.arguments(inputs, needed)
    symbols = jax.tree.leaves(arguments)
    varying = (*symbols, *(numbers.symbols if numbers else ()))
    obstacles.check(replay, [symbol for symbol in varying if symbol.id in needed])
    constants = {
        symbol.id: kept.get(symbol.name)
        for symbol, kept in inputs.kept.items()
        if symbol.id in needed and not symbol.meta.is_array
    }

    def compute(inputs: dict[str, Any]) -> dict[str, Any]:
        arrays = zip(symbols, jax.tree.leaves(inputs), strict=True)
        values = {symbol.id: array for symbol, array in arrays if symbol.id in needed}
        return _compute(replay, constants | values | (numbers.values(needed) if numbers else {}))

    compute.__name__ = compute.__qualname__ = re.sub(r"[^A-Za-z0-9_]", "_", ir.name)
    nodes = [row.node for row in rows_of(replay.selection.steps)]
    is_wide = settings.is_wide(nodes, [symbol.meta for symbol in symbols])
    try:
        with jax.enable_x64(is_wide), warnings.catch_warnings(action="ignore"):
            return _export(jax.jit(compute), jax.tree.map(boundary.struct, arguments))
    except function.BlockedError as error:
        raise _derived(inferred, replay) or _blocked(replay, error.statement) from None
    except (ExportError, StaleOpError):
        raise
    except Exception as error:
        raise _derived(inferred, replay, error) or _explained(error, replay) from error


def _export(jitted: Any, *arguments: Any) -> Any:
    return jax.export.export(jitted)(*arguments)


def _numbers(inferred: Inferred, inputs: Inputs) -> Numbers:
    if guard := next(iter(inferred.conditions), None):
        raise ExportError(
            f"Cannot export symbolic sizes: the code at {guard.span} needs {guard.condition}, "
            "which a module cannot check. Export fixed sizes."
        )
    obstacles.check_ranks(inferred.ir)
    lowest = min((symbol.id for symbol in inputs.kept), default=0)
    return Numbers(inferred.ir, inferred.space, lowest - 1)


def _compute(replay: Replay, inputs: dict[int, Any]) -> dict[str, Any]:
    checks = Checks()
    values, codes = function.compute(replay, checks, inputs)
    results = boundary.results(replay.ir, values)
    # The guards that are left depend on no argument.
    doubtful = [statement for statement in checks.statements if not statement._node.is_guard]
    if not doubtful:
        return results
    obstacles.check_outputs(replay, doubtful)

    def voided(result: Any) -> Any:
        is_inexact = jnp.issubdtype(result.dtype, jnp.inexact)
        return jnp.where(codes.any(), jnp.nan, result) if is_inexact else result

    return jax.tree.map(voided, results)  # type: ignore[no-any-return]


def _blocked(replay: _Staged, statement: Statement) -> ExportError:
    if statement.span in replay.turned_down:
        return obstacles.refusal(*replay.turned_down[statement.span])
    reason = explain(statement._node)[0] if statement._node.cause else ""
    return obstacles.refusal(statement, f"it runs on the host. {reason}".strip())


def _derived(inferred: Inferred | None, replay: _Staged, *more: object) -> ExportError | None:
    """JAX knows a size such as `int(0.8*N)` only as a variable `_0`, which no argument has."""
    said = " ".join(map(str, (*(cause for _, cause in replay.turned_down.values()), *more)))
    texts = enumerate(inferred.space.derived if inferred else ())
    return next((beyond_jax(text) for i, text in texts if re.search(rf"\b_{i}\b", said)), None)


def _explained(error: Exception, replay: _Staged) -> ExportError:
    """JAX's own error names no statement."""
    if replay.turned_down:
        return obstacles.refusal(*next(iter(replay.turned_down.values())))
    for row in () if isinstance(error, InspectorError) else rows_of(replay.selection.steps):
        if row.node.place == "device" and (cause := _failure_alone(row.node)):
            return obstacles.refusal(row.statement, f"JAX cannot export it. {cause}")
    return ExportError(f"Cannot export {replay.ir.name} to StableHLO: {faults.first_line(error)}")


def _failure_alone(node: Node) -> str | None:
    with jax.enable_x64(uses_x64(node)), warnings.catch_warnings(action="ignore"):
        try:
            jitted, arguments = platforms.alone(node, EXACT)
            _export(jitted, *arguments)
        except LoweringError:
            # It is the company of the other statements that it lacks.
            return None
        except Exception as error:
            return faults.first_line(error)
    return None
