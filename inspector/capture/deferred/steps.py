"""What an entry of the tape does, apart from its operands."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inspector.capture.deferred.windows import Cut
from inspector.capture.operations import placement
from inspector.capture.operations.operators import operator_operation
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.rules import registry
from inspector.runtime.loops import windows

NO_SPAN = Span("", 0, 0, 0, 0, "")


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    """Steps are remembered, so that a tape can be told from another by their identity."""

    model: Node
    slots: tuple[int, ...]
    """The model's operands that are values of the tape."""
    free: tuple[int, ...] = ()
    """Those that are numbers which the entry gives."""

    def node(self, values: Sequence[Symbol], numbers: Sequence[Any]) -> Node:
        """Without a span and outputs. A number may be a symbol."""
        operands = list(self.model.operands)
        for position, operand in zip((*self.slots, *self.free), (*values, *numbers), strict=True):
            operands[position] = operand
        return self.model.like(tuple(operands), ())


@dataclasses.dataclass(eq=False, slots=True)
class BoxStep(Step):
    """Reads or writes a box. Its numbers are the starts, and last a number that is written."""

    cut: Cut | None = None
    moving: Node | None = None
    """The model for starts that are symbols: a slice needs them while compiling."""

    def node(self, values: Sequence[Symbol], numbers: Sequence[Any]) -> Node:
        assert self.cut is not None
        assert self.moving is not None
        rank = len(self.cut.grid)
        starts, written = numbers[:rank], [*values[1:], *numbers[rank:]]
        if any(type(start) is Symbol for start in starts):
            rest = self.moving.operands[1 + len(written) + rank :]
            return self.moving.like((values[0], *written, *starts, *rest), ())
        operands = [values[0], *self.model.operands[1 : len(self.model.operands) - len(written)]]
        for position, start, span in zip(self.free, starts, _spans(self.cut), strict=True):
            operands[position] = start
            if span:
                operands[position + 1] = start + span
        return self.model.like((*operands, *written), ())


def _spans(cut: Cut) -> list[int]:
    """0 for an axis that is indexed away."""
    return [n and (n - 1) * step + 1 for n, step in zip(cut.counts, cut.steps, strict=True)]


def model_of(
    operation: Operation, args: Sequence[Any], kwargs: dict[str, Any], outputs: Sequence[MetaInfo]
) -> Node:
    """A node with a symbol for each `MetaInfo` among the arguments."""
    leaves: list[trees.Leaf] = []
    form = trees.flatten((tuple(args), kwargs), leaves)
    operands = tuple(
        Symbol(0, "", x.value) if type(x.value) is MetaInfo else x.value for x in leaves
    )
    symbols = tuple(Symbol(0, "", meta) for meta in outputs)
    node = Node("api" if operation.style == "function" else "method", operation, NO_SPAN)
    node.form, node.operands, node.outputs = form, operands, symbols
    node.picks = tuple(range(len(outputs)))
    return node


def give_rule(node: Node, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    found = placement.with_rule(node, name, args, kwargs)
    if found is None or found.fixed or found.rule == "numpy.constant":
        return False
    node.operation, node.data = node.operation._replace(rule=found.rule), found.data
    return True


def slots_of(node: Node) -> tuple[int, ...]:
    return tuple(i for i, operand in enumerate(node.operands) if type(operand) is Symbol)


def array_meta(shape: Sequence[int], dtype: Any, holder: Any = "ndarray") -> MetaInfo:
    return _array_meta(tuple(shape), np.dtype(dtype), holder)


@functools.lru_cache(maxsize=1 << 14)
def _array_meta(shape: tuple[int, ...], dtype: Any, holder: Any) -> MetaInfo:
    return MetaInfo(shape, dtype, dtype.kind not in "fc", holder=holder)


def stand_in(meta: MetaInfo) -> Any:
    """It takes no memory."""
    one = np.zeros((), meta.dtype)
    return one[()] if meta.holder == "scalar" else np.broadcast_to(one, meta.shape)


@functools.lru_cache(maxsize=1 << 14)
def rearranging(function: Callable[..., Any], meta: MetaInfo, *settings: Any) -> Step:
    """For NumPy's functions that make views."""
    args = (stand_in(meta), *settings)
    result = function(*args)
    name = f"numpy.{function.__name__}"
    operation = Operation(name, "function", function)
    node = model_of(operation, (meta, *settings), {}, [array_meta(result.shape, result.dtype)])
    has_rule = give_rule(node, name, args, {})
    assert has_rule, name
    return Step(node, (0,))


@functools.lru_cache(maxsize=1 << 14)
def box(cut: Cut, dtype: Any, holder: str, written: MetaInfo | type | None = None) -> BoxStep:
    """For a cut that is no subscript, the box before it is flipped and reordered.

    `written` is the meta of the value that is written, or the type of a number.
    """
    grid = array_meta(cut.grid, dtype)
    key, positions = _key(cut, is_scalar=holder == "scalar")
    shape = cut.shape if cut.is_subscript else tuple(filter(None, cut.counts))
    value = [] if written is None else [written if isinstance(written, MetaInfo) else written(0)]
    name = "setitem" if value else "getitem"
    outputs = [grid if value else array_meta(shape, dtype, holder)]
    model = model_of(operator_operation(name), (grid, key, *value), {}, outputs)
    given = [stand_in(v) if isinstance(v, MetaInfo) else v for v in (grid, key, *value)]
    has_rule = give_rule(model, f"ndarray.{name}", given, {})
    assert has_rule
    function: Any = _write_box if value else _read_box
    operation = Operation(name, "function", function, f"window.{name}")
    settings = {"spans": tuple(span or 1 for span in _spans(cut)), "steps": cut.steps}
    args = (grid, *value, *[0] * len(cut.grid))
    moving = model_of(operation, args, settings | {"shape": shape}, outputs)
    moving.data = tuple(range(len(args)))
    for node in (model, moving) if value else ():
        node.picks, node.writes = (), (0,)
    return BoxStep(model, slots_of(model), positions, cut, moving)


def _key(cut: Cut, *, is_scalar: bool) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The subscript, and where each start is among the node's operands."""
    added = list(cut.axes) if cut.is_subscript else []
    key: list[Any] = []
    positions, position = [], 1
    for span, step in zip(_spans(cut), cut.steps, strict=True):
        while span and added and added.pop(0) is None:
            key.append(None)
            position += 1
        key.append(slice(0, span, None if step == 1 else step) if span else 0)
        positions.append(position)
        position += 3 if span else 1
    key += [None] * len(added)
    return (*key, *[...] * (not cut.shape and not is_scalar)), tuple(positions)


def _slices(starts: Sequence[int], spans: Sequence[int], steps: Sequence[int]) -> Any:
    return (*(slice(a, a + n, k) for a, n, k in zip(starts, spans, steps, strict=True)), ...)


def _read_box(array: Any, *starts: int, spans: Any, steps: Any, shape: Any) -> Any:
    return array[_slices(starts, spans, steps)].reshape(shape)


def _write_box(array: Any, value: Any, *starts: int, spans: Any, steps: Any, shape: Any) -> None:
    # Only axes of size 1 differ, so this is a view.
    array[_slices(starts, spans, steps)].reshape(shape)[...] = value


registry.register("window.getitem", lambda _, *a, **k: windows.read_slice(*a, **k), None)
registry.register("window.setitem", lambda _, *a, **k: windows.write_slice(*a, **k), None)
