"""Find where gradients can flow, and set `MetaInfo.stop_gradient` to match.

A symbol is *live* if a gradient could flow through it, to a floating input or to what a transform
differentiates by. The iterations of a folded body share one stored symbol, and so one answer.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

from inspector.ir.columns import FoldedIds
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.statement import TRANSPOSED
from inspector.ir.tree import build
from inspector.rules.staged import derivatives
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.derivatives import EVERY
from inspector.rules.staged.programs import Program, call_program

_DIFFERENTIATES = re.compile(
    r"(?:^|[.(])(?:filter_)?(?:grad|value_and_grad|jacfwd|jacrev|jacobian|hessian)\("
    r"|(?:^|\.)(?:filter_)?(?:jvp|vjp|linearize)(?:$|\()"
)
_LOOPS = re.compile(r"(?:scan|while_loop|fori_loop)(?:$|\()")

_Slot = tuple[Node, int]
"""An operand of a stored node, by its position."""


class _Link(NamedTuple):
    """Each of `outputs` is live if a source in its flow is. A source has several stored ids."""

    sources: Sequence[Iterable[int]]
    outputs: list[tuple[int, int]]


def mark(ir: StatementIR) -> None:
    """Set the flag of every symbol, in place, whatever it was."""
    given = (*ir.inputs, *ir.params)
    graph = _Graph(ir._nodes, {symbol.id for symbol in given if symbol.meta.is_floating})
    live = graph.spread()
    flipped: dict[int, tuple[MetaInfo, MetaInfo]] = {}
    graph.note([*given, *(s for result in ir._results.values() for s in result.symbols())])
    locate = graph.folded.stored_id
    for symbol in graph.symbols:
        meta, is_stopped = symbol.meta, locate(symbol.id) not in live
        if meta.stop_gradient != is_stopped:
            # By identity, which is quick and tells weak types apart.
            if id(meta) not in flipped:
                flipped[id(meta)] = meta, dataclasses.replace(meta, stop_gradient=is_stopped)
            symbol.meta = flipped[id(meta)][1]
    # They hold copies of symbols, or sets that compare their metas.
    ir._unfold.cache_clear()
    vars(ir).pop("_exports_by_group", None)


class _Graph:
    def __init__(self, nodes: list[Node], inputs: set[int]) -> None:
        self.symbols: list[Symbol] = []
        """Each symbol object, some of them repeatedly."""
        self.folded = FoldedIds(nodes)
        self._varying: dict[_Slot, set[int]] = {}
        self._programs: dict[Node, set[Program | Composite]] = {}
        """What a statement calls in the other iterations of its loops."""
        self._links: list[_Link] = []
        self._live = set(inputs)
        self._transposed: set[int] = set()
        self._sole_outputs: set[int] = set()
        self._visit(nodes, None)

    def note(self, operands: Iterable[Any]) -> set[int]:
        """Returns the stored ids of the symbols among them."""
        found = set()
        for operand in operands:
            if type(operand) is Symbol:
                found.add(self.folded.stored_id(operand.id))
                self.symbols.append(operand)
        return found

    def _note_bindings(self, loop: Node) -> None:
        for run in (run for run in loop.runs if run.varying):
            slots = _slots(run.body)
            for position, column in zip(run.varying, zip(*run.bindings, strict=True), strict=True):
                self._varying.setdefault(slots[position], set()).update(self.note(column))
                if isinstance(column[0], (Program, Composite)):
                    self._programs.setdefault(slots[position][0], set()).update(column)

    def _sources(self, node: Node) -> list[set[int]]:
        sources = [self.note((operand,)) for operand in node.operands]
        for position, source in enumerate(sources if self._varying else ()):
            source.update(self._varying.get((node, position), ()))
        return sources

    def _visit(self, nodes: Iterable[Node], transform: _Transform | None) -> None:
        for node in nodes:
            self.symbols += node.outputs
            if _passes_all(node) and not self._live.isdisjoint(self.note(node.operands)):
                # Most statements are settled here, without a link.
                self._live.add(node.outputs[0].id)
                continue
            self._note_bindings(node)
            sources = self._sources(node)
            if node.operation.style == "group":
                if transform is not None and node.outputs:
                    self._link_parameters(node, sources, transform)
                self._visit(node.children(), transform)
                continue
            if node.body:
                self._visit(node.body, _Transform(node, set().union(*sources)))
            if node.operation.rule == TRANSPOSED:
                self._transposed |= sources[-1]
            if len(node.outputs) == 1 and node.outputs[0].meta.is_floating:
                self._sole_outputs.add(node.outputs[0].id)
            if node.cause == "untraced" and transform is not None:
                self._live.update(s.id for s in node.outputs if s.meta.is_floating)
            elif any(symbol.meta.is_floating for symbol in node.outputs):
                self._link_outputs(node, sources)

    def _link(self, sources: Sequence[Iterable[int]], pairs: Iterable[tuple[Symbol, int]]) -> None:
        outputs = [(symbol.id, flow) for symbol, flow in pairs if flow and symbol.meta.is_floating]
        if outputs:
            self._links.append(_Link(sources, outputs))

    def _link_outputs(self, node: Node, sources: list[set[int]]) -> None:
        is_recovered = node.body and node.operation.function is None and node.cause is None
        if node.operands and isinstance(node.operands[0], (Program, Composite)):
            programs = self._programs.get(node) or node.operands[:1]
            flows = [derivatives.union(p.flows[pick] for p in programs) for pick in node.picks]
            self._link(sources[1:], zip(node.outputs, flows, strict=True))
        elif is_recovered and (ends := _ends(node)):
            flows = _by_shape(node.outputs, [s.meta.shape for s in ends])
            self._link([(s.id,) for s in ends], zip(node.outputs, flows, strict=True))
        else:
            self._link(sources, zip(node.outputs, _flows(node), strict=True))

    def _link_parameters(self, group: Node, sources: list[set[int]], transform: _Transform) -> None:
        node = transform.node
        if _differentiates(node):
            self._live.update(s.id for s in group.outputs if s.meta.is_floating)
            return
        is_loop, is_mapped = _LOOPS.search(node.operation.name), "vmap(" in node.operation.name
        for symbol, outer, source in zip(group.outputs, group.operands, sources, strict=False):
            is_whole = type(outer) is Symbol and len(outer.meta.shape) == len(symbol.meta.shape)
            # The outer symbol was matched by shape, which `vmap`'s unmapped arguments mislead.
            is_unsure = type(outer) is not Symbol or (
                is_mapped and is_whole and node.operation.function is not None
            )
            found = transform.operands if is_unsure else source
            if is_loop and (is_whole or is_unsure):
                # A carry also gets what the iteration before it returned.
                found = found | {s.id for s in node.outputs if s.meta.shape == symbol.meta.shape}
            self._link([found], [(symbol, EVERY)])

    def spread(self) -> set[int]:
        """The stored ids of all live symbols."""
        live = self._live | (self._transposed & self._sole_outputs)
        waiting, count = self._links, -1
        # Only a loop can lead backwards, and takes a further pass.
        while count != len(live):
            count, links, waiting = len(live), waiting, []
            for link in links:
                reached = 0
                for position, source in enumerate(link.sources):
                    if not live.isdisjoint(source):
                        reached |= 1 << position
                found = [stored for stored, flow in link.outputs if flow & reached]
                live.update(found)
                if len(found) < len(link.outputs):
                    waiting.append(link)
        return live


class _Transform(NamedTuple):
    node: Node
    operands: set[int]


def _slots(nodes: list[Node]) -> list[_Slot]:
    """The operand that each position of a `Run` feeds. Notes and nested bindings count too."""
    slots: list[_Slot] = []
    for node in nodes:
        slots += [(node, position) for position in range(len(node.operands) + 1)]
        slots += _slots(node.body)
        for run in node.runs:
            inner = _slots(run.body)
            slots += inner + [inner[position] for position in run.varying] * run.count
    return slots


def _differentiates(transform: Node) -> bool:
    has_backward_pass = not transform.backward and any(g.backward for g in transform.body)
    name = transform.operation.name
    return bool(_DIFFERENTIATES.search(name)) or (has_backward_pass and not name.startswith("jit("))


def _passes_all(node: Node) -> bool:
    """Whether it is a plain operation whose one result has a gradient to each operand."""
    return (
        len(node.outputs) == 1
        and node.kind in ("api", "method")
        and not (node.cause or node.writes or node.equations or node.backward or node.body)
        and node.operation.function is not call_program
        and node.outputs[0].meta.is_floating
        and derivatives.reaches_all(node.operation.name)
    )


def _flows(node: Node) -> Sequence[int]:
    count = len(node.outputs)
    if node.backward or node.kind == "transform" or node.cause == "unstaged":
        return [EVERY] * count
    if node.cause is not None and not (node.cause == "sized" and node.settings.jax):
        return [0] * count
    arrays = [i for i, o in enumerate(node.operands) if type(o) is Symbol and o.meta.is_array]
    flows = derivatives.of_operation(node.operation, arrays, count)
    if node.equations:
        return [a & b for a, b in zip(flows, _equation_flows(node), strict=True)]
    if _overwrites(node):
        unwritten = ~derivatives.union(1 << position for position in node.writes)
        return [flow & unwritten for flow in flows]
    return flows


def _overwrites(node: Node) -> bool:
    """Whether nothing is left of what the written array held, as with `out=` and `a[:] = 0`."""
    rule = node.operation.rule
    if rule == "ndarray.setitem" and len(node.outputs) == 1:
        args, _ = build(node.form, iter(node.operands))
        parts = args[1] if type(args[1]) is tuple else (args[1],)
        return all(p is Ellipsis or (type(p) is slice and p == slice(None)) for p in parts)
    is_ufunc = type(node.operation.function) is np.ufunc
    if is_ufunc and node.writes and "where" in build(node.form, iter(node.operands))[1]:
        return False
    return bool(node.writes) and (is_ufunc or rule in ("ndarray.fill", "numpy.copyto"))


def _equation_flows(node: Node) -> list[int]:
    """A recovered statement's symbols are tied to its equations' variables only by shape."""
    made = [v for equation in node.equations for v in equation.outvars]
    read = {v for e in node.equations for v in e.invars if type(v) is not core.Literal}
    operands = [(i, o.meta) for i, o in enumerate(node.operands) if type(o) is Symbol]
    flows = {}
    for variable in filter(derivatives.has_gradient, read.difference(made)):
        alike = (1 << i for i, m in operands if m.is_floating and m.shape == variable.aval.shape)
        # `vmap` adds axes that the statement does not show.
        flows[variable] = derivatives.union(alike) or EVERY
    if len({len(variable.aval.shape) for variable in flows}) > 1 and _is_mapped(node):
        flows = dict.fromkeys(flows, EVERY)
    derivatives.JaxprFlows().follow(node.equations, flows)
    made = list(filter(derivatives.has_gradient, made))
    ends = [variable for variable in made if variable not in read]
    ends = ends if len(ends) >= len(list(_floating(node.outputs))) else made
    picked = _by_shape(node.outputs, [variable.aval.shape for variable in ends], in_order=True)
    return [derivatives.compose(pick, [flows.get(v, 0) for v in ends]) for pick in picked]


def _is_mapped(node: Node) -> bool:
    """Whether its equations have more axes than it shows."""
    shapes = {getattr(v.aval, "shape", ()) for e in node.equations for v in e.outvars}
    return any(symbol.meta.shape not in shapes for symbol in node.outputs)


def _floating(symbols: Iterable[Symbol]) -> Iterator[Symbol]:
    return (symbol for symbol in symbols if symbol.meta.is_floating)


def _by_shape(outputs: Sequence[Symbol], shapes: list[Any], *, in_order: bool = False) -> list[int]:
    """For each output, the flow to those of `shapes` that it may be."""
    floating = list(_floating(outputs))
    if in_order and [symbol.meta.shape for symbol in floating] == shapes:
        bits = {symbol.id: 1 << position for position, symbol in enumerate(floating)}
        return [bits.get(symbol.id, 0) for symbol in outputs]
    by_shape: dict[Any, int] = {}
    for position, shape in enumerate(shapes):
        by_shape[shape] = by_shape.get(shape, 0) | 1 << position
    is_whole = all(symbol.meta.shape in by_shape for symbol in floating)
    return [by_shape.get(symbol.meta.shape, 0) if is_whole else EVERY for symbol in outputs]


def _ends(transform: Node) -> list[Symbol]:
    """What a recovered transform's functions returned, if that is just what nothing there reads."""
    has_rule = _differentiates(transform) or "custom_" in transform.operation.name
    if has_rule or any(node.runs for node in walk_nodes(transform.body)):
        return []
    found, count = [], len(list(_floating(transform.outputs)))
    for group in transform.body:
        nodes = list(walk_nodes(group.body))
        read = {symbol.id for node in nodes for symbol in node.symbols()}
        made = (s for n in nodes if n.operation.style != "group" for s in _floating(n.outputs))
        ends = [symbol for symbol in made if symbol.id not in read]
        if len(ends) != count or any(node.kind == "transform" for node in nodes):
            return []
        found += ends
    return found
