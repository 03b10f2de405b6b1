"""The recorded body of a function that a transform called, and how it stands in for the function.

To get a transform's jaxpr, its call is staged a second time, abstractly. Wherever JAX then calls
a function of the user's, the recorded statements run in its place, so no side effect repeats.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from inspector.capture.operations.arguments import Arguments
from inspector.capture.recovery.description import Describer
from inspector.capture.rewrite.code import instructions
from inspector.capture.rewrite.sites import Site
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.origins import is_user_class
from inspector.ir.statement import Statement
from inspector.runtime.running.evaluation import Lowering

WRAPPER = "body"
"""The name of a group for a library's function that a transform called."""


class NotStagedError(Exception):
    """The recorded statements cannot stand in for a function."""


@dataclasses.dataclass(eq=False)
class Region:
    site: Site
    group: Node
    parameters: list[Symbol | None]
    """For each leaf of the arguments, its symbol if it is new."""
    argument_types: tuple[type, ...]
    tree: trees.Tree = None
    results: list[Any] | None = None
    has_stood_in: bool = False

    def serves_jax(self, result: Any) -> bool:
        """Whether it hashes, flattens or rebuilds an object: JAX does that as often as it likes."""
        name = self.site.name
        if name.startswith("__"):
            return name != "__call__"
        if len(self.argument_types) == 1 and _is_users_pytree(self.argument_types[0]):
            return type(result) is tuple and len(result) == 2 and not is_array(result[0])
        return self.argument_types[-1:] in ((tuple,), (list,)) and _is_users_pytree(type(result))

    def free_symbols(self) -> list[Symbol]:
        nodes = list(walk_nodes([self.group]))
        defined = {symbol.id for node in nodes for symbol in node.outputs}
        read = [s for node in nodes if _computes(node) for s in node.symbols()]
        read += [result for result in self.results or () if type(result) is Symbol]
        return [symbol for symbol in dict.fromkeys(read) if symbol.id not in defined]


def free_symbols(regions: Sequence[Region]) -> list[Symbol]:
    return list(dict.fromkeys(symbol for region in regions for symbol in region.free_symbols()))


def _may_have_effects(frame: types.FrameType) -> bool:
    """Whether the code counts, prints or logs, as far as its instructions tell."""
    for step in instructions(frame.f_code):
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF") or step.argrepr in ("+=", "-="):
            return True
        value = frame.f_globals.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
        if step.argval == "print" or isinstance(value, (list, set, logging.Logger)):
            return True
    return False


def _is_users_pytree(kind: type) -> bool:
    return is_user_class(kind) and jax.tree_util.is_tree_node(kind)


def _computes(node: Node) -> bool:
    return node.place == "device" and node.operation.style != "group"


def outer_symbols(
    values: Sequence[Any], parameters: Sequence[Symbol | None], arguments: Arguments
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

    own = (path for value in values for path in trees.paths(trees.flatten(value, [])))
    return [take(path, s.meta) for path, s in zip(own, parameters, strict=True) if s]


def _inner_path(path: str) -> str:
    """Transforms pack and unpack their arguments, which adds and drops leading positions."""
    return re.sub(r"^(\[\d+\])+", "", path)


def _is_slice_of(part: MetaInfo, whole: MetaInfo) -> bool:
    shape = whole.shape
    shapes = [shape, *(shape[:axis] + shape[axis + 1 :] for axis in range(len(shape)))]
    return part.is_floating == whole.is_floating and part.shape in shapes


def is_callback(frame: types.FrameType) -> bool:
    """Whether a transform calls this function of a library's, and not just to flatten an object."""
    name, caller = frame.f_code.co_name, frame.f_back
    if "flatten" in name or (name.startswith("__") and name != "__call__"):
        return False
    return caller is not None and not packages.is_followed(caller.f_globals)


def library_arguments(site: Site, values: Sequence[Any]) -> Sequence[Any]:
    """Without the `self` of a wrapper, which is no argument of the transform's and may change."""
    is_wrapper = site.scope.kind == "library" and site.scope.name == "__call__"
    return values[1:] if is_wrapper else values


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
        self.harmless: set[Site] = set()
        """Functions that only serve JAX, and just run, with all that they call."""
        self._harmless_code: set[int] = set()
        self._result: Any = None

    @contextlib.contextmanager
    def standing_in(self, regions: list[Region]) -> Iterator[None]:
        self.regions = []
        self.add(regions)
        try:
            yield
            used = {region.site for region in self.regions if region.has_stood_in}
            if any(region.site in used and not region.has_stood_in for region in self.regions):
                # JAX had cached some calls of a function, so the bodies may have been mixed up.
                raise NotStagedError
        finally:
            self.regions, self.values = None, {}

    def add(self, regions: list[Region]) -> None:
        assert self.regions is not None
        for region in regions:
            region.has_stood_in = False
        self.regions[:0] = regions

    def prepare(self, site: Site, frame: types.FrameType, arguments: Sequence[Any]) -> bool:
        if self.regions is None:
            return False
        if site in self.harmless:
            self._harmless_code.add(id(frame.f_code))
        if self._harmless_code and not self._waiting(site):
            running = (id(caller.f_code) for caller, _ in traceback.walk_stack(frame))
            if not self._harmless_code.isdisjoint(running):
                if _may_have_effects(frame):
                    raise NotStagedError
                return False
        pairs = zip(arguments, site.operands, strict=True)
        self._stand_in(site, [parameter_value(value, parameter) for value, parameter in pairs])
        return True

    def prepare_library(self, site: Site, frame: types.FrameType, values: Sequence[Any]) -> bool:
        """A library's function that recorded nothing has no side effect to fear, and just runs."""
        if not (self.regions and self._waiting(site) and is_callback(frame)):
            return False
        self._stand_in(site, library_arguments(site, values))
        return True

    def _waiting(self, site: Site) -> Region | None:
        return next((r for r in self.regions or () if r.site is site and not r.has_stood_in), None)

    def _stand_in(self, site: Site, arguments: Sequence[Any]) -> None:
        region, leaves = self._waiting(site), trees.leaves_of(list(arguments))
        if region is None or region.results is None or len(leaves) != len(region.parameters):
            raise NotStagedError
        region.has_stood_in = True
        values = self.values
        values.update((s.id, leaf) for s, leaf in zip(region.parameters, leaves, strict=True) if s)
        _RegionLowering(values, self._describer).run([Statement(region.group)])
        results = (values[r.id] if type(r) is Symbol else r for r in region.results)
        self._result = trees.build(region.tree, results)

    def take(self) -> Any:
        result, self._result = self._result, None
        return result


class Recall:
    """A call that the transform around it makes again, when that is staged.

    Under `grad`, a `custom_vjp` function runs its rule and not its body, so it has no jaxpr alone.
    """

    def __init__(
        self, stand_ins: StandIns, regions: list[Region], call: Callable[..., list[Any]]
    ) -> None:
        self._parts: tuple[StandIns, list[Region], Callable[..., list[Any]]] | None
        self._parts = stand_ins, regions, call

    def __call__(self, *arrays: Any) -> list[Any]:
        if self._parts is None:
            raise NotStagedError
        stand_ins, regions, call = self._parts
        stand_ins.add(regions)
        return call(*arrays)

    def release(self) -> None:
        self._parts = None

    @classmethod
    def released(cls) -> Recall:
        recall = cls.__new__(cls)
        recall.release()
        return recall
