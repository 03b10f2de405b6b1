"""A call of a JAX transform, or of a library written in JAX, which replays from its jaxpr."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.regions import (
    WRAPPER,
    Recall,
    Region,
    free_symbols,
    outer_symbols,
)
from inspector.capture.operations.staging import Restaging, Stager, Staging
from inspector.capture.retraces.watch import Watched
from inspector.capture.rewrite.sites import Site
from inspector.capture.state.buffers import Tracked
from inspector.capture.state.hoisting import Hoisting
from inspector.capture.state.provenance import Operand
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_ndarray, is_tracer
from inspector.ir.nodes import Node, Operation, Symbol, walk_nodes
from inspector.ir.sizes import Note
from inspector.ir.tree import Leaf, plain_form
from inspector.rules import contexts
from inspector.rules.custom.scopes import is_op_name
from inspector.rules.jax_internals import is_jitted, transform_name
from inspector.rules.names import public_name
from inspector.rules.staged.programs import call_program

_LAX_TRANSFORMS = ("scan", "cond", "switch", "while_loop", "fori_loop")
_TRANSFORMS = {"jax.jvp", "jax.vjp", "jax.linearize", *(f"jax.lax.{n}" for n in _LAX_TRANSFORMS)}


class Staged(Pending):
    def __init__(
        self,
        stager: Stager,
        callee: Any,
        text: str,
        arguments: Arguments,
        watched: Watched | None = None,
    ) -> None:
        self._watched = watched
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
        leaves = trees.leaves_of(list(values))
        if self._watched and not _is_special(site) and not self._regions:
            self._watched.note_entry(leaves)
        for value in leaves:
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
            self._hoisting.hoist(movable & {s.id for s in (*kept, *free_symbols(self._regions))})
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
        has_run = not all(_is_special(region.site) for region in self._regions)
        reason = self._watched.finish(has_run=has_run) if self._watched else None
        leaves: list[Leaf] = []
        trees.flatten(result, leaves)
        picks = [i for i, x in enumerate(leaves) if is_array(x.value) and not is_ndarray(x.value)]
        known = self._provenance.tracked
        is_idle = not self._regions and all(leaves[i].value in known for i in picks)
        if is_idle and not (picks and is_jitted(self._callee)):
            self._finish_without_work(leaves)
            return None
        call = self._stager, self._callee, self._arguments, self._regions, self._number
        again = Restaging(*call, picks, len(leaves))
        # One function's value may have reached another past JAX, through a closure or a container.
        has_leak = any(map(self._is_its_own, free_symbols(self._regions)))
        staging = None if has_leak else again.staging()
        made_tracers = any(is_tracer(leaves[i].value) for i in picks)
        read = filter(None, (*self._arguments.symbols, *free_symbols(self._regions)))
        is_bound = made_tracers or any(symbol.id in self._graph.bound for symbol in read)
        if staging is None and picks and is_bound and not self._is_outermost:
            node.operands = self._recall(again)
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
            self._stager.saver.note_cached(staging.globals)
            if self.saving is not None and is_jitted(self._callee):
                self.saving.note_jitted(self._arguments.form, staging.dynamic)
        if self.site is not None and self.site.scope.kind in ("library", "layer"):
            _hide_the_librarys_part(node)
            # How a library compiles its own helpers is not the user's to mend.
            is_users = node.body or (self._watched and self._watched.is_announced)
            reason = reason if is_users else None
        if reason:
            node.note = Note(retrace=reason)
        node.form = plain_form(len(node.operands))
        node.picks, node.returned = tuple(range(len(picks))), len(picks)
        node.outputs = tuple(self._graph.symbol(MetaInfo.of(leaves[i].value)) for i in picks)
        if not picks:
            node.place = "nowhere"
        if self._is_outermost:
            self._stager.forget_recalls()
        self._graph.emit(node, made_tracers=made_tracers)
        return self._track([leaves[i] for i in picks], node.outputs)

    def _recall(self, again: Restaging) -> tuple[Any, ...]:
        """It cannot be staged alone, but may be within the transform around it."""
        arguments, positions = self._arguments, self._array_positions()
        self._guard_fixed(positions)
        recall = Recall(self._stager.stand_ins, self._regions, again.caller(positions))
        self._stager.recalls.append(recall)
        given = (arguments.symbols[i] or arguments.leaves[i] for i in positions)
        return (
            recall,
            *given,
            *(s for s in free_symbols(self._regions) if not self._is_its_own(s)),
        )

    def _describe(self, staging: Staging) -> None:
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
                self._graph.equal_to_operand[symbol.id] = None
                shadow = symbol
        return shadow

    def _guard_fixed(self, dynamic: Sequence[int]) -> None:
        free = set(dynamic)
        for position, symbol in enumerate(self._arguments.symbols):
            if symbol is not None and position not in free:
                self._graph.guard(symbol, self._arguments.leaves[position], self._span)

    def _array_positions(self) -> list[int]:
        return [i for i, leaf in enumerate(self._arguments.leaves) if is_array(leaf)]


def _is_special(site: Site) -> bool:
    """Such as `__hash__`, which JAX also calls when it finds a function in its cache."""
    return site.name.startswith("__") and site.name != "__call__"


def _is_empty(group: Node) -> bool:
    return all(node.operation.style == "group" for node in walk_nodes(group.body))


def _hide_the_librarys_part(node: Node) -> None:
    """A library's transform goes by the function or layer in it, and without one is a leaf."""
    groups = (inner for inner in walk_nodes(node.body) if inner.kind in ("call", "layer"))
    shown = next((group for group in groups if group.operation.name != WRAPPER), None)
    transform, is_applied, _ = node.operation.name.partition("(")
    if shown is None:
        inner = [n.operation for n in walk_nodes(node.body) if n.operation.style != "group"]
        if len(inner) == 1 and is_op_name(inner[0].name):
            node.operation = node.operation._replace(name=inner[0].name)
        node.kind, node.body = "api", []
    elif is_applied:
        node.operation = node.operation._replace(name=f"{transform}({shown.operation.name})")


def _label(callee: Any) -> str | None:
    """`jit(step)` for a jitted function, and `grad(loss)` for what `jax.grad(loss)` returned."""
    wrapped = trees.attributes(callee).get("__wrapped__")
    transform = wrapped is not None and transform_name(callee)
    if public_name(callee) or not transform:
        return public_name(callee)
    inner = _label(wrapped) or getattr(wrapped, "__name__", type(wrapped).__name__).strip("<>")
    return f"{transform}({inner})"
