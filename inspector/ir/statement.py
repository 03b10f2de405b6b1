"""A statement: a stored node, seen in one iteration of each loop around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from inspector.ir.folding import unfold
from inspector.ir.nodes import GROUP_KINDS, Context, Node, StatementKind, Symbol
from inspector.ir.source import Span
from inspector.ir.totals import Amount, Totals, ledger
from inspector.ir.tree import build

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR

TRANSPOSED = "transposed"
"""The `rule` of a backward statement that JAX derived from its forward one."""


class Statement:
    """One call, operator, subscript, write or group. `(id, indices)` identifies it in its IR."""

    __slots__ = ("_ir", "_node", "indices", "parent")

    def __init__(
        self,
        node: Node,
        ir: StatementIR | None = None,
        parent: Statement | None = None,
        indices: tuple[int, ...] = (),
    ) -> None:
        self._node = node
        self._ir = ir
        self.parent = parent
        self.indices = indices

    @property
    def id(self) -> int:
        """The same in every iteration that shares this statement's body."""
        return self._node.id

    @property
    def kind(self) -> StatementKind:
        return self._node.kind

    @property
    def name(self) -> str:
        """A layer's is the one that its framework knows it by."""
        node = self._node
        return str(node.operands[-1] if node.kind == "layer" else node.operation.name)

    @property
    def span(self) -> Span:
        return self._node.span

    @property
    def contexts(self) -> tuple[Context, ...]:
        return self._node.contexts

    @property
    def failed(self) -> bool:
        """Whether the trace's exception came from, or passed through, this statement."""
        return self._node.raised is not None and not self._node.is_guard

    @property
    def count(self) -> int:
        """A loop's number of recorded iterations; 1 for anything else."""
        return sum(run.count for run in self._node.runs) or 1

    @property
    def inputs(self) -> tuple[Symbol, ...]:
        """The symbols that it reads; for a group, those that come from outside."""
        read = [s for inner in walk([self], unroll=True) for s in data_symbols(inner._node)]
        if self.kind not in GROUP_KINDS:
            return tuple(read)
        return tuple(dict.fromkeys(s for s in read if s.id < self._node.start))

    @property
    def outputs(self) -> tuple[Symbol, ...]:
        """The symbols that it defines; for a call or a loop, those that are used after it."""
        if self._node.operation.style == "group" and self._ir is not None:
            return self._ir._exports(self)
        return self._node.outputs

    @property
    def body(self) -> tuple[Statement, ...]:
        """A group's statements; for a loop, the first of each run of like iterations.

        For an `api` or a `method` statement, its JAX primitives, which are found when asked for.
        """
        if self.kind in ("api", "method") and self._ir is not None and self.id >= 0:
            return tuple(self._wrap(self._ir._primitives(self), self.indices))
        return tuple(visible(self._children(unroll=False)))

    @property
    def backward(self) -> bool:
        """Whether it is part of a backward pass."""
        return self._node.backward

    @property
    def forward(self) -> Statement | None:
        """In a backward pass, the statement or the group that it is the derivative of."""
        if not self.backward or self._ir is None:
            return None
        if self._node.operation.style != "group":
            return self._ir.producer(self._node.operands[-1]) if self.id >= 0 else None
        leaf = next(s for s in walk([self], unroll=False) if s._node.operation.style != "group")
        linked = leaf.forward
        if linked is None:
            return None
        own, others = leaf._chain(), linked._chain()
        # A transform stands for itself, and may hold the leaf that is linked to it.
        height = (
            len(own) - own.index(self) - (own[-2].span == linked.span and bool(linked._node.body))
        )
        return others[-height] if height <= len(others) else None

    @property
    def params(self) -> tuple[Symbol, ...]:
        """The trace's parameters that it reads, also where a transform passed them in."""
        if self._ir is None:
            return ()
        statements = list(walk([self], unroll=True))
        outer: dict[Symbol, Symbol] = {}
        for statement in (*self._chain()[:-1], *statements):
            outer.update(passed_in(statement._node))

        def origin(symbol: Symbol) -> Symbol:
            while symbol in outer:
                symbol = outer[symbol]
            return symbol

        leaves = (s._node for s in statements if s._node.operation.style != "group")
        read = dict.fromkeys(origin(symbol) for node in leaves for symbol in data_symbols(node))
        return tuple(symbol for symbol in read if symbol in self._ir._param_set)

    @property
    def param_count(self) -> Amount:
        """The elements of the distinct parameters that it reads or makes, in all its iterations.

        Unlike `params`, this has those that the traced code made, and no optimizer state.
        """
        return self._totals().param_count

    @property
    def param_bytes(self) -> Amount:
        return self._totals().param_bytes

    @property
    def activation_bytes(self) -> Amount:
        """The bytes of all the arrays that it computes; a formula where sizes are symbolic.

        It is their sum, not the peak of memory.
        """
        return self._totals().activation_bytes

    def _totals(self) -> Totals:
        return ledger(self._ir).of(self._node) if self._ir and self.id >= 0 else Totals()

    def iteration(self, index: int) -> tuple[Statement, ...]:
        """A loop's statements in one iteration, counted from 0."""
        for run in self._node.runs:
            if run.first <= index < run.first + run.count:
                nodes = unfold(run, index - run.first)
                return tuple(visible(self._wrap(nodes, (*self.indices, index))))
        raise IndexError(f"{self.path or self.name} recorded no statements in iteration {index}")

    @property
    def stack(self) -> tuple[Span, ...]:
        """The calls that led here, outermost first, and then its own span."""
        return (*(s.span for s in self._chain()[:-1] if s.kind in ("call", "layer")), self.span)

    @property
    def path(self) -> str:
        """The groups around it, and itself if it is one: `gpt/block[7]/attention`."""
        names: list[str] = []
        subscripts: list[str] = []
        chain = self._chain()
        for group, inner in zip(chain, [*chain[1:], None], strict=True):
            if group.kind == "loop" and inner is not None:
                subscripts.append(f"[{inner._counted_forward()}]")
            elif group.kind in GROUP_KINDS:
                if subscripts and group.kind == "layer" and group._is_named_by_iteration():
                    subscripts.pop()
                names.append(("loop" if group.kind == "loop" else group.name) + "".join(subscripts))
                subscripts = []
        return "/".join([*names, "loop" + "".join(subscripts)] if subscripts else names)

    def _counted_forward(self) -> int:
        """Its iteration. A backward pass runs a loop from its end, and keeps the numbers."""
        forward = self.forward
        return (forward.indices if forward and forward.indices else self.indices)[-1]

    def _is_named_by_iteration(self) -> bool:
        """Whether this layer of a loop has a number in its name, and another in each iteration."""
        loop = self.parent
        if loop is None or not any(map(str.isdigit, self.name)):
            return False
        runs, index = loop._node.runs, self.indices[-1]
        run = next(run for run in reversed(runs) if run.first <= index)
        if run.count > 1:
            return self.name in (x for x in run.bindings[index - run.first] if type(x) is str)
        layers = (n for other in runs if other is not run for n in other.body if n.kind == "layer")
        return all(layer.operands[-1] != self.name for layer in layers)

    def _chain(self) -> list[Statement]:
        chain = [self]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain[::-1]

    def _children(self, *, unroll: bool) -> Iterator[Statement]:
        yield from self._wrap(self._node.body, self.indices)
        for run in self._node.runs:
            for offset in range(run.count if unroll else 1):
                yield from self._wrap(unfold(run, offset), (*self.indices, run.first + offset))

    def _wrap(self, nodes: list[Node], indices: tuple[int, ...]) -> Iterator[Statement]:
        return (Statement(node, self._ir, self, indices) for node in nodes)

    def _arguments(self, read: Callable[[Symbol], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = (read(o) if type(o) is Symbol else o for o in self._node.operands)
        args, kwargs = build(self._node.form, values)
        return args, kwargs

    def _where(self) -> str:
        inside = f" in {self.path}" if self.path else ""
        return f"`{self.span.one_line(60)}` ({self.span}{inside})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Statement)
            and self._ir is other._ir
            and (self.id, self.indices) == (other.id, other.indices)
        )

    def __hash__(self) -> int:
        return hash((self.id, self.indices))

    def __repr__(self) -> str:
        return f"<{self.kind} statement {self._where()}>"


def data_symbols(node: Node) -> Iterator[Symbol]:
    """What a node reads, without the link from a backward statement to its forward one."""
    is_linked = node.backward and node.operation.style != "group" and node.id >= 0
    return (o for o in node.operands[: -1 if is_linked else None] if type(o) is Symbol)


def passed_in(node: Node) -> Iterator[tuple[Symbol, Symbol]]:
    """Each parameter of a transform's function, with the outer symbol that it stands for."""
    if node.operation.style == "group":
        pairs = zip(node.outputs, node.operands, strict=False)
        yield from ((inner, outer) for inner, outer in pairs if type(outer) is Symbol)


def select(
    ir: StatementIR,
    is_wanted: Callable[[Node], bool],
    skips: Callable[[Node], bool] | None = None,
) -> Iterator[tuple[Statement, int]]:
    """Some stored statements and how often each ran. Unlike `walk`, it wraps no others."""

    def search(
        nodes: list[Node], parent: Statement | None, indices: tuple[int, ...], count: int
    ) -> Iterator[tuple[Statement, int]]:
        for node in nodes:
            if is_wanted(node):
                yield Statement(node, ir, parent, indices), count
            if (node.body or node.runs) and not (skips and skips(node)):
                group = Statement(node, ir, parent, indices)
                yield from search(node.body, group, indices, count)
                for run in node.runs:
                    yield from search(run.body, group, (*indices, run.first), count * run.count)

    return search(ir._nodes, None, (), 1)


def visible(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Leave out guards on Python numbers, which `Trace.guards` lists instead."""
    return (s for s in statements if not (s._node.is_guard and s._node.implicit))


def walk(statements: Iterable[Statement], *, unroll: bool) -> Iterator[Statement]:
    pending = [iter(statements)]
    while pending:
        statement = next(pending[-1], None)
        if statement is None:
            pending.pop()
            continue
        yield statement
        if statement._node.body or statement._node.runs:
            pending.append(statement._children(unroll=unroll))
