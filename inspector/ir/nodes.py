"""The records that an IR is stored in. `Statement` is the view of them that passes use."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

from inspector.ir.meta import MetaInfo
from inspector.ir.sizes import NO_NOTE, Note
from inspector.ir.source import Span
from inspector.ir.tree import Tree

StatementKind = Literal["api", "method", "call", "layer", "transform", "loop", "host"]
Style = Literal["function", "method", "attribute", "operator", "guard", "group"]
Place = Literal["device", "host", "nowhere"]

UNKNOWN_EXCEPTION = "an exception"
GROUP_KINDS = frozenset({"call", "layer", "transform", "loop"})


@dataclasses.dataclass(slots=True)
class Symbol:
    """A value that is assigned once. Ids are negative for inputs, and else rise in program order.

    Names are the user's and may repeat; temporaries are called `%1`, `%2` and so on.
    """

    id: int
    name: str
    meta: MetaInfo

    def __hash__(self) -> int:
        return self.id

    def __str__(self) -> str:
        return f"{self.name}: {self.meta.text}"


class Operation(NamedTuple):
    """What a statement does: `function` is the original, and `rule` its key in the registry."""

    name: str
    style: Style
    function: Callable[..., Any] | None = None
    rule: str = ""

    @property
    def last_name(self) -> str:
        """Without its module: `solve` for `numpy.linalg.solve`."""
        return self.name.rpartition(".")[2]


class Context(NamedTuple):
    """A `with` block that changes what its statements mean."""

    name: str
    text: str
    enter: Callable[[], AbstractContextManager[Any]]

    def __str__(self) -> str:
        return self.text


class Settings(NamedTuple):
    """The libraries' configuration when a statement ran, however it was set."""

    jax: tuple[tuple[str, Any], ...] = ()
    numpy_errors: tuple[tuple[str, str], ...] = ()


@dataclasses.dataclass(slots=True, eq=False)
class Node:
    """One stored statement. In a loop it stands for all like iterations."""

    kind: StatementKind
    operation: Operation
    span: Span
    form: Tree = None
    """The structure of `(args, kwargs)`, whose leaves are `operands`."""
    operands: tuple[Any, ...] = ()
    """Symbols and constants. A group has, for each of its `outputs`, the symbol outside the
    transform that it stands for, or None; a layer then has its name."""
    outputs: tuple[Symbol, ...] = ()
    """A leaf's picked results, then its written operands; the arguments that a callback got."""
    picks: tuple[int, ...] = ()
    """Which leaves of the returned value are outputs."""
    returned: int | None = None
    """How many leaves the returned value has, unless it is taken whole."""
    optional: int = 0
    """How many of its last outputs are dropped if nothing reads them."""
    writes: tuple[int, ...] = ()
    """Which operands it changes in place."""
    data: tuple[int, ...] = ()
    """Which operands a compiled program can take as arguments, even if they are constants."""
    place: Place = "device"
    """Where a replay runs it."""
    cause: str | None = None
    """For a graph break, its key in the table of breaks."""
    implicit: bool = False
    """Not an array operation of the user's: Python arithmetic, or keeping views in step."""
    raised: str | None = None
    """The type of the exception that it raised."""
    backward: bool = False
    """Part of a backward pass. A leaf's last operand is then an output of its forward statement."""
    equations: tuple[Any, ...] = ()
    """For a statement that was recovered from a jaxpr, its part of that."""
    contexts: tuple[Context, ...] = ()
    settings: Settings = Settings()  # noqa: RUF009 - immutable
    body: list[Node] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)
    model: Node | None = None
    """While recording, the node that it is `like` in all but operands and outputs."""
    note: Note = NO_NOTE
    id: int = -1
    start: int = 0
    """With `stop`, the range of symbol ids defined by it and all that it holds."""
    stop: int = 0

    @property
    def is_guard(self) -> bool:
        return self.operation.style == "guard"

    def like(self, operands: tuple[Any, ...], outputs: tuple[Symbol, ...]) -> Node:
        """Another execution of this leaf."""
        # By position, which is the quickest.
        return Node(
            self.kind, self.operation, self.span, self.form, operands, outputs, self.picks,
            self.returned, 0, self.writes, self.data, self.place, self.cause, self.implicit,
            None, False, (), (), self.settings, [], [], self,
        )  # fmt: skip

    def bare_copy(self, operands: tuple[Any, ...]) -> Node:
        """Without its outputs, its body and its note."""
        return Node(
            self.kind, self.operation, self.span, self.form, operands, (), self.picks,
            self.returned, 0, self.writes, self.data, self.place, self.cause, self.implicit,
            self.raised, self.backward, self.equations, self.contexts, self.settings,
        )  # fmt: skip

    def symbols(self) -> Iterator[Symbol]:
        return (operand for operand in self.operands if type(operand) is Symbol)

    def children(self) -> Iterator[Node]:
        yield from self.body
        for run in self.runs:
            yield from run.body


@dataclasses.dataclass(slots=True, eq=False)
class Run:
    """Like iterations of a loop, stored as the first one and what differs in each.

    `varying` holds positions in the body's sequence of operands and notes, and `bindings` one
    value for each in every iteration. Iteration k defines the body's symbols, k * `stride` ids on.
    """

    body: list[Node]
    first: int
    start: int = 0
    stride: int = 0
    varying: tuple[int, ...] = ()
    bindings: list[tuple[Any, ...]] = dataclasses.field(default_factory=lambda: [()])

    @property
    def count(self) -> int:
        return len(self.bindings)


def walk_nodes(nodes: list[Node]) -> Iterator[Node]:
    """Every stored node, depth first."""
    pending = [iter(nodes)]
    while pending:
        for node in pending[-1]:
            yield node
            if node.body or node.runs:
                pending.append(node.children())
                break
        else:
            pending.pop()
