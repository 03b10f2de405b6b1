"""From the statements of a file to an IR.

It checks all that viewing and diffing take for granted. Ids follow from the order of the file, so
the first pass builds the nodes and the second, which knows every symbol, their operands.
"""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any, NoReturn

from inspector.errors import ReplayError
from inspector.ir import columns
from inspector.ir.collectives import Traffic
from inspector.ir.nodes import (
    GROUP_KINDS,
    Node,
    Operation,
    Place,
    Run,
    StatementKind,
    Style,
    Symbol,
)
from inspector.ir.program import StatementIR, Variable
from inspector.ir.saved import SavedEquations
from inspector.ir.sizes import NO_NOTE, Note
from inspector.ir.statement import TRANSPOSED
from inspector.ir.tree import Tree
from inspector.storage import invariants, literals, primitives, series, tables
from inspector.storage.entries import Entry

MOST_DEPTH = 120
MOST_EXECUTED = 50_000_000
MOST_VARYING = MOST_VISITS = 10_000_000

_KINDS, _STYLES, _PLACES = map(typing.get_args, (StatementKind, Style, Place))


class Reader:
    """With `as_traced`, values have the types from before the compiler chose shardings."""

    def __init__(self, document: Entry, shared: tables.Reader, *, as_traced: bool = False) -> None:
        self._tables, self._as_traced = shared, as_traced
        self.has_traced_types = False
        self._defined: dict[int, Symbol] = {}
        self._entries: list[tuple[Node, Entry, tuple[Run, ...]]] = []
        self._traffic: dict[int, list[Traffic]] = {}
        self._symbols = self._executed = self._values = 0
        inputs, params, unread = (
            tuple(map(self._input, document.each(key))) for key in ("inputs", "params", "unread")
        )
        self._unread = {symbol.id for symbol in unread}
        nodes = self._block(list(document["statements"]), (), 1, 0)
        if invariants.visits(nodes) > MOST_VISITS:
            document["statements"].fail(
                f"take more than the limit of {MOST_VISITS:,} steps to draw"
            )
        self._folded = columns.FoldedIds(nodes)
        for node, entry, runs in self._entries:
            self._connect(node, entry, runs)
        for node, _, _ in reversed(self._entries):
            for run in node.runs:
                columns.gather(run)
        results = self.variables(document, "outputs")
        self.ir = StatementIR(document["name"].text(), nodes, inputs, params, results)
        self.ir._traffic, self.ir._is_loaded = self._traffic, True
        saved = self.ir._primitives = primitives.Saved(document, shared)
        for node, entry, _ in self._entries:
            if "primitives" in entry:
                saved.add(node, entry["primitives"])
        for node, problem in invariants.problems(nodes):
            self._entries[node.id][1].fail(problem)

    def variables(self, document: Entry, key: str) -> dict[str, Variable]:
        """Those under `variables` are the inputs."""
        found = {}
        for entry in document.each(key):
            limit = 0 if key == "variables" else self._symbols
            leaves = tuple(self._operand(x, limit, is_held=not limit) for x in entry["leaves"])
            found[entry["name"].text()] = Variable(self._tree(entry, "structure", leaves), leaves)
        return found

    def _tree(self, entry: Entry, key: str, leaves: tuple[Any, ...]) -> Tree:
        tree, count = entry[key].among(self._tables.structures) if key in entry else (None, 1)
        if count != len(leaves):
            entry.fail(f'has {len(leaves):,} leaves, and its "{key}" has {count:,}')
        return tree

    def _input(self, entry: Entry) -> Symbol:
        number = entry["id"].integer(-MOST_EXECUTED, -1)
        if number in self._defined:
            entry["id"].fail("is that of another input")
        return self._define(entry, number)

    def _result(self, entry: Entry) -> Symbol:
        _expect(entry["id"], self._symbols)
        self._symbols += 1
        return self._define(entry, self._symbols - 1)

    def _define(self, entry: Entry, number: int) -> Symbol:
        meta = entry["type"].among(self._tables.types)
        if "traced_type" in entry:
            self.has_traced_types = True
            meta = entry["traced_type"].among(self._tables.types) if self._as_traced else meta
        self._defined[number] = Symbol(number, entry["name"].text(), meta)
        return self._defined[number]

    def _block(
        self, entries: list[Entry], runs: tuple[Run, ...], repeats: int, depth: int
    ) -> list[Node]:
        nodes = []
        for entry in entries:
            results = entry.each("results")
            self._executed += repeats * max(len(results), 1)
            if self._executed > MOST_EXECUTED:
                _fail_as_too_long(entry)
            if depth > MOST_DEPTH:
                entry.fail(f"nests deeper than the limit of {MOST_DEPTH}")
            node = self._node(entry)
            self._entries.append((node, entry, runs))
            is_group = node.operation.style == "group"
            if is_group:
                node.outputs = tuple(map(self._result, results))
            node.body = self._block(entry.each("body"), runs, repeats, depth + 1)
            for own in entry.each("runs"):
                node.runs.append(self._run(own, node, runs, repeats, depth + 1))
            if not is_group:
                node.outputs = tuple(map(self._result, results))
                node.picks = tuple(range(len(results) - len(node.writes)))
            node.stop = self._symbols
            nodes.append(node)
        return nodes

    def _node(self, entry: Entry) -> Node:
        shared = self._tables
        flags = [flag.text() for flag in entry.each("flags")]
        rule = TRANSPOSED if "transposed" in flags else "jax" if "jax" in flags else ""
        function = entry.optional("function", lambda name: _absent(name.text()))
        operation = Operation(entry["name"].text(), entry["style"].choice(_STYLES), function, rule)
        node = Node(entry["kind"].choice(_KINDS), operation, entry["span"].among(shared.spans))
        node.id, node.start = _expect(entry["id"], len(self._entries)), self._symbols
        node.place = entry["place"].choice(_PLACES)
        node.implicit, node.backward = "implicit" in flags, "backward" in flags
        node.writes = tuple(position.integer() for position in entry.each("writes"))
        node.cause, node.raised = (entry.optional(key, Entry.text) for key in ("cause", "raised"))
        node.contexts = tuple(map(tables.read_context, entry.each("contexts")))
        if "settings" in entry:
            node.settings = entry["settings"].among(shared.settings)
        if numbers := tuple(map(literals.read_number, entry.each("numbers"))):
            node.equations = (SavedEquations(numbers),)
        if traffic := entry.each("collectives"):
            self._traffic[node.id] = [
                Traffic(own["kind"].text(), own["bytes"].integer(), own["count"].integer())
                for own in traffic
            ]
        return node

    def _run(
        self, entry: Entry, loop: Node, runs: tuple[Run, ...], repeats: int, depth: int
    ) -> Run:
        first = entry["first"].integer(
            loop.runs[-1].first + loop.runs[-1].count if loop.runs else 0
        )
        count, body = entry["count"].integer(1), list(entry["body"])
        if self._executed + repeats * count > MOST_EXECUTED:
            _fail_as_too_long(entry["count"])
        if not body:
            entry["body"].fail("is empty")
        run = Run([], first, self._symbols, bindings=[()] * count)
        run.body = self._block(body, (*runs, run), repeats * count, depth)
        run.stride = self._symbols - run.start
        self._symbols = run.start + count * run.stride
        return run

    def _connect(self, node: Node, entry: Entry, runs: tuple[Run, ...]) -> None:
        entries = entry.each("operands")
        operands = [self._varying(own, node.start, runs, self._operand) for own in entries]
        for operand, own in zip(operands, entries, strict=True):
            if type(operand) is columns.Column and not invariants.is_uniform(operand):
                own.fail("has values of different kinds")
        node.operands = tuple(operands)
        if node.operation.style != "group" or "arguments" in entry:
            node.form = self._tree(entry, "arguments", node.operands)
        if "retrace" in entry:
            node.note = self._varying(entry["retrace"], 0, runs, _note)
        if node.kind not in GROUP_KINDS and node.body:
            entry["body"].fail(f"belongs to no statement of the kind {node.kind}")

    def _varying(
        self, entry: Entry, limit: int, runs: tuple[Run, ...], read: Callable[[Entry, int], Any]
    ) -> Any:
        """What differs between iterations is from before its own, and of a loop further out."""
        if "each" not in entry:
            return read(entry, limit)
        run, length = entry["loop"].among(runs), series.length(entry["each"])
        if length != run.count or run.count == 1:
            entry["each"].fail(f"has {length:,} values for {run.count:,} iterations")
        self._values += length
        if self._values > MOST_VARYING:
            entry.fail(f"exceeds the limit of {MOST_VARYING:,} operands that vary in loops")
        outer = runs[: entry["loop"].value]
        return columns.Column(
            run,
            [
                self._varying(value, run.start + offset * run.stride, outer, read)
                for offset, value in enumerate(series.read(entry["each"]))
            ],
        )

    def _operand(self, entry: Entry, limit: int, *, is_held: bool = False) -> Any:
        if "value" not in entry:
            return self._tables.constants.read(entry)
        number = entry["value"].integer(-MOST_EXECUTED)
        defined = self._defined.get(self._folded.stored_id(number)) if number < limit else None
        if defined is None or (number in self._unread and not is_held):
            entry.fail(f"reads the value {number}, which is not defined by then")
        if len(entry.value) == 1 and number == defined.id:
            return defined
        meta = defined.meta
        if "weak" in entry:
            meta = dataclasses.replace(meta, weak_type=entry["weak"].flag())
        return Symbol(number, entry.get("name", defined.name).text(), meta)


def _note(entry: Entry, _: int) -> Note:
    return NO_NOTE if entry.value is None else Note(retrace=entry.text())


def _expect(entry: Entry, number: int) -> int:
    if entry.integer() != number:
        entry.fail(f"must be {number}, which is next in order, and is {entry.shown}")
    return number


def _fail_as_too_long(entry: Entry) -> NoReturn:
    entry.fail(f"exceeds the limit of {MOST_EXECUTED:,} statements and results over all iterations")


@functools.lru_cache(maxsize=256)
def _absent(name: str) -> Callable[..., Any]:
    """Only its name is of use."""

    def function(*_: Any, **__: Any) -> NoReturn:
        raise ReplayError(f"{name} was loaded from a file, and cannot be called.")

    function.__name__ = name
    return function
