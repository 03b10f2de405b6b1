"""The part `estimates`: what a loaded trace is profiled from, or why it cannot be."""

from __future__ import annotations

import itertools
import typing
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from inspector.analysis.profile.accounts import Counted, Runner
from inspector.analysis.profile.counting import Cost
from inspector.analysis.profile.estimates import Estimates
from inspector.analysis.profile.memory import MOST_BYTES, Held, Interior
from inspector.analysis.profile.plans import Owner
from inspector.ir.dimensions import Size
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.storage import formulas, tables
from inspector.storage.entries import EXACT_INTEGERS, Entry, Json, Table, filled

_RUNNERS = typing.get_args(Runner)
_REMARKED = ("skipped", "guessed", "unplanned")


def write(saved: Estimates | str, shared: tables.Writer) -> Json:
    if isinstance(saved, str):
        return {"missing": saved}
    interiors = Table()
    distinct = dict.fromkeys(saved.interiors.values())
    rows = {own: interiors.add(_write_interior(own, shared)) for own in distinct}
    return {"device": saved.label} | filled(
        moves_numpy=saved.is_numpy_moved,
        sizes=[[name, int(size)] for name, size in sorted(saved.sizes.items())],
        costs=[
            [own.statement, own.runner, *map(_write_amount, (own.count, *own.cost))]
            for own in saved.counted
        ],
        views=[[n, *pair] for n, own in sorted(saved.views.items()) for pair in own.items()],
        transforms=[[node_id, rows[own]] for node_id, own in saved.interiors.items()],
        interiors=interiors.rows,
        **{name: list(getattr(saved, name)) for name in _REMARKED},
    )


def _write_amount(amount: Size) -> Size:
    """Other tools would round a large integer."""
    if amount is None or isinstance(amount, str):
        return amount
    return int(amount) if amount < EXACT_INTEGERS else str(amount)


def _write_interior(interior: Interior, shared: tables.Writer) -> Json:
    changes = np.diff(interior.curve, prepend=0).tolist()
    steps = itertools.groupby(zip(interior.owners, changes, strict=True), lambda step: step[0])
    return {
        "steps": [[_write_owner(owner), *(change for _, change in own)] for owner, own in steps],
        "alive": [[_write_owner(own), shared.type(meta), n] for own, meta, n in interior.alive],
    }


def _write_owner(owner: Owner) -> Any:
    return [owner.offset, *map(int, owner.indices)] if owner.indices else owner.offset


def read(entry: Entry, shared: tables.Reader, ir: StatementIR) -> Estimates | str:
    if "missing" in entry:
        return entry["missing"].text()
    nodes = sorted(walk_nodes(ir._nodes), key=lambda node: node.id)
    counted = [_read_cost(row, nodes) for row in entry.each("costs")]
    _check_sums(counted, entry.get("costs", []))
    return Estimates(
        entry["device"].text(),
        entry.get("moves_numpy", False).flag(),
        {name.text(): size.integer() for name, size in entry.pairs("sizes")},
        counted,
        _read_views(entry.each("views"), nodes),
        _read_transforms(entry, shared, nodes),
        *([number.among(nodes).id for number in entry.each(name)] for name in _REMARKED),
    )


def _read_cost(row: Entry, nodes: Sequence[Node]) -> Counted:
    statement, runner, *amounts = row.items(6)
    count, *cost = map(_read_amount, amounts)
    return Counted(statement.among(nodes).id, runner.choice(_RUNNERS), count, Cost(*cost))


def _read_amount(entry: Entry) -> Size:
    if type(text := entry.value) is not str:
        return None if text is None else entry.integer()
    try:
        formulas.check_shape([text])
    except ValueError as error:
        entry.fail(str(error))
    return int(text) if text.isdecimal() else text


def _check_sums(counted: Sequence[Counted], entry: Entry) -> None:
    """A profile multiplies a run's cost by the count, and adds up each figure."""
    runs = [1 if own.runner == "transform" else own.count for own in counted]
    sums = [{(own.cost[n], k) for own, k in zip(counted, runs, strict=True)} for n in range(3)]
    sums.append({(own.count, 1) for own in counted})
    for products in sums:
        try:
            formulas.check_sum(own for own in products if str in map(type, own))
        except ValueError as error:
            entry.fail(f"have a sum that {error}")


def _read_views(rows: list[Entry], nodes: Sequence[Node]) -> dict[int, dict[int, int]]:
    views: dict[int, dict[int, int]] = {}
    for row in rows:
        statement, result, operand = row.items(3)
        node = statement.among(nodes)
        result.among(node.outputs)
        if type(operand.among(node.operands)) is not Symbol:
            operand.fail("must be the position of an operand that is a value")
        views.setdefault(node.id, {})[result.value] = operand.value
    return views


def _read_transforms(
    entry: Entry, shared: tables.Reader, nodes: Sequence[Node]
) -> dict[int, Interior]:
    readers = [_InteriorReader(row, shared) for row in entry.each("interiors")]
    found = {}
    for statement, row in entry.pairs("transforms"):
        node, reader = statement.among(nodes), row.among(readers)
        reader.check_owners(node)
        found[node.id] = reader.interior
    return found


_Ranges = tuple[range, ...]


class _InteriorReader:
    def __init__(self, row: Entry, shared: tables.Reader) -> None:
        self._places: dict[Owner, Entry] = {}
        self._fitting: set[tuple[_Ranges, ...]] = set()
        curve, owners = [0], []
        for step in row["steps"]:
            if len(items := list(step)) < 2:
                step.fail("must have a statement and a change")
            owners += [self._owner(items[0])] * (len(items) - 1)
            for change in items[1:]:
                curve.append(curve[-1] + change.integer(-curve[-1], MOST_BYTES - curve[-1]))
        if not owners:
            row["steps"].fail("is empty")
        alive = [
            Held(self._owner(owner), meta.among(shared.types), nbytes.integer(0, MOST_BYTES))
            for owner, meta, nbytes in (own.items(3) for own in row["alive"])
        ]
        self.interior = Interior(np.array(curve[1:], np.int64), owners, alive)

    def _owner(self, entry: Entry) -> Owner:
        parts = entry if type(entry.value) is list and entry.value else [entry]
        offset, *indices = (part.integer() for part in parts)
        owner = Owner(offset, tuple(indices))
        self._places.setdefault(owner, entry)
        return owner

    def check_owners(self, transform: Node) -> None:
        """Like calls share a row, and are checked once."""
        inside = tuple(_iterations(transform, ()))
        if inside in self._fitting:
            return
        for (offset, indices), entry in self._places.items():
            if offset >= len(inside):
                entry.fail(f"is no statement inside the statement {transform.id}")
            runs = inside[offset]
            if len(indices) != len(runs) or not all(map(range.__contains__, runs, indices)):
                entry.fail(f"is no iteration of the statement {transform.id + offset}")
        self._fitting.add(inside)


def _iterations(node: Node, around: _Ranges) -> Iterator[_Ranges]:
    """For a statement and each inside it, by id, those of the runs between the two."""
    yield around
    for inner in node.body:
        yield from _iterations(inner, around)
    for run in node.runs:
        for inner in run.body:
            yield from _iterations(inner, (*around, range(run.first, run.first + run.count)))
