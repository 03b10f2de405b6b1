"""A program as a tree of all its executions, each with the traits that it is recognised by."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from inspector.analysis.diff.sequences import Keys
from inspector.analysis.subject import Subject
from inspector.errors import InputError
from inspector.ir.meta import is_array
from inspector.ir.nodes import Node, Symbol
from inspector.ir.saved import SavedObject, checksum
from inspector.ir.statement import Statement, data_symbols, passed_in, visible
from inspector.ir.text import is_spelled_whole
from inspector.ir.tree import PLAIN_TYPES
from inspector.runtime.binding.equality import checksum_of
from inspector.runtime.progress import Work

GATES = 3
WEIGHTS = (6, 6, 3, 2, 2, 3, 1)
"""Of an item's keys: its operation, its source text, what it reads or holds, its constants, its
types, the values of its inputs, and its numbered name."""

_SAMPLE = 16


@dataclasses.dataclass(eq=False, slots=True)
class Item:
    """A statement in one iteration, or one iteration of the loop that is its `statement`."""

    statement: Statement
    role: str
    """A group's kind, `iteration` or `leaf`."""
    parent: Item | None
    children: list[Item] = dataclasses.field(default_factory=list)
    reads: tuple[Symbol, ...] = ()
    """A parameter of a transform's function is replaced by what was passed for it."""
    keys: Keys = ()
    weights: int = 0
    """A hash of the values of the parameters that it reads."""
    partner: Item | None = None

    @property
    def node(self) -> Node:
        return self.statement._node

    @property
    def computes(self) -> bool:
        return self.role in ("leaf", "transform")


def descend(items: Iterable[Item]) -> Iterator[Item]:
    """Depth first. A transform comes before its contents."""
    pending = [iter(items)]
    while pending:
        for item in pending[-1]:
            yield item
            if item.children:
                pending.append(iter(item.children))
                break
        else:
            pending.pop()


@functools.lru_cache(maxsize=1 << 14)
def unnumbered(name: str) -> str:
    """The same for `Dense_1` and `Dense_2`, and for all temporaries."""
    return "%" if name.startswith("%") else re.sub(r"\d+", "#", name)


def operation_of(node: Node) -> str:
    """Without the name of a transform's function, which may change freely."""
    name = node.operation.name
    return re.sub(r"\([^()]*\)", "", name) if node.kind == "transform" else name


class Outline:
    def __init__(self, subject: Subject, work: Work) -> None:
        ir = self.ir = subject.ir
        self.inputs = {symbol.name: symbol for symbol in (*ir.inputs, *ir.params)}
        self.makers: dict[int, Item] = {}
        self.samples = samples_of(subject)
        self._parameters = {symbol.id for symbol in ir.params}
        self._outer: dict[int, Symbol] = {}
        self._traits: dict[int, tuple[int, int, int]] = {}
        self._work = work
        self.items = self._items(ir._top(), None)

    def origin(self, symbol: Symbol) -> Symbol:
        return self._outer.get(symbol.id, symbol)

    def _items(self, statements: Iterable[Statement], parent: Item | None) -> list[Item]:
        items = (self._item(statement, parent) for statement in visible(statements))
        return [item for item in items if item.children or item.computes]

    def _item(self, statement: Statement, parent: Item | None) -> Item:
        node = statement._node
        is_group = node.operation.style == "group"
        role = node.kind if node.kind == "transform" or node.runs or is_group else "leaf"
        item = Item(statement, role, parent)
        if is_group:
            self._outer.update((inner.id, self.origin(outer)) for inner, outer in passed_in(node))
        elif item.computes:
            item.reads = tuple(map(self.origin, data_symbols(node)))
        for symbol in node.outputs:
            self.makers[symbol.id] = item
        if role == "leaf":
            self._work.advance()
            self._key_leaf(item)
            return item
        inside = statement._children(unroll=True)
        if node.runs:
            iterations = itertools.groupby(inside, lambda inner: inner.indices[-1])
            found = (self._iteration(item, *iteration) for iteration in iterations)
            item.children = [iteration for iteration in found if iteration.children]
        else:
            item.children = self._items(inside, item)
        name = "" if role == "loop" else operation_of(node)
        self._key_group(item, name, self._traits_of(node)[1], statement.name)
        return item

    def _iteration(self, loop: Item, index: int, statements: Iterable[Statement]) -> Item:
        item = Item(loop.statement, "iteration", loop)
        item.children = self._items(statements, item)
        self._key_group(item, "", 0, index)
        return item

    def _traits_of(self, node: Node) -> tuple[int, int, int]:
        """The operation, text and types, which are the same in all iterations."""
        if (traits := self._traits.get(node.id)) is None:
            # NumPy's function and JAX's are alike, and so are `+` and `+=`.
            name = node.operation.last_name
            is_augmented = node.operation.style == "operator" and "=" in node.span.text
            traits = self._traits[node.id] = (
                hash((name.removeprefix("i") if is_augmented else name, node.backward)),
                hash(("".join(node.span.text.split()), node.backward, node.implicit)),
                hash(tuple(str(symbol.meta) for symbol in node.outputs)),
            )
        return traits

    def _key_leaf(self, item: Item) -> None:
        node = item.node
        operation, text, types = self._traits_of(node)
        inputs = [symbol for symbol in item.reads if symbol.id < 0]
        sources = [
            maker.keys[:1] if (maker := self.makers.get(symbol.id)) else unnumbered(symbol.name)
            for symbol in item.reads
        ]
        names = [unnumbered(symbol.name) for symbol in node.outputs]
        weights = [self.samples.get(s.id) for s in inputs if s.id in self._parameters]
        item.weights = hash(tuple(weights)) if weights else 0
        item.keys = (
            operation,
            text,
            hash((*sources, *names, node.backward)),
            hash(constants_key(node)),
            types,
            hash(tuple([self.samples.get(symbol.id) for symbol in inputs])),
            hash(tuple([symbol.name for symbol in inputs])),
        )

    def _key_group(self, item: Item, operation: str, text: int, name: Any) -> None:
        keys, role = [child.keys for child in item.children], (item.role, item.node.backward)
        weights = tuple(child.weights for child in item.children if child.weights)
        item.weights = hash(weights) if weights else 0
        held = [own[0] if c.role == "leaf" else own[2] for c, own in zip(item.children, keys)]  # noqa: B905
        item.keys = (
            hash((role, operation)),
            hash((role, text)),
            hash((role, *held)),
            hash(tuple([(own[1], own[3]) for own in keys])),
            hash(tuple([own[4] for own in keys])),
            item.weights,
            hash((name, *[own[6] for own in keys])),
        )


def constants_key(node: Node) -> tuple[Any, ...]:
    """What a guard expects is a recorded value, and no part of the program."""
    if node.is_guard:
        return ()
    constants = (operand for operand in node.operands if type(operand) is not Symbol)
    return tuple([repr(x) if is_spelled_whole(x) else _type_name(x) for x in constants])


def _type_name(value: Any) -> str:
    return value.type_name if type(value) is SavedObject else type(value).__name__


def samples_of(subject: Subject) -> Mapping[int, Any]:
    """By input, where its value is at hand: a Python number, or a checksum of a few elements.

    An array that is not worth reading has its `id`.
    """
    if subject.samples is not None:
        return subject.samples
    samples = {}
    for symbol, kept in subject.inputs.kept.items():
        try:
            samples[symbol.id] = _sample(kept.get(symbol.name))
        except InputError:
            continue
    return samples


def _sample(value: Any) -> Any:
    if is_spelled_whole(value):
        return value
    if not is_array(value):
        return checksum_of(value) if type(value) in PLAIN_TYPES else None
    if isinstance(value, jax.Array):
        is_at_hand = [device.platform for device in value.devices()] == ["cpu"]
        if not is_at_hand or jax.numpy.issubdtype(value.dtype, jax.dtypes.extended):
            return id(value)
    array = np.asarray(value)
    some = array.flat[:: array.size // _SAMPLE + 1]
    return checksum_of(some) if array.dtype.hasobject else checksum(some.tobytes())
