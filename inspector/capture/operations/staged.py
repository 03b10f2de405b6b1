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
from inspector.capture.operations.regions import WRAPPER, Recall, Region, StandIns, outer_symbols
from inspector.capture.recovery.description import Describer
from inspector.capture.rewrite.sites import Site
from inspector.capture.state.buffers import Tracked
from inspector.capture.state.graph import plain_form
from inspector.capture.state.hoisting import Hoisting
from inspector.capture.state.identity import IdentityMap
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_ndarray, is_tracer
from inspector.ir.nodes import Node, Operation, Symbol, walk_nodes
from inspector.ir.source import Span
from inspector.ir.tree import Leaf
from inspector.rules import contexts
from inspector.rules.jax_internals import is_jitted, transform_name
from inspector.rules.names import public_name
from inspector.rules.programs import Program, _buried_constants, call_program

logger = logging.getLogger("inspector")


_TRANSFORMS = frozenset(
    f"jax.{name}"
    for name in [
        "jvp",
        "vjp",
        "linearize",
        "lax.scan",
        "lax.cond",
        "lax.switch",
        "lax.while_loop",
        "lax.fori_loop",
    ]
)


class _Staging(NamedTuple):
    program: Program
    dynamic: list[int]
    """The arguments' leaves that the program takes. Then come `captured`."""
    captured: list[Symbol]
    closed: Any


class _Same:
    """Compares by identity, and so runs none of the user's code."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class Stager:
    """What the staged calls of one trace share."""

    def __init__(
        self, provenance: Provenance, reach: Callable[[Span, set[int]], Reach], describer: Describer
    ) -> None:
        self.provenance = provenance
        self.reach = reach
        self.describer = describer
        self.stand_ins = StandIns(describer)
        self.entered: dict[int, int] = {}
        """For the id of each code that ran inside a transform, the latest call begun by then."""
        self.calls = 0
        self.recalls: list[Recall] = []
        self.jitted: IdentityMap[dict[Any, _Staging | None]] = IdentityMap()

    def note_entry(self, code: types.CodeType) -> None:
        self.entered[id(code)] = self.calls

    def forget_recalls(self) -> None:
        while self.recalls:
            self.recalls.pop().release()


class Staged(Pending):
    def __init__(self, stager: Stager, callee: Any, text: str, arguments: Arguments) -> None:
        self._stager, self._callee, self._arguments = stager, callee, arguments
        self._provenance = stager.provenance
        self._graph = graph = stager.provenance.graph
        self._span = arguments.span
        label = _label(callee)
        # One that calls the user's functions turns out to be a transform in any case.
        is_transform = label is not None and ("(" in label or label in _TRANSFORMS)
        operation = Operation(label or text, "function", call_program, "jax")
        self._node = Node("transform" if is_transform else "api", operation, self._span)
        self._regions: list[Region] = []
        stager.calls += 1
        self._number = stager.calls
        self._older_symbols = graph.newest
        self._is_outermost = graph.hoisting is None
        self._hoisting = graph.hoisting = graph.hoisting or Hoisting(graph.current)
        graph.open(self._node.body)

    def begin_region(self, site: Site, group: Node, values: Sequence[Any]) -> Region:
        provenance, parameters = self._provenance, list[Symbol | None]()
        for value in trees.leaves_of(list(values)):
            symbol = None
            tracked = provenance.tracked.get(value)
            is_new = tracked is None or self._is_its_own(tracked.symbol)
            if is_array(value) and is_new and not is_ndarray(value):
                symbol = self._graph.symbol(MetaInfo.of(value))
                self._graph.bound.add(symbol.id)
                provenance.tracked[value] = Tracked(symbol)
            parameters.append(symbol)
        group.outputs = tuple(symbol for symbol in parameters if symbol)
        sources = outer_symbols(values, parameters, self._arguments)
        if site.scope.kind != "function":
            for symbol, source in zip(group.outputs, sources, strict=True):
                symbol.name = source.name if source else ""
        group.operands = (*sources, *group.operands)
        self._regions.append(Region(site, group, parameters, tuple(map(type, values))))
        return self._regions[-1]

    def _is_its_own(self, symbol: Symbol) -> bool:
        return symbol.id > self._older_symbols and symbol.id in self._graph.bound

    def end_region(self, region: Region, result: Operand) -> None:
        provenance = self._provenance
        is_users = region.site.scope.kind == "function"
        is_idle = _is_empty(region.group) and region.serves_jax(result.value)
        if is_idle if is_users else not region.group.body:
            self._stager.stand_ins.harmless.add(region.site)
            self._regions.remove(region)
            self._node.body.remove(region.group)
            return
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
        if movable := self._hoisting.ids_after(self._older_symbols):
            kept = [tracked.symbol for tracked in self._provenance.tracked.values()]
            self._hoisting.hoist(movable & {s.id for s in (*kept, *self._free_symbols())})
        self._hoisting.tidy(self._node)
        if self._is_outermost:
            self._graph.hoisting = None
        if self._node.body:
            self._node.kind = "transform"
        self._node.settings = contexts.jax_settings()
        return self._node

    def fail(self, error: BaseException | None) -> None:
        node = self._close()
        node.operands = tuple(symbol for symbol in self._arguments.symbols if symbol)
        node.form, node.place = plain_form(len(node.operands)), "nowhere"
        self._graph.emit_failed(node, error)
        if self._is_outermost:
            self._stager.forget_recalls()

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
        if staging is None and not self._is_outermost and picks:
            node.operands = self._recall(picks, len(leaves))
        elif staging is None:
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
        if self.is_in_library and not any(map(_is_visible, walk_nodes(node.body))):
            node.kind, node.body = "api", []
        node.form = plain_form(len(node.operands))
        node.picks, node.returned = tuple(range(len(picks))), len(picks)
        node.outputs = tuple(self._graph.symbol(MetaInfo.of(leaves[i].value)) for i in picks)
        if not picks:
            node.place = "nowhere"
        if self._is_outermost:
            self._stager.forget_recalls()
        self._graph.emit(node, made_tracers=any(is_tracer(leaves[i].value) for i in picks))
        return self._track([leaves[i] for i in picks], node.outputs)

    def _recall(self, picks: list[int], count: int) -> tuple[Any, ...]:
        """It cannot be staged alone, but may be within the transform around it."""
        arguments, positions = self._arguments, self._array_positions()
        self._guard_fixed(positions)
        caller = self._caller(positions, picks, count)
        recall = Recall(self._stager.stand_ins, self._regions, caller)
        self._stager.recalls.append(recall)
        given = (arguments.symbols[i] or arguments.leaves[i] for i in positions)
        return (recall, *given, *(s for s in self._free_symbols() if not self._is_its_own(s)))

    def _free_symbols(self) -> list[Symbol]:
        return list(dict.fromkeys(s for region in self._regions for s in region.free_symbols()))

    @property
    def is_in_library(self) -> bool:
        return self.site is not None and self.site.scope.kind in ("library", "layer")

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
            dynamic = sorted([*arrays, *(i for i, v in enumerate(values) if _is_data(v, traced))])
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
            else (repr(value) if type(value) in trees.PLAIN_TYPES else _Same(value))
            for i, value in enumerate(values)
        ]
        try:
            hash(self._arguments.form)
        except TypeError:
            return object()
        return self._arguments.form, self._node.settings, tuple(parts)

    def _stage(self, dynamic: list[int], picks: list[int], count: int) -> _Staging | None:
        free = self._free_symbols()
        if any(map(self._is_its_own, free)):
            # One function's value reached another past JAX, through a closure or a container.
            return None
        try:
            closed = self._make_jaxpr(dynamic, free, picks, count)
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
        self._pin_baked_in(reached, {symbol.id for symbol in lifted if symbol}, closed, free)
        return _Staging(program, dynamic, captured, closed)

    def _caller(self, dynamic: list[int], picks: list[int], count: int) -> Callable[..., list[Any]]:
        """The call as a function from its dynamic leaves to the arrays that it returns."""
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

    def _make_jaxpr(
        self, dynamic: list[int], free: list[Symbol], picks: list[int], count: int
    ) -> Any:
        stand_ins, caller = self._stager.stand_ins, self._caller(dynamic, picks, count)

        def call(*tracers: Any) -> list[Any]:
            stand_ins.values = {s.id: t for s, t in zip(free, tracers[len(dynamic) :], strict=True)}
            return caller(*tracers)

        with stand_ins.standing_in(self._regions), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            arguments = [self._arguments.leaves[position] for position in dynamic]
            return jax.make_jaxpr(call)(*arguments, *(s.meta.to_struct() for s in free))

    def _pin_baked_in(
        self, reached: Reach, lifted: set[int], closed: Any, free: list[Symbol]
    ) -> None:
        """What the functions closed over, and the program holds as a constant, must not change."""
        cached = [region for region in self._regions if not region.has_stood_in]
        baked = [s for region in cached for s in region.free_symbols() if s.id not in lifted]
        self._graph.pin_all(baked, self._span)
        buried = {id(constant) for constant in _buried_constants(closed.jaxpr)}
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
            elif id(value) in buried or (
                reached.has_unseen_code and id(value) not in reached.in_libraries
            ):
                self._graph.pin(symbol, self._span)


def _is_empty(group: Node) -> bool:
    return all(node.operation.style == "group" for node in walk_nodes(group.body))


def _is_data(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and not (type(value) is int and value.bit_length() > 31)


def _is_visible(node: Node) -> bool:
    return node.kind in ("call", "layer") and node.operation.name != WRAPPER


def _label(callee: Any) -> str | None:
    """`jit(step)` for a jitted function, and `grad(loss)` for what `jax.grad(loss)` returned."""
    wrapped = trees.attributes(callee).get("__wrapped__")
    transform = wrapped is not None and transform_name(callee)
    if public_name(callee) or not transform:
        return public_name(callee)
    inner = _label(wrapped) or getattr(wrapped, "__name__", type(wrapped).__name__).strip("<>")
    return f"{transform}({inner})"
