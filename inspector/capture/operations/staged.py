"""A call of a JAX transform, or of a library written in JAX, which replays from its jaxpr."""

from __future__ import annotations

import logging
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.reach import Reach
from inspector.capture.operations.regions import Region, StandIns, argument_leaves, outer_symbols
from inspector.capture.recovery.description import Describer
from inspector.capture.rewrite.sites import Site
from inspector.capture.state.buffers import Tracked
from inspector.capture.state.graph import plain_form
from inspector.capture.state.identity import IdentityMap
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_ndarray, is_tracer
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import Leaf
from inspector.rules import contexts
from inspector.rules.jax_internals import is_jitted, transform_name
from inspector.rules.names import public_name
from inspector.rules.programs import Program, call_program

logger = logging.getLogger("inspector")


class _Staging(NamedTuple):
    program: Program
    dynamic: list[int]
    """The arguments' leaves that the program takes. Then come `captured`."""
    captured: list[Symbol]
    closed: Any


class Stager:
    """What the staged calls of one trace share."""

    def __init__(
        self, provenance: Provenance, reach: Callable[[Span, set[int]], Reach], describer: Describer
    ) -> None:
        self.provenance = provenance
        self.reach = reach
        self.describer = describer
        self.stand_ins = StandIns(describer)
        self.jitted: IdentityMap[dict[Any, _Staging | None]] = IdentityMap()


class Staged(Pending):
    def __init__(self, stager: Stager, callee: Any, text: str, arguments: Arguments) -> None:
        self._stager, self._callee, self._arguments = stager, callee, arguments
        self._provenance = stager.provenance
        self._graph = graph = stager.provenance.graph
        self._span = arguments.span
        label = _label(callee)
        # One that calls the user's functions turns out to be a transform in any case.
        is_transform = label is not None and not label.startswith(("jax.tree", "optax", "einops"))
        operation = Operation(label or text, "function", call_program, "jax")
        self._node = Node("transform" if is_transform else "api", operation, self._span)
        self._regions: list[Region] = []
        self._entered: set[int] = set()
        self._older_symbols = graph.newest
        self._outside = graph.outside_transforms
        if self._outside is None:
            graph.outside_transforms = graph.current
        graph.open(self._node.body)

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        self._entered.add(id(code))
        return {}

    def begin_region(self, site: Site, group: Node, values: Sequence[Any]) -> Region:
        provenance, parameters = self._provenance, list[Symbol | None]()
        for value in argument_leaves(values, site):
            symbol = None
            tracked = provenance.tracked.get(value)
            is_new = tracked is None or self._is_its_own(tracked.symbol)
            if is_array(value) and is_new and not is_ndarray(value):
                symbol = self._graph.symbol(MetaInfo.of(value))
                self._graph.bound.add(symbol.id)
                provenance.tracked[value] = Tracked(symbol)
            parameters.append(symbol)
        group.outputs = tuple(symbol for symbol in parameters if symbol)
        sources = outer_symbols(site, values, parameters, self._arguments)
        group.operands = (*sources, *group.operands)
        self._regions.append(Region(site, group, parameters))
        return self._regions[-1]

    def _is_its_own(self, symbol: Symbol) -> bool:
        return symbol.id > self._older_symbols and symbol.id in self._graph.bound

    def end_region(self, region: Region, result: Operand) -> None:
        provenance = self._provenance
        leaves: list[Leaf] = []
        region.tree = trees.flatten(result.value, leaves, provenance.open_argument)
        region.results = []
        for operand in [result] if region.tree is None else map(provenance.operand, leaves):
            symbol = provenance.symbol(operand, self._span)
            if symbol is not None and not symbol.meta.is_array:
                self._graph.guard(symbol, operand.value, self._span)
            region.results.append(symbol if symbol and symbol.meta.is_array else operand.value)

    def _close(self) -> Node:
        self._graph.close()
        self._graph.outside_transforms = self._outside
        if self._node.body:
            self._node.kind = "transform"
        self._node.settings = contexts.jax_settings()
        return self._node

    def fail(self, error: BaseException | None) -> None:
        node = self._close()
        node.operands = tuple(symbol for symbol in self._arguments.symbols if symbol)
        node.form, node.place = plain_form(len(node.operands)), "nowhere"
        self._graph.emit_failed(node, error)

    def finish(self, result: Any) -> Symbol | None:
        node = self._close()
        leaves: list[Leaf] = []
        trees.flatten(result, leaves)
        picks = [i for i, x in enumerate(leaves) if is_array(x.value) and not is_ndarray(x.value)]
        known = self._provenance.tracked
        is_idle = not self._regions and all(leaves[i].value in known for i in picks)
        if is_idle and not (picks and is_jitted(self._callee)):
            self._finish_without_work(leaves)
            return None
        staging = self._staging(picks, len(leaves))
        if staging is None:
            node.operands = tuple(symbol for symbol in self._arguments.symbols if symbol)
            node.place, node.cause = "nowhere", "unstaged"
            self._guard_fixed(self._array_positions())
            if any(not is_array(x.value) and x.value is not None for x in leaves):
                self._graph.pin_all(node.operands, self._span)
        else:
            self._guard_fixed(staging.dynamic)
            arguments = [
                self._arguments.symbols[i] or self._arguments.leaves[i] for i in staging.dynamic
            ]
            node.operands = (staging.program, *arguments, *staging.captured)
            self._describe(staging)
        node.form = plain_form(len(node.operands))
        node.picks, node.returned = tuple(range(len(picks))), len(picks)
        node.outputs = tuple(self._graph.symbol(MetaInfo.of(leaves[i].value)) for i in picks)
        if not picks:
            node.place = "nowhere"
        self._graph.emit(node, made_tracers=any(is_tracer(leaves[i].value) for i in picks))
        return self._track([leaves[i] for i in picks], node.outputs)

    def _describe(self, staging: _Staging) -> None:
        given = [*(self._arguments.symbols[i] for i in staging.dynamic), *staging.captured]
        self._stager.describer.describe(
            self._node,
            staging.closed,
            given[: len(staging.closed.jaxpr.invars)],
            lambda constant: self._provenance.peek(Operand(constant)),
        )

    def _finish_without_work(self, leaves: list[Leaf]) -> None:
        """Such as `jax.jit(f)` or `optax.adam(rate)`: the result only holds its arguments."""
        self._guard_fixed(self._array_positions())
        if any(type(leaf.value) in trees.PLAIN_TYPES - {type(None)} for leaf in leaves):
            arrays = [symbol for _, _, symbol in self._arguments.tracked() if symbol.meta.is_array]
            self._graph.pin_all(arrays, self._span)

    def _track(self, leaves: list[Leaf], symbols: Sequence[Symbol]) -> Symbol | None:
        shadow = None
        for leaf, symbol in zip(leaves, symbols, strict=True):
            tracked = self._provenance.tracked.get(leaf.value)
            if tracked is None or (
                self._is_its_own(tracked.symbol) and tracked.symbol not in symbols
            ):
                self._provenance.tracked[leaf.value] = Tracked(symbol)
            elif leaf.container is None:
                self._graph.equal_to_operand.add(symbol.id)
                shadow = symbol
        return shadow

    def _guard_fixed(self, dynamic: Sequence[int]) -> None:
        free = set(dynamic)
        for position, symbol in enumerate(self._arguments.symbols):
            if symbol is not None and position not in free:
                self._graph.guard(symbol, self._arguments.leaves[position], self._span)

    def _array_positions(self) -> list[int]:
        return [i for i, leaf in enumerate(self._arguments.leaves) if is_array(leaf)]

    def _staging(self, picks: list[int], count: int) -> _Staging | None:
        values = self._arguments.leaves
        arrays = self._array_positions()
        if contexts.jax_flag("disable_jit"):
            return None
        if not is_jitted(self._callee):
            return self._stage(arrays, picks, count)
        cache = self._stager.jitted.get(self._callee)
        if cache is None:
            cache = self._stager.jitted[self._callee] = {}
        # Numbers are data to a jitted function unless they are static, and then staging fails.
        for traced in ((int, float), (float,), ()):
            dynamic = sorted([*arrays, *(i for i, v in enumerate(values) if type(v) in traced)])
            key = self._key(values, set(dynamic))
            if key not in cache:
                cache[key] = self._stage(dynamic, picks, count)
            if cache[key] is not None:
                return cache[key]
        return None

    def _key(self, values: list[Any], dynamic: set[int]) -> Any:
        """All that JAX's own cache of traces looks at."""
        parts = [
            jax.typeof(value)
            if i in dynamic
            else (repr(value) if type(value) in trees.PLAIN_TYPES else object())
            for i, value in enumerate(values)
        ]
        try:
            hash(self._arguments.form)
        except TypeError:
            return object()
        return self._arguments.form, self._node.settings, tuple(parts)

    def _stage(self, dynamic: list[int], picks: list[int], count: int) -> _Staging | None:
        free = list(dict.fromkeys(s for region in self._regions for s in region.free_symbols()))
        if any(map(self._is_its_own, free)):
            # One function's value reached another past JAX, through a closure or a container.
            return None
        try:
            closed = self._make_jaxpr(dynamic, free, picks, count)
        except Exception as error:
            logger.debug("%s was not staged: %r", self._span, error)
            return None
        provenance = self._provenance
        # This makes inputs of the globals that cached functions read, so it comes before lifting.
        pairs = zip(self._arguments.leaves, self._arguments.symbols, strict=True)
        callables = [self._callee, *(leaf for leaf, symbol in pairs if not symbol)]
        reached = self._stager.reach(self._span, self._entered).walk(callables).operands
        program = Program(
            closed, lambda c: is_tracer(c) or (c in provenance.tracked and not is_ndarray(c))
        )
        if program.has_effects:
            return None
        lifted = [provenance.symbol(Operand(constant), self._span) for constant in program.lifted]
        program.lifted = []
        captured = [*free, *filter(None, lifted)]
        self._pin_baked_in(reached, {symbol.id for symbol in lifted if symbol})
        return _Staging(program, dynamic, captured, closed)

    def _make_jaxpr(
        self, dynamic: list[int], free: list[Symbol], picks: list[int], count: int
    ) -> Any:
        stand_ins = self._stager.stand_ins
        values = self._arguments.leaves

        def call(*tracers: Any) -> list[Any]:
            leaves = list(values)
            for position, tracer in zip(dynamic, tracers, strict=False):
                leaves[position] = tracer
            stand_ins.values = {s.id: t for s, t in zip(free, tracers[len(dynamic) :], strict=True)}
            args, kwargs = trees.build(self._arguments.form, iter(leaves))
            results = trees.leaves_of(self._callee(*args, **kwargs))
            if len(results) != count:
                raise TypeError("the staged call returns another structure")
            return [results[position] for position in picks]

        for region in self._regions:
            region.has_stood_in = False
        stand_ins.regions = self._regions
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                arguments = [values[position] for position in dynamic]
                return jax.make_jaxpr(call)(*arguments, *(s.meta.to_struct() for s in free))
        finally:
            stand_ins.regions, stand_ins.values = None, {}

    def _pin_baked_in(self, reached: list[Operand], lifted: set[int]) -> None:
        """What the functions closed over, and the program holds as a constant, must not change."""
        cached = [region for region in self._regions if not region.has_stood_in]
        baked = [s for region in cached for s in region.free_symbols() if s.id not in lifted]
        self._graph.pin_all(baked, self._span)
        for operand in reached:
            symbol = self._provenance.symbol(operand, self._span)
            if symbol is None or symbol.id in lifted:
                continue
            if symbol.meta.is_array:
                self._graph.pin(symbol, self._span)
            else:
                self._graph.guard(symbol, operand.value, self._span)


def _label(callee: Any) -> str | None:
    """`jit(step)` for a jitted function, and `grad(loss)` for what `jax.grad(loss)` returned."""
    wrapped = trees.attributes(callee).get("__wrapped__")
    transform = wrapped is not None and transform_name(callee)
    if public_name(callee) or not transform:
        return public_name(callee)
    inner = _label(wrapped) or getattr(wrapped, "__name__", type(wrapped).__name__).strip("<>")
    return f"{transform}({inner})"
