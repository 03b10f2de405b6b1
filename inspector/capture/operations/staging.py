"""Get the jaxpr of a call that has been made, by staging it again without its side effects."""

from __future__ import annotations

import itertools
import logging
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.reach import Reach
from inspector.capture.operations.regions import (
    Recall,
    Region,
    StandIns,
    free_symbols,
)
from inspector.capture.operations.saving import Globals, Saver
from inspector.capture.recovery.description import Describer
from inspector.capture.state.identity import IdentityMap
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.identity import Same
from inspector.ir.meta import is_array, is_ndarray, is_tracer
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span
from inspector.rules import contexts
from inspector.rules.jax_internals import is_jitted
from inspector.rules.staged.programs import Program

logger = logging.getLogger("inspector")


class Staging(NamedTuple):
    program: Program
    dynamic: list[int]
    """The arguments' leaves that the program takes. Then come `captured`."""
    captured: list[Symbol]
    closed: Any
    globals: Globals
    """What its functions had read, which a later call that JAX has cached does not read again."""


class Stager:
    """What the staged calls of one trace share."""

    def __init__(
        self,
        provenance: Provenance,
        reach: Callable[[Span, set[int]], Reach],
        describer: Describer,
        saver: Saver,
    ) -> None:
        self.saver = saver
        self.provenance = provenance
        self.reach = reach
        self.describer = describer
        self.stand_ins = StandIns(describer)
        self.entered: dict[int, int] = {}
        """For the id of each code that ran inside a transform, the latest call begun by then."""
        self.calls = 0
        self.recalls: list[Recall] = []
        self.jitted: IdentityMap[dict[Any, Staging | None]] = IdentityMap()

    def note_entry(self, code: types.CodeType) -> None:
        self.entered[id(code)] = self.calls

    def forget_recalls(self) -> None:
        while self.recalls:
            self.recalls.pop().release()


class Restaging:
    """`picks` are the arrays among the `count` leaves that the call returned."""

    def __init__(
        self,
        stager: Stager,
        callee: Any,
        arguments: Arguments,
        regions: list[Region],
        number: int,
        picks: list[int],
        count: int,
    ) -> None:
        self._stager, self._callee, self._arguments = stager, callee, arguments
        self._regions, self._number = regions, number
        self._picks, self._count = picks, count
        self._provenance, self._graph = stager.provenance, stager.provenance.graph
        self._span = arguments.span

    def staging(self) -> Staging | None:
        values = self._arguments.leaves
        order = _in_jaxs_order(self._arguments.form, itertools.count())
        if contexts.jax_flag("disable_jit"):
            return None
        if not is_jitted(self._callee):
            return self._stage([i for i in order if is_array(values[i])])
        cache = self._stager.jitted.get(self._callee)
        if cache is None:
            cache = self._stager.jitted[self._callee] = {}
        # Numbers are data to a jitted function unless they are static, and then staging fails.
        for traced in ((int, float), (float,), ()):
            dynamic = [i for i in order if is_array(values[i]) or _is_data(values[i], traced)]
            key = self._key(values, set(dynamic))
            if key is None:
                if staging := self._stage(dynamic):
                    return staging
                continue
            if key not in cache:
                cache[key] = self._stage(dynamic)
            if cache[key] is not None:
                return cache[key]
        return None

    def _key(self, values: list[Any], dynamic: set[int]) -> Any:
        """All that JAX's own cache of traces looks at, or None if that may change unseen."""
        if any(type(v) not in trees.PLAIN_TYPES and trees.open_level(v) for v in values):
            return None
        parts = [
            jax.typeof(value)
            if i in dynamic
            else (repr(value) if type(value) in trees.PLAIN_TYPES else Same(value))
            for i, value in enumerate(values)
        ]
        try:
            hash(self._arguments.form)
        except TypeError:
            return None
        return self._arguments.form, contexts.jax_settings(), tuple(parts)

    def _stage(self, dynamic: list[int]) -> Staging | None:
        free = free_symbols(self._regions)
        try:
            closed = self._make_jaxpr(dynamic, free)
        except Exception as error:
            logger.debug("%s was not staged: %r", self._span, error, exc_info=True)
            return None
        provenance = self._provenance
        # This makes inputs of the globals that cached functions read, so it comes before lifting.
        pairs = zip(self._arguments.leaves, self._arguments.symbols, strict=True)
        # A rule for derivatives has either run under the hooks, or is no part of this program.
        has_rules = type(self._callee) in (jax.custom_vjp, jax.custom_jvp)
        callee = self._callee.fun if has_rules else self._callee
        callables = [callee, *(leaf for leaf, symbol in pairs if not symbol)]
        callables += (branch.maker for _, branch in trees.branches(self._arguments.form))
        entered = {code for code, call in self._stager.entered.items() if call >= self._number}
        reached = self._stager.reach(self._span, entered).walk(callables)
        program = Program(
            closed, lambda c: is_tracer(c) or (c in provenance.tracked and not is_ndarray(c))
        )
        if program.has_effects:
            return None
        lifted = [provenance.symbol(Operand(constant), self._span) for constant in program.lifted]
        program.lifted = []
        captured = [*free, *filter(None, lifted)]
        self._pin_baked_in(reached, {symbol.id for symbol in lifted if symbol}, program, free)
        return Staging(program, dynamic, captured, closed, self._stager.saver.globals())

    def caller(self, dynamic: list[int]) -> Callable[..., list[Any]]:
        """The call as a function from its dynamic leaves to the arrays that it returns."""
        picks, count = self._picks, self._count
        callee, form, values = self._callee, self._arguments.form, self._arguments.leaves

        def call(*tracers: Any) -> list[Any]:
            leaves = list(values)
            for position, tracer in zip(dynamic, tracers, strict=False):
                leaves[position] = tracer
            args, kwargs = trees.build(form, iter(leaves))
            results = trees.leaves_of(callee(*args, **kwargs))
            if len(results) != count:
                raise TypeError("the staged call returns another structure")
            return [results[position] for position in picks]

        return call

    def _make_jaxpr(self, dynamic: list[int], free: list[Symbol]) -> Any:
        stand_ins, caller = self._stager.stand_ins, self.caller(dynamic)

        def call(*tracers: Any) -> list[Any]:
            stand_ins.values = {s.id: t for s, t in zip(free, tracers[len(dynamic) :], strict=True)}
            return caller(*tracers)

        with (
            stand_ins.standing_in(self._regions),
            warnings.catch_warnings(),
            jax.check_tracer_leaks(False),
        ):
            warnings.simplefilter("ignore")
            arguments = [self._arguments.leaves[position] for position in dynamic]
            return jax.make_jaxpr(call)(*arguments, *(s.meta.to_struct() for s in free))

    def _pin_baked_in(
        self, reached: Reach, lifted: set[int], program: Program, free: list[Symbol]
    ) -> None:
        """What the functions closed over, and the program holds as a constant, must not change."""
        cached = [region for region in self._regions if not region.has_stood_in]
        baked = [s for region in cached for s in region.free_symbols() if s.id not in lifted]
        self._graph.pin_all(baked, self._span)
        passed = {symbol.id for symbol in free}
        for operand in reached.operands:
            symbol, value = self._provenance.symbol(operand, self._span), operand.value
            if symbol is None or symbol.id in lifted or is_tracer(value):
                continue
            if not symbol.meta.is_array:
                self._graph.guard(symbol, value, self._span)
            elif symbol.meta.is_numpy:
                if reached.has_unseen_code or symbol.id not in passed:
                    self._graph.pin(symbol, self._span)
            elif id(value) in program.buried or (
                reached.has_unseen_code and id(value) not in reached.in_libraries
            ):
                self._graph.pin(symbol, self._span)


def _is_data(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and not (type(value) is int and value.bit_length() > 31)


def _in_jaxs_order(tree: trees.Tree, positions: Iterator[int]) -> list[int]:
    """JAX sorts the dicts that it returns, which must not keep a loop from folding."""
    if tree is None:
        return [next(positions)]
    parts = [_in_jaxs_order(child, positions) for child in tree.children]
    if tree.kind == "mapping" and all(type(key) is str for key in tree.keys):
        parts = [part for _, part in sorted(zip(tree.keys, parts, strict=True))]
    return [position for part in parts for position in part]
