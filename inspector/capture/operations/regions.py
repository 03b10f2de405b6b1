"""The recorded body of a function that a transform called, and how it stands in for the function.

To get a transform's jaxpr, its call is staged a second time, abstractly. Wherever JAX then calls
a function of the user's, the recorded statements run in its place, so no side effect repeats.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from inspector.capture.operations.arguments import Arguments
from inspector.capture.recovery.description import Describer
from inspector.capture.rewrite.sites import Site
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.statement import Statement
from inspector.runtime.evaluation import Lowering


class NotStagedError(Exception):
    """The recorded statements cannot stand in for a function."""


@dataclasses.dataclass(eq=False)
class Region:
    site: Site
    group: Node
    parameters: list[Symbol | None]
    """For each leaf of the arguments, its symbol if it is new."""
    tree: trees.Tree = None
    results: list[Any] | None = None
    has_stood_in: bool = False

    def free_symbols(self) -> list[Symbol]:
        nodes = list(walk_nodes([self.group]))
        defined = {symbol.id for node in nodes for symbol in node.outputs}
        read = [s for node in nodes if _computes(node) for s in node.symbols()]
        read += [result for result in self.results or () if type(result) is Symbol]
        return [symbol for symbol in dict.fromkeys(read) if symbol.id not in defined]


def _computes(node: Node) -> bool:
    return node.place == "device" and node.operation.style != "group"


def outer_symbols(
    site: Site, values: Sequence[Any], parameters: Sequence[Symbol | None], arguments: Arguments
) -> list[Symbol | None]:
    """For each new parameter, the transform's argument that it seems to come from.

    It is matched by its path and shape, which is good enough to draw an edge.
    """
    assert arguments.form is not None
    given = [tree for group in arguments.form.children if group for tree in group.children]
    candidates: dict[str, list[Symbol]] = {}
    paths = (_inner_path(path) for tree in given for path in trees.paths(tree))
    for path, symbol in zip(paths, arguments.symbols, strict=True):
        if symbol is not None and symbol.meta.is_array:
            candidates.setdefault(path, []).append(symbol)

    def take(path: str, meta: MetaInfo) -> Symbol | None:
        known = candidates.get(_inner_path(path), [])
        position = next((i for i, s in enumerate(known) if _is_slice_of(meta, s.meta)), None)
        return None if position is None else known.pop(position)

    pairs = zip(values, site.operands, strict=True)
    own = (p for v, at in pairs for p in trees.paths(trees.flatten(parameter_value(v, at), [])))
    return [take(path, s.meta) for path, s in zip(own, parameters, strict=True) if s]


def _inner_path(path: str) -> str:
    """Transforms pack and unpack their arguments, which adds and drops leading positions."""
    return re.sub(r"^(\[\d+\])+", "", path)


def _is_slice_of(part: MetaInfo, whole: MetaInfo) -> bool:
    shape = whole.shape
    shapes = [shape, *(shape[:axis] + shape[axis + 1 :] for axis in range(len(shape)))]
    return part.is_floating == whole.is_floating and part.shape in shapes


def argument_leaves(values: Sequence[Any], site: Site) -> list[Any]:
    pairs = zip(values, site.operands, strict=True)
    return trees.leaves_of([parameter_value(value, parameter) for value, parameter in pairs])


def parameter_value(value: Any, parameter: Site) -> Any:
    """The hook gets a closure's variable as a function that reads it."""
    return value() if parameter.storage == "cell" else value


class _RegionLowering(Lowering):
    def __init__(self, values: dict[int, Any], describer: Describer) -> None:
        super().__init__(values)
        self._describer = describer

    def step(self, statement: Statement) -> None:
        node = statement._node
        if node.is_guard or (node.place == "device" and not node.settings.jax):
            raise NotStagedError
        if node.place == "device":
            with self._describer.scope(node):
                super().step(statement)


class StandIns:
    """Active while a call is staged. A function without a recorded body then never runs."""

    def __init__(self, describer: Describer) -> None:
        self._describer = describer
        self.regions: list[Region] | None = None
        self.values: dict[int, Any] = {}
        self._result: Any = None

    def prepare(self, site: Site, arguments: Sequence[Any]) -> bool:
        if self.regions is None:
            return False
        region = next((r for r in self.regions if r.site is site and not r.has_stood_in), None)
        leaves = argument_leaves(arguments, site)
        if region is None or region.results is None or len(leaves) != len(region.parameters):
            raise NotStagedError
        region.has_stood_in = True
        values = self.values
        values.update((s.id, leaf) for s, leaf in zip(region.parameters, leaves, strict=True) if s)
        _RegionLowering(values, self._describer).run([Statement(region.group)])
        results = (values[r.id] if type(r) is Symbol else r for r in region.results)
        self._result = trees.build(region.tree, results)
        return True

    def take(self) -> Any:
        result, self._result = self._result, None
        return result
