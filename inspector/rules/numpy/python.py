"""Rules for Python's built-in functions on NumPy's arrays and scalars."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import GuardError
from inspector.ir.meta import MetaInfo
from inspector.rules.arrays.numpy_values import as_array, cast, python_type
from inspector.rules.numpy import elementwise, ufuncs
from inspector.rules.numpy.rows import REAL, Function, Given, rule
from inspector.rules.registry import Target, register

# The numbers that stand for the type of a picked operand. NumPy's own is 0.
_KINDS: dict[type | None, int] = {int: 1, float: 2}


def _sum(target: Target, items: Any, start: Any = 0) -> Any:
    total = cast(target, start, target.dtype)
    if isinstance(items, jax.Array):
        return total + items.astype(target.dtype).sum(0, dtype=target.dtype)
    return sum((cast(target, item, target.dtype) for item in items), total)


def _adds_in_one_dtype(given: Given) -> bool:
    """Or narrow integers would wrap, and booleans saturate, before a wider term comes."""
    items = given["iterable"]
    if not isinstance(items, (list, tuple, np.ndarray)) or not len(items):
        return False
    terms = [*(items[:1] if isinstance(items, np.ndarray) else items), given.get("start", 0)]
    if any(isinstance(term, (list, tuple)) for term in terms):
        return False
    dtypes = {term.dtype for term in terms if hasattr(term, "dtype")}
    if dtypes == {np.dtype(bool)}:
        return type(terms[-1]) is int
    is_wide = all(dtype.kind in "fc" or dtype == np.int64 for dtype in dtypes)
    return is_wide or dtypes == {np.result_type(*(getattr(t, "dtype", t) for t in terms))}


def common_dtype(items: Sequence[Any]) -> np.dtype[Any] | None:
    """The dtype in which `min` and `max` compare these scalars, if all pairs have the same."""
    # A meta stands for an item that came out of an iterator.
    metas = [item if type(item) is MetaInfo else MetaInfo.of(item) for item in items]
    dtypes = {meta.dtype for meta in metas if meta.holder == "scalar"}
    numbers = [item for item, meta in zip(items, metas, strict=True) if meta.holder != "scalar"]
    if not dtypes or any(dtype.kind not in "iuf" for dtype in dtypes):
        return None
    is_alike = len(dtypes) == 1 or dtypes == {np.dtype(float), np.dtype(np.int64)}
    are_numbers = all(type(number) in (int, float) for number in numbers)
    return np.result_type(*dtypes, *numbers) if is_alike and are_numbers else None


def can_pick(items: Sequence[Any]) -> bool:
    """Whether these are NumPy scalars of one dtype, and Python numbers that it holds exactly."""
    dtypes = {item.dtype for item in items if isinstance(item, np.generic)}
    dtype = common_dtype(items)
    return len(dtypes) == 1 and dtype in dtypes and all(_holds(dtype, item) for item in items)


def _holds(dtype: Any, item: Any) -> bool:
    if isinstance(item, np.generic):
        return True
    if dtype.kind != "f":
        return bool(np.iinfo(dtype).min <= item <= np.iinfo(dtype).max)
    is_huge = abs(item) > float(np.finfo(dtype).max)
    return bool(
        abs(item) == math.inf if is_huge else item != item or float(dtype.type(item)) == item
    )


def pick(function: Function, *items: Any, kinds: Sequence[Any] = ()) -> tuple[Any, Any]:
    """`min` or `max` as a NumPy scalar, and the number of the type that Python would give.

    `kinds` has such numbers for the items that were themselves picked.
    """
    if not can_pick(items):
        raise GuardError(f"The operands of `{function.__name__}` no longer fit one dtype.")
    winner = function(range(len(items)), key=items.__getitem__)
    kind = _KINDS.get(type(items[winner])) or (kinds[winner] if kinds else 0)
    return np.array(items[winner], np.result_type(*items))[()], np.array(kind, np.int8)[()]


def as_picked(number: Any, kind: Any) -> Any:
    return next((type_(number) for type_ in (int, float) if _KINDS[type_] == kind), number.copy())


def _first_unbeaten(beats: Function, values: Sequence[Any], labels: Sequence[Any]) -> Any:
    best, label = values[0], labels[0]
    for value, other in zip(values[1:], labels[1:], strict=True):
        wins = beats(value, best)
        best, label = jnp.where(wins, value, best), jnp.where(wins, other, label)
    return best, label


def _exactly(target: Target, item: Any, dtype: np.dtype[Any]) -> Any:
    """Python compares integers with floats by their exact values."""
    value = cast(target, item, dtype)
    if isinstance(item, jax.Array) and item.dtype != dtype and dtype.kind == "f":
        if item.dtype.kind == "f":
            target.require(value.astype(item.dtype) == item)
        else:
            target.require(abs(value) < 2.0 ** np.finfo(dtype).nmant)
    return value


def _mixed(beats: Function, target: Target, *items: Any, kinds: Sequence[Any] = ()) -> Any:
    labels = [
        _KINDS.get(python_type(item)) or (kinds[position] if kinds else 0)
        for position, item in enumerate(items)
    ]
    return _first_unbeaten(beats, [_exactly(target, item, target.dtype) for item in items], labels)


def _as_picked(target: Target, number: Any, kind: Any) -> Any:
    target.require(kind == 0)
    return number


def _extreme(beats: Function, target: Target, *args: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    if isinstance(items, jax.Array):
        # No comparison with a NaN holds, so it wins only if it comes first.
        best = (jnp.nanmax if beats is operator.gt else jnp.nanmin)(items)
        return jnp.where(jnp.isnan(items[0]), items[0], best)
    kinds = [python_type(item) or as_array(item).dtype for item in items]
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    labels = [not isinstance(kind, type) and kind == target.dtype for kind in kinds]
    values = [
        cast(target, x, dtype) if python_type(x) else _exactly(target, x, dtype) for x in items
    ]
    best, has_recorded_type = _first_unbeaten(beats, values, labels)
    if not all(labels):
        target.require(has_recorded_type)
    return best


def _are_comparable(args: Sequence[Any], kwargs: Given) -> bool:
    items = args[0] if len(args) == 1 else args
    if type(items) is np.ndarray:
        return items.ndim == 1 and items.dtype.kind in "iuf"
    return isinstance(items, (list, tuple)) and common_dtype(items) is not None


def _round(target: Target, number: Any, ndigits: int) -> Any:
    return elementwise.round_to(target, number, ndigits)


def register_rules() -> None:
    partial = functools.partial
    rule("builtins: sum", "%iterable %start", _sum, when=_adds_in_one_dtype)
    for name, beats in (("max", operator.gt), ("min", operator.lt)):
        register(f"builtins.{name}", partial(_extreme, beats), "$items...", accepts=_are_comparable)
        register(f"builtins.{name}.mixed", partial(_mixed, beats), "$items... ; $kinds")
    register("builtins.as_picked", _as_picked, "$number $kind", may_raise=True)
    rule(
        "builtins: round",
        "$number ndigits",
        _round,
        REAL,
    )
    register(
        "builtins.pow",
        partial(ufuncs.lower, "power"),
        "$base $exp",
        accepts=partial(ufuncs.is_faithful, "power"),
        may_raise=True,
    )
