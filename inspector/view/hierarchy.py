"""The tree of everything that a viewer could draw. Its branches grow when they are asked for."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import math
from typing import Literal

from inspector.ir.nodes import Node
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.view.census import Census, ids_of

MOST_CHILDREN = 100
_MOST_CHUNKS = 10
# Inputs and outputs take the negative ids above this one.
_FIRST_MADE_ID = -1000
_IDS_PER_NODE = 32


@dataclasses.dataclass(eq=False, slots=True)
class Part:
    """A statement, one run of a loop whose iterations differ, or a chunk of too many of either."""

    role: Literal["statement", "run", "chunk"]
    id: int
    parent: Part | None
    ids: range
    """Of the stored nodes that it stands for."""
    node: Node
    """Its statement, or its loop; for a chunk of statements, the first of them."""
    nodes: list[Node] = dataclasses.field(default_factory=list)
    """The statements directly inside."""
    runs: list[int] = dataclasses.field(default_factory=list)
    """Or else the runs of `node` inside, by their positions."""
    iterates: int | None = None
    """The run whose body it shows."""
    children: list[Part] | None = None

    @property
    def is_group(self) -> bool:
        return bool(self.nodes or self.runs)

    def chain(self) -> list[Part]:
        """The parts around it, outermost first, and then itself."""
        chain = [self]
        while (parent := chain[-1].parent) is not None:
            chain.append(parent)
        return chain[::-1]

    def statement(self, ir: StatementIR) -> Statement:
        """In the first iteration of each run around it."""
        statement, indices = None, ()  # type: tuple[Statement | None, tuple[int, ...]]
        for part in self.chain():
            if part.role == "statement":
                statement = Statement(part.node, ir, statement, indices)
            if part.iterates is not None:
                indices = (*indices, part.node.runs[part.iterates].first)
        assert statement is not None
        return statement


class Hierarchy:
    """A statement keeps its id. Other parts get negative ones, which depend only on the IR."""

    def __init__(self, top: list[Node], census: Census) -> None:
        self._census = census
        self.by_id: dict[int, Part] = {}
        self.top = self._of_nodes(self._shown(top), None)

    def children(self, part: Part) -> list[Part]:
        if part.children is None:
            is_of_runs = bool(part.runs)
            part.children = self._of_runs(part) if is_of_runs else self._of_nodes(part.nodes, part)
        return part.children

    def holds_chunks(self, part: Part) -> bool:
        return len(part.runs or part.nodes) > MOST_CHILDREN

    def find(self, node_id: int) -> Part | None:
        """A statement that is drawn, or any part that has grown already."""
        parts = self.top
        while node_id not in self.by_id:
            after = bisect.bisect_right(parts, node_id, key=lambda part: part.ids.start)
            if not after or node_id not in parts[after - 1].ids:
                return None
            parts = self.children(parts[after - 1])
        return self.by_id[node_id]

    def _shown(self, nodes: list[Node]) -> list[Node]:
        shown = self._census.shown
        return [node for node in nodes if node.id in shown]

    def _of_nodes(self, nodes: list[Node], parent: Part | None) -> list[Part]:
        if len(nodes) <= MOST_CHILDREN:
            return [self._statement(node, parent) for node in nodes]
        return [
            self._chunk(parent, ids_of(some[0], some[-1]), some[0], nodes=some)
            for some in (nodes[start:stop] for start, stop in _cuts(len(nodes)))
        ]

    def _of_runs(self, parent: Part) -> list[Part]:
        loop, runs = parent.node, parent.runs
        if len(runs) <= MOST_CHILDREN:
            return [self._run(loop, position, parent) for position in runs]
        return [
            self._chunk(parent, _ids_of_runs(loop, some), loop, runs=some)
            for some in (runs[start:stop] for start, stop in _cuts(len(runs)))
        ]

    def _statement(self, node: Node, parent: Part | None) -> Part:
        part = self._keep(Part("statement", node.id, parent, ids_of(node, node), node))
        runs = shown_runs(node, self._census)
        if len(runs) > 1:
            part.runs = runs
        elif runs:
            part.iterates, part.nodes = runs[0], self._shown(node.runs[runs[0]].body)
        else:
            part.nodes = self._shown(node.body)
        return part

    def _run(self, loop: Node, position: int, parent: Part) -> Part:
        ids, nodes = _ids_of_runs(loop, [position]), self._shown(loop.runs[position].body)
        return self._keep(Part("run", run_id(ids.start), parent, ids, loop, nodes, [], position))

    def _chunk(
        self,
        parent: Part | None,
        ids: range,
        node: Node,
        nodes: list[Node] | None = None,
        runs: list[int] | None = None,
    ) -> Part:
        # Only parts that lie inside each other begin at one node, so they are counted outside in.
        free = (i for i in itertools.count(run_id(ids.start) - 1, -1) if i not in self.by_id)
        return self._keep(Part("chunk", next(free), parent, ids, node, nodes or [], runs or []))

    def _keep(self, part: Part) -> Part:
        self.by_id[part.id] = part
        return part


def run_id(first_node_id: int) -> int:
    return _FIRST_MADE_ID - first_node_id * _IDS_PER_NODE


def shown_runs(loop: Node, census: Census) -> list[int]:
    shown = census.shown
    return [
        position
        for position, run in enumerate(loop.runs)
        if (run.body and run.body[-1].id in shown) or any(node.id in shown for node in run.body)
    ]


def _ids_of_runs(loop: Node, positions: list[int]) -> range:
    return ids_of(loop.runs[positions[0]].body[0], loop.runs[positions[-1]].body[-1])


def _cuts(length: int) -> list[tuple[int, int]]:
    count = min(math.ceil(length / MOST_CHILDREN), _MOST_CHUNKS)
    return list(itertools.pairwise(length * i // count for i in range(count + 1)))
