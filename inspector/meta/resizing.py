"""One pass of inference: the program for other sizes of its inputs."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from inspector.ir.dimensions import JAX_DIMENSION, Spelled
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR, Variable
from inspector.ir.source import Span
from inspector.ir.statement import Statement
from inspector.meta import sampling
from inspector.meta.calls import Retracing
from inspector.meta.formulas import Expression, Unknown, compute, is_concrete
from inspector.meta.leaves import Leaves
from inspector.meta.measuring import Measures, MisfitError
from inspector.meta.numpy import NoMetaRuleError
from inspector.meta.rewriting import Rewriter, copies
from inspector.meta.space import AtLeast, Space
from inspector.meta.splicing import SavedCalls
from inspector.rules import effects

_STRIDING = frozenset(
    [
        "getitem",
        "T",
        "mT",
        "transpose",
        "permute_dims",
        "matrix_transpose",
        "swapaxes",
        "moveaxis",
        "rollaxis",
        "flip",
        "fliplr",
        "flipud",
        "rot90",
        "diagonal",
        "broadcast_to",
        "broadcast_arrays",
        "sliding_window_view",
        "split",
        "array_split",
        "hsplit",
        "vsplit",
        "dsplit",
        "unstack",
        "rearrange",
        "real",
        "imag",
        "einsum",
        "asfortranarray",
    ]
)


@dataclasses.dataclass
class Source:
    """A recorded program, with all that its inferences share."""

    ir: StatementIR
    numbers: Mapping[int, Any]
    """The recorded values of the inputs that are Python numbers."""
    retracing: Retracing
    has_writes: bool
    leaves: Leaves = dataclasses.field(default_factory=Leaves)


class Resizing(Rewriter):
    """For a replay it refuses what it cannot vouch for; else it shows such a size as `?`.

    With `afresh`, what JAX had cached is traced again, so that its statements have functions.
    """

    def __init__(
        self,
        source: Source,
        shapes: Mapping[int, Sequence[Any]],
        space: Space,
        *,
        replays: bool,
        afresh: bool,
    ) -> None:
        given = (*source.ir.inputs, *source.ir.params)
        super().__init__(dict(copies(given)))
        self._source, self._space, self._replays = source, space, replays
        self._afresh = afresh
        self._changed: set[int] = set()
        """Old symbols whose values may differ for the sizes' sake."""
        self._strided: set[int] = set()
        self._numbers = dict(source.numbers)
        self.small_bounds: dict[AtLeast, Span] = {}
        self._placed: dict[Any, tuple[MetaInfo, MetaInfo]] = {}
        self._bounded: set[Any] = set()
        for number, shape in shapes.items():
            if (symbol := self.values.get(number)) is not None:
                meta = dataclasses.replace(symbol.meta, shape=tuple(map(space.size, shape)))
                symbol.meta = source.leaves.shared(meta)
                self._changed.add(number)
        self.measures = Measures(self.values, space, self._returned, replays=replays)
        self._calls = SavedCalls(self, self.measures, source.retracing)

    def _returned(self, call: Any) -> Mapping[Any, Any] | None:
        return self._calls.numbers(call)

    def resize(self) -> StatementIR:
        ir = self._source.ir
        try:
            self.run(ir._top())
            results = {name: self.result(variable) for name, variable in ir._results.items()}
        except MisfitError:
            # After a loop of the wrong length, say, any statement may fail.
            self.measures.check(ir._size_guards)
            raise
        self.measures.check(ir._size_guards)
        return self.finish(ir, results)

    def run(self, statements: Iterable[Statement]) -> None:
        for call, made in itertools.groupby(statements, lambda s: s._node.note.call):
            if call is None:
                super().run(made)
                continue
            own = list(made)
            nodes = walk_nodes([statement._node for statement in own])
            afresh = self._afresh and any(node.equations and not node.backward for node in nodes)
            is_retraced = self._calls.run(call, own, afresh=afresh)
            if is_retraced or any(_source_id(slot) in self._changed for slot in call.slots):
                self._changed.update(symbol.id for symbol in call.exports.values())
            if is_retraced:
                for symbol in (self.values.get(s.id) for s in call.exports.values()):
                    self._note_bounds([symbol.meta] if type(symbol) is Symbol else [], call.span)

    def read(self, symbol: Symbol) -> Any:
        if symbol.id not in self.values:
            raise self._calls.lost(symbol)
        return self.values[symbol.id]

    def transform(self, statement: Statement) -> None:
        """It is no saved call, so its program is all that there is."""
        node = statement._node
        changed = [self.read(s).meta for s in node.symbols() if self.read(s).meta != s.meta]
        if changed and not node.raised:
            raise MisfitError(node.span, "was compiled for the recorded sizes", changed)
        Rewriter(self.values, self.current).transform(statement)

    def step(self, statement: Statement) -> None:
        old = statement._node
        operands, given = list(old.operands), list(old.operands)
        differs = is_tainted = False
        for position, operand in enumerate(old.operands):
            if type(operand) is Symbol:
                new = operands[position] = self.read(operand)
                given[position] = self._numbers.get(operand.id, new.meta)
                differs = differs or new.meta is not operand.meta
                is_tainted = is_tainted or operand.id in self._changed
        for position, formula in old.note.formulas:
            value = self.measures.value(formula, old.span)
            if self.measures.is_as_recorded(formula, value):
                continue
            differs = True
            if not is_concrete(value) and type(value) is not JAX_DIMENSION:
                given[position] = self._not_a_size(old, value)
                continue
            given[position] = value
            if type(operands[position]) is not Symbol:
                operands[position] = value
        node = self.add(old, tuple(operands))
        if differs or is_tainted:
            self._changed.update(symbol.id for symbol in old.outputs)
            self._check(statement, node)
        if self._replays:
            self._check_layout(old, differs=differs)
        is_inferred = not (old.is_guard or old.raised) and (
            differs or (is_tainted and old.place == "host")
        )
        metas = self._infer(statement, node, given) if is_inferred else None
        self.define(node, old, metas or [symbol.meta for symbol in old.outputs])
        if old.implicit and old.place == "host" and not old.raised:
            self._compute_numbers(old, given)

    def _not_a_size(self, old: Node, value: Unknown | Expression) -> Any:
        if isinstance(value, Expression):
            return value.value if type(value.value) is str else MetaInfo.of(value.value)
        if self._replays and old.cause != "shown":
            raise MisfitError(old.span, "uses a number that cannot be computed for other sizes")
        is_size = isinstance(value.recorded, int) and not isinstance(value.recorded, bool)
        return MetaInfo.of(0) if is_size else value.recorded

    def _compute_numbers(self, old: Node, given: list[Any]) -> None:
        """A statement on the host may take them as sizes. A replay checks what it then gives."""
        if old.writes or any(type(operand) is MetaInfo for operand in given):
            return
        for pick, symbol in zip(old.picks, old.outputs, strict=True):
            which = None if old.returned is None else pick
            try:
                value = compute(self._space, old.operation, old.form, given, which, None)
            except Exception:
                return
            if type(value) in (int, float, JAX_DIMENSION):
                self._numbers[symbol.id] = value

    def _check(self, statement: Statement, node: Node) -> None:
        """A guard whose operand may differ."""
        if not node.is_guard or node.raised or not node.operands:
            return
        meta, name = node.operands[0].meta, node.operation.name
        if name == "shape" and node.implicit and node.operands[0].id < 0:
            node.operands = (node.operands[0], meta.shape)
        elif name == "unchanged" and self._replays:
            raise MisfitError(node.span, "takes values to where the trace cannot follow them")
        elif name == "length" and meta.shape and meta.shape[0] not in (None, node.operands[1]):
            raise MisfitError(node.span, f"needs a length of {node.operands[1]}", [meta])
        elif name == "truth" and meta.is_array and any(s not in (None, 1) for s in meta.shape):
            raise MisfitError(node.span, "needs an array of one element", [meta])

    def _check_layout(self, old: Node, *, differs: bool) -> None:
        """Sizes decide whether a strided array is contiguous, and so whether `reshape` copies."""
        if old.settings.jax:
            return
        name = old.operation.name.rpartition(".")[2]
        is_strided = any(symbol.id in self._strided for symbol in old.symbols())
        is_view = name in effects.VIEWS_BY_LAYOUT and self._source.has_writes
        if is_strided and differs and (is_view or effects.reads_layout(name, old.operands)):
            raise MisfitError(old.span, "depends on a memory order that other sizes may change")
        is_fortran = any(type(o) is str and o.upper() == "F" for o in old.operands)
        if name in _STRIDING or is_fortran or (is_strided and name not in ("copy", "flatten")):
            self._strided.update(symbol.id for symbol in old.outputs)

    def _infer(self, statement: Statement, node: Node, given: list[Any]) -> list[MetaInfo]:
        old = statement._node
        count = len(old.picks)
        recorded = [symbol.meta for symbol in old.outputs[:count]]
        results = self._results(old, node, given)
        if results is None:
            results = [dataclasses.replace(m, shape=(None,) * len(m.shape)) for m in recorded]
        metas = []
        for symbol, before, result in zip(old.outputs, recorded, results, strict=False):
            if not before.is_array or type(result) is not MetaInfo:
                metas.append(before)
                if type(result) in (int, JAX_DIMENSION):
                    self._numbers[symbol.id] = result
                continue
            if len(result.shape) != len(before.shape):
                self._check_rank(node, before, result)
            metas.append(self._placed_as(before, result))
        for position, symbol in zip(old.writes, old.outputs[count:], strict=True):
            operand = node.operands[position]
            metas.append(operand.meta if symbol.meta.is_array else symbol.meta)
        if self._replays and node.place == "device" and _needs_the_host(node, metas):
            node.place = "host"
        self._note_bounds(metas, old.span, given)
        return metas

    def _placed_as(self, before: MetaInfo, meta: MetaInfo) -> MetaInfo:
        """An unchanged meta stays the same object, as symbolic sizes are slow to compare."""
        key = id(before), id(meta)
        if key not in self._placed:
            placed = dataclasses.replace(before, shape=meta.shape, dtype=meta.dtype, holder=meta.holder, weak_type=meta.weak_type)
            is_same = placed == before and placed.weak_type == before.weak_type
            self._placed[key] = before if is_same else self._source.leaves.shared(placed), meta
        return self._placed[key][0]

    def _results(self, old: Node, node: Node, given: list[Any]) -> list[Any] | None:
        if old.operation.name == "tolist" and old.returned is not None:
            if given[0] != old.operands[0].meta:
                raise MisfitError(old.span, f"needs a list of {old.returned} items", given)
        elif old.cause == "shown" or not any(symbol.meta.is_array for symbol in old.outputs):
            is_measuring = old.operation.name.rpartition(".")[2] in ("len", "shape", "size", "item")
            if not (is_measuring or old.operation.name in ("float", "int", "bool")):
                return None
        try:
            return self._source.leaves.infer(old, given, self._space)
        except NoMetaRuleError:
            return None
        except Exception as error:
            sizes = list(sampling.dimensions_in(given))
            if not self._space.bounds_for(str(error), sizes):
                if (results := sampling.sample(old, given, self._space)) is not None:
                    self._note_least(results, old.span)
                    return results
                if self._is_beyond_us(old, given):
                    return None
            node.raised = type(error).__name__
            raise MisfitError(old.span, "", given, error) from error

    def _note_least(self, metas: list[MetaInfo], span: Span) -> None:
        """A formula that was found at large sizes says nothing of those where it is negative."""
        for size in sampling.dimensions_in(metas):
            self.small_bounds.update(dict.fromkeys(self._space.bounds_to_exist(size), span))

    def _is_beyond_us(self, old: Node, given: list[Any]) -> bool:
        """Whether the failure says nothing of the code: it needs what only the data can tell."""
        metas = [operand for operand in given if type(operand) is MetaInfo]
        if any(
            meta.is_sized_by_data or (meta.dtype == "int" and not meta.is_array) for meta in metas
        ):
            return True
        recorded = [
            (new if not o.meta.is_array else o.meta) if type(o) is Symbol else o
            for o, new in zip(old.operands, given, strict=True)
        ]
        try:
            self._source.leaves.infer(old, recorded, self._space)
        except Exception:
            return True
        return False

    def _check_rank(self, node: Node, before: MetaInfo, result: MetaInfo) -> None:
        if self._source.ir._reads_ranks or self._source.has_writes:
            now = self._space.spell_meta(result)
            problem = f"gives {now} instead of {before}, and later code may depend on the rank"
            raise MisfitError(node.span, problem, [s.meta for s in node.symbols()])

    def _note_bounds(self, metas: list[MetaInfo], span: Span, given: Sequence[Any] = ()) -> None:
        for meta in metas:
            if id(meta) not in self._bounded:
                self._bounded.add(id(meta))
                # A `min` that the user wrote stays.
                own = set(sampling.dimensions_in([meta])).difference(sampling.dimensions_in(given))
                for bound in (b for size in own for b in self._space.small_bounds(size)):
                    self.small_bounds.setdefault(bound, span)

    def result(self, variable: Variable) -> Variable:
        leaves = list(super().result(variable).leaves)
        span = self._source.ir._nodes[-1].span if variable.formulas else None
        for position, formula in variable.formulas:
            assert span is not None
            value = self.measures.value(formula, span)
            if type(value) is Unknown and self._replays:
                raise MisfitError(span, "gives a value that cannot be computed for other sizes")
            if type(leaves[position]) is not Symbol and type(value) is not Unknown:
                leaves[position] = Spelled(value.text) if type(value) is Expression else value
        return Variable(variable.tree, tuple(leaves))


def _source_id(slot: Any) -> int | None:
    return slot.source.id if type(slot.source) is Symbol else None


def _needs_the_host(node: Node, metas: list[MetaInfo]) -> bool:
    every = [*metas, *(symbol.meta for symbol in node.symbols())]
    if any(meta.is_sized_by_data for meta in every):
        return True
    # The rule for a complex power holds for a few exponents only.
    is_power = "pow" in node.operation.name and not node.settings.jax
    return is_power and any(getattr(meta.dtype, "kind", "") == "c" for meta in every)
