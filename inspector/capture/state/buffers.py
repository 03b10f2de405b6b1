"""NumPy's memory made pure: each write gives a new symbol, and views are kept in step."""

from __future__ import annotations

import dataclasses
import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from inspector.capture.state.graph import Graph
from inspector.capture.state.identity import IdentityMap
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.sizes import Note
from inspector.ir.source import Span
from inspector.ir.tree import build, leaves_of, plain_form
from inspector.runtime.kept import checksum


@dataclasses.dataclass(eq=False, slots=True)
class Tracked:
    """The symbol that an object stands for just now."""

    symbol: Symbol
    origin: Symbol | None = None
    """The input that it was at first."""
    view: View | None = None
    version: int = 0
    """For a root, the number of writes to it; for a view, how many of those it has seen."""
    is_stale: bool = False
    """It changed where no hook could see."""
    array: Callable[[], Any] | None = None
    overlaps: list[Tracked] | None = None
    """Roots in the same allocation, which may overlap in ways that were not recorded."""
    watched: int | None = None
    """Its checksum, once a library may have kept a reference to it."""
    exposes: tuple[Tracked, ...] = ()
    """For a library's object, the arrays that went into it."""

    @property
    def root(self) -> Tracked:
        return self if self.view is None else self.view.root


@dataclasses.dataclass(eq=False, slots=True)
class View:
    """`node` made this view, as its output number `output`, from its operand at `position`."""

    parent: Tracked
    root: Tracked
    node: Node
    position: int
    output: int


class Buffers:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._allocations: IdentityMap[list[Tracked]] = IdentityMap()
        self.written_inputs: set[Symbol] = set()
        self.has_writes = False

    def join_allocation(self, tracked: Tracked, array: Any, known: IdentityMap[Tracked]) -> None:
        """Note an array that comes from outside, and so may share memory with others."""
        owner = array
        while isinstance(owner, np.ndarray) and owner.base is not None:
            owner = owner.base
        members = self._allocations.get(owner)
        if members is None:
            first = known.get(owner)
            members = self._allocations[owner] = (
                [first.root] if first and first is not tracked else []
            )
        tracked.array = weakref.ref(array)
        tracked.is_stale = any(other.version and _may_overlap(tracked, other) for other in members)
        members.append(tracked)
        for member in members[:1] + members[-1:]:
            member.overlaps = members

    def forget(self, tracked: Tracked, array: Any) -> None:
        tracked.array, tracked.root.is_stale = None, True
        self._allocations.pop(array)

    def watch(self, tracked: Tracked, array: Any) -> None:
        tracked.array, tracked.watched = weakref.ref(array), checksum(array)

    def current(self, tracked: Tracked, span: Span) -> Symbol:
        """The symbol for what the object holds now."""
        root = tracked.root
        for suspect in (tracked, root):
            array = suspect.array() if suspect.watched is not None and suspect.array else None
            if array is not None and (found := checksum(array)) != suspect.watched:
                suspect.watched, root.is_stale = found, True
        if root.is_stale:
            root.is_stale = False
            self._advance(root, self._changed_unseen(root.symbol, span))
        if tracked.version != root.version:
            self._derive_again(tracked, span)
        return tracked.symbol

    def _changed_unseen(self, symbol: Symbol, span: Span) -> Symbol:
        """Nothing ties the new symbol's sizes to the old one's."""
        self._graph.sizes.guard_shape(symbol, span)
        return self._graph.untraced(symbol.meta, span, symbol.name)

    def _derive_again(self, tracked: Tracked, span: Span) -> None:
        chain = [tracked]
        while chain[-1].view is not None and chain[-1].view.parent.version != tracked.root.version:
            chain.append(chain[-1].view.parent)
        for link in reversed(chain):
            view = link.view
            assert view is not None
            operands = list(view.node.operands)
            operands[view.position] = view.parent.symbol
            link.symbol = self._graph.symbol(link.symbol.meta, link.symbol.name)
            link.version = view.root.version
            again = view.node.like(tuple(operands), (link.symbol,))
            again.span, again.model, again.note = span, None, Note(view.node.note.formulas)
            again.picks, again.implicit = (view.node.picks[view.output],), True
            self._graph.emit(again)

    def write(self, tracked: Tracked, symbol: Symbol, span: Span) -> None:
        """Give the object a new value, and carry it up through the views to their root."""
        self.has_writes = True
        version = tracked.root.version + 1
        while True:
            array = tracked.array() if tracked.watched is not None and tracked.array else None
            tracked.watched = None if array is None else checksum(array)
            if tracked.view is None:
                break
            tracked.symbol, tracked.version = symbol, version
            symbol = self._write_back(tracked.view, symbol, span)
            tracked = tracked.view.parent
        self._advance(tracked, symbol)

    def _advance(self, root: Tracked, symbol: Symbol) -> None:
        root.symbol = symbol
        root.version += 1
        if root.origin is not None:
            self.written_inputs.add(root.origin)
        for other in root.overlaps or ():
            if other is not root and _may_overlap(root, other):
                other.is_stale = True

    def _write_back(self, view: View, value: Symbol, span: Span) -> Symbol:
        base, source = view.parent.symbol, view.node
        others = [
            symbol for symbol in source.symbols() if symbol is not source.operands[view.position]
        ]
        is_subscript = source.operation.name == "getitem"
        if (
            source.place != "device"
            or value.meta.dtype != base.meta.dtype
            or (others and not is_subscript)
        ):
            return self._changed_unseen(base, span)
        result = self._graph.symbol(base.meta, base.name)
        node = Node("method", _SETITEM, span, outputs=(result,), writes=(0,), implicit=True)
        if is_subscript:
            assert source.form is not None and source.form.children[0] is not None  # noqa: PT018
            args, kwargs = source.form.children[0], source.form.children[1]
            args = args._replace(keys=range(3), children=(*args.children, None))
            node.form = source.form._replace(children=(args, kwargs))
            node.operands, node.data = (base, *source.operands[1:], value), source.data
            node.note = Note(source.note.formulas)
        else:
            for _, formula in source.note.formulas:
                self._graph.sizes.guard(formula, source.span)
            node.operation = Operation(
                "write_back", "function", _write_through, "ndarray.write_back"
            )
            node.form, node.operands = plain_form(3), (base, value, _viewer(view))
        self._graph.emit(node)
        return result


def _may_overlap(a: Tracked, b: Tracked) -> bool:
    first, second = (tracked.array and tracked.array() for tracked in (a, b))
    return first is None or second is None or bool(np.shares_memory(first, second))


def _viewer(view: View) -> Callable[[Any], Any]:
    node = view.node
    others = tuple(None if type(o) is Symbol else o for o in node.operands)
    return functools.partial(
        _make_view,
        node.operation.function,
        node.form,
        others,
        view.position,
        node.picks[view.output],
    )


def _make_view(function: Any, form: Any, operands: Any, position: int, pick: int, base: Any) -> Any:
    args, kwargs = build(form, iter([*operands[:position], base, *operands[position + 1 :]]))
    return leaves_of(function(*args, **kwargs))[pick]


def _write_through(base: Any, value: Any, viewer: Callable[[Any], Any]) -> None:
    """By position, because for this copy of the base the view may be a copy."""
    positions = viewer(np.arange(base.size).reshape(base.shape))
    base.flat[positions] = value


_SETITEM = Operation("setitem", "operator", operator.setitem, "ndarray.setitem")
