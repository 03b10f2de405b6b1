"""A library call or an operator that becomes one statement."""

from __future__ import annotations

import copy
import dataclasses
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from inspector.capture.operations import measures, passing, placement, results, sizes
from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.placement import Placement
from inspector.capture.operations.writes import WriteWatch
from inspector.capture.state.provenance import Operand
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray, is_tracer
from inspector.ir.nodes import Node, StatementKind, Symbol
from inspector.ir.sizes import Formula, Note
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.meta.numpy.unfilled import Unfilled
from inspector.rules import contexts, effects
from inspector.rules.arrays.numpy_indexing import reads_what_it_wrote
from inspector.rules.effects import Callee, Effect

# A result with more Python values than this is tracked as one object.
MOST_RESULT_LEAVES = 64
_ORDERS = frozenset("CFAKcfak")
# Their operators are their own, so the host replays them.
_PLAIN_SUBCLASSES = (np.matrix, np.recarray)


@dataclasses.dataclass(frozen=True)
class Opaque:
    """Stands in the IR for a library's object, which the IR must not keep alive."""

    type_name: str

    def __repr__(self) -> str:
        return f"<{self.type_name}>"


class Recorded(Pending):
    on_recorded: Callable[[Recorded, Node, Any], None] | None = None
    """Is told the operation, its statement and its result."""

    def __init__(self, callee: Callee, arguments: Arguments) -> None:
        self.reads_callbacks = callee.effect is not Effect.SHOWS
        self.callee, self.arguments = callee, arguments
        self._provenance, self._graph = arguments.provenance, arguments.provenance.graph
        self._span = arguments.span
        self._called_back = False
        self._reads_layout = callee.is_numpy and effects.reads_layout(callee.name, arguments.leaves)
        self._graph.reads_layout |= self._reads_layout
        self._is_order_spelled = self._reads_layout and self._spell_order()
        self._guard_what_is_not_followed()
        self._watch = WriteWatch(callee, arguments)
        self._draws = _global_draws() if callee.name.startswith("scipy.") else None

    @property
    def depends_on_types_alone(self) -> bool:
        """Whether a call with other values of the same types and shapes is recorded alike."""
        name = self.callee.name
        return (
            self._is_pure()
            and self._watch.knows_the_writes
            and not (self._reads_layout or self._draws or name in effects.PASSES_BY_VALUE)
            and not (self.stops_gradients or any(map(is_generator, self.arguments.leaves)))
            and not any(map(_holds_objects, self.arguments.leaves))
        )

    def _guard_what_is_not_followed(self) -> None:
        arguments, graph = self.arguments, self._graph
        is_unknown = self.callee.effect in (Effect.UNKNOWN, Effect.VARIES)
        for formula in arguments.formulas.values() if is_unknown else ():
            # Text that a library keeps, such as a plot's title, does not come back as a size.
            if type(formula.value) is not str:
                graph.sizes.guard(formula, self._span)
        for position, value in enumerate(arguments.leaves):
            symbol = arguments.symbols[position]
            if symbol is None and self.callee.effect is not Effect.SHOWS:
                self._provenance.steer_hidden(value, self._span)
            elif symbol and symbol.id in graph.roots and (is_unknown or graph.is_tired_of_numbers):
                graph.guard(symbol, value, self._span)
                arguments.symbols[position] = None

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        self._called_back = True
        return {}

    def fail(self, error: BaseException | None) -> None:
        if not any(self.arguments.symbols):
            measures.guard_sizes(self.arguments)
            return
        node = self._node()
        node.implicit = not self.arguments.has_arrays
        is_pure = self._is_pure() and not any(type(o) is Opaque for o in node.operands)
        node.kind, node.place = "host", "host" if is_pure else "nowhere"
        self._graph.emit_failed(node, error)

    def finish(self, result: Any) -> Symbol | None:
        arguments = self.arguments
        written = self._watch.written(result)
        changed = [arguments.leaves[position] for position in written]
        leaves = self._result_leaves(result)
        picks = [i for i, leaf in enumerate(leaves) if self._is_output(leaf.value, changed)]
        self._pin_if_unseen_work()
        if self.shares_by_layout:
            self._provenance.note_layout(arguments.leaves)
        takes_values_out = arguments.has_arrays and not any(is_array(x.value) for x in leaves)
        if not (picks or written or takes_values_out):
            self._guard_passing(leaves, changed, ())
            if self.callee.name in effects.PASSES_BY_VALUE:
                self._graph.pin_all(self.arguments.symbols, self._span)
            return self._follow_sizes(result) if arguments.formulas else None
        values = [leaves[i].value for i in picks]
        node = self._node(self._outputs(values, written))
        node.picks, node.writes = tuple(picks), tuple(written)
        node.returned = len(leaves) if leaves[0].container is not None else None
        node.implicit = not arguments.has_arrays and not any(
            is_array(value) or is_generator(value) for value in (*values, *changed)
        )
        made_tracers = any(map(is_tracer, values))
        self._place(node, self._placement(node, values), made_tracers=made_tracers)
        self._graph.emit(node, made_tracers=made_tracers)
        self._guard_passing(leaves, changed, node.outputs)
        if self.on_recorded is not None:
            self.on_recorded(self, node, result)
        shadow = results.track(node, arguments, [leaves[i] for i in picks])
        if self.shares_by_layout:
            self._provenance.note_layout(values)
        if arguments.formulas and node.place != "nowhere":
            measures.follow_scalars(node, arguments, values)
        return shadow

    def _guard_passing(
        self, leaves: list[Leaf], changed: list[Any], made: Sequence[Symbol]
    ) -> None:
        given = (x.value for x in leaves if is_ndarray(x.value) and self.arguments.holds(x.value))
        passed = [array for array in given if not any(array is other for other in changed)]
        if passed and self.callee.effect is Effect.COMPUTES:
            passing.guard(self.callee.name, self.arguments, passed, made)

    def _follow_sizes(self, result: Any) -> Symbol | None:
        """It made no statement."""
        operation, is_pure = self.callee.operation, self._is_pure()
        if is_pure and all(map(placement.is_plain, self.arguments.leaves)):
            return measures.follow_result(operation, self.arguments, result)
        if type(result) is str:
            return measures.follow_result(operation._replace(function=None), self.arguments, result)
        if result is not None:
            measures.guard_sizes(self.arguments)
        return None

    def _node(self, outputs: tuple[Symbol, ...] = ()) -> Node:
        arguments, operation = self.arguments, self.callee.operation
        pairs = zip(arguments.symbols, arguments.leaves, strict=True)
        operands = tuple(symbol or self._constant(value) for symbol, value in pairs)
        kind: StatementKind = "api" if operation.style == "function" else "method"
        node = Node(kind, operation, self._span, arguments.form, operands, outputs)
        if arguments.formulas:
            node.note = Note(tuple(arguments.formulas.items()))
        arrays = [s for s in outputs if s.meta.is_array] or node.symbols()
        is_jax = any(symbol.meta.holder == "jax" for symbol in arrays)
        node.settings = contexts.jax_settings() if is_jax else contexts.numpy_settings()
        return node

    def _constant(self, value: Any) -> Any:
        if type(value) is np.poly1d and value.coeffs not in self._provenance.tracked:
            # Unless the code holds its coefficients, no traced value can have got into them.
            return copy.deepcopy(value)
        return _constant(value)

    def _result_leaves(self, result: Any) -> list[Leaf]:
        if is_array(result) or type(result) in PLAIN_TYPES:
            return [Leaf(result)]
        leaves: list[Leaf] = []
        trees.flatten(result, leaves, self._provenance.open_argument)
        is_small = 0 < len(leaves) <= MOST_RESULT_LEAVES
        return leaves if is_small or any(is_array(x.value) for x in leaves) else [Leaf(result)]

    def _is_output(self, value: Any, changed: list[Any]) -> bool:
        provenance, effect = self._provenance, self.callee.effect
        if is_ndarray(value):
            is_of_objects = effect is Effect.UNKNOWN and value.dtype == object and value.size
            if is_of_objects and placement.is_stateful(value.flat[0]):
                provenance.ignored[value] = True
            return value not in provenance.tracked and value not in provenance.ignored
        if not placement.is_data(value) or any(value is other for other in changed):
            return False
        if is_array(value) or is_generator(value) or any(self.arguments.symbols):
            return True
        # A lazy library iterator reads its source later, out of this call's sight.
        sources = (leaf for leaf in self.arguments.leaves if isinstance(leaf, Iterator))
        is_lazy = isinstance(value, Iterator) and next(sources, None) is not None
        is_measurement = effect is Effect.UNKNOWN and type(value) in (float, complex)
        return is_lazy or is_measurement or effect is Effect.VARIES

    def _outputs(self, values: list[Any], written: list[int]) -> tuple[Symbol, ...]:
        arguments, graph = self.arguments, self._graph
        metas = sizes.result_metas(self.callee, arguments, values)
        symbols = [graph.symbol(meta) for meta in metas]
        for position in written:
            old, meta = arguments.symbols[position], MetaInfo.of(arguments.leaves[position])
            meta = old.meta if old and old.meta.admits(meta) else meta
            symbols.append(graph.symbol(meta, old.name if old else ""))
        return tuple(symbols)

    def _pin_if_unseen_work(self) -> None:
        """It called the user's code, or rearranged a container, in ways that depend on values."""
        if self.callee.effect is Effect.SHOWS:
            return
        rearranged = self._watch.rearranged_a_container()
        if rearranged and self.callee.effect is Effect.VARIES:
            self._graph.refuse(self.callee.operation.name, self._span)
        if rearranged or self._called_back or self._watch.chose_an_operand:
            self._graph.pin_all(self.arguments.symbols, self._span)
            measures.guard_sizes(self.arguments)

    def _is_pure(self) -> bool:
        name = self.callee.name
        drew = name.endswith(".rvs") or (self._draws is not None and self._draws != _global_draws())
        return (
            self.callee.effect is Effect.COMPUTES
            and not (drew or self._called_back or self._watch.chose_an_operand)
            and (name.startswith("copy.") or not placement.holds_users_objects(self.arguments.form))
            and not any(map(_has_hidden_state, self.arguments.leaves))
        )

    @property
    def shares_by_layout(self) -> bool:
        """Whether memory order decides between a view and a copy."""
        last = self.callee.name.rpartition(".")[2]
        has_order = any(type(x) is str and x in _ORDERS for x in self.arguments.leaves)
        return self.callee.is_numpy and (has_order or last in effects.VIEWS_BY_LAYOUT)

    def _spell_order(self) -> bool:
        """Replace the order `A` or `K` by `F`, where it means that and a replay would not know."""
        array = self.arguments.leaves[0] if self.arguments.leaves else None
        tracked = self._provenance.tracked.get(array)
        if type(array) is not np.ndarray or tracked is None or not np.isfortran(array):
            return False
        is_spelled = self.arguments.replace_text(("A", "a", "K", "k"), "F")
        for symbol in (tracked.symbol, tracked.root.symbol) if is_spelled else ():
            self._graph.sizes.guard_shape(symbol, self._span)
        return is_spelled

    def _placement(self, node: Node, values: list[Any]) -> Placement:
        is_pure = self._is_pure() and not any(map(_has_hidden_state, values))
        is_text = bool(values) and all(type(value) is str for value in values)
        if self.callee.effect is Effect.SHOWS or (is_pure and is_text):
            return Placement("nowhere", "shown")
        if self.callee.name == "ndarray.setitem" and reads_what_it_wrote(*self.arguments.args):
            return Placement("nowhere", "overlap")
        # A replay's intermediate arrays are all in C order.
        is_read = self._reads_layout and not self._is_order_spelled
        arrays = filter(is_ndarray, self.arguments.leaves) if is_read else ()
        if is_pure and all(array.flags.c_contiguous for array in arrays):
            found = placement.place(node, self.callee.name, self.arguments)
            is_subclass = any(
                type(x) in _PLAIN_SUBCLASSES for x in (*self.arguments.leaves, *values)
            )
            if is_subclass and found.place == "device":
                return Placement("host", "no-rule")
            return found
        return Placement("nowhere", self.callee.cause)

    def _place(self, node: Node, found: Placement, *, made_tracers: bool) -> None:
        node.place, node.cause, node.data = found.place, found.cause, found.data
        # A function that is never called again must not keep a library's objects alive.
        function = None if found.place == "nowhere" else node.operation.function
        node.operation = node.operation._replace(rule=found.rule, function=function)
        if found.cause and not node.implicit:
            node.kind = "host"
        fixed = list(found.fixed)
        is_staged = made_tracers or any(s.id in self._graph.bound for s in node.symbols())
        if is_staged and found.place == "device":
            # A transform is staged with the Python numbers that it saw.
            fixed += [i for i, _, s in self.arguments.tracked() if not s.meta.is_array]
        if fixed:
            self._fix_operands(node, fixed)

    def _fix_operands(self, node: Node, positions: Sequence[int]) -> None:
        operands = list(node.operands)
        for position, value, symbol in self.arguments.tracked():
            if position in positions and symbol.id not in self._graph.bound:
                self._graph.fix(symbol, value, self._span)
                operands[position] = value.item() if is_array(value) else value
                is_data = symbol.id >= 0 and symbol.id not in self._graph.roots
                if is_data and position not in self.arguments.formulas:
                    node.note = Note((*node.note.formulas, (position, Formula(operands[position]))))
        node.operands = tuple(operands)


class Draining(Recorded):
    """`sum(x for ...)` and its like, recorded as if they had been given a list."""

    def __init__(self, callee: Callee, arguments: Arguments) -> None:
        super().__init__(callee, arguments)
        self.reads_callbacks = False

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        return {}

    def finish(self, result: Any) -> Symbol | None:
        self.arguments.read()
        self._guard_what_is_not_followed()
        return super().finish(result)


def _constant(value: Any) -> Any:
    if type(value) is list:
        return list(value)
    if placement.is_constant_set(value):
        return value.copy()
    if placement.is_constant_array(value):
        return value.copy()
    return value if placement.is_plain(value) else Opaque(type(value).__name__)


def _holds_objects(value: Any) -> bool:
    return is_ndarray(value) and value.dtype.hasobject


def _has_hidden_state(value: Any) -> bool:
    """Whether an array is more than its elements, or they could change behind its back."""
    if not is_ndarray(value):
        return False
    if type(value) not in (np.ndarray, Unfilled, *_PLAIN_SUBCLASSES):
        return True
    return _holds_objects(value) and not PLAIN_TYPES.issuperset(map(type, value.flat))


def _global_draws() -> str:
    state = effects.GLOBAL_GENERATOR.get_state(legacy=False)["state"]
    return repr(state.get("pos", state))
