"""A statement: a stored node, seen in one iteration of each loop around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from inspector.ir.folding import unfold
from inspector.ir.nodes import GROUP_KINDS, Context, Node, StatementKind, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import build

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR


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
        read = [s for inner in walk([self], unroll=True) for s in inner._node.symbols()]
        if self.kind not in GROUP_KINDS:
            return tuple(read)
        return tuple(dict.fromkeys(s for s in read if s.id < self._node.start))

    @property
    def outputs(self) -> tuple[Symbol, ...]:
        """The symbols that it defines; for a call or a loop, those that are used after it."""
        if self.kind in GROUP_KINDS and self.kind != "transform" and self._ir is not None:
            return self._ir._exports(self)
        return self._node.outputs

    @property
    def body(self) -> tuple[Statement, ...]:
        """A group's statements; for a loop, the first of each run of like iterations."""
        return tuple(visible(self._children(unroll=False)))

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
        names, subscripts, depth = [], "", 0
        for group in self._chain():
            if group.kind == "loop" and group is not self:
                subscripts += f"[{self.indices[depth]}]"
                depth += 1
            elif group.kind in GROUP_KINDS:
                names.append(("loop" if group.kind == "loop" else group.name) + subscripts)
                subscripts = ""
        return "/".join([*names, f"loop{subscripts}"] if subscripts else names)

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
