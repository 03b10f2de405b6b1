"""Rules for Python's built-in functions on NumPy's arrays and scalars."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.rules.numpy import elementwise, ufuncs
from inspector.rules.numpy.rows import REAL, Function, Given, rule
from inspector.rules.numpy_values import as_array, cast, python_type
from inspector.rules.registry import Target, register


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


def _pick(beats: Function, target: Target, items: Sequence[Any]) -> tuple[Any, Any]:
    """The first item that no later one beats, and whether it has the recorded type."""
    kinds = [python_type(item) or as_array(item).dtype for item in items]
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    values = [cast(target, item, dtype) for item in items]
    for value, kind in zip(values, kinds, strict=True):
        if np.dtype(kind).kind in "iu" and dtype.kind == "f":
            target.require(abs(value) < 2.0 ** np.finfo(dtype).nmant)
    are_recorded = [not isinstance(kind, type) and kind == target.dtype for kind in kinds]
    best, is_recorded = values[0], jnp.asarray(are_recorded[0])
    for value, flag in zip(values[1:], are_recorded[1:], strict=True):
        wins = beats(value, best)
        best, is_recorded = jnp.where(wins, value, best), jnp.where(wins, flag, is_recorded)
    return best, None if all(are_recorded) else is_recorded


def _extreme(beats: Function, target: Target, *args: Any) -> Any:
    items = args[0] if len(args) == 1 else args
    if isinstance(items, jax.Array):
        # No comparison with a NaN holds, so it wins only if it comes first.
        best = (jnp.nanmax if beats is operator.gt else jnp.nanmin)(items)
        return jnp.where(jnp.isnan(items[0]), items[0], best)
    best, is_recorded = _pick(beats, target, items)
    if is_recorded is not None:
        target.require(is_recorded)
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
