"""Statements that run, but probably not as meant: silent promotions and accidental broadcasts."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np

from inspector.ir import dimensions
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.source import Span
from inspector.ir.statement import Statement, passed_in, select
from inspector.meta import families
from inspector.meta.mismatches.axes import shape_text
from inspector.meta.operands import Operands, is_users, short_name, users_span
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import Program

Kind = Literal["promotion", "broadcast"]

_PROMOTING = families.ELEMENTWISE | families.CONTRACTING | families.JOINING
_DTYPE_OPTIONS = ("dtype", "out", "preferred_element_type")
_CASTS = frozenset({"astype", "asarray", "array", "convert_element_type", "float32", "float64"})
_RESHAPES = frozenset({"getitem", "expand_dims", "reshape", "atleast_2d", "T", "transpose"})
_GRIDS = frozenset({"arange", "linspace", "logspace", "geomspace", "fftfreq", "rfftfreq", "iota"})
_MOST_STEPS = 32


@dataclasses.dataclass(frozen=True)
class Hazard:
    """One source site. `statement` is the first that it applies to, of `count` in all.

    In a library's layer, `span` is the user's call of that layer.
    """

    kind: Kind
    statement: Statement
    span: Span
    reason: str
    count: int = 1
    node_ids: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    """Of all those statements."""

    def __str__(self) -> str:
        times = f" ({self.count:,} times)" if self.count > 1 else ""
        return f"{self.span}: `{self.span.one_line(60)}`: {self.reason}{times}"


def collect(ir: StatementIR) -> list[Hazard]:
    """In program order. It reads metas only, and each loop's body once."""
    if ir._hazards is not None:
        return list(ir._hazards)
    found: dict[tuple[Kind, Span], Hazard] = {}
    ids: dict[tuple[Kind, Span], list[int]] = {}
    counts: dict[tuple[Kind, Span], int] = {}
    for statement, count in select(ir, _is_mixing, lambda node: node.backward or node.implicit):
        for kind, check in _CHECKS.items():
            if reason := check(statement, ir):
                key = kind, users_span(statement)
                found.setdefault(key, Hazard(kind, statement, key[1], reason))
                ids.setdefault(key, []).append(statement.id)
                counts[key] = counts.get(key, 0) + count
    return [
        dataclasses.replace(hazard, count=counts[key], node_ids=tuple(ids[key]))
        for key, hazard in found.items()
    ]


def _is_mixing(node: Node) -> bool:
    """Whether it is a leaf whose result is unlike one of its arrays."""
    if node.backward or node.implicit or node.body or node.form is None or not node.outputs:
        return False
    result = node.outputs[0].meta
    if len(node.outputs) > 1 or not result.is_array:
        return result.is_array and "promote_dtype" in node.span.text
    arrays, is_shaped_alike = 0, False
    for operand in node.operands:
        if type(operand) is Symbol and (meta := operand.meta).is_array:
            if meta.dtype is not result.dtype and meta.dtype != result.dtype:
                return True
            arrays += 1
            is_shaped_alike = is_shaped_alike or meta.shape == result.shape
    return arrays > 1 and not is_shaped_alike


def _arrays(node: Node) -> list[Symbol]:
    return [symbol for symbol in node.symbols() if symbol.meta.is_array]


def _maker(ir: StatementIR, symbol: Symbol) -> tuple[Symbol, Node | None]:
    """The leaf that made a value, also outside the transform that passed it in whole."""
    while symbol.id >= 0 and (maker := ir.producer(symbol)) is not None:
        if maker._node.operation.style != "group":
            return symbol, maker._node
        outer = dict(passed_in(maker._node)).get(symbol)
        if outer is None or outer.meta.shape != symbol.meta.shape:
            break
        symbol = outer
    return symbol, None


# Promotion


@functools.lru_cache(maxsize=64)
def _bits(dtype: Any) -> int:
    """The precision of a floating dtype, or of a complex one's parts; else 0."""
    if not MetaInfo((), dtype).is_floating:
        return 0
    return int(jnp.finfo(dtype).bits)  # type: ignore[no-untyped-call]


def _dtype_text(dtype: Any) -> str:
    return str(MetaInfo((), dtype)).removesuffix("[]")


def _promotion(statement: Statement, ir: StatementIR) -> str | None:
    node = statement._node
    is_by_layer = "promote_dtype" in node.span.text and not is_users(node.span)
    name = families.known_name(node)
    if not is_by_layer and name not in (
        _PROMOTING if is_users(node.span) else families.CONTRACTING
    ):
        return None
    result = max((s.meta for s in node.outputs if s.meta.is_array), key=lambda m: _bits(m.dtype))
    arrays = [symbol for symbol in _arrays(node) if not symbol.meta.weak_type]
    # A narrow scalar beside a wide array costs nothing.
    narrow = next(
        (
            symbol
            for symbol in arrays
            if 0 < _bits(symbol.meta.dtype) < _bits(result.dtype)
            and (symbol.meta.shape or not result.shape)
        ),
        None,
    )
    if narrow is None or any("autocast" in context.name for context in node.contexts):
        return None
    operands = Operands(statement)
    before, after = _dtype_text(narrow.meta.dtype), _dtype_text(result.dtype)
    what = f"`{operands.name(narrow)}` is silently promoted from {before} to {after}"
    if is_by_layer:
        return f"{what} by the layer `{statement.path}`, to match its other operands or its dtype."
    kwargs = statement._arguments(lambda symbol: symbol)[1]
    if any(kwargs.get(option) is not None for option in _DTYPE_OPTIONS):
        return None
    others = [s for s in arrays if s.meta.dtype not in (narrow.meta.dtype, np.dtype(bool))]
    if others:
        wide = max(others, key=lambda symbol: _bits(symbol.meta.dtype))
        if _is_cast_from(ir, wide, narrow.meta.dtype):
            return None
        cause = f"`{operands.name(wide)}` is {wide.meta}"
    elif scalars := [operand for operand in node.operands if isinstance(operand, np.number)]:
        cause = f"the NumPy scalar beside it is {_dtype_text(scalars[0].dtype)}"
    else:
        is_list = sum(type(o) in (int, float) for o in node.operands) > 1 and name != "clip"
        if not is_list or name not in families.ELEMENTWISE:
            return None
        cause = "NumPy takes a list's numbers at 64 bits"
    return f"{what}, because {cause}. Cast one of them to say which is meant."


def _is_cast_from(ir: StatementIR, symbol: Symbol, dtype: Any) -> bool:
    """As in `x.astype(float32) * w`, where both were narrow: the wider result is asked for."""
    _, node = _maker(ir, symbol)
    if node is None or short_name(node) not in _CASTS:
        return False
    return any(source.meta.dtype == dtype for source in _arrays(node))


# Broadcasts


def _broadcast(statement: Statement, ir: StatementIR) -> str | None:
    """An accident has one form: the same axes twice, once with an extra axis of size 1."""
    node = statement._node
    is_elementwise = families.known_name(node) in families.ELEMENTWISE
    if not (is_elementwise or _may_broadcast(node)) or not is_users(node.span):
        return None
    result, arrays = node.outputs[0].meta, _arrays(node)
    if any(_long_axes(symbol.meta) == _long_axes(result) for symbol in arrays):
        return None
    for flat in arrays:
        for column in arrays:
            is_twin = _long_axes(flat.meta) == _long_axes(column.meta) != ()
            is_longer = len(column.meta.shape) > len(flat.meta.shape)
            is_shifted = column.meta.shape[-len(flat.meta.shape) :] != flat.meta.shape
            if not (is_twin and is_longer and is_shifted):
                continue
            is_blown_up = is_elementwise or _is_broadcast(result, column.meta, flat.meta)
            if is_blown_up and not _is_meant(ir, node, column, flat):
                operands = Operands(statement)
                ours, theirs = operands.name(flat), operands.name(column)
                size = dimensions.product(result.shape)
                elements = f", {size:,} elements" if type(size) is int else ""
                return (
                    f"`{ours}` {shape_text(flat.meta.shape)} and `{theirs}` "
                    f"{shape_text(column.meta.shape)} broadcast to {shape_text(result.shape)}"
                    f"{elements}: each of one meets each of the other. To pair them up, squeeze "
                    f"`{theirs}`."
                )
    return None


def _may_broadcast(node: Node) -> bool:
    """A library's function, such as a loss or a density, that is a single statement."""
    is_written_in_jax = bool(node.operands) and isinstance(node.operands[0], (Program, Composite))
    return (is_written_in_jax and node.kind == "api") or any(
        part in ("stats", "special") for part in node.operation.name.split(".")
    )


def _is_broadcast(result: MetaInfo, column: MetaInfo, flat: MetaInfo) -> bool:
    pairs = itertools.zip_longest(column.shape[::-1], flat.shape[::-1], fillvalue=1)
    return result.shape[::-1] == tuple(b if a == 1 else a for a, b in pairs)


def _long_axes(meta: MetaInfo) -> tuple[Any, ...]:
    return tuple(size for size in meta.shape if size != 1)


def _is_meant(ir: StatementIR, node: Node, column: Symbol, flat: Symbol) -> bool:
    """Whether the user made the extra axis for this purpose.

    That is so if it comes from `keepdims`, or is added in the same expression, or to the other
    operand itself, or to a range.
    """
    flat, _ = _maker(ir, flat)
    for _, maker in _lineage(ir, column):
        if maker is None:
            continue
        if "keepdims" in maker.span.text:
            return True
        sources = _arrays(maker)
        if short_name(maker) in _RESHAPES and sources:
            source = sources[0]
            if len(source.meta.shape) >= len(column.meta.shape):
                continue
            behind = list(_lineage(ir, source))
            is_grid = any(m is not None and short_name(m) in _GRIDS for _, m in behind)
            if _holds(node.span, maker.span) or is_grid or behind[0][0].id == flat.id:
                return True
    return False


def _lineage(ir: StatementIR, symbol: Symbol) -> Iterator[tuple[Symbol, Node | None]]:
    """A value and its maker, and then those behind it that have its shape."""
    pending = [symbol]
    for _ in range(_MOST_STEPS):
        if not pending:
            return
        value, maker = _maker(ir, pending.pop(0))
        yield value, maker
        pending += [s for s in _arrays(maker) if s.meta.shape == value.meta.shape] if maker else []


def _holds(outer: Span, inner: Span) -> bool:
    return (
        outer.file == inner.file
        and (outer.line, outer.column) <= (inner.line, inner.column)
        and (inner.end_line, inner.end_column) <= (outer.end_line, outer.end_column)
    )


_CHECKS: dict[Kind, Callable[[Statement, StatementIR], str | None]] = {
    "promotion": _promotion,
    "broadcast": _broadcast,
}
