"""Save each outermost call of a transform or a library, so that it can be traced at other sizes.

Its statements hold jaxprs and constants for the recorded sizes, and only its Python knows others.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Pending
from inspector.capture.state import snapshot
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.sizes import size_shadow
from inspector.capture.state.snapshot import Slot, Snapshots
from inspector.capture.state.variables import Namespace, Variables
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, is_array
from inspector.ir.nodes import Context, Settings, Symbol
from inspector.ir.sizes import Formula, Note, Returned
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.rules import contexts

Path: TypeAlias = tuple[Any, ...]


class Global(NamedTuple):
    """A variable of a module, or an attribute of a class."""

    owner: Any
    name: str
    part: Any
    slots: Sequence[Slot]


Globals: TypeAlias = dict[tuple[int, str], Global]


@dataclasses.dataclass(eq=False, slots=True)
class SavedCall:
    """A slot's source is a symbol or a formula. Paths start at a result or an operand."""

    span: Span
    text: str
    contexts: tuple[Context, ...]
    settings: Settings
    callee: Any = None
    arguments: dict[int | str, Any] = dataclasses.field(default_factory=dict)
    globals: Globals = dataclasses.field(default_factory=dict)
    slots: list[Slot] = dataclasses.field(default_factory=list)
    traced_numbers: list[Slot] = dataclasses.field(default_factory=list)
    """Arguments that `jit` took as data. The source of a constant one is None."""
    exports: dict[Path, Symbol] = dataclasses.field(default_factory=dict)
    statics: dict[Path, Any] = dataclasses.field(default_factory=dict)
    """What it returned beside arrays and numbers, which has to be the same at any size."""

    def arrays(self) -> list[Symbol]:
        sources = (slot.source for slot in self.slots)
        return [source for source in sources if type(source) is Symbol and source.meta.is_array]


class Saver:
    def __init__(self, provenance: Provenance, variables: Variables) -> None:
        self.provenance, self.variables = provenance, variables
        self.symbols: list[Symbol] = []
        """All that saved calls refer to."""
        self.given: list[Symbol] = []
        """The arrays among their operands, whose shapes they may read."""
        self.current: Saving | None = None

    def around(self, call: Call, begin: Callable[[], Pending]) -> Pending:
        if not self.provenance.graph.sizes.are_followed:
            return begin()
        saving = self.current = Saving(self, call)
        pending = begin()
        pending.saving = saving
        return pending

    def globals(self) -> Globals:
        return dict(self.current.saved.globals) if self.current else {}

    def note_cached(self, read_before: Globals) -> None:
        """JAX ran no Python, and computed with what that had read before."""
        for key, variable in read_before.items() if self.current else ():
            assert self.current is not None
            if self.current.saved.globals.setdefault(key, variable) is variable:
                self.current.saved.slots += variable.slots


class Saving:
    """A call that is running."""

    def __init__(self, saver: Saver, call: Call) -> None:
        self._saver, self._call = saver, call
        self._provenance, self._graph = saver.provenance, saver.provenance.graph
        graph = self._graph
        self.saved = saved = SavedCall(
            call.span, call.text, graph.contexts, contexts.jax_settings()
        )
        self._snapshots = Snapshots(self._slot)
        self._others: dict[tuple[int, Any], Any] = {}
        """The leaves that are no arrays, by their container and key."""
        self._live: dict[Any, Any] = {"callee": call.callee.value}
        self._bound: set[tuple[int, str]] = set()
        self._classes_noted = 0
        self._is_jitted = self._binds_a_number = False
        self._operands: dict[int | str, Operand] = dict(enumerate(call.args))
        self._operands.update(call.kwargs.items())
        saved.callee = self._take(call.callee)
        saved.arguments = {key: self._take(operand) for key, operand in self._operands.items()}
        self._live.update((("argument", key), o.value) for key, o in self._operands.items())
        self._note_classes()
        self._nodes, self._first_node = graph.current, len(graph.current)
        self._older_symbols = graph.newest
        graph.sizes.are_followed = graph.sizes.read_unfollowed = False
        saver.variables.on_read, saver.variables.on_bind = self._note_read, self._note_binding

    def _take(self, operand: Operand) -> Any:
        return (operand.shadow and self._slot_for(operand)) or self._snapshots.take(operand.value)

    def _slot(self, leaf: Leaf) -> Slot | None:
        value, provenance = leaf.value, self._provenance
        if not is_array(value):
            self._others[id(leaf.container), _plain(leaf.key)] = value
        operand = provenance.operand(leaf)
        return self._slot_for(operand) if operand.shadow or value in provenance.tracked else None

    def _slot_for(self, operand: Operand) -> Slot | None:
        provenance, value = self._provenance, operand.value
        is_shared = not is_array(value) and type(value) not in PLAIN_TYPES
        source: Symbol | Formula | None = provenance.formula(operand)
        if source is None or is_array(value):
            source = provenance.symbol_unless_size(operand, self.saved.span)
        elif (symbol := provenance.symbol_unless_size(operand, self.saved.span)) is not None:
            self._graph.fix(symbol, value, self.saved.span)
        if source is None:
            return None
        slot = Slot(source, None if is_shared or is_array(value) else value)
        self.saved.slots.append(slot)
        return slot

    def _note_read(self, owner: Any, name: str, operand: Operand) -> None:
        key, saved = (id(owner), name), self.saved
        if key not in saved.globals and key not in self._bound:
            first = len(saved.slots)
            saved.globals[key] = Global(owner, name, self._take(operand), saved.slots[first:])
            self._live[key] = operand.value
            self._note_classes()

    def _note_classes(self) -> None:
        while self._classes_noted < len(self._snapshots.classes):
            kind = list(self._snapshots.classes)[self._classes_noted]
            self._classes_noted += 1
            for owner, name, value in snapshot.class_data(kind):
                self._note_read(owner, name, Operand(value))

    def _note_binding(self, namespace: Namespace, name: str, operand: Operand) -> None:
        self._bound.add((id(namespace), name))
        self._binds_a_number |= not is_array(operand.value) and self._graph.sizes.read_unfollowed

    def note_jitted(self, form: trees.Tree, dynamic: Sequence[int]) -> None:
        """The call is of a jitted function, which took these of its leaves as data."""
        assert form is not None
        self._is_jitted, position, saved = True, 0, self.saved
        given = [tree for group in form.children if group for tree in group.children]
        for (key, operand), tree in zip(self._operands.items(), given, strict=True):
            if tree is None and type(operand.value) in NUMBER_TYPES and position in dynamic:
                slot = saved.arguments[key]
                saved.arguments[key] = slot if type(slot) is Slot else Slot(None, operand.value)
                saved.traced_numbers.append(saved.arguments[key])
            position += trees.count_leaves(tree)

    def _close(self) -> None:
        saver = self._saver
        saver.current = saver.variables.on_read = saver.variables.on_bind = None
        self._graph.sizes.are_followed = True
        # The operands must not outlive the call.
        self._operands, self._snapshots = {}, Snapshots(lambda _: None)

    def abandon(self) -> None:
        """It raised, so its statements are all that is known of it."""
        self._close()
        self._guard(self.saved.slots)

    def _guard(self, slots: Sequence[Slot]) -> None:
        sizes, span = self._graph.sizes, self.saved.span
        for slot in slots:
            if isinstance(slot.source, Formula):
                sizes.guard(slot.source, span)
            elif slot.source is not None and slot.source.id <= self._older_symbols:
                sizes.guard_shape(slot.source, span)

    def finish(self, result: Any, shadow: Symbol | None) -> Symbol | None:
        given = list(self._operands.values())
        self._close()
        saved, nodes = self.saved, self._nodes[self._first_node :]
        if not saved.slots:
            return shadow
        if self._binds_a_number:
            self._guard(saved.slots)
        if not nodes:
            self._finish_without_statements(result, given)
            return shadow
        shadow = self._export(result, shadow)
        note = Note(call=saved)
        for node in nodes:
            node.note = Note((), saved, node.note.retrace) if node.note.retrace else note
        sources = (slot.source for slot in saved.slots)
        self._saver.symbols += (source for source in sources if type(source) is Symbol)
        self._saver.symbols += saved.exports.values()
        self._saver.given += saved.arrays()
        return shadow

    def _finish_without_statements(self, result: Any, given: list[Operand]) -> None:
        """Such as `jax.vmap(f)` or `jax.eval_shape(f, x)`. What it may have kept is guarded."""
        provenance, span, sizes = self._provenance, self.saved.span, self._graph.sizes
        direct = [item for operand in given for item in provenance.items(operand) or [operand]]
        for formula in filter(None, map(provenance.formula, direct)):
            sizes.guard(formula, span)
        if callable(result) and not sizes.read_unfollowed:
            arrays = (provenance.peek(operand) for operand in direct if is_array(operand.value))
            self._guard([Slot(symbol) for symbol in arrays])
            return
        known = {id(value) for value in self._others.values()}
        leaves = (leaf.value for _, leaf in snapshot.walk(result, (), {}))
        if sizes.read_unfollowed or any(id(v) not in known and _may_hold_sizes(v) for v in leaves):
            self._guard(self.saved.slots)

    def _export(self, result: Any, shadow: Symbol | None) -> Symbol | None:
        provenance, saved = self._provenance, self.saved
        live = {} if self._is_jitted else self._live
        for path, leaf in leaves_after(result, live):
            value, is_whole = leaf.value, path == ("result",)
            operand = Operand(value, shadow) if is_whole else provenance.operand(leaf)
            if (symbol := provenance.peek(operand)) is not None:
                if symbol.id > self._older_symbols:
                    saved.exports[path] = symbol
            elif is_whole and type(value) in NUMBER_TYPES:
                shadow = size_shadow(Returned(value, saved, path))
            elif self._others.get((id(leaf.container), _plain(leaf.key)), ...) is value:
                continue
            elif type(value) in NUMBER_TYPES:
                returned = Operand(value, size_shadow(Returned(value, saved, path)))
                provenance.remember(leaf.container, leaf.key, returned)
            elif path[0] == "result" and (path[-1] is ... or _may_hold_sizes(value)):
                saved.statics[path] = value
        return shadow


def leaves_after(result: Any, live: dict[Any, Any]) -> Iterator[tuple[Path, Leaf]]:
    """What a call returned, and what it may have changed."""
    seen: dict[int, Any] = {}
    for root, value in {"result": result, **live}.items():
        yield from snapshot.walk(value, (root,), seen)


def _plain(key: Any) -> Any:
    return key if type(key) in PLAIN_TYPES else id(key)


def _may_hold_sizes(value: Any) -> bool:
    if type(value) is snapshot.Static:
        return False
    return not (value is None or is_array(value) or callable(value) or type(value) in (str, bool))
