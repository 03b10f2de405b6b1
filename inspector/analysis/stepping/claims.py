"""Which slots of a body hold each statement's results, and their gradients.

A statement's equations also make what a derivative needs. Its results are those of the right type
that another forward statement reads, or failing that, that leave the body.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.analysis.partitioning.owners import recipe_of
from inspector.analysis.stepping.bodies import Body, Claim, Step
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement, data_symbols
from inspector.rules.jax_internals import sums_cotangents
from inspector.rules.jax_interpreters import scan_carry
from inspector.rules.mixed.casting import is_real

_PRODUCTS = ("dot_general", "mul", "conv_general_dilated")


def settle(body: Body, around: Statement, cotangents: frozenset[int] = frozenset()) -> None:
    """Fill in the steps' claims and lifetimes. `cotangents` are among the body's parameters."""
    claims = _Claims(body, around, cotangents)
    claims.add_results()
    claims.add_gradients()
    _add_lifetimes(body)
    for step in body.steps:
        for inner in step.bodies:
            settle(inner, step.statement, claims.cotangents_in(step, inner))


def _has_type(aval: Any, symbol: Symbol) -> int:
    """2 if it has the symbol's type, and 1 if with the further axes of a `vmap`."""
    meta = symbol.meta
    if not meta.is_array or getattr(aval, "dtype", None) != meta.dtype:
        return 0
    axes = iter(aval.shape)
    return 2 if aval.shape == meta.shape else int(all(size in axes for size in meta.shape))


class _Claims:
    def __init__(self, body: Body, around: Statement, cotangents: frozenset[int]) -> None:
        self._body = body
        self._steps: dict[Statement, list[Step]] = collections.defaultdict(list)
        """Of each statement that has results, and for a transform those of its contents too."""
        self._readers: dict[int, list[Step]] = collections.defaultdict(list)
        self._cotangents = set(cotangents)
        self._positions = {step: position for position, step in enumerate(body.steps)}
        outside = set(around._chain())
        for step in body.steps:
            for slot in step.reads:
                self._readers[slot].append(step)
            if step.is_backward and self._is_linear(step):
                self._cotangents.update(step.writes)
            for statement in step.statement._chain():
                if statement not in outside and statement._node.operation.style != "group":
                    self._steps[statement].append(step)

    def _is_linear(self, step: Step) -> bool:
        """Whether it works on a cotangent, or makes the first one from constants."""
        is_seed = all(slot in self._body.constants for slot in step.reads)
        return is_seed or not self._cotangents or not self._cotangents.isdisjoint(step.reads)

    def cotangents_in(self, step: Step, inner: Body) -> frozenset[int]:
        if not step.is_backward:
            return frozenset()
        pairs = zip(inner.parameters[::-1], step.reads[::-1], strict=False)
        found = {own for own, outer in pairs if outer in self._cotangents}
        if step.name == "scan":
            found.update(inner.parameters[place] for place in scan_carry(step.equation.params))
        return frozenset(found)

    def add_results(self) -> None:
        # A transform's last step is also that of a statement in it, which comes first.
        for statement in sorted(self._steps, key=lambda s: bool(s._node.body)):
            steps, symbols = self._steps[statement], statement._node.outputs
            if not statement._node.body:
                made = {slot for step in steps for slot in step.writes}
                read = dict.fromkeys(s for step in steps for s in step.reads if s not in made)
                for step in steps:
                    step.operands = tuple(read)
                self._name_operands(statement, list(read))
            if not statement._node.body:
                steps = [step for step in steps if step.is_backward == statement.backward]
            if not steps or statement.name == "recompute":
                continue
            slots = self._results(statement, steps)
            steps[-1].claims.append(Claim(statement, slots))
            named = zip(slots, symbols, strict=True)
            self._body.names |= {slot: s.name for slot, s in named if slot is not None}

    def _name_operands(self, statement: Statement, slots: list[int]) -> None:
        names, types = self._body.names, self._body.types
        taken = {names.get(slot) for slot in slots}
        symbols = [s for s in dict.fromkeys(data_symbols(statement._node)) if s.name not in taken]
        for slot in slots:
            alike = [symbol for symbol in symbols if _has_type(types[slot], symbol)]
            is_open = slot not in names and slot not in self._body.constants
            if alike and is_open and not statement.backward:
                names[slot] = alike[0].name
                symbols.remove(alike[0])

    def _results(self, statement: Statement, steps: list[Step]) -> list[int | None]:
        symbols, own = statement._node.outputs, set(steps)
        ranks = self._ranks(statement, steps)
        is_inlined = statement._node.body and not any(s.statement == statement for s in steps[-1:])
        # JAX transposes a product's last operand first.
        is_reversed = statement.backward and any(step.name in _PRODUCTS for step in steps)
        found = {symbol: self._as_read(symbol, symbols, list(ranks), own) for symbol in symbols}
        for symbol in (symbol for symbol in symbols if found[symbol] is None):
            fits = {slot: self._fit(slot, symbol, is_read=not ranks[slot][0]) for slot in ranks}
            alike = [slot for slot in ranks if fits[slot] and slot not in found.values()]
            alike.sort(key=lambda slot: (ranks[slot][0], -fits[slot], ranks[slot]))
            rivals = sum(other.meta == symbol.meta and found[other] is None for other in symbols)
            # Nothing tells the order of an inlined function's results, or of many cotangents.
            is_clear = len(alike) == 1 == rivals if is_inlined else len(alike) >= rivals
            if is_clear and not (statement.backward and rivals > 2):
                found[symbol] = sorted(alike[:rivals], reverse=is_reversed)[0]
        return list(found.values())

    def _fit(self, slot: int, symbol: Symbol, *, is_read: bool) -> float:
        """Under autocast, a result that is read may be in another width than its symbol says."""
        aval = self._body.types[slot]
        is_cast = is_read and symbol.meta.is_floating and is_real(getattr(aval, "dtype", None))
        return _has_type(aval, symbol) or (is_cast and aval.shape == symbol.meta.shape) / 2

    def _ranks(self, statement: Statement, steps: list[Step]) -> dict[int, tuple[int, int]]:
        own = set(steps)
        ranks = {s: self._rank(s, statement, own) for step in steps for s in step.writes}
        if statement._node.body:
            last = steps[-1].writes if steps[-1].statement == statement else ()
            return {s: rank for s, rank in ranks.items() if rank[0] < 2 or s in last}
        if len(steps) > 1 and min(ranks.values(), default=(0,))[0] and not statement.backward:
            # No statement reads it, as with the loss under `grad`.
            recipe = recipe_of(statement)
            named = [step for step in steps if step.name in recipe[-1:]]
            for step in named[recipe.count(recipe[-1]) - 1 :][:1] if named else ():
                ranks.update((slot, (0, slot)) for slot in step.writes)
        return ranks

    def _rank(self, slot: int, statement: Statement, own: set[Step]) -> tuple[int, int]:
        """The likeliest results come first."""
        readers = [step for step in self._readers[slot] if step not in own]
        is_whole = statement.backward or statement._node.body
        if any(is_whole or not step.is_backward for step in readers):
            return 0, slot
        if slot in self._body.results:
            return 1, self._body.results.index(slot)
        if not self._readers[slot]:
            return 2, slot
        # It is only read on the way to other results, or by a derivative.
        return 3, -slot

    def _as_read(
        self, symbol: Symbol, symbols: Sequence[Symbol], made: list[int], own: set[Step]
    ) -> int | None:
        """One of several results, which a later statement singles out by reading no other."""
        for slot in made if len(symbols) > 1 else ():
            if not _has_type(self._body.types[slot], symbol):
                continue
            for reader in (step.statement for step in self._readers[slot] if step not in own):
                if {*data_symbols(reader._node)}.intersection(symbols) == {symbol}:
                    read = {s for step in self._steps.get(reader, ()) for s in step.reads}
                    if read.intersection(made) == {slot}:
                        return slot
        return None

    def add_gradients(self) -> None:
        """A backward statement begins with the gradient of its forward statement's results."""
        for statement, steps in self._steps.items():
            forward = statement.forward if statement.name != "recompute" else None
            if forward is None or forward._node.body:
                continue
            incoming = list(dict.fromkeys(self._incoming([s for s in steps if s.is_backward])))
            slots: list[int | None] = []
            for symbol in forward._node.outputs:
                alike = [s for s in incoming if _has_type(self._body.types[s], symbol)]
                rivals = sum(other.meta == symbol.meta for other in forward._node.outputs)
                is_clear = alike and rivals in (1, len(alike))
                fresh = (slot for slot in alike if slot not in slots)
                slots.append(next(fresh, None) if is_clear else None)
            if any(slot is not None for slot in slots):
                steps[-1].claims.append(Claim(forward, slots, is_gradient=True))

    def _incoming(self, steps: list[Step]) -> Iterator[int]:
        made = {slot for step in steps for slot in step.writes}
        reads = [s for step in steps if not sums_cotangents(step.equation) for s in step.reads]
        found = [slot for slot in reads if slot in self._cotangents and slot not in made]
        # The gradient of the function's own result is a literal.
        first = (slot for step in steps[:1] for slot in step.reads)
        yield from found or (slot for slot in first if slot in self._body.constants)


def _add_lifetimes(body: Body) -> None:
    needed = set(body.results)
    for step in reversed(body.steps):
        claimed = (slot for claim in step.claims for slot in claim.slots if slot is not None)
        named = {*step.reads, *step.writes, *step.operands, *claimed}
        step.frees = tuple(named - needed)
        needed |= named
