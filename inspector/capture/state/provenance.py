"""Which symbol a running value stands for.

Arrays and other fresh objects are known by identity. Numbers that Python shares, such as small
integers and `np.True_`, travel with a *shadow*: their symbol, kept beside them in variables and
containers. Wherever a shadow cannot follow, its value is guarded.
"""

from __future__ import annotations

import dataclasses
import gc
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.capture.state.buffers import Buffers, Tracked
from inspector.capture.state.graph import Graph
from inspector.capture.state.identity import IdentityMap
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Symbol
from inspector.ir.sizes import Formula
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.runtime.binding.equality import generator_state
from inspector.runtime.binding.inputs import is_long_sequence


class Operand(NamedTuple):
    value: Any
    shadow: Symbol | None = None


@dataclasses.dataclass(slots=True, eq=False)
class Picked(Symbol):
    """The shadow of a result of `min` or `max`, whose type may be another at replay."""

    number: Any
    """A tracked NumPy scalar of the same value."""
    kind: Any
    """Another, which tells the type."""
    typed: Callable[[Span], Symbol | None]
    """Records the value in its recorded type."""


def shadow_for(known: Operand | None, value: Any) -> Symbol | None:
    """A remembered shadow holds only for the very object that it was remembered with."""
    return known.shadow if known is not None and known.value is value else None


def has_identity(value: Any) -> bool:
    """False for the objects that Python or NumPy hand out more than once."""
    kind = type(value)
    if kind is int:
        return not -5 <= value <= 1024
    if kind in (str, bytes, tuple):
        return len(value) > 1
    return kind not in (bool, np.bool_)


class Provenance:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.buffers = Buffers(graph)
        self.tracked: IdentityMap[Tracked] = IdentityMap()
        self.ignored: IdentityMap[bool] = IdentityMap()
        """Arrays of a library's objects, such as Matplotlib's axes: no data of the program's."""
        self.is_in_library = False
        """There, a NumPy array that no statement made comes from shapes and settings."""
        self.has_picked = False
        self.iterated_keys: set[tuple[Any, ...]] = set()
        """The keys of each dict whose order Python saw."""
        self.streams: dict[Any, Tracked] = {}
        """The generators among the inputs, by their bit generators."""
        self._shadows: IdentityMap[dict[Any, Operand]] = IdentityMap()

    def is_array(self, value: Any) -> bool:
        return is_array(value) and value not in self.ignored

    def peek(self, operand: Operand) -> Symbol | None:
        """The symbol that it had last. Unlike `symbol`, this records nothing."""
        tracked = self.tracked.get(operand.value)
        return operand.shadow or (tracked.symbol if tracked else None)

    def measure(self, operand: Operand, span: Span) -> bool:
        """Python reads its size. True if that may differ at replay, and so must be recorded."""
        tracked = self.tracked.get(operand.value)
        if tracked is None and self.is_array(operand.value):
            return has_identity(operand.value)
        symbol = self.peek(operand)
        if symbol is None:
            return False
        if symbol.id in self.graph.unverified or not symbol.meta.is_array:
            return True
        if tracked is not None and tracked.origin is not None:
            self.graph.measured.setdefault(tracked.origin.id, (tracked.origin, span))
        return symbol.meta.is_sized_by_data

    def formula(self, operand: Operand) -> Formula | None:
        """How it follows from sizes, if it does."""
        sizes = self.graph.sizes
        return sizes.formula(self.peek(operand) if sizes.formulas else operand.shadow)

    def symbol(self, operand: Operand, span: Span) -> Symbol | None:
        """None for a constant. An array is never one, unless it is a guarded `np.bool_`."""
        symbol = self.symbol_unless_size(operand, span)
        if symbol is None and (formula := self.formula(operand)) is not None:
            self.graph.sizes.guard(formula, span)
        return symbol

    def symbol_unless_size(self, operand: Operand, span: Span) -> Symbol | None:
        """Like `symbol`, for a caller that follows the `formula` of a constant."""
        value, shadow = operand
        if type(shadow) is Picked:
            return shadow.typed(span)
        if shadow is not None:
            return None if shadow.id in self.graph.settled else shadow
        tracked = self.tracked.get(value)
        if tracked is None:
            if self.is_in_library and issubclass(type(value), (np.ndarray, np.generic)):
                return None
            if not (is_generator(value) or (self.is_array(value) and has_identity(value))):
                return None
            tracked = self.adopt(value, self.graph.untraced(MetaInfo.of(value), span))
            tracked.is_stale = False
        if is_generator(value) and tracked.state != (state := generator_state(value)):
            # A library drew from it, or another generator on the same bits did.
            tracked.state, tracked.is_stale = state, True
        symbol = self.buffers.current(tracked, span)
        return None if symbol.id in self.graph.settled else symbol

    def adopt(self, value: Any, symbol: Symbol) -> Tracked:
        """Track an object that the recorded statements did not make."""
        tracked = self.tracked[value] = Tracked(symbol)
        if is_generator(value):
            tracked.state = generator_state(value)
        if is_ndarray(value):
            self.buffers.join_allocation(tracked, value, self.tracked)
        return tracked

    def note_layout(self, values: Sequence[Any]) -> None:
        """Which of these arrays share memory depends on their memory order."""
        for tracked in filter(None, map(self.tracked.get, values)):
            tracked.root.by_layout = True

    def forget(self, value: Any, span: Span) -> None:
        tracked = self.tracked.pop(value)
        if tracked is not None and is_ndarray(value):
            self.graph.sizes.guard_shape(tracked.symbol, span)
            self.buffers.forget(tracked, value)

    def remember(self, container: Any, key: Any, operand: Operand) -> None:
        """Note what was stored in a container, an object or a closure's cell."""
        shadows = self._shadows.get(container)
        if operand.shadow is not None:
            if shadows is None:
                shadows = self._shadows[container] = {}
            shadows[key] = operand
        elif shadows:
            shadows.pop(key, None)

    def recall(self, container: Any, key: Any, value: Any) -> Symbol | None:
        shadows = self._shadows.get(container)
        return shadow_for(shadows.get(key), value) if shadows else None

    def items(self, operand: Operand) -> list[Operand] | None:
        """Those of a list or a tuple, unless it is tracked as a whole."""
        value = operand.value
        if type(value) not in (list, tuple) or operand.shadow or value in self.tracked:
            return None
        return [Operand(item, self.recall(value, key, item)) for key, item in enumerate(value)]

    def remember_items(self, sequence: Any, items: Sequence[Operand]) -> None:
        self._shadows.pop(sequence)
        for key, item in enumerate(items):
            self.remember(sequence, key, item)

    def holds_shadows(self, container: Any) -> bool:
        return container in self._shadows

    def operand(self, leaf: Leaf) -> Operand:
        return Operand(leaf.value, self.recall(leaf.container, leaf.key, leaf.value))

    def open_argument(self, value: Any) -> trees.Level | None:
        """Leave whole what is tracked as one object, and long lists of constants."""
        if type(value) in PLAIN_TYPES or value in self.tracked:
            return None
        is_long = is_long_sequence(value) and value not in self._shadows
        if is_long and self.tracked.ids().isdisjoint(map(id, value)):
            return None
        return trees.open_level(value)

    def leaves(self, operand: Operand) -> list[Operand]:
        if operand.shadow is not None or type(operand.value) in PLAIN_TYPES:
            return [operand]
        leaves: list[Leaf] = []
        trees.flatten(operand.value, leaves, self.open_argument)
        return [self.operand(leaf) for leaf in leaves]

    def drop_shadow(self, operand: Operand, span: Span) -> None:
        shadow = operand.shadow.typed(span) if type(operand.shadow) is Picked else operand.shadow
        if shadow is not None:
            self.graph.guard(shadow, operand.value, span)

    def note_order(self, value: Any) -> None:
        if issubclass(type(value), dict) and PLAIN_TYPES.issuperset(map(type, dict.keys(value))):
            self.iterated_keys.add(tuple(dict.keys(value)))

    def open_up(self, container: Any, span: Span) -> None:
        """Python is about to take items out of this container, unseen."""
        for operand in (self._shadows.pop(container) or {}).values():
            self.drop_shadow(operand, span)
        if type(container) in (list, tuple, dict, str, bytes) and container in self.tracked:
            self.steer(Operand(container), span)
            self.tracked.pop(container)

    def escape(self, operand: Operand, span: Span) -> None:
        """The value, and all that it holds, goes where only identity can follow."""
        self.drop_shadow(operand, span)
        if self._shadows and type(operand.value) not in PLAIN_TYPES:
            for leaf in self.leaves(Operand(operand.value)):
                self.drop_shadow(leaf, span)

    def steer(self, operand: Operand, span: Span) -> None:
        """Python reads the value, and all that it holds."""
        for leaf in self.leaves(operand):
            if (symbol := self.symbol(leaf, span)) is not None:
                self.graph.guard(symbol, leaf.value, span)
            else:
                self.steer_hidden(leaf.value, span)

    def steer_hidden(self, value: Any, span: Span) -> None:
        """Steer by what a dict's view or one of Python's own iterators holds."""
        for part in hidden_parts(value):
            self.steer(Operand(part), span)

    def sweep(self) -> None:
        self._shadows.sweep()

    def clear(self) -> None:
        for table in (self.tracked, self.ignored, self.streams, self._shadows):
            table.clear()


def hidden_parts(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind in PLAIN_TYPES or kind.__module__ not in ("builtins", "itertools"):
        return
    # A hooked generator reports each value as it yields it.
    is_view = kind.__name__ in ("dict_values", "dict_items", "set", "frozenset")
    if is_view or (hasattr(kind, "__next__") and kind is not types.GeneratorType):
        yield from (part for part in gc.get_referents(value) if part is not kind)
