"""Input analysis: which top-level variables the traced code read, and which it bound or wrote."""

from __future__ import annotations

import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from inspector.capture.functions import Follower, original_code
from inspector.capture.state.identity import IdentityMap
from inspector.capture.state.provenance import Operand, Picked, Provenance, has_identity, shadow_for
from inspector.capture.state.sizes import SizeShadow
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Symbol
from inspector.ir.program import Variable
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.inputs import Inputs, Layout, is_long_sequence, layout, open_input
from inspector.runtime.binding.kept import Kept

Namespace = dict[str, Any]


class Variables:
    def __init__(
        self,
        home: Namespace,
        provenance: Provenance,
        follower: Follower,
        keep: Callable[[Any], Kept],
    ) -> None:
        self.home = home
        self._provenance = provenance
        self._graph = provenance.graph
        self._follower = follower
        self._keep = keep
        self._ids_at_start = {name: id(value) for name, value in home.items()}
        self._bindings: dict[tuple[int, str], Operand | None] = {}
        self._inputs: dict[str, Variable] = {}
        self._kept: list[tuple[Symbol, Kept, Layout]] = []
        self._with_settings: set[str] = set()
        """Inputs whose numbers are constants to a library, and which a replay has to check."""
        self._in_containers: set[int] = set()
        self._seen_leaves: IdentityMap[dict[Any, Any]] = IdentityMap()
        self._touched: dict[str, tuple[Span, bool]] = {}
        self._arguments: dict[str, tuple[Any, Span]] = {}
        self.on_read: Callable[[Namespace, str, Operand], None] | None = None
        self.on_bind: Callable[[Namespace, str, Operand], None] | None = None
        self.follows_numbers = True

    def read(self, namespace: Namespace, name: str, value: Any, span: Span) -> Symbol | None:
        """The shadow of a global. Its first read makes it an input, unless the trace bound it."""
        key, name_read = (id(namespace), name), name
        if key not in self._bindings:
            self._bindings[key] = None
            is_home = namespace is self.home
            if name in namespace and (not is_home or self._ids_at_start.get(name) == id(value)):
                if is_home and name not in self._inputs:
                    self._touched.setdefault(name, (span, False))
                else:
                    name = f"{namespace.get('__name__')}.{name}"
                shadow = self.add_input(name, value, span)
                self._bindings[key] = Operand(value, shadow) if shadow else None
        shadow = shadow_for(self._bindings[key], value)
        if self.on_read is not None and name_read in namespace:
            self.on_read(namespace, name_read, Operand(value, shadow))
        return shadow

    def note_copy(self, namespace: Namespace, name: str) -> None:
        """The variable now holds a stand-in for what it held at the start."""
        if namespace is self.home:
            self._ids_at_start[name] = id(namespace[name])

    def peek(self, namespace: Namespace, name: str) -> Operand:
        """A global with the shadow that it has so far, without making an input of it."""
        known, value = self._bindings.get((id(namespace), name)), namespace[name]
        return Operand(value, shadow_for(known, value))

    def bind(self, namespace: Namespace, name: str, operand: Operand, span: Span) -> None:
        self._bindings[id(namespace), name] = operand if operand.shadow else None
        if self.on_bind is not None:
            self.on_bind(namespace, name, operand)
        if namespace is self.home:
            self._touched[name] = (span, True)

    def add_argument(self, name: str, value: Any, span: Span) -> Symbol | None:
        self._arguments[name] = (value, span)
        return self.add_input(name, value, span)

    def add_input(self, name: str, value: Any, span: Span) -> Symbol | None:
        """Give each array, generator and number in it a symbol. Returns a number's shadow."""
        leaves: list[Leaf] = []
        tree = trees.flatten(value, leaves, open_input)
        paths, flags = list(trees.paths(tree, name)), list(self._in_library(tree))
        parts = tuple(
            leaf.value
            if is_librarys and type(leaf.value) in NUMBER_TYPES
            else self._input_leaf(leaf, path, span)
            for leaf, path, is_librarys in zip(leaves, paths, flags, strict=True)
        )
        settings = zip(paths, parts, flags, strict=True)
        if _statics(tree) or _numbers((path, part) for path, part, flag in settings if flag):
            self._with_settings.add(name)
        if name in self._with_settings or any(type(part) is Symbol for part in parts):
            self._inputs[name] = Variable(tree, parts)
        is_shadowed = (
            tree is None and type(parts[0]) is Symbol and value not in self._provenance.tracked
        )
        return parts[0] if is_shadowed and not is_long_sequence(value) else None

    def _in_library(self, tree: trees.Tree, *, inside: bool = False) -> Iterator[bool]:
        """For each leaf, whether a library's code may read it, and take a number for a constant."""
        if tree is None:
            yield inside
            return
        if tree.kind in ("object", "pytree") and packages.derives(tree.type):
            self._follower.follow_class(tree.type)
            inside = True
        for child in tree.children:
            yield from self._in_library(child, inside=inside)

    def _input_leaf(self, leaf: Leaf, path: str, span: Span) -> Any:
        """A container that two variables share has one set of symbols, from its first read."""
        if leaf.container is None:
            return self._new_leaf(leaf, path, span)
        seen = self._seen_leaves.get(leaf.container)
        if seen is None:
            seen = self._seen_leaves[leaf.container] = {}
        key = leaf.key if type(leaf.key) in PLAIN_TYPES else id(leaf.key)
        if key not in seen:
            seen[key] = part = self._new_leaf(leaf, path, span)
            if type(part) is Symbol and part.name == path:
                self._in_containers.add(part.id)
        return seen[key]

    def _new_leaf(self, leaf: Leaf, path: str, span: Span) -> Any:
        value, provenance = leaf.value, self._provenance
        if type(value) is np.random.Generator and value.bit_generator in provenance.streams:
            provenance.tracked[value] = provenance.streams[value.bit_generator]
        if (tracked := provenance.tracked.get(value)) is not None:
            return tracked.origin or Ellipsis
        if type(value) is types.CodeType and type(leaf.container) is types.FunctionType:
            return original_code(leaf.container)
        if is_long_sequence(value) and self.follows_numbers:
            symbol = self._input_symbol(value, path)
            self._graph.pin(symbol, span)
            return symbol
        if (is_array(value) and has_identity(value)) or is_generator(value):
            symbol = self._input_symbol(value, path)
            provenance.adopt(value, symbol).origin = symbol
            if type(value) is np.random.Generator:
                provenance.streams[value.bit_generator] = provenance.tracked.by_id[id(value)]
            return symbol
        if not (type(value) in NUMBER_TYPES or is_array(value)) or ".__defaults__" in path:
            return value
        if not (self.follows_numbers or is_array(value)):
            return value
        container, key = storage_of(leaf)
        if container is not None and not _is_read_by_hooks(container):
            return value
        symbol = self._input_symbol(value, path)
        if not is_array(value):
            self._graph.numbers[symbol.id] = value
            self._graph.roots[symbol.id] = frozenset({symbol})
        if container is not None:
            provenance.remember(container, key, Operand(value, symbol))
        return symbol

    def adopt(self, value: Any, name: str) -> Symbol:
        """Make an input of an array, wherever the code will find it."""
        symbol: Symbol = self._new_leaf(Leaf(value), name, Span("", 0, 0, 0, 0, ""))
        return symbol

    def _input_symbol(self, value: Any, path: str) -> Symbol:
        symbol = self._graph.input_symbol(MetaInfo.of(value), path)
        self._kept.append((symbol, self._keep(value), layout(value)))
        return symbol

    def before_donation(self, values: Sequence[Any]) -> None:
        tracked = (self._provenance.tracked.get(value) for value in values)
        donated = {
            t.origin: value for t, value in zip(tracked, values, strict=True) if t and t.origin
        }
        for symbol, kept, _ in self._kept if donated else ():
            if symbol in donated:
                kept.before_donation(donated[symbol])

    def sweep(self) -> None:
        self._seen_leaves.sweep()

    def outputs(self, result: tuple[Operand, Span] | None, span: Span) -> dict[str, Variable]:
        candidates = {name: (Operand(v), at, False) for name, (v, at) in self._arguments.items()}
        for name in [*(name for name in self._touched if name in self.home), *self.home]:
            value = self.home[name]
            self._adopt_bystander(name, value, span)
            at, is_bound = self._touched.get(name, (span, False))
            if name in self._touched or self._changed_unseen(name, value):
                is_bound = is_bound or self._ids_at_start.get(name) != id(value)
                candidates.setdefault(name, (self.peek(self.home, name), at, is_bound))
        outputs = {}
        for name, (operand, at, is_bound) in candidates.items():
            variable = self._output(operand, at)
            if variable and (is_bound or self._differs(name, variable)):
                outputs[name] = variable
        if result is not None and (variable := self._output(*result, numbers_count=True)):
            outputs["_" if "result" in outputs else "result"] = variable
        return outputs

    def _adopt_bystander(self, name: str, value: Any, span: Span) -> None:
        """An array that the code changed through a view of it is an output, and so an input."""
        provenance = self._provenance
        is_unread = is_ndarray(value) and value not in provenance.tracked
        is_candidate = is_unread and self._ids_at_start.get(name) == id(value)
        if is_candidate and not _is_history(name) and provenance.buffers.has_changed(value):
            self.add_input(name, value, span)
            self._touched[name] = (span, False)
            provenance.buffers.mark_bystander(provenance.tracked.by_id[id(value)])

    def _changed_unseen(self, name: str, value: Any) -> bool:
        """Bound by code without hooks, or another name for what the code may have changed."""
        if _is_history(name):
            return False
        if self._ids_at_start.get(name) != id(value):
            return is_array(value)
        if value in self._seen_leaves:
            return True
        tracked = self._provenance.tracked.get(value) if is_ndarray(value) else None
        return tracked is not None and bool(tracked.root.version or tracked.root.behind)

    def _differs(self, name: str, variable: Variable) -> bool:
        def arrays(v: Variable | None) -> list[int]:
            return [symbol.id for symbol in v.symbols() if symbol.meta.is_array] if v else []

        if name not in self._inputs and name not in self._touched:
            return not {symbol.id for symbol in self.symbols()}.issuperset(arrays(variable))
        if arrays(variable) != arrays(self._inputs.get(name)):
            return True
        return name in self._with_settings and _has_other_settings(self._inputs[name], variable)

    def _output(
        self, operand: Operand, span: Span, *, numbers_count: bool = False
    ) -> Variable | None:
        provenance = self._provenance
        leaves: list[Leaf] = []
        tree = trees.flatten(operand.value, leaves, provenance.open_argument)
        operands = [operand] if tree is None else [provenance.operand(leaf) for leaf in leaves]
        if not any(
            provenance.is_array(o.value)
            or type(o.shadow) is Picked
            or (numbers_count and self._is_derived(o))
            for o in operands
        ):
            return None
        formulas = enumerate(map(provenance.formula, operands))
        return Variable(
            tree,
            tuple(self._output_leaf(o, span) for o in operands),
            tuple((position, formula) for position, formula in formulas if formula),
        )

    def _is_derived(self, operand: Operand) -> bool:
        symbol = self._provenance.peek(operand)
        is_data = type(operand.value) in NUMBER_TYPES or type(operand.value) is list
        is_computed = symbol is not None and symbol.id not in self._graph.roots
        return is_data and is_computed and type(symbol) is not SizeShadow

    def _output_leaf(self, operand: Operand, span: Span) -> Any:
        if type(operand.shadow) is Picked:
            operand = Operand(operand.shadow.number)
        symbol = self._provenance.symbol_unless_size(operand, span)
        if symbol is None:
            return list(operand.value) if type(operand.value) is list else operand.value
        if type(operand.value) is str:
            self._graph.pin(symbol, span)
            return operand.value
        return symbol

    def symbols(self) -> list[Symbol]:
        return [symbol for symbol, _, _ in self._kept]

    def is_parameter(self, symbol: Symbol) -> bool:
        return symbol.id in self._in_containers and symbol.meta.is_floating

    def drop_unused(self, used: set[int]) -> list[Symbol]:
        """Returns the input symbols that remain."""
        self._inputs = {
            name: variable
            for name, variable in self._inputs.items()
            if (used and name in self._with_settings)
            or any(s.id in used for s in variable.symbols())
        }
        for symbol, kept, _ in self._kept:
            if symbol.id not in used:
                kept.weaken()
        self._kept = [entry for entry in self._kept if entry[0].id in used]
        return self.symbols()

    def inputs(self, *, layout_matters: bool) -> Inputs:
        """Call it once the symbols have their final ids, which they are hashed by."""
        kept = {symbol: value for symbol, value, _ in self._kept}
        orders = {s: order for s, _, order in self._kept if s.meta.holder == "ndarray"}
        written = {
            symbol for symbol in list(self._provenance.buffers.written_inputs) if symbol in kept
        }
        orders = orders if layout_matters else {}
        found = self._provenance.buffers.overlaps.values()
        overlaps = [o for o in found if o.source in kept and o.target in kept]
        return Inputs(self._inputs, kept, written, orders, self._provenance.iterated_keys, overlaps)


def _is_history(name: str) -> bool:
    """Whether IPython keeps an earlier result under this name."""
    return name.startswith("_") and (name.strip("_") == "" or name[1:].isdigit())


def _numbers(leaves: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """By path, but for those in private attributes."""
    numbers = ((path, leaf) for path, leaf in leaves if type(leaf) in NUMBER_TYPES)
    return {path: number for path, number in numbers if not re.search(r"\._[^_]", path)}


def _statics(tree: trees.Tree) -> dict[str, Any]:
    """By path, what the pytrees of followed libraries hold beside their children."""
    pytrees = ((path, branch) for path, branch in trees.branches(tree) if branch.kind == "pytree")
    return {path: b.maker.node_data()[1] for path, b in pytrees if packages.derives(b.type)}


def _has_other_settings(before: Variable, after: Variable) -> bool:
    old, new = (
        (_numbers(zip(trees.paths(v.tree), v.leaves, strict=True)) | _statics(v.tree))
        for v in (before, after)
    )
    return not all(same_value(old[path], value) for path, value in new.items() if path in old)


def storage_of(leaf: Leaf) -> tuple[Any, Any]:
    """The container and the key under which the hooks look for this leaf's shadow."""
    if (
        type(leaf.container) is types.FunctionType
        and leaf.key in leaf.container.__code__.co_freevars
    ):
        position = leaf.container.__code__.co_freevars.index(leaf.key)
        return (leaf.container.__closure__ or ())[position], None
    return leaf.container, leaf.key


def _is_read_by_hooks(container: Any) -> bool:
    level = None if type(container) is types.CellType else trees.open_level(container)
    if level is None:
        return type(container) is types.CellType
    is_keyed_plainly = level.kind != "mapping" or PLAIN_TYPES.issuperset(map(type, level.keys))
    return level.kind != "pytree" and is_keyed_plainly
