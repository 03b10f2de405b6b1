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
from inspector.meta.inference.calls import Retracing
from inspector.meta.inference.formulas import Expression, Unknown, compute, is_concrete
from inspector.meta.inference.layouts import Layouts
from inspector.meta.inference.leaves import Leaves
from inspector.meta.inference.measuring import Measures, MisfitError
from inspector.meta.inference.results import Results
from inspector.meta.inference.rewriting import Rewriter, copies
from inspector.meta.inference.space import Space
from inspector.meta.inference.splicing import SavedCalls, Symbols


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
        super().__init__(Symbols(copies(given)))
        self._source, self._space, self._replays = source, space, replays
        self._afresh = afresh
        self._changed: set[int] = set()
        """Old symbols whose values may differ for the sizes' sake."""
        self._numbers = dict(source.numbers)
        self._layouts = Layouts(has_writes=source.has_writes)
        self.results = Results(source.leaves, space)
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
            self._saved_call(call, list(made))

    def _saved_call(self, call: Any, statements: list[Statement]) -> None:
        is_tainted = any(_source_id(slot) in self._changed for slot in call.slots)
        nodes = walk_nodes([statement._node for statement in statements])
        if self._replays:
            # What is pinned is a constant of its program.
            afresh = is_tainted and any(node.operation.name == "unchanged" for node in nodes)
        else:
            afresh = self._afresh and any(node.equations and not node.backward for node in nodes)
        if self._calls.run(call, statements, afresh=afresh):
            is_tainted = True
            exports = (self.values.get(symbol.id) for symbol in call.exports.values())
            self.results.note_bounds([s.meta for s in exports if type(s) is Symbol], call.span)
        self._changed.update(symbol.id for symbol in call.exports.values() if is_tainted)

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
            is_size = is_concrete(value) or type(value) is JAX_DIMENSION
            given[position] = value if is_size else self._not_a_size(old, value)
            if type(operands[position]) is not Symbol and type(value) is not Unknown:
                operands[position] = _as_operand(value)
        node = self.add(old, tuple(operands))
        if differs or is_tainted:
            self._changed.update(symbol.id for symbol in old.outputs)
            self._check_guard(node)
        if self._replays:
            self._layouts.check(old, is_resized=differs)
        is_inferred = not (old.is_guard or old.raised) and (
            differs or (is_tainted and old.place == "host")
        )
        metas = self._infer(old, node, given) if is_inferred else None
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

    def _check_guard(self, node: Node) -> None:
        """Its operand may differ."""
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

    def _infer(self, old: Node, node: Node, given: list[Any]) -> list[MetaInfo]:
        try:
            results = self.results.of(old, given)
        except MisfitError as misfit:
            node.raised = type(misfit.error).__name__ if misfit.error else None
            raise
        metas = []
        for symbol, result in zip(old.outputs, results, strict=False):
            if type(result) in (int, JAX_DIMENSION):
                self._numbers[symbol.id] = result
            metas.append(result if type(result) is MetaInfo else symbol.meta)
            self._check_type(node, symbol.meta, metas[-1])
        for position, symbol in zip(old.writes, old.outputs[len(metas) :], strict=True):
            metas.append(node.operands[position].meta if symbol.meta.is_array else symbol.meta)
        if self._replays and node.place == "device" and _needs_the_host(node, metas):
            node.place = "host"
        return metas

    def _check_type(self, node: Node, before: MetaInfo, meta: MetaInfo) -> None:
        """Python's reads of ranks and dtypes are not followed, and views depend on ranks."""
        if len(meta.shape) != len(before.shape):
            what = "rank" if self._source.ir._reads_ranks or self._source.has_writes else None
        else:
            what = "dtype" if self._replays and meta.dtype != before.dtype else None
        if what is not None:
            now = self._space.spell_meta(meta)
            problem = f"gives {now} instead of {before}, and later code may depend on the {what}"
            raise MisfitError(node.span, problem, [symbol.meta for symbol in node.symbols()])

    def result(self, variable: Variable) -> Variable:
        leaves = list(super().result(variable).leaves)
        ir = self._source.ir
        span = ir._nodes[-1].span if ir._nodes else Span(ir.name, 1, 0, 1, 0, "")
        for position, formula in variable.formulas:
            value = self.measures.value(formula, span)
            if type(value) is Unknown and self._replays:
                raise MisfitError(span, "gives a value that cannot be computed for other sizes")
            if type(leaves[position]) is not Symbol and type(value) is not Unknown:
                leaves[position] = _as_operand(value)
        return Variable(variable.tree, tuple(leaves))


def _as_operand(value: Any) -> Any:
    return Spelled.of(value.text, value.value) if type(value) is Expression else value


def _source_id(slot: Any) -> int | None:
    return slot.source.id if type(slot.source) is Symbol else None


def _needs_the_host(node: Node, metas: list[MetaInfo]) -> bool:
    every = [*metas, *(symbol.meta for symbol in node.symbols())]
    if any(meta.is_sized_by_data for meta in every):
        return True
    # The rule for a complex power holds for a few exponents only.
    is_power = "pow" in node.operation.name and not node.settings.jax
    return is_power and any(getattr(meta.dtype, "kind", "") == "c" for meta in every)
