"""A whole recorded program."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inspector.ir import folding, lint, text
from inspector.ir.collectives import Traffic
from inspector.ir.nodes import Node, Symbol
from inspector.ir.sizes import Formula, SizeGuard
from inspector.ir.statement import Statement, data_symbols, visible, walk
from inspector.ir.tree import Tree, paths


@dataclasses.dataclass(frozen=True, slots=True)
class Variable:
    """A variable of the user's: its structure, and a symbol or a constant for each leaf."""

    tree: Tree
    leaves: tuple[Any, ...]
    formulas: tuple[tuple[int, Formula], ...] = ()
    """For the constants that come from sizes, by position."""

    def symbols(self) -> Iterator[Symbol]:
        return (leaf for leaf in self.leaves if type(leaf) is Symbol)


class StatementIR:
    """Statements in program order, over symbols that are each assigned once."""

    def __init__(
        self,
        name: str,
        nodes: list[Node],
        inputs: tuple[Symbol, ...],
        params: tuple[Symbol, ...],
        results: dict[str, Variable],
    ) -> None:
        self.name = name
        self.inputs = inputs
        self.params = params
        self._nodes = nodes
        self._results = results
        self._size_guards: Sequence[SizeGuard] = ()
        self._reads_ranks = False
        """Whether Python may have read the rank of an array that a statement made."""
        self._traffic: dict[int, list[Traffic]] = {}
        """The collectives of a sharded program, by the id of the statement that causes them."""
        # A backward pass asks for the same forward iteration once for each of its statements.
        self._unfold = functools.lru_cache(maxsize=16)(folding.unfold)
        self._primitives: Callable[[Statement], list[Node]] = lambda _: []
        """Opens a leaf. That takes JAX and the rules, so the trace sets it."""
        self._is_loaded = False
        self._hazards: Sequence[Any] | None = None
        """As a file has them: finding them takes the modules of the traced code."""
        self._plan: Any = None
        """What the analyses have worked out for running it step by step."""

    @property
    def outputs(self) -> tuple[Symbol, ...]:
        return tuple(
            dict.fromkeys(s for result in self._results.values() for s in result.symbols())
        )

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(visible(self._top()))

    def walk(self, *, unroll: bool = False) -> Iterator[Statement]:
        """Depth first. A loop yields each body once, or with `unroll` every iteration."""
        return visible(walk(self._top(), unroll=unroll))

    def producer(self, symbol: Symbol) -> Statement | None:
        """The statement that defines `symbol`, in its iteration; None for an input."""
        found: Statement | None = None
        nodes, indices = self._nodes, ()  # type: tuple[list[Node], tuple[int, ...]]
        while (node := _defining(nodes, symbol.id)) is not None:
            found = Statement(node, self, found, indices)
            nodes = node.body
            if node.runs:
                after = bisect.bisect_right(node.runs, symbol.id, key=lambda run: run.start)
                run = node.runs[after - 1]
                offset = (symbol.id - run.start) // run.stride
                nodes, indices = self._unfold(run, offset), (*indices, run.first + offset)
        return found

    def _origin(self, symbol_id: int) -> tuple[int, int] | None:
        """Whatever its iteration, the id of a symbol's statement and its place in the outputs."""
        nodes = self._nodes
        while (node := _defining(nodes, symbol_id)) is not None:
            for position, symbol in enumerate(node.outputs):
                if symbol.id == symbol_id:
                    return node.id, position
            nodes = node.body
            if node.runs:
                after = bisect.bisect_right(node.runs, symbol_id, key=lambda run: run.start)
                run = node.runs[after - 1]
                nodes, symbol_id = run.body, run.start + (symbol_id - run.start) % run.stride
        return None

    def copy(self, name: str | None = None) -> StatementIR:
        """An IR that a pass may rewrite without touching this one."""

        def copies(operands: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(map(folding.copy_operand, operands))

        results = {
            k: dataclasses.replace(v, leaves=copies(v.leaves)) for k, v in self._results.items()
        }
        nodes = folding.copy_nodes(self._nodes)
        ir = StatementIR(
            name or self.name, nodes, copies(self.inputs), copies(self.params), results
        )
        ir._primitives, ir._size_guards = self._primitives, self._size_guards
        ir._reads_ranks, ir._traffic = self._reads_ranks, self._traffic
        return ir

    def __copy__(self) -> StatementIR:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> StatementIR:
        return self.copy()

    def lint(self) -> None:
        """Raise an `InspectorError` that names the first broken invariant, if there is one."""
        lint.check(self)

    def _outputs_by_path(self) -> Iterator[tuple[str, Symbol]]:
        for name, variable in self._results.items():
            leaves = zip(paths(variable.tree, name), variable.leaves, strict=True)
            yield from ((path, leaf) for path, leaf in leaves if type(leaf) is Symbol)

    def _top(self) -> Iterator[Statement]:
        return (Statement(node, self) for node in self._nodes)

    @functools.cached_property
    def _param_set(self) -> frozenset[Symbol]:
        return frozenset(self.params)

    def _exports(self, group: Statement) -> tuple[Symbol, ...]:
        return tuple(self._exports_by_group.get(group, ()))

    @functools.cached_property
    def _exports_by_group(self) -> dict[Statement, dict[Symbol, None]]:
        exports: dict[Statement, dict[Symbol, None]] = {}
        homes: dict[int, Statement | None] = {}
        gradients: dict[Symbol, Statement] = {}

        def use(symbol: Symbol, around: list[Statement]) -> None:
            group = homes.get(symbol.id)
            while group is not None and group not in around:
                exports.setdefault(group, {})[symbol] = None
                group = group.parent

        for statement in walk(self._top(), unroll=True):
            for symbol in data_symbols(statement._node):
                use(symbol, statement._chain())
                gradients.pop(symbol, None)
            if statement.backward:
                gradients.update(dict.fromkeys(statement._node.outputs, statement))
            homes.update((symbol.id, statement.parent) for symbol in statement._node.outputs)
        # They leave a backward pass as its transform's results, which are other symbols.
        for symbol, maker in gradients.items():
            use(symbol, [group for group in maker._chain() if not group.backward])
        for symbol in self.outputs:
            use(symbol, [])
        return exports

    def __str__(self) -> str:
        return "\n".join(text.lines(self))

    __repr__ = __str__


def _defining(nodes: list[Node], symbol_id: int) -> Node | None:
    position = bisect.bisect_right(nodes, symbol_id, key=lambda node: node.stop)
    if position < len(nodes) and nodes[position].start <= symbol_id:
        return nodes[position]
    return None
