"""The table `primitives`: what each leaf is made of, which a live trace finds when it is asked."""

from __future__ import annotations

import logging
from typing import Any

from inspector.errors import ReplayError
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.text import is_spelled_whole
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import Program
from inspector.runtime.primitives import FIRST_SYMBOL, primitive_node
from inspector.storage import tables
from inspector.storage.entries import Entry, Json

logger = logging.getLogger("inspector")

MOST_STAGED = 1000
"""How many distinct leaves a save opens. Each takes JAX some milliseconds."""

_Listing = list[tuple[str, list[Any], list[Any]]]


class Writer:
    def __init__(self, shared: tables.Writer) -> None:
        self._tables = shared
        self._staged: dict[Any, int | None] = {}

    def add(self, leaf: Statement) -> int | None:
        node = leaf._node
        assert leaf._ir is not None
        if node.equations or node.place != "device" or leaf._ir._is_loaded:
            return self._listing(leaf)
        key = self._key(node)
        if key not in self._staged and len(self._staged) < MOST_STAGED:
            self._staged[key] = self._listing(leaf)
        return self._staged.get(key)

    def _key(self, node: Node) -> Any:
        shared = self._tables

        def trait(value: Any) -> Any:
            if type(value) is Symbol:
                return shared.type(value.meta)
            is_told = is_spelled_whole(value) or type(value) in (Program, Composite)
            return [shared.constants.write(value)] if is_told else (id(value),)

        values = list(map(trait, (*node.operands, *node.outputs)))
        how = node.operation.name, node.operation.rule, id(node.operation.function), node.raised
        around = shared.settings(node.settings), *(context.text for context in node.contexts)
        return how, around, shared.structure(node.form), repr((values, _repeats(node)))

    def _listing(self, leaf: Statement) -> int | None:
        try:
            primitives = [statement._node for statement in leaf.body]
        except Exception:
            # They only add detail, which is not worth the whole file.
            logger.debug("%s is saved without its primitives", leaf.span, exc_info=True)
            return None
        node, known = leaf._node, dict[int, Json]()
        for role, values in (("operand", node.operands), ("result", node.outputs)):
            for position, value in enumerate(values):
                if type(value) is Symbol:
                    known.setdefault(value.id, {role: position})
        given = len(known)

        def write(value: Any) -> Any:
            if type(value) is not Symbol:
                return self._tables.constants.write(value, is_compared=False)
            own = {"local": len(known) - given, "name": value.name}
            return known.setdefault(value.id, own | {"type": self._tables.type(value.meta)})

        return self._tables.listings.add(
            [
                {
                    "name": primitive.operation.name,
                    "operands": list(map(write, primitive.operands)),
                    "results": list(map(write, primitive.outputs)),
                }
                for primitive in primitives
            ]
        )


def _repeats(node: Node) -> list[int]:
    """For each symbol that it reads, where it reads that first."""
    first: dict[int, int] = {}
    return [first.setdefault(symbol.id, place) for place, symbol in enumerate(node.symbols())]


class Saved:
    """Opens the leaves of a loaded IR."""

    def __init__(self, document: Entry, shared: tables.Reader) -> None:
        self._tables = shared
        self._listings = [self._read(row) for row in document.each("primitives")]
        self._leaves: dict[int, tuple[Node, _Listing]] = {}

    def _read(self, row: Entry) -> tuple[_Listing, set[int], int]:
        """With the operands that must be symbols, and the number of results that it needs."""
        listing = [
            (
                entry["name"].text(),
                [self._value(value, may_be_constant=True) for value in entry["operands"]],
                [self._value(value, may_be_constant=False) for value in entry["results"]],
            )
            for entry in row
        ]
        places = [x for _, ins, outs in listing for x in (*ins, *outs) if type(x) is tuple]
        results = max((n + 1 for role, n in places if role == "result"), default=0)
        return listing, {n for role, n in places if role == "operand"}, results

    def _value(self, entry: Entry, *, may_be_constant: bool) -> Any:
        for role in ("operand", "result"):
            if role in entry:
                return role, entry[role].integer()
        if may_be_constant and "local" not in entry:
            return self._tables.constants.read(entry)
        number, meta = entry["local"].integer(), entry["type"].among(self._tables.types)
        return Symbol(FIRST_SYMBOL + number, entry["name"].text(), meta)

    def add(self, node: Node, entry: Entry) -> None:
        """The node must have its operands of the first iteration."""
        listing, operands, results = entry.among(self._listings)
        symbols = {n for n, operand in enumerate(node.operands) if type(operand) is Symbol}
        if results > len(node.outputs) or not operands <= symbols:
            entry.fail("refers to primitives that do not fit this statement")
        self._leaves[node.id] = node, listing

    def __call__(self, leaf: Statement) -> list[Node]:
        node = leaf._node
        first, listing = self._leaves.get(node.id, (None, []))
        if first is None or (listing and not node.equations and not _is_like(node, first)):
            raise ReplayError(
                f"The trace was loaded from a file, which lacks the primitives of {leaf._where()}. "
                f"A file has those of {MOST_STAGED:,} distinct statements, in a first iteration."
            )

        def own(value: Any) -> Any:
            if type(value) is not tuple:
                return value
            return (node.operands if value[0] == "operand" else node.outputs)[value[1]]

        return [
            primitive_node(node, number, name, list(map(own, operands)), list(map(own, results)))
            for number, (name, operands, results) in enumerate(listing)
        ]


def _is_like(node: Node, first: Node) -> bool:
    pairs = zip(node.operands, first.operands, strict=True)
    return _repeats(node) == _repeats(first) and all(
        type(a) is Symbol or a is b or (type(a) in (int, float, str) and repr(a) == repr(b))
        for a, b in pairs
    )
