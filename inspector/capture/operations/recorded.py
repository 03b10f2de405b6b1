"""A library call or an operator that becomes one statement."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from inspector.capture.operations import placement
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.placement import Placement
from inspector.capture.state.buffers import Tracked, View, sized_like
from inspector.capture.state.provenance import Operand, Provenance, has_identity
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array, is_generator, is_ndarray, is_tracer
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Branch, Leaf, Tree
from inspector.rules import contexts, effects, registry
from inspector.rules.effects import Effect
from inspector.runtime.kept import checksum

# A result with more Python values than this is tracked as one object.
MOST_RESULT_LEAVES = 64

_NOT_DATA = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.dtype)


@dataclasses.dataclass(frozen=True)
class Opaque:
    """Stands in the IR for a library's object, which the IR must not keep alive."""

    type_name: str

    def __repr__(self) -> str:
        return f"<{self.type_name}>"


def flatten_call(
    provenance: Provenance, args: Sequence[Operand], kwargs: dict[str, Operand]
) -> tuple[Tree, list[Operand]]:
    operands: list[Operand] = []

    def flatten(operand: Operand) -> Tree:
        if operand.shadow is not None or operand.value in provenance.tracked:
            operands.append(operand)
            return None
        leaves: list[Leaf] = []
        tree = trees.flatten(operand.value, leaves, provenance.open_argument)
        operands.extend(map(provenance.operand, leaves))
        return tree

    positional = Branch("sequence", tuple, range(len(args)), tuple(map(flatten, args)))
    named = Branch("mapping", (dict, None), tuple(kwargs), tuple(map(flatten, kwargs.values())))
    return Branch("sequence", tuple, range(2), (positional, named)), operands


class Recorded(Pending):
    """`name` keys the tables of rules and effects, and `operation` is what the IR shows."""

    def __init__(
        self,
        provenance: Provenance,
        span: Span,
        operation: Operation,
        name: str,
        effect: Effect,
        args: Sequence[Operand],
        kwargs: dict[str, Operand],
    ) -> None:
        self._provenance = provenance
        self._graph = provenance.graph
        self._span = span
        self._operation = operation
        self._name = name
        self._effect = effect
        self._args, self._kwargs = args, kwargs
        self._called_back = False
        self.reads_callbacks = effect is not Effect.SHOWS
        self.read_operands()
        self._checksums = self._watch_for_writes()
        self._global_draws = _global_generator_position() if name.startswith("scipy.") else None

    def read_operands(self) -> None:
        provenance, span = self._provenance, self._span
        self._form, self._leaves = flatten_call(provenance, self._args, self._kwargs)
        self._symbols = [provenance.symbol(leaf, span) for leaf in self._leaves]
        graph = self._graph
        is_unknown = self._effect in (Effect.UNKNOWN, Effect.VARIES)
        for position, (leaf, symbol) in enumerate(zip(self._leaves, self._symbols, strict=True)):
            if symbol is None:
                if self._effect is not Effect.SHOWS:
                    provenance.steer_hidden(leaf.value, span)
            elif symbol.id in graph.roots and (is_unknown or graph.is_tired_of_numbers):
                graph.guard(symbol, leaf.value, span)
                self._symbols[position] = None

    def _watch_for_writes(self) -> dict[int, int]:
        if (
            self._effect is Effect.SHOWS
            or registry.lookup(self._name)
            or self._name.startswith("jax.")
        ):
            return {}
        return {
            position: checksum(leaf.value)
            for position, leaf in enumerate(self._leaves)
            if self._symbols[position] and is_ndarray(leaf.value) and leaf.value.flags.writeable
        }

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        self._called_back = True
        return {}

    def fail(self, error: BaseException | None) -> None:
        if not any(self._symbols):
            return
        node = self._node()
        node.implicit = not any(symbol.meta.is_array for symbol in node.symbols())
        is_pure = self._is_pure() and not any(type(o) is Opaque for o in node.operands)
        node.kind, node.place = "host", "host" if is_pure else "nowhere"
        self._graph.emit_failed(node, error)

    def finish(self, result: Any) -> Symbol | None:
        written = self._written(result)
        leaves = self._result_leaves(result)
        picks = [i for i, leaf in enumerate(leaves) if self._is_output(leaf.value, written)]
        self._pin_if_unseen_work()
        has_arrays = any(symbol and symbol.meta.is_array for symbol in self._symbols)
        if not (picks or written or (has_arrays and not any(is_array(x.value) for x in leaves))):
            self._note_layout(is_view=True)
            return None
        values = [leaves[i].value for i in picks]
        node = self._node()
        node.picks, node.returned, node.writes = tuple(picks), len(leaves), tuple(written)
        node.outputs = self._outputs(values, written)
        node.implicit = not has_arrays and not any(is_array(v) or is_generator(v) for v in values)
        node.implicit &= not any(is_generator(self._leaves[i].value) for i in written)
        self._place(node, values)
        self._graph.emit(node, made_tracers=any(map(is_tracer, values)))
        for position, symbol in zip(written, node.outputs[len(picks) :], strict=True):
            self._write(self._leaves[position].value, symbol)
        shadows = [self._track(node, n, leaves[i]) for n, i in enumerate(picks)]
        return shadows[0] if picks and leaves[picks[0]].container is None else None

    def _node(self) -> Node:
        operands = tuple(
            symbol or _constant(leaf.value)
            for leaf, symbol in zip(self._leaves, self._symbols, strict=True)
        )
        kind: Any = "api" if self._operation.style == "function" else "method"
        node = Node(kind, self._operation, self._span, self._form, operands)
        is_jax = any(symbol and symbol.meta.holder == "jax" for symbol in self._symbols)
        node.settings = contexts.jax_settings() if is_jax else contexts.numpy_settings()
        return node

    def _values(self) -> tuple[list[Any], dict[str, Any]]:
        return [a.value for a in self._args], {k: a.value for k, a in self._kwargs.items()}

    def _is_pure(self) -> bool:
        drew = self._global_draws is not None and self._global_draws != _global_generator_position()
        copies = self._name.startswith("copy.")
        return (
            self._effect in (Effect.COMPUTES, Effect.STAGES)
            and not (self._called_back or drew or self._name.endswith(".rvs"))
            and (copies or not placement.holds_users_objects(self._form))
            and not any(_is_subclass_array(leaf.value) for leaf in self._leaves)
        )

    def _written(self, result: Any) -> list[int]:
        """Positions of the operands that it changed, each object once."""
        if self._effect is Effect.SHOWS:
            return []
        args, kwargs = self._values()
        if self._operation.style == "operator":
            in_place = self._operation.name == "setitem" or (
                self._operation.name[0] == "i" and result is args[0]
            )
            named = args[:1] if in_place and self._operation.name != "invert" else []
        elif self._name.startswith(("numpy.", "scipy.", "ndarray.")):
            named = effects.written_arguments(self._name, self._operation.function, args, kwargs)
        else:
            named = []
        is_tainting = self._effect is Effect.UNKNOWN and any(self._symbols)
        chooses = not self._name.startswith(("numpy.", "scipy.", "ndarray.", "jax."))
        returned = {id(leaf) for leaf in trees.leaves_of(result)} if chooses else set()
        found: dict[int, int] = {}
        for position, (value, _) in enumerate(self._leaves):
            if is_ndarray(value):
                is_written = any(value is array for array in named) or id(value) in returned
                is_written |= position in self._checksums and self._checksums[position] != checksum(
                    value
                )
                is_written &= self._symbols[position] is not None
                # Which operand a function such as `max` hands back depends on the values.
                self._called_back |= id(value) in returned
            else:
                is_written = is_generator(value) or (is_tainting and _is_stateful(value))
            if is_written:
                found[id(value)] = position
        return sorted(found.values())

    def _result_leaves(self, result: Any) -> list[Leaf]:
        if is_array(result) or type(result) in PLAIN_TYPES:
            return [Leaf(result)]
        leaves: list[Leaf] = []
        trees.flatten(result, leaves, self._provenance.open_argument)
        is_small = len(leaves) <= MOST_RESULT_LEAVES and (bool(leaves) or not any(self._symbols))
        return leaves if is_small or any(is_array(x.value) for x in leaves) else [Leaf(result)]

    def _is_output(self, value: Any, written: list[int]) -> bool:
        provenance = self._provenance
        if is_ndarray(value):
            if self._effect is Effect.UNKNOWN and _holds_stateful_objects(value):
                provenance.ignored[value] = True
            return value not in provenance.tracked and value not in provenance.ignored
        if is_array(value) or is_generator(value):
            return not any(value is self._leaves[i].value for i in written)
        if value is None or value is NotImplemented or issubclass(type(value), _NOT_DATA):
            return False
        if any(value is self._leaves[i].value for i in written):
            return False
        # A lazy library iterator reads its source later, out of this call's sight.
        is_lazy = isinstance(value, Iterator) and any(
            isinstance(x.value, Iterator) for x in self._leaves
        )
        varies = self._effect is Effect.VARIES and type(value) is not str
        return any(self._symbols) or is_lazy or varies

    def _pin_if_unseen_work(self) -> None:
        """It called the user's code, or rearranged a container, in ways that depend on values."""
        if self._effect is Effect.SHOWS:
            return
        rearranged = (
            self._name.startswith(("builtins.list.", "_heapq.", "_bisect."))
            and self._effect is Effect.UNKNOWN
        )
        if self._effect in (Effect.UNKNOWN, Effect.VARIES) or self._name.endswith("shuffle"):
            form, leaves = flatten_call(self._provenance, self._args, self._kwargs)
            same = len(leaves) == len(self._leaves) and all(
                new.value is old.value for new, old in zip(leaves, self._leaves, strict=True)
            )
            rearranged |= not same or form != self._form
        if rearranged and self._effect is Effect.VARIES:
            self._graph.refuse(self._operation.name, self._span)
        for symbol in dict.fromkeys(self._symbols) if rearranged or self._called_back else ():
            if symbol is not None:
                self._graph.pin(symbol, self._span)

    def _outputs(self, values: list[Any], written: list[int]) -> tuple[Symbol, ...]:
        unknown_sizes = {
            size
            for leaf, symbol in zip(self._leaves, self._symbols, strict=True)
            if symbol is not None and symbol.meta.is_sized_by_data
            for size, known in zip(leaf.value.shape, symbol.meta.shape, strict=False)
            if known is None
        }
        metas = [sized_like(MetaInfo.of(value), unknown_sizes) for value in values]
        if (
            values
            and any(self._symbols)
            and placement.is_sized_by_data(self._name, *self._values())
        ):
            metas = [self._with_unknown_axis(meta) for meta in metas]
        symbols = [self._graph.symbol(meta) for meta in metas]
        for position in written:
            old = self._symbols[position]
            value = self._leaves[position].value
            keeps_meta = old is not None and old.meta.admits(MetaInfo.of(value))
            meta = old.meta if old and keeps_meta else MetaInfo.of(value)
            symbols.append(self._graph.symbol(meta, old.name if old else ""))
        return tuple(symbols)

    def _with_unknown_axis(self, meta: MetaInfo) -> MetaInfo:
        if not meta.shape:
            return meta
        axis = 0
        if self._operation.name == "getitem" and type(index := self._args[1].value) is tuple:
            axis = next((i for i, part in enumerate(index) if type(part) is not slice), 0)
        axis = min(axis, len(meta.shape) - 1)
        return dataclasses.replace(meta, shape=(*meta.shape[:axis], None, *meta.shape[axis + 1 :]))

    def _place(self, node: Node, values: list[Any]) -> None:
        if any(symbol.meta.holder == "jax" for symbol in node.outputs):
            node.settings = contexts.jax_settings()
        elif any(symbol.meta.is_numpy for symbol in node.outputs):
            node.settings = contexts.numpy_settings()
        if self._effect is Effect.SHOWS or (
            values and all(type(v) is str for v in values) and self._is_pure()
        ):
            found = Placement("nowhere", "shown")
        elif (
            self._is_pure()
            and not any(map(_is_subclass_array, values))
            and self._note_layout(is_view=False)
        ):
            found = placement.place(node, self._name, *self._values())
        else:
            found = Placement("nowhere", "unknown")
        node.place, node.cause = found.place, found.cause
        node.operation = node.operation._replace(rule=found.rule)
        if found.place == "nowhere":
            # A bound method would keep its object alive.
            node.operation = node.operation._replace(function=None)
        if found.cause and not node.implicit:
            node.kind = "host"
        self._fix_operands(node, found.fixed, staged=any(map(is_tracer, values)))

    def _fix_operands(self, node: Node, fixed: Sequence[int], *, staged: bool) -> None:
        graph, operands = self._graph, list(node.operands)
        staged = staged or any(symbol.id in graph.bound for symbol in node.symbols())
        for position, operand in enumerate(operands):
            if type(operand) is not Symbol or operand.id in graph.bound:
                continue
            # A transform is staged with the Python numbers that it saw.
            if position in fixed or (
                staged and not operand.meta.is_array and node.place == "device"
            ):
                value = self._leaves[position].value
                graph.guard(operand, value, self._span)
                operands[position] = value.item() if is_array(value) else value
        node.operands = tuple(operands)

    def _note_layout(self, *, is_view: bool) -> bool:
        """False if the result depends on a memory order that a replay would not reproduce."""
        last = self._name.rpartition(".")[2]
        if not self._name.startswith(("numpy.", "ndarray.")):
            return True
        self._graph.views_by_layout |= last in effects.VIEWS_BY_LAYOUT or "order" in self._kwargs
        orders = [leaf.value for leaf in self._leaves if type(leaf.value) is str]
        if is_view or not (
            last in ("view", "isfortran")
            or (last in effects.READS_LAYOUT and {"A", "K", "a", "k"}.intersection(orders))
        ):
            return True
        self._graph.reads_layout = True
        return all(leaf.value.flags.c_contiguous for leaf in self._leaves if is_ndarray(leaf.value))

    def _write(self, value: Any, symbol: Symbol) -> None:
        provenance = self._provenance
        tracked = provenance.tracked.get(value)
        if tracked is not None and is_ndarray(value):
            provenance.buffers.write(tracked, symbol, self._span)
        elif tracked is not None and is_generator(value):
            tracked.symbol = symbol
        else:
            exposes = self._expose()
            provenance.tracked[value] = Tracked(symbol, exposes=exposes)
            if self._operation.name in ("setitem", "setattr") and type(value).__module__ in (
                "numpy",
                "builtins",
            ):
                for array in exposes:
                    array.root.is_stale = True

    def _expose(self) -> tuple[Tracked, ...]:
        """The arrays that a library's object may now refer to, and so may write later."""
        exposed: dict[Tracked, None] = {}
        for leaf in self._leaves:
            if (tracked := self._provenance.tracked.get(leaf.value)) is None:
                continue
            exposed.update(dict.fromkeys(tracked.exposes))
            if is_ndarray(leaf.value) and leaf.value.flags.writeable:
                self._provenance.buffers.watch(tracked, leaf.value)
                exposed[tracked] = None
        return tuple(exposed)

    def _track(self, node: Node, number: int, leaf: Leaf) -> Symbol | None:
        """Tie a result to its symbol. Returns the symbol if only a shadow can carry it."""
        provenance, graph = self._provenance, self._graph
        value, symbol = leaf.value, node.outputs[number]
        if type(value) in NUMBER_TYPES:
            graph.numbers[symbol.id] = value
            roots = [graph.roots.get(operand.id) for operand in node.symbols()]
            if node.place == "host" and roots and None not in roots:
                graph.roots[symbol.id] = frozenset().union(*filter(None, roots))
        is_operand = any(value is operand.value for operand in self._leaves)
        if is_operand and node.place == "device":
            graph.equal_to_operand.add(symbol.id)
        if is_operand or value in provenance.tracked or not has_identity(value):
            if leaf.container is not None:
                provenance.remember(leaf.container, leaf.key, Operand(value, symbol))
            return symbol
        if is_ndarray(value) and value.base is not None:
            self._track_view(node, number, value)
        else:
            is_object = not (is_array(value) or type(value) in (*PLAIN_TYPES, list, tuple))
            provenance.tracked[value] = Tracked(symbol, exposes=self._expose() if is_object else ())
        return None

    def _track_view(self, node: Node, number: int, value: Any) -> None:
        provenance, symbol = self._provenance, node.outputs[number]
        for position, leaf in enumerate(self._leaves):
            parent = provenance.tracked.get(leaf.value) if is_ndarray(leaf.value) else None
            if parent is None or node.place == "nowhere" or node.writes:
                continue
            if (
                value.base is leaf.value
                or value.base is leaf.value.base
                or np.may_share_memory(value, leaf.value)
            ):
                view = View(parent, parent.root, node, position, number)
                provenance.tracked[value] = Tracked(symbol, view=view, version=parent.root.version)
                return
        # It may still share memory with another result, or with what a library kept.
        provenance.adopt(value, symbol).is_stale = False


def _constant(value: Any) -> Any:
    if type(value) is list:
        return list(value)
    return value if placement.is_plain(value) else Opaque(type(value).__name__)


def _is_stateful(value: Any) -> bool:
    return not (is_array(value) or placement.is_plain(value) or issubclass(type(value), _NOT_DATA))


def _holds_stateful_objects(array: Any) -> bool:
    return bool(array.dtype == object and array.size and _is_stateful(array.flat[0]))


def _is_subclass_array(value: Any) -> bool:
    return is_ndarray(value) and type(value) is not np.ndarray


def _global_generator_position() -> Any:
    state = effects.GLOBAL_GENERATOR.get_state(legacy=False)["state"]
    return repr(state.get("pos", state))
