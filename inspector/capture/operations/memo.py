"""What was decided for an operation, so that it is quick to record when it runs again.

Where a statement replays, and what it writes, depends only on the callee, on the structure of the
arguments, on their types, dtypes and shapes, and on their flags and strings. Those make its key.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from inspector.capture.operations import results
from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.placement import is_plain
from inspector.capture.operations.recorded import Recorded
from inspector.capture.state.buffers import Tracked
from inspector.capture.state.graph import MOST_NUMBER_STATEMENTS
from inspector.capture.state.provenance import Operand, Picked, Provenance
from inspector.capture.state.sizes import SIZE_ID
from inspector.ir.meta import MetaInfo, is_tracer
from inspector.ir.nodes import Node, Settings, Symbol
from inspector.ir.sizes import Formula, Note
from inspector.ir.source import Span
from inspector.ir.tree import Leaf
from inspector.rules import contexts
from inspector.rules.arrays.numpy_indexing import reads_what_it_wrote

_MOST_KEYS = 64
_LONGEST_SEQUENCE = 16
_BY_TYPE = frozenset({int, float, complex})
_BY_VALUE = frozenset({bool, str, type(None), type(Ellipsis)})
_NEW_EACH_TIME = frozenset({np.float64, np.float32, np.int64})
_SEQUENCES = frozenset({tuple, list, slice})

Decide = Callable[..., Pending | None]


@dataclasses.dataclass(slots=True)
class _Decision:
    node: Node
    """The first statement, whose operands also keep the ids in the key from being reused."""
    callee: Any
    result_type: type
    returns_written: bool
    is_store: bool
    settings: Callable[[], Settings]
    meta: MetaInfo
    by_layout: bool
    jax_type: Any = None


class Memo:
    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self.graph = provenance.graph
        self.sizes = provenance.graph.sizes
        self.table = provenance.tracked.by_id
        self.decisions: dict[Hashable, dict[tuple[Any, ...], _Decision]] = {}

    def begin(
        self,
        place: Hashable,
        callee: Any,
        operands: Sequence[Operand],
        span: Span,
        decide: Decide,
        *args: Any,
    ) -> Pending | None:
        """`decide(*args)` makes the pending operation where nothing is remembered."""
        known, graph = self.decisions.get(place), self.graph
        if graph.hoisting is not None or graph.number_streak > MOST_NUMBER_STATEMENTS:
            return decide(*args)
        if known is not None:
            repeat = _Repeat(self, callee, operands, span)
            decision = known.get(repeat.key)
            if decision and not (decision.is_store and _overlaps(operands)):
                repeat.decision, repeat.decide, repeat.args = decision, decide, args
                return repeat
        pending = decide(*args)
        if type(pending) is Recorded and len(known or ()) < _MOST_KEYS:
            first = _Repeat(self, callee, operands, span)
            pending.on_recorded = functools.partial(first.learn, place)
        return pending


def _overlaps(operands: Sequence[Operand]) -> bool:
    return reads_what_it_wrote(*(value for value, _ in operands))


class _Repeat(Pending):
    decision: _Decision
    decide: Decide
    args: tuple[Any, ...]

    def __init__(self, memo: Memo, callee: Any, operands: Sequence[Operand], span: Span) -> None:
        self._memo, self._callee, self._span = memo, callee, span
        self._leaves: list[Any] = []
        self._operands: list[Any] = []
        self._formulas: tuple[tuple[int, Formula], ...] = ()
        key: list[Any] = [id(callee)]
        self._read(operands, key)
        self.key = tuple(key)

    def _read(self, operands: Sequence[tuple[Any, Symbol | None]], key: list[Any]) -> None:
        memo = self._memo
        for value, shadow in operands:
            kind, symbol = type(value), shadow
            if type(shadow) is Picked:
                # Its use is a statement of its own.
                key.append(object())
            if symbol is None and (tracked := memo.table.get(id(value))) is not None:
                symbol = tracked.symbol
                if (
                    tracked.view
                    or tracked.behind
                    or tracked.is_stale
                    or tracked.watched is not None
                ):
                    symbol = self._current(tracked, key)
            if symbol is not None and (symbol.id == SIZE_ID or symbol.id in memo.sizes.formulas):
                formula = memo.sizes.formula(symbol)
                assert formula is not None
                self._formulas += ((len(self._leaves), formula),)
            if symbol is not None and symbol.id not in memo.graph.settled:
                key += (kind, id(symbol.meta))
                self._operands.append(symbol)
            elif kind in _SEQUENCES and (kind is slice or len(value) <= _LONGEST_SEQUENCE):
                parts = self._parts(value)
                key.append((kind, len(parts)))
                self._read(parts, key)
                continue
            else:
                key.append(kind if kind in _BY_TYPE else value if kind in _BY_VALUE else -id(value))
                self._operands.append(value)
            self._leaves.append(value)

    def _current(self, tracked: Tracked, key: list[Any]) -> Symbol:
        if tracked.watched is not None or tracked.root.watched is not None:
            # Its checksum has to be taken before the operation.
            key.append(object())
        return self._memo.provenance.buffers.current(tracked, self._span)

    def _parts(self, value: Any) -> list[tuple[Any, Symbol | None]]:
        provenance, is_slice = self._memo.provenance, type(value) is slice
        parts = (value.start, value.stop, value.step) if is_slice else value
        if not provenance.holds_shadows(value):
            return [(part, None) for part in parts]
        keys = ("start", "stop", "step") if is_slice else range(len(parts))
        return [(v, provenance.recall(value, k, v)) for k, v in zip(keys, parts, strict=True)]

    def learn(self, place: Hashable, recorded: Recorded, node: Node, result: Any) -> None:
        if not self._is_typical(recorded, node, result):
            return
        returns_written = bool(node.writes) and result is self._leaves[node.writes[0]]
        is_store, meta = node.operation.rule == "ndarray.setitem", node.outputs[0].meta
        settings = contexts.jax_settings if node.settings.jax else contexts.numpy_settings
        by_layout = recorded.shares_by_layout
        decision = _Decision(
            node, self._callee, type(result), returns_written, is_store, settings, meta, by_layout
        )
        if meta.holder == "jax":
            decision.jax_type = jax.typeof(result), result.sharding
        self._memo.decisions.setdefault(place, {})[self.key] = decision

    def _is_typical(self, recorded: Recorded, node: Node, result: Any) -> bool:
        symbols = [*node.symbols(), *node.outputs]
        arrays = [id(leaf) for leaf in self._leaves if isinstance(leaf, np.ndarray)]
        return (
            recorded.depends_on_types_alone
            and node.place != "nowhere"
            and not is_tracer(result)
            and len(node.outputs) == 1
            and node.returned is None
            and len(node.operands) == len(self._operands)
            and all(
                a is b or type(a) is Symbol is type(b)
                for a, b in zip(node.operands, self._operands, strict=True)
            )
            and all(
                type(o) is Symbol or (is_plain(o) and type(o) is not list) for o in node.operands
            )
            and not any(symbol.meta.is_sized_by_data for symbol in symbols)
            and not (node.writes and len(set(arrays)) < len(arrays))
        )

    def fail(self, error: BaseException | None) -> None:
        if (pending := self.decide(*self.args)) is not None:
            pending.fail(error)

    def finish(self, result: Any) -> Symbol | None:
        decision, memo = self.decision, self._memo
        first, meta, kind, graph = decision.node, decision.meta, type(result), memo.graph
        if kind is not decision.result_type or decision.settings() is not first.settings:
            is_as_before = False
        elif first.writes:
            return self._finish_write(result)
        elif decision.jax_type:
            is_as_before = (jax.typeof(result), result.sharding) == decision.jax_type
        else:
            is_as_before = meta.holder == "python" or (
                result.shape == meta.shape and result.dtype == meta.dtype
            )
        if not is_as_before or id(result) in memo.table or (self._formulas and not meta.shape):
            return self._finish_slowly(result)
        graph.newest += 1
        symbol = Symbol(graph.newest, "", meta)
        node = graph.emit(first.like(tuple(self._operands), (symbol,)))
        if self._formulas:
            node.note = Note(self._formulas)
        if (
            kind in _NEW_EACH_TIME
            or decision.jax_type
            or (kind is np.ndarray and result.base is None)
        ):
            memo.provenance.tracked[result], shadow = Tracked(symbol), None
        else:
            arguments = Arguments.of_leaves(memo.provenance, node, self._leaves)
            shadow = results.track_result(node, arguments, 0, Leaf(result))
        if decision.by_layout:
            memo.provenance.note_layout([*self._leaves, result])
        return shadow

    def _finish_write(self, result: Any) -> Symbol | None:
        memo, first = self._memo, self.decision.node
        array, old = self._leaves[first.writes[0]], self._operands[first.writes[0]]
        if (result is array) != self.decision.returns_written:
            return self._finish_slowly(result)
        symbol = memo.graph.symbol(old.meta, old.name)
        node = memo.graph.emit(first.like(tuple(self._operands), (symbol,)))
        if self._formulas:
            node.note = Note(self._formulas)
        memo.provenance.buffers.write(memo.table[id(array)], symbol, self._span)
        return None

    def _finish_slowly(self, result: Any) -> Symbol | None:
        pending = self.decide(*self.args)
        return pending.finish(result) if pending else None
