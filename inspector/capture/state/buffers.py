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
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.sizes import Note
from inspector.ir.source import Span
from inspector.ir.tree import build, leaves_of, plain_form
from inspector.rules.arrays import memory
from inspector.rules.arrays.memory import Extent, Overlap
from inspector.rules.arrays.numpy_values import is_supported
from inspector.runtime.binding.kept import checksum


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
    extent: Extent | None = None
    """For an input, where it lies in that allocation."""
    behind: tuple[Tracked, ...] = ()
    """Inputs that it overlaps and whose writes it has yet to take in, the latest last."""
    by_layout: bool = False
    """Whether it shares memory with another array depends on their memory order."""
    watched: int | None = None
    """Its checksum, once a library may have kept a reference to it."""
    state: Any = None
    """For a generator, the state that the recorded statements left it in."""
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
        self.layout_matters = False
        self.overlaps: dict[tuple[Tracked, Tracked], Overlap] = {}
        self._written: dict[Tracked, None] = {}
        """Roots that came from outside, in the order of their last writes."""

    def join_allocation(self, tracked: Tracked, array: Any, known: IdentityMap[Tracked]) -> None:
        """Note an array that comes from outside, and so may share memory with others."""
        owner = _owner(array)
        members = self._allocations.get(owner)
        if members is None:
            first = known.get(owner)
            members = self._allocations[owner] = (
                [first.root] if first and first is not tracked else []
            )
        tracked.array = weakref.ref(array)
        if tracked.symbol.id < 0 and type(array) is np.ndarray and not array.dtype.hasobject:
            tracked.extent = Extent.of(array)
        others = [other for other in members if other.version and other.origin is None]
        tracked.is_stale = any(_may_overlap(tracked, other) for other in others)
        for other in self._written:
            if other.overlaps is members:
                self._fall_behind(tracked, other)
        members.append(tracked)
        for member in members[:1] + members[-1:]:
            member.overlaps = members

    def has_changed(self, array: Any) -> bool:
        """Whether writes to inputs reached this untracked array, in a way that can be replayed."""
        members = self._allocations.get(_owner(array)) or ()
        if type(array) is not np.ndarray or not any(m in self._written for m in members):
            return False
        unread = Symbol(0, "", MetaInfo.of(array))
        stand_in = Tracked(unread, array=weakref.ref(array), extent=Extent.of(array))
        writers = [m for m in members if m in self._written or (m.version and m.origin is None)]
        found = [_extents(m, stand_in) for m in writers if _may_overlap(m, stand_in)]
        return bool(found) and all(found)

    def mark_bystander(self, tracked: Tracked) -> None:
        for writer in tracked.behind:
            self.overlaps[writer, tracked].is_bystander = True

    def forget(self, tracked: Tracked, array: Any) -> None:
        tracked.array, tracked.extent, tracked.root.is_stale = None, None, True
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
        if root.is_stale or (root.behind and any(writer.is_stale for writer in root.behind)):
            root.is_stale, root.behind = False, ()
            self._advance(root, self._changed_unseen(root.symbol, span))
        if root.behind:
            self._catch_up(root, span)
        if tracked.version != root.version:
            self._derive_again(tracked, span)
        return tracked.symbol

    def _catch_up(self, root: Tracked, span: Span) -> None:
        for writer in root.behind:
            operands = root.symbol, writer.symbol, self.overlaps[writer, root]
            root.symbol = self._emit_write(memory.OVERLAY, operands, span).outputs[0]
        root.behind = ()
        root.version += 1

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
        tracked.is_stale |= tracked.extent is not None and tracked.extent.overlaps_itself()

    def _advance(self, root: Tracked, symbol: Symbol) -> None:
        root.symbol = symbol
        root.version += 1
        self.layout_matters |= root.by_layout
        if root.origin is not None:
            self.written_inputs.add(root.origin)
            self._written.pop(root, None)
            self._written[root] = None
        for other in root.overlaps or ():
            if other is not root:
                self._fall_behind(other, root)

    def _fall_behind(self, root: Tracked, writer: Tracked) -> None:
        if (writer, root) not in self.overlaps and not _may_overlap(root, writer):
            return
        self.layout_matters |= root.by_layout
        if (extents := _extents(writer, root)) is None:
            root.is_stale = True
        else:
            # An input that is just joining has no origin yet.
            overlap = Overlap(writer.origin or writer.symbol, root.origin or root.symbol, extents)
            self.overlaps.setdefault((writer, root), overlap)
            root.behind = (*(other for other in root.behind if other is not writer), writer)

    def _write_back(self, view: View, value: Symbol, span: Span) -> Symbol:
        base, source = view.parent.symbol, view.node
        name = source.operation.last_name
        if name in memory.SET_PART:
            return self._emit_write(memory.SET_PART[name], (base, value), span).outputs[0]
        if name == "getitem" and value.meta.dtype == base.meta.dtype:
            return self._write_subscript(source, base, value, span)
        has_others = any(s is not source.operands[view.position] for s in source.symbols())
        # Positions are integers, so they cannot go through what names a dtype.
        names_a_dtype = name in ("view", "getfield") and len(source.operands) > 1
        if has_others or names_a_dtype or value.meta.dtype != base.meta.dtype:
            return self._changed_unseen(base, span)
        for _, formula in source.note.formulas:
            self._graph.sizes.guard(formula, source.span)
        return self._emit_write(memory.WRITE_BACK, (base, value, _viewer(view)), span).outputs[0]

    def _write_subscript(self, source: Node, base: Symbol, value: Symbol, span: Span) -> Symbol:
        assert source.form is not None and source.form.children[0] is not None  # noqa: PT018
        args, kwargs = source.form.children[0], source.form.children[1]
        args = args._replace(keys=range(3), children=(*args.children, None))
        node = self._emit_write(_SETITEM, (base, *source.operands[1:], value), span)
        node.form, node.data = source.form._replace(children=(args, kwargs)), source.data
        node.note = Note(source.note.formulas)
        if not source.operation.rule:
            node.place = "host"
        return node.outputs[0]

    def _emit_write(self, operation: Operation, operands: tuple[Any, ...], span: Span) -> Node:
        result = self._graph.symbol(operands[0].meta, operands[0].name)
        form = plain_form(len(operands))
        node = Node(
            "method", operation, span, form, operands, (result,), writes=(0,), implicit=True
        )
        metas = [symbol.meta for symbol in node.symbols() if symbol.meta.is_array]
        if any(meta.is_sized_by_data or not is_supported(meta.dtype) for meta in metas):
            node.place = "host"
        return self._graph.emit(node)


def _owner(array: Any) -> Any:
    """`as_strided` and its like put an object of their own between a view and its base."""
    while isinstance(array, np.ndarray) or type(array).__module__.startswith("numpy."):
        if getattr(array, "base", None) is None:
            break
        array = array.base
    return array


def _extents(writer: Tracked, root: Tracked) -> tuple[Extent, Extent] | None:
    return writer.extent and root.extent and writer.extent.beside(root.extent)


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


_SETITEM = Operation("setitem", "operator", operator.setitem, "ndarray.setitem")
