"""Statements inside a transform that use none of its tracers.

Their results are real arrays, which Python can read and keep. Each stays where it ran, unless it
is needed outside the transform: then it moves ahead of it, with all that it depends on.
"""

from __future__ import annotations

from collections.abc import Iterable

from inspector.ir.nodes import Node, Symbol, walk_nodes


class Hoisting:
    """Lasts as long as the outermost transform runs."""

    def __init__(self, outside: list[Node]) -> None:
        self._outside = outside
        self._movable: dict[int, Node] = {}
        self._moved: set[Node] = set()

    def note(self, node: Node) -> None:
        self._movable.update((symbol.id, node) for symbol in node.outputs)

    def is_movable(self, node: Node) -> bool:
        return bool(node.outputs) and node.outputs[0].id in self._movable

    def has_moved(self, node: Node) -> bool:
        return node in self._moved

    def ids_after(self, older: int) -> set[int]:
        return {number for number in self._movable if number > older}

    def put_outside(self, node: Node) -> None:
        self.hoist(symbol.id for symbol in node.symbols())
        self._outside.append(node)

    def hoist(self, ids: Iterable[int]) -> None:
        found: list[Node] = []
        pending = list(ids)
        while pending:
            if (node := self._movable.get(pending.pop())) is not None:
                found.append(node)
                for symbol in node.outputs:
                    del self._movable[symbol.id]
                pending += (symbol.id for symbol in node.symbols())
        self._moved.update(found)
        self._outside += sorted(found, key=lambda node: max(s.id for s in node.outputs))

    def tidy(self, transform: Node) -> None:
        """Take what has moved out of the groups where it ran."""
        for node in walk_nodes([transform]) if self._moved else ():
            for nodes in (node.body, *(run.body for run in node.runs)):
                nodes[:] = [inner for inner in nodes if inner not in self._moved]


def can_stay(node: Node) -> bool:
    """A transform is staged with JAX's own statements alone, and without Python numbers."""
    is_jax = node.place == "device" and bool(node.settings.jax) and bool(node.outputs)
    return is_jax and all(o.meta.is_array for o in node.operands if type(o) is Symbol)
