"""Follow each NaN and infinity from where it starts, one statement or primitive at a time."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from inspector.analysis.nans import causes, elements, sites, taint
from inspector.analysis.nans.report import Finding
from inspector.analysis.nans.sites import Site
from inspector.analysis.nans.taint import Origin, Tainted
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.walker import Event, Walk, Walker
from inspector.analysis.values.summary import Array, as_numbers
from inspector.errors import InspectorError
from inspector.ir.meta import MetaInfo
from inspector.ir.statement import Statement
from inspector.ir.tree import leaves_of


class Search(Walker):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.first_at: dict[Hashable, Origin] = {}
        """Of the visible origins, the first at each place."""
        self.escaped: dict[Origin, list[str]] = {}
        """Those that left for Python, and where."""
        self.consumed: set[Tainted] = set()
        """The kept values that a later statement computed with."""
        self.latest: Tainted | None = None
        self._numbers = itertools.count(1)
        self._traps: dict[int, bool] = {}

    def run(self, title: str) -> None:
        for event in self.events(title):
            self._see(event)

    def _see(self, event: Event) -> None:
        if not (event.is_gradient or event.statement.backward or event.statement._node.body):
            for origin in taint.origins_in(event.arrays).values():
                self.show(origin)

    def show(self, origin: Origin) -> None:
        origin.is_visible = True
        self.first_at.setdefault(place_of(origin), origin)

    def taint_input(self, symbol_id: int, name: str) -> None:
        value = self.values.get(symbol_id)
        if not elements.is_finite(value):
            origin = self._origin(None, "it came in with an input", value, elements.kinds(value))
            origin.finding.input, origin.is_constant = name, True
            self.values[symbol_id] = Tainted.of(value, origin)
            self.show(origin)

    def plain(self, value: Any) -> Any:
        return taint.plain(value)

    def rearranged(self, move: Any, values: Sequence[Any]) -> Any:
        return taint.moved(move, values)

    def opens(self, transform: Statement) -> bool:
        """Even one without statements has a backward pass to tell apart."""
        return True

    def skip(self, statement: Statement) -> None:
        if statement._node.cause is not None:
            self._escape(statement, [self.values.get(s.id) for s in statement._node.symbols()])

    def _escape(self, statement: Statement, operands: Sequence[Any]) -> None:
        where = f"`{statement.span.one_line(40)}` ({statement.span})"
        for origin in self.harmful_in(operands):
            self.escaped[origin] = list(dict.fromkeys([*self.escaped.get(origin, ()), where]))

    def harmful_in(self, values: Sequence[Any]) -> list[Origin]:
        """An infinity that the user wrote down is theirs to look at."""
        found = taint.origins_in(values).values()
        nans = {o for x in values if type(x) is Tainted for o in x.origins_of_nans()}
        return [origin for origin in found if origin in nans or not origin.is_constant]

    def leaf(self, statement: Statement, operands: dict[int, Any]) -> Sequence[Any]:
        node, run = statement._node, super().leaf

        def compute(values: list[Any]) -> Sequence[Any]:
            return run(statement, dict(zip(operands, values, strict=True)))

        if node.raised or (node.cause and not any(s.meta.is_array for s in node.outputs)):
            self._escape(statement, list(operands.values()))
        if node.raised == "FloatingPointError" and node.operation.function and not node.body:
            if statement.failed:
                self._raised(statement, operands)
            return ()
        results = compute(list(map(taint.plain, operands.values())))
        if not taint.origins_in(operands.values()) and all(map(elements.is_finite, results)):
            return results
        if any(map(elements.is_inexact, results)):
            self.consume(operands)
        return self.follow(sites.of_statement(statement, operands, compute), results)

    def consume(self, operands: dict[int, Any]) -> None:
        kept = (value for number, value in operands.items() if number in self._kept)
        self.consumed.update(value for value in kept if type(value) is Tainted)

    def _raised(self, statement: Statement, operands: dict[int, Any]) -> None:
        """NumPy or JAX was set to raise, and so the value never came to be."""
        function = statement._node.operation.function
        assert function is not None

        def compute(values: list[Any]) -> list[Any]:
            own = dict(zip(operands, copy.deepcopy(values), strict=True))
            args, kwargs = statement._arguments(lambda symbol: own[symbol.id])
            with np.errstate(all="ignore"), jax.debug_nans(False), jax.debug_infs(False):
                return leaves_of(function(*args, **kwargs))

        site = sites.of_statement(statement, operands, compute)
        results = self.follow(site, compute(list(map(taint.plain, site.operands))))
        for origin in taint.origins_in(results).values():
            self.escaped.setdefault(origin, ["the FloatingPointError"])

    def _open(self, transform: Statement, operands: dict[int, Any]) -> Walk[list[Any]]:
        results = yield from super()._open(transform, operands)
        self.consume(operands)
        # A constant may pass straight through.
        for place, result in enumerate(results):
            if not elements.is_finite(result):
                origin = self._origin(transform, causes.CONSTANT, result, elements.kinds(result))
                results[place] = Tainted.of(result, origin, is_as_born=True)
        return results

    def primitive(self, body: Body, step: Step, values: dict[int, Any]) -> Sequence[Any]:
        site = sites.of_step(self.here(step.statement), step, body, values)
        assert site.compute is not None
        results = site.compute(list(map(taint.plain, site.operands)))
        if not site.statement.backward:
            for origin in taint.origins_in(site.operands).values():
                if not origin.is_visible and origin.finding.statement != site.statement:
                    self.show(origin)
        return self.follow(site, results)

    def follow(self, site: Site, results: Sequence[Any]) -> list[Any]:
        """The results, with the origins of their elements that are not finite."""
        dirty = {place: x for place, x in enumerate(results) if not elements.is_finite(x)}
        inherited = taint.origins_in(site.operands)
        if dirty and inherited:
            dirty = self._inherit(site, dirty)
            is_as_born = all(x.is_as_born for x in site.operands if type(x) is Tainted)
            for result in dirty.values():
                result.is_as_born = is_as_born and site.only_moves
        elif dirty:
            first = next(iter(dirty.values()))
            origin = self.birth(site, first, elements.kinds(first))
            dirty = {p: Tainted.of(x, origin, is_as_born=True) for p, x in dirty.items()}
        passed_on = taint.origins_in(dirty.values())
        for finding in (origin.finding for origin in passed_on.values()):
            if finding.statement is None and finding.first_reader is None:
                finding.first_reader = site.forward
        for number in inherited.keys() - passed_on.keys():
            finding = inherited[number].finding
            if finding.dropped_by is None and any(map(elements.is_inexact, results)):
                finding.dropped_by = site.forward
        self.latest = next(iter(dirty.values()), self.latest)
        return [dirty.get(place, result) for place, result in enumerate(results)]

    def _inherit(self, site: Site, dirty: dict[int, Any]) -> dict[int, Any]:
        try:
            found = taint.attribute(site.operands, dirty, site.compute)
        except InspectorError:
            # The function does not take the stand-ins.
            found = taint.attribute(site.operands, dirty, None)
        if site.is_elementwise and len(dirty) == 1:
            # Its shapes may not be those of an elementwise function after all.
            with contextlib.suppress(ValueError, InspectorError):
                found = {place: self._with_births(site, place, x) for place, x in found.items()}
        inherited = taint.origins_in(site.operands).values()
        for origin in inherited if site.is_backward else ():
            self._blame_derivative(origin)
        is_news = any(
            (site.is_backward and not origin.has_met_backward) or may_turn(origin)
            for origin in inherited
        )
        for origin in (o for x in found.values() for o in x.origins_of_nans()) if is_news else ():
            self._note_nan(site, origin)
        for origin in inherited if site.is_backward else ():
            origin.has_met_backward |= origin.has_nan
        return found

    def _blame_derivative(self, origin: Origin) -> None:
        """JAX computes a part of each derivative during the forward pass."""
        finding, seen = origin.finding, self.first_at.get(place_of(origin))
        if origin.is_visible or finding.statement is None:
            return
        # A checkpoint computes the forward pass again.
        if seen is None or seen.finding.backward or seen.finding.cause != finding.cause:
            finding.backward = True
            finding.cause = causes.of_derivative(finding.statement, finding.cause)
        self.show(origin)

    def _note_nan(self, site: Site, origin: Origin) -> None:
        finding = origin.finding
        if site.is_backward and not origin.has_met_backward and finding.statement is not None:
            origin.has_met_backward = True
            if self._is_trap(site, finding.statement):
                finding.backward, finding.cause = True, f"{finding.cause}. {causes.WHERE_TRAP}"
        if may_turn(origin) and site.is_backward and finding.statement == site.forward:
            origin.has_nan, finding.kind = True, "NaN"
        elif may_turn(origin):
            how = causes.of_turning(causes.short_name(site.forward), site.name)
            if site.is_backward:
                how = f"{causes.of_turning(site.name)}, in the backward pass"
            finding.turns_nan = site.forward, how

    def _is_trap(self, site: Site, statement: Statement) -> bool:
        """Whether a gradient of zeros, which a `where` sent back, meets what is not finite."""
        arrays = (as_numbers(x) for x in site.operands if type(x) is not Tainted)
        if statement.id not in self._traps:
            self._traps[statement.id] = sites.feeds_a_where(statement)
        # The derivative may already have made NaNs of those zeros.
        findings = (origin.finding for origin in taint.origins_in(site.operands).values())
        is_sprung = any(f.statement == statement and causes.WHERE_TRAP in f.cause for f in findings)
        has_zeros = any(array is not None and not array.all() for array in arrays)
        return self._traps[statement.id] and (has_zeros or is_sprung)

    def _with_births(self, site: Site, place: int, result: Tainted) -> Any:
        """An elementwise function may pass on some elements, and spoil others by itself."""
        kinds = elements.kinds(result.value)
        is_new = kinds != elements.FINITE
        for operand in (x for x in site.operands if type(x) is Tainted):
            is_new = is_new & (np.broadcast_to(elements.kinds(operand.value), kinds.shape) != kinds)
        if not is_new.any() or site.compute is None:
            return result
        is_new &= elements.kinds(site.compute(taint.keeping(site.operands, ()))[place]) == kinds
        if not is_new.any():
            return result
        origin = self.birth(site, result.value, kinds * is_new)
        origin.beside = frozenset(taint.origins_in(site.operands))
        marks = np.where(is_new, np.int32(origin.number), np.asarray(result.numbers()))
        return Tainted.marked(result.value, marks, result.origins | {origin.number: origin})

    def birth(self, site: Site, result: Any, kinds: Array, cause: str | None = None) -> Origin:
        at = int(np.argmax(kinds == (elements.NAN if elements.NAN in kinds else elements.INFINITE)))
        cause = cause or site.explain(result, at) or causes.by_default(site.name, result, at)
        origin = self._origin(site.forward, cause, result, kinds)
        finding = origin.finding
        finding.operands, finding.backward = _ranges(site), site.is_backward
        # A product with a mask gives NaN, and is no way to write an infinity down.
        is_product = site.name in ("mul", "multiply")
        origin.is_constant = cause == causes.CONSTANT and not (origin.has_nan or is_product)
        if cause == causes.CONSTANT and origin.has_nan and is_product:
            finding.cause = "0 * inf, with an infinite constant"
        origin.is_visible, origin.has_met_backward = not site.is_inside, site.is_backward
        if site.is_backward:
            finding.cause = causes.of_derivative(site.forward, cause)
            if origin.has_nan and self._is_trap(site, site.forward):
                finding.cause += f". {causes.WHERE_TRAP}"
        if origin.is_visible or site.is_backward:
            self.show(origin)
        return origin

    def _origin(self, statement: Statement | None, cause: str, value: Any, kinds: Array) -> Origin:
        has_nan, count = elements.NAN in kinds, np.count_nonzero(kinds)
        first = np.asarray(value).flat[np.argmax(kinds)]
        kind = "NaN" if has_nan else "-inf" if np.real(first) < 0 else "inf"
        meta = MetaInfo.of(value).text
        extent = f"{count:,} of {kinds.size:,} elements of {meta}" if kinds.ndim else f"one {meta}"
        finding = Finding(statement, cause, kind, extent, iterations=self._iterations(statement))
        return Origin(next(self._numbers), finding, has_nan)

    def _iterations(self, statement: Statement | None) -> tuple[int, ...]:
        if statement is None:
            return ()
        scans = [index for _, index in self.rounds]
        depths = [len((scan.forward or scan).indices) for scan, _ in self.rounds]
        found = list(statement.indices)
        for depth, index in reversed(list(zip(depths, scans, strict=True))):
            found.insert(depth, index)
        return tuple(found)


def may_turn(origin: Origin) -> bool:
    """Whether it is an infinity that has not yet been seen to become a NaN."""
    return not origin.has_nan and origin.finding.turns_nan is None


def place_of(origin: Origin) -> Hashable:
    """The same for every layer and iteration that runs one piece of source."""
    finding = origin.finding
    return finding.input if finding.statement is None else finding.statement.span


def _ranges(site: Site) -> tuple[tuple[str, str], ...]:
    named = site.named().items()
    return tuple((name, elements.range_of(x)) for name, x in named if as_numbers(x) is not None)
