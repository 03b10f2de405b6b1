"""From an IR to the statements of a file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from inspector.analysis.diff.arguments import is_recovered
from inspector.analysis.diff.programs import literals as literals_in
from inspector.ir import columns, folding
from inspector.ir.nodes import Node, Run, Symbol, walk_nodes
from inspector.ir.program import StatementIR, Variable
from inspector.ir.saved import SavedObject
from inspector.ir.statement import TRANSPOSED, select
from inspector.storage import literals, primitives, series, tables
from inspector.storage.entries import Json, filled

_TEXT = SavedObject("str", "<str>")


class Writer:
    """`traced` is `ir` before the compiler's shardings were filled in."""

    def __init__(self, ir: StatementIR, traced: StatementIR) -> None:
        self.tables = tables.Writer()
        self._ir = ir
        self._folded = columns.FoldedIds(ir._nodes)
        self._defined = _definitions(ir)
        self._traced = self._defined if traced is ir else _definitions(traced)
        self._stored = {statement.id: statement for statement, _ in select(ir, lambda _: True)}
        self._primitives = primitives.Writer(self.tables)
        self._has_breaks = any(node.cause for node in walk_nodes(ir._nodes))
        self._runs: list[Run] = []

    def statements(self) -> list[Json]:
        nodes = folding.copy_nodes(self._ir._nodes)
        columns.spread(nodes)
        return self._block(nodes)

    def definition(self, symbol: Symbol) -> Json:
        row = {"id": symbol.id, "name": symbol.name, "type": self.tables.type(symbol.meta)}
        traced = self.tables.type(self._traced.get(symbol.id, symbol).meta)
        return row if traced == row["type"] else row | {"traced_type": traced}

    def variable(self, name: str, variable: Variable) -> Json:
        leaves = [self._operand(leaf, is_compared=False) for leaf in variable.leaves]
        structure = self.tables.structure(variable.tree)
        return {"name": name, "leaves": leaves} | filled(structure=structure)

    def output(self, name: str, variable: Variable) -> Json:
        """Behind a graph break, a string with digits may be an array that was formatted."""
        if self._has_breaks:
            leaves = (_TEXT if _has_digits(leaf) else leaf for leaf in variable.leaves)
            variable = Variable(variable.tree, tuple(leaves))
        return self.variable(name, variable)

    def unread(self, variables: Iterable[Variable]) -> list[Json]:
        """The arrays that input variables hold, and that no statement reads."""
        symbols = (symbol for variable in variables for symbol in variable.symbols())
        unread = {s.id: s for s in symbols if s.id not in self._defined}
        self._defined |= unread
        return list(map(self.definition, unread.values()))

    def _block(self, nodes: list[Node]) -> list[Json]:
        return [self._statement(node) for node in nodes]

    def _statement(self, node: Node) -> Json:
        operation, shared = node.operation, self.tables
        function = getattr(operation.function, "__name__", "")
        is_renamed = type(function) is str and function != operation.last_name
        flags = {
            "implicit": node.implicit,
            "backward": node.backward,
            "transposed": operation.rule == TRANSPOSED,
            "jax": operation.rule == "jax",
        }
        is_leaf = node.kind in ("api", "method")
        row: Json = {"id": node.id, "kind": node.kind, "name": operation.name}
        row |= {"style": operation.style, "span": shared.span(node.span), "place": node.place}
        return row | filled(
            function=function if is_renamed and operation.style == "function" else None,
            flags=[flag for flag, is_set in flags.items() if is_set],
            arguments=shared.structure(node.form),
            operands=[self._operand(x, is_compared=not node.is_guard) for x in _operands(node)],
            results=list(map(self.definition, node.outputs)),
            writes=list(node.writes),
            cause=node.cause,
            raised=node.raised,
            retrace=self._retrace(node.note),
            contexts=[{"name": context.name, "text": context.text} for context in node.contexts],
            settings=shared.settings(node.settings),
            collectives=[
                {"kind": own.kind, "bytes": int(own.nbytes), "count": int(own.count)}
                for own in self._ir._traffic.get(node.id, ())
            ],
            numbers=_numbers(node),
            primitives=self._primitives.add(self._stored[node.id]) if is_leaf else None,
            body=self._block(node.body),
            runs=[self._run(run) for run in node.runs],
        )

    def _run(self, run: Run) -> Json:
        self._runs.append(run)
        body = self._block(run.body)
        self._runs.pop()
        return {"first": run.first, "count": run.count, "body": body}

    def _operand(self, operand: Any, *, is_compared: bool) -> Any:
        if type(operand) is columns.Column:
            values = [self._operand(value, is_compared=is_compared) for value in operand.values]
            # Equal constants may have been separate objects, also in an outer loop.
            is_constant = type(values[0]) is not dict or not values[0].keys() & {"value", "each"}
            is_same = is_constant and len(set(map(repr, values))) == 1
            return values[0] if is_same else self._varying(operand, values)
        if type(operand) is not Symbol:
            return self.tables.constants.write(operand, is_compared=is_compared)
        defined = self._defined.get(self._folded.stored_id(operand.id), operand)
        row: Json = {"value": operand.id}
        if operand.name != defined.name:
            row["name"] = operand.name
        if operand.meta.weak_type != defined.meta.weak_type:
            row["weak"] = bool(operand.meta.weak_type)
        return row

    def _retrace(self, note: Any) -> Any:
        if type(note) is not columns.Column:
            return note.retrace
        reasons = list(map(self._retrace, note.values))
        return self._varying(note, reasons) if any(reasons) else None

    def _varying(self, column: columns.Column, values: list[Any]) -> Json:
        return {"loop": self._runs.index(column.run), "each": series.write(values)}


def _operands(node: Node) -> Iterator[Any]:
    """What a guard expects in each iteration could spell out an array. Only the first is shown."""
    for operand in node.operands:
        first = operand
        while node.is_guard and type(first) is columns.Column:
            first = first.values[0]
        yield operand if type(first) is Symbol else first


def _has_digits(value: Any) -> bool:
    return type(value) is str and any(map(str.isdigit, value))


def _definitions(ir: StatementIR) -> dict[int, Symbol]:
    made = (symbol for node in walk_nodes(ir._nodes) for symbol in node.outputs)
    return {symbol.id: symbol for symbol in (*ir.inputs, *ir.params, *made)}


def _numbers(node: Node) -> list[Json]:
    numbers = literals_in(node.equations) if is_recovered(node) else ()
    return list(map(literals.write_number, {repr(x): x for x in numbers}.values()))
