"""FLOPs and bytes, counted from shapes, and the time that they suggest."""

from __future__ import annotations

import collections
import contextlib
import logging
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.alone import Alone, likeness, with_jax_sizes
from inspector.analysis.profile.plans import Op, Owner, Plan
from inspector.analysis.profile.sizes import Spelling, total
from inspector.analysis.profile.user_code import BarredError
from inspector.ir.dimensions import Size
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement, data_symbols
from inspector.ir.tree import build
from inspector.meta.numpy import aliases, indexing
from inspector.rules.costs import operation_costs, primitive_costs
from inspector.rules.costs.primitive_costs import Arithmetic, bytes_of, size_of

logger = logging.getLogger("inspector")


class Cost(NamedTuple):
    flops: Size = 0
    nbytes: Size = 0
    effort: Size = 0


class Machine(NamedTuple):
    """Round figures for a kind of device, good for ranking statements and no more."""

    flops_per_second: float
    bytes_per_second: float
    seconds_per_statement: float


MACHINES = {
    "cpu": Machine(1e11, 1e10, 1e-6),
    "gpu": Machine(5e13, 2e12, 5e-6),
    "tpu": Machine(1e14, 1e12, 1e-6),
}


def arithmetic_of(op: Op) -> Arithmetic:
    return primitive_costs.NOTHING if op.blocks else _of_equation(op.equation)


def _of_equation(equation: Any) -> Arithmetic:
    try:
        return primitive_costs.of_equation(equation)
    except BarredError:
        return primitive_costs.UNKNOWN


def traffic(plan: Plan, *, updates_in_place: bool) -> list[Any]:
    """By op, the bytes that it takes from other leaves and gives to them. Each counts once."""
    moved: list[Any] = [0] * len(plan.ops)
    shared = {slot for block in plan.blocks for slot in block.results}
    seen: set[tuple[Owner | None, int]] = set()
    for op in plan.ops:
        for position, slot in enumerate(op.inputs):
            maker = plan.makers.get(slot)
            is_foreign = maker is None or bool(maker.blocks) or maker.owner != op.owner
            if is_foreign or op.blocks:
                shared.add(slot)
            is_literal = slot in plan.constants and not plan.types[slot].shape
            if is_foreign and not (op.blocks or is_literal or (op.owner, slot) in seen):
                seen.add((op.owner, slot))
                moved[op.number] += _read(plan, op, position, updates_in_place)
    for op in plan.ops:
        if not op.blocks and not (updates_in_place and op.name in primitive_costs.RELABELLING):
            update = primitive_costs.update_of(op.equation) if updates_in_place else None
            written = (plan.types[slot] for slot in op.outputs if slot in shared)
            moved[op.number] += sum(bytes_of(update or aval) for aval in written)
    return moved


def _read(plan: Plan, op: Op, position: int, updates_in_place: bool) -> Any:
    if not position and op.name in primitive_costs.PICKING:
        return bytes_of(plan.types[op.outputs[0]])
    if updates_in_place and not position and primitive_costs.update_of(op.equation) is not None:
        return 0
    is_relabelled = updates_in_place and op.name in primitive_costs.RELABELLING
    return 0 if is_relabelled else bytes_of(plan.types[op.inputs[position]])


def view_sources(node: Node) -> dict[int, int]:
    """For each output that is a NumPy view, the position of the operand with its memory.

    It takes arrays to be in C order. A run sees what they really do.
    """
    is_subscript = node.operation.name == "getitem"
    if not (is_subscript or aliases.may_share(node.operation, {"copy": False})):
        return {}
    tiny = list(map(_tiny, node.operands))
    args, kwargs = build(node.form, iter(tiny))
    found = {}
    for output, (pick, symbol) in enumerate(zip(node.picks, node.outputs, strict=False)):
        with contextlib.suppress(TypeError, IndexError):
            if aliases.shares(node.operation, args, kwargs, symbol.meta, pick):
                source = aliases.source(node.operation, args, kwargs, pick)
                found[output] = next(p for p, x in enumerate(tiny) if x is source)
    return {o: p for o, p in found.items() if type(node.operands[p]) is Symbol}


def _tiny(operand: Any) -> Any:
    if type(operand) is not Symbol:
        return 0 if type(operand).__name__ == "Spelled" else operand
    meta = operand.meta
    if meta.holder == "ndarray":
        return np.zeros((1,) * len(meta.shape), meta.dtype)
    return np.zeros((1,) * len(meta.shape), np.int64)[()] if meta.shape else 0


class Leaves:
    """Counts what one run of a leaf does. Like leaves are counted once."""

    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._costs: dict[Hashable, Cost] = {}
        self._spell = Spelling()
        self.stagings = 0
        """How many leaves JAX had to trace, which takes it milliseconds."""

    def cost(self, statement: Statement, *, is_view: bool) -> Cost:
        node = statement._node
        if is_view:
            return Cost()
        key = node if node.equations else likeness(node)
        if key not in self._costs:
            try:
                self._costs[key] = Cost(*map(self._spell, self._count(statement)))
            except Exception:
                # A size that depends on the data, or a formula that is beyond JAX.
                logger.debug("%s has no cost", node.span, exc_info=True)
                symbols = {*data_symbols(node), *node.outputs}
                self._costs[key] = Cost(None, total(symbol.meta.nbytes for symbol in symbols))
        return self._costs[key]

    def _count(self, statement: Statement) -> tuple[Any, Any, Any]:
        node = statement._node
        call = _call(node)
        if node.equations:
            flops, effort = _sum(list(map(_of_equation, node.equations)))
            return flops, _bytes(node, call), effort
        if node.settings.jax and (staged := self._staged(statement)):
            return staged
        arithmetic = operation_costs.of_call(call)
        if arithmetic is None and not node.settings.jax and (staged := self._staged(statement)):
            arithmetic = Arithmetic(staged[0], staged[2])
        if arithmetic is None:
            arithmetic = primitive_costs.UNKNOWN if call.is_floating else primitive_costs.NOTHING
        return arithmetic.flops, _bytes(node, call), arithmetic.effort

    def _staged(self, statement: Statement) -> tuple[Any, Any, Any] | None:
        if statement._node.place != "device":
            return None
        self.stagings += 1
        try:
            plan = Plan(statement, Alone(statement).jaxpr(), self._platform)
        except Exception:
            logger.debug("%s cannot be staged", statement.span, exc_info=True)
            return None
        trips, moved = plan.trips({}), traffic(plan, updates_in_place=False)
        parts = [_times(arithmetic_of(op), trips[op.block.number]) for op in _needed(plan)]
        flops, effort = _sum(parts)
        return flops, sum(moved[op.number] * trips[op.block.number] for op in plan.ops), effort


def _needed(plan: Plan) -> list[Op]:
    """Without the checks that a lowering makes on the side."""
    wanted, needed = {slot for block in plan.blocks for slot in block.results}, []
    for op in reversed(plan.ops):
        if not wanted.isdisjoint(op.outputs):
            wanted.update(op.inputs)
            needed.append(op)
    return needed


def _times(arithmetic: Arithmetic, count: Any) -> Arithmetic:
    flops, effort = arithmetic
    return Arithmetic(None if flops is None else flops * count, effort * count)


def _sum(parts: list[Arithmetic]) -> Arithmetic:
    flops = [part.flops for part in parts]
    is_known = all(count is not None for count in flops)
    return Arithmetic(sum(flops) if is_known else None, sum(part.effort for part in parts))


def _call(node: Node) -> operation_costs.Call:
    def metas(symbols: Any) -> list[MetaInfo]:
        return [with_jax_sizes(s).meta for s in symbols if s.meta.is_array]

    options = (
        {} if node.form is None or node.equations else build(node.form, iter(node.operands))[1]
    )
    name, function = node.operation.name, node.operation.function
    return operation_costs.Call(
        name, function, metas(data_symbols(node)), options, metas(node.outputs)
    )


def _bytes(node: Node, call: operation_costs.Call) -> Any:
    """What it reads and writes. An array that is passed twice is read once."""
    name = call.last_name
    written = sum(map(bytes_of, call.results))
    uses = collections.Counter(s for s in data_symbols(node) if s.meta.is_array)
    if name == "setitem" or "out" in call.options:
        uses.subtract(o for p in node.writes if type(o := node.operands[p]) is Symbol)
    read = [bytes_of(with_jax_sizes(s).meta) for s, count in uses.items() if count > 0]
    if name == "setitem":
        return sum(read) + _assigned(node, call) * call.arrays[0].dtype.itemsize
    if name in operation_costs.PICKING:
        return 2 * written + sum(read[1:])
    return written + sum(read[name in operation_costs.SHAPED_LIKE :])


def _assigned(node: Node, call: operation_costs.Call) -> Any:
    """The elements that `a[index] = value` writes. Under a mask, all may be."""

    def blank(operand: Any) -> Any:
        if type(operand) is not Symbol:
            return operand
        meta = operand.meta
        if meta.is_array and meta.dtype.kind == "b":
            return np.broadcast_to(np.True_, meta.shape)
        return np.broadcast_to(0, meta.shape) if meta.shape else 0

    try:
        (_, index, _), _ = build(node.form, map(blank, node.operands))
        return math.prod(indexing.indexed(call.arrays[0].shape, index))
    except (IndexError, TypeError, ValueError):
        return size_of(call.arrays[-1])
