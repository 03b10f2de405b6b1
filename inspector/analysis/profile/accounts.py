"""For each stored leaf, what was measured and what was counted, over all its runs."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from inspector.analysis.profile import counting
from inspector.analysis.profile.catalogue import Catalogue, Planned
from inspector.analysis.profile.counting import Cost
from inspector.analysis.profile.places import Places
from inspector.analysis.profile.plans import Op, Owner, is_leaf
from inspector.analysis.profile.report import ESTIMATED, OP_BY_OP, Method
from inspector.analysis.profile.running import Observations, Tally
from inspector.analysis.profile.sizes import Assumed, times, total
from inspector.analysis.profile.transforms import Measurement
from inspector.ir.dimensions import Size
from inspector.ir.nodes import Node
from inspector.ir.statement import Statement, passed_in

HOST = "NumPy"

Runner = Literal["numpy", "jax", "transform"]


class Counted(NamedTuple):
    """An account before a device's rates give it a time."""

    statement: int
    runner: Runner
    count: Size  # type: ignore[assignment]
    cost: Cost
    """Of one run. In a transform, where runs may differ, of all."""


@dataclasses.dataclass
class Account:
    statement: Statement
    count: Size
    seconds: float
    cost: Cost
    method: Method
    device: str
    timed: int = 0
    slowest: tuple[float, tuple[int, ...]] = (0.0, ())
    """The seconds and the indices of one run."""
    fused: set[int] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class Accountant:
    places: Places
    catalogue: Catalogue
    seen: Observations
    assumed: Assumed
    platform: str
    label: str
    """The device's."""
    is_numpy_moved: bool

    def __post_init__(self) -> None:
        self.accounts: list[Account] = []
        self.counted: list[Counted] = []
        self.skipped: list[Statement] = []
        """The calls that cannot be made again."""
        self.guessed: list[Statement] = []
        """The transforms in which the trips of some block are not known."""
        self.unplanned: list[Statement] = []
        """The transforms that have no jaxpr."""
        self.plans: dict[int, Planned] = {}
        self.views: dict[int, dict[int, int]] = {}
        self.leaves = counting.Leaves(self.platform)
        self._scales: dict[Hashable, float] = {}
        """For a place in the source, the last measured time over its estimate."""

    def add(self, statement: Statement) -> None:
        """A leaf or a transform that is inside no transform."""
        self._add(statement, 1, is_inside=False)

    def _add(self, statement: Statement, hidden: Size, *, is_inside: bool) -> None:
        """`hidden` is how many steps and examples the transforms around it run at a time."""
        node = statement._node
        count = times(self.places.repeats[node.id], hidden)
        measured = self.seen.calls.get(node.id)
        if planned := next(iter(measured or ()), None) or self.catalogue.of(statement):
            self.plans[node.id] = planned
            self._add_transform(statement, count, measured or {planned: None})
        elif not is_leaf(node):
            if node.kind == "transform" and not is_inside and node.raised is None:
                self.unplanned.append(statement)
            hidden = times(hidden, _hidden_size(node))
            for inner in statement._children(unroll=False):
                self._add(inner, hidden, is_inside=True)
        elif node.raised is None and not node.is_guard:
            self.views[node.id] = self.seen.views.get(node.id) or self._views(node)
            if node.place == "nowhere" and not is_inside:
                self.skipped += [statement] * (node.cause != "shown")
            elif not node.implicit and (node.outputs or not is_inside):
                self._add_leaf(statement, count, is_inside=is_inside)

    def _views(self, node: Node) -> dict[int, int]:
        is_seen = node.id in self.seen.views
        return {} if is_seen or node.place == "nowhere" else counting.view_sources(node)

    def _add_leaf(self, statement: Statement, count: Size, *, is_inside: bool) -> None:
        node = statement._node
        sized = Statement(self.seen.sized.get(node.id, node), statement._ir, statement.parent)
        is_view = bool(node.outputs) and len(self.views[node.id]) == len(node.outputs)
        each = self.leaves.cost(sized, is_view=is_view)
        runner: Runner = "jax" if node.settings.jax or is_inside else "numpy"
        self.enter(Counted(node.id, runner, count, each), statement)

    def enter(self, counted: Counted, statement: Statement) -> Account:
        """Opens the account of what was counted, now or when a file was saved."""
        price = self._in_transform if counted.runner == "transform" else self._alone
        self.counted.append(counted)
        self.accounts.append(price(counted, statement))
        return self.accounts[-1]

    def _in_transform(self, counted: Counted, statement: Statement) -> Account:
        seconds = self._estimate(counted.cost, self.platform, self.assumed(counted.count))
        return Account(statement, counted.count, seconds, counted.cost, ESTIMATED, self.label)

    def _alone(self, counted: Counted, statement: Statement) -> Account:
        _, runner, count, each = counted
        node, tally = statement._node, self.seen.tallies.get(statement.id, Tally())
        is_moved = self.is_numpy_moved and node.place == "device" and node.id not in self.seen.views
        is_jax = runner == "jax" or tally.is_on_device or is_moved
        seconds = self._estimate(each, self.platform if is_jax else "cpu")
        place = node.span, node.operation.name
        if tally.runs:
            self._scales[place] = tally.seconds / tally.runs / seconds
        seconds *= self._scales.get(place, 1) * self.assumed(count)
        cost = Cost(*(times(amount, count) for amount in each))
        method, device = OP_BY_OP if tally.runs else ESTIMATED, self.label if is_jax else HOST
        return Account(statement, count, seconds, cost, method, device, tally.runs, tally.slowest)

    def _estimate(self, cost: Cost, platform: str, runs: int = 1) -> float:
        machine = counting.MACHINES.get(platform, counting.MACHINES["gpu"])
        computing = self.assumed(cost.effort) / machine.flops_per_second
        moving = self.assumed(cost.nbytes) / machine.bytes_per_second
        return max(computing, moving) + runs * machine.seconds_per_statement

    def _add_transform(
        self, statement: Statement, count: Size, measured: dict[Planned, Any]
    ) -> None:
        calls = sum(own.calls for own in measured.values() if own)
        for planned, measurement in measured.items():
            if measurement is None:
                trips = [times(planned.spell(n), count) for n in self._guess(statement, planned)]
            else:
                trips = [round(n * self.assumed(count) / calls) for n in measurement.trips.tolist()]
            by_leaf: dict[int, dict[Owner, list[Op]]] = collections.defaultdict(dict)
            for op in planned.plan.ops:
                if trips[op.block.number] and not op.blocks:
                    owner = planned.plan.owner(op)
                    by_leaf[owner.offset].setdefault(owner, []).append(op)
            for offset, instances in by_leaf.items():
                account = self._count(statement.id + offset, planned, instances, trips)
                if measurement is not None:
                    self._time(account, statement, planned, instances, measurement)
                    account.seconds *= self.assumed(count) / calls

    def _guess(self, statement: Statement, planned: Planned) -> list[Any]:
        """A `while` goes round once, and a `cond` takes its costliest branch."""
        plan, untaken = planned.plan, dict[int, int]()
        for op in plan.ops:
            if op.kind == "cond":
                efforts = [
                    sum(self.assumed(planned.costs[inner.number].effort) for inner in block.walk())
                    for block in op.blocks
                ]
                taken = op.blocks[efforts.index(max(efforts))]
                untaken |= {block.number: 0 for block in op.blocks if block is not taken}
        self.guessed += [statement] * plan.is_dynamic
        return plan.trips(untaken)

    def _count(
        self, node_id: int, planned: Planned, instances: dict[Owner, list[Op]], trips: list[Size]
    ) -> Account:
        ops = [op for own in instances.values() for op in own]
        parts = [[times(n, trips[op.block.number]) for n in planned.costs[op.number]] for op in ops]
        flops, nbytes, effort = zip(*parts, strict=True)
        cost = Cost(None if None in flops else total(flops), total(nbytes), total(effort))
        count = total(self._runs(own, trips) for own in instances.values())
        return self.enter(Counted(node_id, "transform", count, cost), self.places.stored[node_id])

    def _runs(self, ops: list[Op], trips: list[Size]) -> Size:
        """JAX may have moved some of a statement's ops out of its loop."""
        own = [op for op in ops if op.is_in_leaf] or ops
        return max((trips[op.home.number] for op in own), key=self.assumed)

    def _time(
        self,
        account: Account,
        transform: Statement,
        planned: Planned,
        instances: dict[Owner, list[Op]],
        measurement: Measurement,
    ) -> None:
        plan, fused = planned.plan, self.seen.meters[planned].fused
        account.method, account.seconds = measurement.method, 0.0
        for owner, ops in instances.items():
            seconds = float(sum(measurement.seconds[op.number] for op in ops))
            runs = self.assumed(self._runs(ops, measurement.trips.tolist()))
            account.seconds += seconds
            account.timed += runs
            each = seconds / max(runs, 1), transform.indices + owner.indices
            account.slowest = max(account.slowest, each)
        # One kernel may hold an op of every layer, so it is gone through once.
        kernels = {k for ops in instances.values() for op in ops for k in fused.get(op.number, ())}
        others = (plan.ops[other] for kernel in kernels for other in kernel)
        account.fused.update(transform.id + plan.owner(other).offset for other in others)


def _hidden_size(node: Node) -> Size:
    """Under `scan` and `vmap`, a function's parameters lack an axis of its arguments."""
    if node.kind != "transform":
        return 1
    for inner, outer in (pair for group in node.body for pair in passed_in(group)):
        if lost := collections.Counter(outer.meta.shape) - collections.Counter(inner.meta.shape):
            size: Size = next(iter(lost))
            return size
    return 1
