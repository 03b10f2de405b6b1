"""Lower what a mask selects, though its size depends on the data.

`a[mask]` is held as all of `a` with the mask. Elements that are not selected are replaced before
each operation, so that they fail no condition, give no gradient and count in no reduction.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import leaves_of
from inspector.rules import registry
from inspector.rules.arrays.numpy_indexing import Masked, has_mask
from inspector.rules.arrays.numpy_values import cast
from inspector.rules.registry import Target

_ELEMENTWISE = """
    where clip astype copy conj real imag round around nan_to_num isclose asarray array
    zeros_like ones_like full_like
"""
_NEUTRAL = {"sum": 0, "nansum": 0, "prod": 1, "any": 0, "all": 1, "count_nonzero": 0, "norm": 0}
_EXTREMES = frozenset({"max", "min", "amax", "amin", "ptp", "argmax", "argmin"})
_REDUCTIONS = frozenset({*_NEUTRAL, *_EXTREMES, "mean", "var", "std", "median"})


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["values", "mask"], meta_fields=["axis"]
)
@dataclasses.dataclass(frozen=True)
class Selection:
    """Stands for `np.compress(mask, values, axis)`."""

    values: Any
    mask: Any
    axis: int

    def filled(self, filler: Any) -> Any:
        mask = self.mask.reshape(-1, *[1] * (self.values.ndim - self.axis - 1))
        return jnp.where(mask, self.values, jnp.asarray(filler, self.values.dtype))

    def to_numpy(self) -> Any:
        return np.compress(np.asarray(self.mask), np.asarray(self.values), self.axis)

    def holding(self, selected: Any) -> Selection:
        """The like of it whose `to_numpy()` is `selected`."""
        values = np.array(self.values)
        np.moveaxis(values, self.axis, 0)[np.asarray(self.mask)] = np.moveaxis(
            selected, self.axis, 0
        )
        return Selection(values, self.mask, self.axis)


@dataclasses.dataclass
class _Call:
    statement: Statement
    target: Target
    read: Callable[[Symbol], Any]
    selections: list[Selection]

    def arguments(self, filler: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def read(symbol: Symbol) -> Any:
            value = self.read(symbol)
            return value.filled(filler) if isinstance(value, Selection) else value

        return self.statement._arguments(read)

    def by_its_rule(self, filler: Any) -> Any:
        rule = registry.lookup(self.statement._node.operation.rule)
        assert rule is not None
        meta, size = self.target.outputs[0], self.selections[0].mask.size
        shape = tuple(size if known is None else known for known in meta.shape)
        target = dataclasses.replace(self.target, outputs=[dataclasses.replace(meta, shape=shape)])
        args, kwargs = self.arguments(filler)
        return rule.lower(target, *args, **kwargs)

    def require_equal(self, mask: Any) -> None:
        for selection in self.selections:
            if selection.mask is not mask:
                self.target.require(selection.mask == mask)


Lower = Callable[[_Call], Any]


def involves(node: Node) -> bool:
    return any(symbol.meta.is_sized_by_data for symbol in (*node.symbols(), *node.outputs))


def can_lower(statement: Statement) -> bool:
    """Provided that all its selections, and the mask that it writes under, are equal."""
    return _choose(statement) is not None


def is_count(node: Node) -> bool:
    """Whether it gives Python the length or the size of a selection."""
    return node.operation.name in ("len", "size", "numpy.size") and len(node.operands) == 1


def rule_name(node: Node) -> str:
    """An extreme of a selection raises if that is empty, and so has a rule that says so."""
    if is_count(node):
        return "selection.count"
    name = node.operation.rule.rpartition(".")[2]
    return f"selection.{name}" if name in _EXTREMES else node.operation.rule


def mask_of(statement: Statement) -> Symbol | None:
    """The mask that a subscript selects by, or that a write to a whole array is under."""
    node = statement._node
    is_write = node.operation.rule == "ndarray.setitem" and not _is_sized(node.operands[0].meta)
    if not (is_write or node.operation.rule == "ndarray.getitem"):
        return None
    index = node.operands[1 : -1 if is_write else None]
    return next((s for s in index if type(s) is Symbol and s.meta.dtype == np.bool_), None)


def lower(statement: Statement, target: Target, read: Callable[[Symbol], Any]) -> Any:
    selections = [read(s) for s in statement._node.symbols() if s.meta.is_sized_by_data]
    function = _choose(statement)
    if function is None or not all(isinstance(value, Selection) for value in selections):
        raise TypeError("an operand's size depends on the data")
    call = _Call(statement, target, read, selections)
    if selections:
        call.require_equal(selections[0].mask)
    result = function(call)
    if isinstance(result, Selection) or is_count(statement._node):
        return result
    result, shape = jnp.asarray(result).astype(target.dtype), target.shape
    if None not in shape:
        return result.reshape(shape)
    full = [selections[0].mask.size if size is None else size for size in shape]
    return Selection(result.reshape(full), selections[0].mask, shape.index(None))


def _is_sized(value: Any) -> bool:
    return type(value) is MetaInfo and value.is_sized_by_data


def _choose(statement: Statement) -> Lower | None:
    """By the operands' metas alone."""
    node = statement._node
    metas = [symbol.meta for symbol in (*node.symbols(), *node.outputs)]
    if len(node.outputs) != 1 or any(m.holder == "jax" or m.shape.count(None) > 1 for m in metas):
        return None
    if is_count(node):
        return _count
    args, kwargs = statement._arguments(lambda symbol: symbol.meta)
    containers = [part for part in (*args, *kwargs.values()) if not _is_sized(part)]
    name, result = node.operation.rule.rpartition(".")[2], node.outputs[0].meta
    if name == "getitem":
        return _for_subscript(args[0], args[1], result)
    if name == "setitem":
        return _for_write(*args)
    if not name or any(map(_is_sized, leaves_of(containers))):
        return None
    if name in _REDUCTIONS:
        return _for_reduction(name, args, kwargs, result)
    if name in ("matmul", "dot") and len(args) == 2 and not kwargs:
        return _for_product(*args)
    function = node.operation.function
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None
    is_operator = node.operation.style == "operator" and "matmul" not in name
    if is_ufunc or is_operator or name in _ELEMENTWISE.split() or node.operation.name == "abs":
        operands = [*args, *kwargs.values()]
        return _keep if _is_sized(result) and _are_aligned(operands, result.shape) else None
    return _keep if name == "T" else None


def _are_aligned(operands: Sequence[Any], shape: tuple[Any, ...]) -> bool:
    """Whether each has a selection along the `None` of `shape`, or is broadcast along it."""
    axis = shape.index(None) - len(shape)
    for operand in operands:
        if any(type(leaf) is MetaInfo and leaf is not operand for leaf in leaves_of(operand)):
            return False
        own = operand.shape if type(operand) is MetaInfo else np.shape(operand)
        if (own[axis] if len(own) >= -axis else 1) != (None if _is_sized(operand) else 1):
            return False
    return True


def _for_subscript(array: Any, index: Any, result: MetaInfo) -> Lower | None:
    if type(array) is not MetaInfo or not _is_sized(result):
        return None
    masked = Masked.parse(array.shape, index)
    if not _is_sized(array):
        fits = masked is not None and not _is_sized(masked.mask)
        return _select if fits and masked and result.shape[masked.axis] is None else None
    if masked is not None:
        return _narrow if _is_sized(index) and len(index.shape) == 1 == len(array.shape) else None
    parts = index if type(index) is tuple else (index,)
    picks = [p for p in parts if type(p) is not slice and p is not None and p is not Ellipsis]
    if has_mask(index) or any(type(p) is not int and getattr(p, "shape", 1) for p in picks):
        return None
    named = [part for part in parts if part is not None]
    dots = next((i for i, part in enumerate(named) if part is Ellipsis), len(named))
    rest = named[dots + 1 :]
    along = [*named[:dots], *[slice(None)] * (len(array.shape) - dots - len(rest)), *rest]
    return _keep if along[array.shape.index(None)] == slice(None) else None


def _for_write(array: MetaInfo, index: Any, value: Any) -> Lower | None:
    if _is_sized(array):
        is_whole = _is_sized(index) and index.shape == array.shape and index.dtype == np.bool_
        is_scalar = type(value) in (int, float, bool) or getattr(value, "shape", None) == ()
        return _keep if is_whole and is_scalar else None
    masked = Masked.parse(array.shape, index)
    if masked is None or _is_sized(masked.mask) or not _is_sized(value):
        return None
    dropped = sum(type(p) is not slice and p is not Ellipsis for p in masked.parts if p is not None)
    rank = len(masked.shape) - dropped + sum(part is None for part in masked.parts)
    return _write if value.shape.index(None) - len(value.shape) == masked.axis - rank else None


def _for_reduction(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any], result: MetaInfo
) -> Lower | None:
    options = dict(zip(["axis"], args[1:], strict=False)) | dict(kwargs)
    known = {"axis", "keepdims", "ddof", *(["dtype"] if name in ("sum", "prod") else [])}
    if not 0 < len(args) <= (1 if name == "norm" else 2) or not known.issuperset(options):
        return None
    if not _is_sized(args[0]) or any(type(leaf) is MetaInfo for leaf in leaves_of(options)):
        return None
    shape, axis = args[0].shape, options.get("axis")
    every = range(len(shape)) if axis is None else axis
    axes = np.lib.array_utils.normalize_axis_tuple(every, len(shape))
    if shape.index(None) not in axes:
        return _keep if _is_sized(result) else None
    if _is_sized(result) or (name.startswith("arg") and len(axes) > 1):
        return None
    if name in _NEUTRAL:
        return lambda call: call.by_its_rule(_NEUTRAL[name])
    if name in _EXTREMES:
        return functools.partial(_extreme, is_position=name.startswith("arg"))
    if name == "median":
        return functools.partial(_median, axes)
    return functools.partial(_moment, name, axes, options.get("ddof", 0))


def _for_product(a: Any, b: Any) -> Lower | None:
    if not all(type(x) is MetaInfo and len(x.shape) in (1, 2) for x in (a, b)):
        return None
    if a.shape[-1] is None and b.shape[0] is None:
        return lambda call: call.by_its_rule(0)
    is_summed = a.shape[-1] is None or b.shape[0] is None
    return None if is_summed or (_is_sized(a) and _is_sized(b)) else _keep


def _select(call: _Call) -> Selection:
    (array, index), _ = call.statement._arguments(call.read)
    masked = Masked.parse(array.shape, index)
    assert masked is not None
    return Selection(masked.read(call.target, array), masked.mask.ravel(), masked.axis)


def _count(call: _Call) -> Any:
    node, selection = call.statement._node, call.selections[0]
    shape = node.operands[0].meta.shape[: 1 if node.operation.name == "len" else None]
    return jnp.asarray(math.prod(selection.mask.sum() if size is None else size for size in shape))


def _narrow(call: _Call) -> Selection:
    array, mask = call.selections
    return Selection(array.values, mask.filled(False), 0)


def _keep(call: _Call) -> Any:
    """For an operation that treats each selected entry by itself."""
    return call.by_its_rule(1)


def _write(call: _Call) -> Any:
    (array, index, value), _ = call.arguments(1)
    masked = Masked.parse(array.shape, index)
    assert masked is not None
    call.require_equal(masked.mask.ravel())
    return masked.write(call.target, array, cast(call.target, value, array.dtype))


def _extreme(call: _Call, *, is_position: bool) -> Any:
    """Copies of the first selected entry change no extreme."""
    values, mask, axis = vars(call.selections[0]).values()
    call.target.require(mask.any())
    result = call.by_its_rule(jnp.take(values, jnp.argmax(mask)[None], axis))
    return jnp.maximum(jnp.cumsum(mask)[result] - 1, 0) if is_position else result


def _median(axes: tuple[int, ...], call: _Call) -> Any:
    selection = call.selections[0]
    selection = dataclasses.replace(selection, values=selection.values.astype(call.target.dtype))
    call.target.require(jnp.isfinite(selection.filled(0)))
    return jnp.nanmedian(selection.filled(np.nan), axes)


def _moment(name: str, axes: tuple[int, ...], ddof: float, call: _Call) -> Any:
    selection = call.selections[0]
    dtype = np.result_type(selection.values.dtype, call.target.dtype, np.float32)
    values = selection.filled(0).astype(dtype)
    others = math.prod(values.shape[axis] for axis in axes if axis != selection.axis)
    count = (selection.mask.sum() * others).astype(np.finfo(dtype).dtype)
    mean = values.sum(axes, keepdims=True) / count
    if name == "mean":
        return mean
    deviations = dataclasses.replace(selection, values=values - mean).filled(0)
    variance = (deviations * deviations.conj()).real.sum(axes) / jnp.maximum(count - ddof, 0)
    return jnp.sqrt(variance) if name == "std" else variance


def _as_numpy(name: str, target: Target, *args: Any, **kwargs: Any) -> Any:
    rule = registry.lookup(f"numpy.{name}")
    assert rule is not None
    return rule.lower(target, *args, **kwargs)


def register_rules() -> None:
    registry.register("selection.count", _count, None)
    for name in _EXTREMES:
        lower = functools.partial(_as_numpy, name)
        registry.register(f"selection.{name}", lower, None, may_raise=True)
