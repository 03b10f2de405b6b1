"""Build a new IR from an old one, statement by statement, with other metas."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inspector.interpreter import Interpreter
from inspector.ir.assembly import Assembly
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Run, Symbol
from inspector.ir.program import StatementIR, Variable
from inspector.ir.statement import Statement

_ids = itertools.count()


class Rewriter(Interpreter):
    """Copies. `values` has what stands for each old symbol, and loops fold again at the end."""

    def __init__(self, values: dict[int, Any], nodes: list[Node] | None = None) -> None:
        super().__init__(values)
        self.nodes = self.current = [] if nodes is None else nodes

    def call(self, statement: Statement) -> None:
        old = statement._node
        node = self.add(old, self.operands(old))
        self.define(node, old, self.parameters(old, node))
        self.into(node.body, statement._children(unroll=True))

    def parameters(self, old: Node, node: Node) -> Sequence[MetaInfo]:
        """The metas of what a transform gives to its function."""
        return [symbol.meta for symbol in old.outputs]

    def loop(self, statement: Statement) -> None:
        node = self.add(statement._node, ())
        children = statement._children(unroll=True)
        for indices, body in itertools.groupby(children, lambda child: child.indices):
            node.runs.append(Run([], indices[-1]))
            self.into(node.runs[-1].body, body)

    def transform(self, statement: Statement) -> None:
        if statement._node.operation.style == "group":
            self.call(statement)
            return
        body: list[Node] = []
        self.into(body, statement._children(unroll=True))
        self.step(statement)
        self.current[-1].body = body

    def step(self, statement: Statement) -> None:
        old = statement._node
        self.define(self.add(old, self.operands(old)), old, [s.meta for s in old.outputs])

    def into(self, nodes: list[Node], statements: Iterable[Statement]) -> None:
        outer, self.current = self.current, nodes
        self.run(statements)
        self.current = outer

    def operands(self, old: Node) -> tuple[Any, ...]:
        read = self.read
        return tuple([read(o) if type(o) is Symbol else o for o in old.operands])

    def add(self, old: Node, operands: tuple[Any, ...]) -> Node:
        node = old.bare_copy(operands)
        self.current.append(node)
        return node

    def define(self, node: Node, old: Node, metas: Sequence[MetaInfo]) -> None:
        pairs = zip(old.outputs, metas, strict=True)
        node.outputs = tuple([new_symbol(symbol.name, meta) for symbol, meta in pairs])
        for symbol, new in zip(old.outputs, node.outputs, strict=True):
            self.values[symbol.id] = new

    def result(self, variable: Variable) -> Variable:
        leaves = (self.read(leaf) if type(leaf) is Symbol else leaf for leaf in variable.leaves)
        return Variable(variable.tree, tuple(leaves))

    def finish(self, old: StatementIR, results: dict[str, Variable]) -> StatementIR:
        Assembly(self.nodes).finish(())
        inputs, params = (tuple(map(self.read, given)) for given in (old.inputs, old.params))
        return StatementIR(old.name, self.nodes, inputs, params, results)

    def rewrite(self, ir: StatementIR) -> StatementIR:
        self.run(ir._top())
        return self.finish(ir, {name: self.result(v) for name, v in ir._results.items()})


def new_symbol(name: str, meta: MetaInfo) -> Symbol:
    """A temporary is numbered anew."""
    return Symbol(next(_ids), "" if name.startswith("%") else name, meta)


def copies(symbols: Iterable[Symbol]) -> Iterator[tuple[int, Symbol]]:
    return ((symbol.id, Symbol(symbol.id, symbol.name, symbol.meta)) for symbol in symbols)
