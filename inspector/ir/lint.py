"""The invariants of an IR. Run them after any rewrite."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING

from inspector.errors import InvalidIRError
from inspector.ir.nodes import GROUP_KINDS, Node, StatementKind, Symbol, walk_nodes
from inspector.ir.statement import Statement, walk
from inspector.ir.tree import count_leaves

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR


def check(ir: StatementIR) -> None:
    for problem in _problems(ir):
        raise InvalidIRError(f"IR {ir.name}: {problem}")


def _problems(ir: StatementIR) -> Iterator[str]:
    ids = set()
    for node in walk_nodes(ir._nodes):
        if node.id in ids:
            yield f"two statements have the id {node.id}"
        ids.add(node.id)
        for problem in _node_problems(node):
            yield f"{Statement(node)._where()} {problem}"
    yield from _symbol_problems(ir)


def _node_problems(node: Node) -> Iterator[str]:
    if node.kind not in typing.get_args(StatementKind):
        yield f"has the unknown kind {node.kind!r}"
    if node.body and (node.kind not in GROUP_KINDS or node.kind == "loop"):
        yield f"is a {node.kind} statement with a body"
    if bool(node.runs) != (node.kind == "loop"):
        yield "must have iterations if, and only if, it is a loop"
    if node.kind == "host" and node.cause is None:
        yield "is a host statement but no graph break"
    if any(len(row) != len(run.varying) for run in node.runs for row in run.bindings):
        yield "has an iteration whose bindings do not fit its body"
    if node.operation.style == "group":
        return
    if node.backward and not (node.operands and type(node.operands[-1]) is Symbol):
        yield "is part of a backward pass, but has no link to a forward statement"
    if count_leaves(node.form) != len(node.operands):
        yield "has operands that do not fit its arguments"
    if len(node.outputs) != len(node.picks) + len(node.writes):
        yield "has outputs that are neither results nor writes"


def _symbol_problems(ir: StatementIR) -> Iterator[str]:
    given = (*ir.inputs, *ir.params)
    defined: dict[int, Symbol] = {symbol.id: symbol for symbol in given}
    if len(defined) != len(given):
        yield "an input is listed twice"
    unused = dict(defined)

    def use(symbol: Symbol, user: str) -> Iterator[str]:
        unused.pop(symbol.id, None)
        if symbol.id not in defined:
            yield f"{user} reads {symbol.name} before it is defined"
        elif defined[symbol.id].meta != symbol.meta:
            yield f"{user} reads {symbol}, which was defined as {defined[symbol.id]}"

    for statement in walk(ir._top(), unroll=True):
        node = statement._node
        for symbol in node.symbols():
            yield from use(symbol, f"`{node.span.one_line(60)}` ({node.span})")
        for symbol in node.outputs:
            if symbol.id in defined:
                yield f"{statement._where()} assigns {symbol.name} a second time"
            if not node.start <= symbol.id < node.stop:
                yield f"{statement._where()} defines {symbol.name} out of program order"
            defined[symbol.id] = symbol
    for name, result in ir._results.items():
        for symbol in result.symbols():
            yield from use(symbol, f"the output {name}")
    for symbol in unused.values():
        yield f"the input {symbol.name} is never used"
