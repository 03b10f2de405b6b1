"""Accounts summed by statement, by line and by group."""

from __future__ import annotations

import collections
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from inspector.analysis.profile.accounts import Account
from inspector.analysis.profile.places import Places
from inspector.analysis.profile.report import Figures, Group, Line, Row, Share
from inspector.analysis.profile.sizes import Assumed, total
from inspector.ir.dimensions import Size

AnyFigures = TypeVar("AnyFigures", bound=Figures)

# A place with more kinds of runs, as under a growing slice, is one row all the same.
_MOST_KINDS = 16
_STANDING_OUT = 4


class Sums:
    """A loop stores iterations apart for many reasons. Those that do the same work join here."""

    def __init__(self, accounts: Sequence[Account], places: Places, assumed: Assumed) -> None:
        self._accounts, self._places, self._assumed = accounts, places, assumed
        self._sites: dict[int, int] = {}
        numbers: dict[Hashable, int] = {}
        for statement in places.stored.values():
            around = self._sites[statement.parent.id] if statement.parent else None
            site = around, statement.span, statement._node.operation.name, statement.backward
            self._sites[statement.id] = numbers.setdefault(site, len(numbers))

    def _joined(self, kinds: dict[int, Hashable]) -> list[list[int]]:
        """The ids of statements, by their places and kinds."""
        by_site: dict[int, dict[Hashable, list[int]]] = collections.defaultdict(dict)
        for node_id, kind in sorted(kinds.items()):
            by_site[self._sites[node_id]].setdefault(kind, []).append(node_id)
        joined: list[list[int]] = []
        for own in by_site.values():
            is_many = len(own) > _MOST_KINDS
            joined += [sorted(n for ids in own.values() for n in ids)] if is_many else own.values()
        return joined

    def rows(self) -> list[Row]:
        by_id: dict[int, list[Account]] = collections.defaultdict(list)
        for account in self._accounts:
            by_id[account.statement.id].append(account)
        kinds: dict[int, Hashable] = {}
        for node_id, (first, *_) in by_id.items():
            shapes = [symbol.meta for symbol in first.statement._node.outputs]
            kinds[node_id] = *shapes, self._each(first.cost.flops, first.count), first.device
        joined = self._joined(kinds)
        return _by_time(self._row([a for n in ids for a in by_id[n]]) for ids in joined)

    def _each(self, amount: Size, count: Size) -> float:
        return self._assumed(amount) / (self._assumed(count) or 1)

    def _row(self, accounts: list[Account]) -> Row:
        seconds, flops, nbytes, method = _figures(accounts)
        count, statement = total(account.count for account in accounts), accounts[0].statement
        slowest = max(accounts, key=lambda account: account.slowest[0])
        if slowest.slowest[0] > _STANDING_OUT * seconds / (self._assumed(count) or 1):
            statement = self._places.at(slowest.statement.id, slowest.slowest[1])
        own = self._sites[statement.id]
        fused = {self._sites[n]: n for a in accounts for n in sorted(a.fused, reverse=True)}
        return Row(
            statement,
            seconds,
            flops,
            nbytes,
            method,
            [account.statement for account in accounts],
            count=count or 0,
            timed=sum(account.timed for account in accounts),
            device=accounts[0].device,
            fused=tuple(
                self._places.stored[n] for n in sorted(fused.values()) if self._sites[n] != own
            ),
        )

    def lines(self, rows: Sequence[Row]) -> list[Line]:
        """Each has its slowest statement."""
        by_line: dict[tuple[str, int], list[Row]] = collections.defaultdict(list)
        for row in rows:
            by_line[row.statement.span.file, row.statement.span.line].append(row)
        return _by_time(
            Line(own[0].statement, *_sum(own), own[0]._stored, text=_longest_text(own))
            for own in by_line.values()
        )

    def groups(self) -> list[Group]:
        held: dict[int, list[Account]] = collections.defaultdict(list)
        for account in self._accounts:
            for group in account.statement._chain()[:-1]:
                held[group.id].append(account)
        repeats, stored = self._places.repeats, self._places.stored
        kinds: dict[int, Hashable] = {
            node_id: self._each(total(a.cost.flops for a in accounts), repeats[node_id])
            for node_id, accounts in held.items()
        }
        return _by_time(
            Group(own[0], *_figures([a for n in ids for a in held[n]]), own)
            for ids in self._joined(kinds)
            for own in [[stored[n] for n in ids]]
        )

    def shares(self) -> dict[int, Share]:
        shares: dict[int, Share] = {}
        for account in self._accounts:
            node_id, (flops, nbytes, _) = account.statement.id, map(self._assumed, account.cost)
            own = (n / self._places.repeats[node_id] for n in (account.seconds, flops, nbytes))
            shares[node_id] = Share(*map(operator.add, own, shares.get(node_id, (0, 0, 0))))
        return shares


def _figures(accounts: Sequence[Account]) -> tuple[float, Size, Size, str]:
    return (
        sum(account.seconds for account in accounts),
        total(account.cost.flops for account in accounts),
        total(account.cost.nbytes for account in accounts),
        _methods(account.method for account in accounts),
    )


def _sum(rows: Sequence[Row]) -> tuple[float, Size, Size, str]:
    return (
        sum(row.seconds for row in rows),
        total(row.flops for row in rows),
        total(row.nbytes for row in rows),
        _methods(method for row in rows for method in row.method.split(", ")),
    )


def _methods(methods: Iterable[str]) -> str:
    return ", ".join(sorted(set(methods), reverse=True))


def _longest_text(rows: Sequence[Row]) -> str:
    return max((row.statement.span.one_line() for row in rows), key=len)


def _by_time(figures: Iterable[AnyFigures]) -> list[AnyFigures]:
    return sorted(figures, key=lambda own: -own.seconds)
