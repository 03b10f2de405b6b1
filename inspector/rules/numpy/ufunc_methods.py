"""Rules for `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.rules.arrays.numpy_indexing import has_mask
from inspector.rules.arrays.numpy_values import OUTER_PROMOTES_WEAKLY, as_array, cast, python_type
from inspector.rules.numpy import reductions, selections, ufuncs
from inspector.rules.numpy.rows import NONEMPTY, RAISES, REAL, Function, Given, dtype_of, rule
from inspector.rules.registry import Target, register

_REDUCTIONS: dict[str, Function] = {
    "add": jnp.sum,
    "multiply": jnp.prod,
    "maximum": functools.partial(reductions.extreme, jnp.max),
    "minimum": functools.partial(reductions.extreme, jnp.min),
    "logical_and": jnp.logical_and.reduce,
    "logical_or": jnp.logical_or.reduce,
}
_ACCUMULATIONS: dict[str, Function] = {"add": jnp.cumsum, "multiply": jnp.cumprod}
_SCATTERS = {"add": "add", "multiply": "multiply", "maximum": "max", "minimum": "min"}
_IN_SEQUENCE = """
    subtract divide fmax fmin logical_xor bitwise_and bitwise_or bitwise_xor logaddexp hypot gcd lcm
"""


def _scan(target: Target, step: Function, first: Any, items: Any) -> tuple[Any, Any]:
    """`lax.scan`, for a `step(target, carry, item)` that may require conditions."""

    def body(carry: Any, item: Any) -> tuple[Any, Any]:
        inner = dataclasses.replace(target, conditions=[])
        carry, result = step(inner, carry, item)
        return carry, (result, inner.conditions)

    last, (results, conditions) = jax.lax.scan(body, first, items)
    for condition in conditions:
        target.require(condition)
    return last, results


def _accumulate(name: str, target: Target, array: Any, axis: int = 0) -> Any:
    if name in _ACCUMULATIONS:
        return _ACCUMULATIONS[name](array, axis)

    def step(inner: Target, total: Any, row: Any) -> tuple[Any, Any]:
        total = ufuncs.compute(name, inner, total, row).astype(total.dtype)
        return total, total

    rows = jnp.moveaxis(array, axis, 0)
    _, totals = _scan(target, step, rows[0], rows[1:])
    return jnp.moveaxis(jnp.concatenate([rows[:1], totals]), 0, axis)


def _reduce(name: str, target: Target, array: Any, axis: Any = 0, **options: Any) -> Any:
    if name in _REDUCTIONS:
        return _REDUCTIONS[name](array, axis=axis, **options)
    rows = jnp.moveaxis(reductions.along_last(array, axis), -1, 0)
    if (initial := options.get("initial", getattr(np, name).identity)) is not None:
        first = jnp.asarray(initial).astype(rows.dtype)
        rows = jnp.concatenate([jnp.broadcast_to(first, rows[:1].shape), rows])
    return _accumulate(name, target, rows)[-1].reshape(target.shape)


def _reduceat(name: str, target: Target, array: Any, indices: Any, axis: int = 0) -> Any:
    rows, starts = jnp.moveaxis(array, axis, 0), indices.astype(np.int64)
    target.require((starts >= 0) & (starts < len(rows)))
    target.require(starts[1:] >= starts[:-1])
    positions = jnp.arange(len(rows))
    segments = jnp.searchsorted(starts, positions, side="right") - 1
    # Each segment begins as its first row, and takes in the others.
    is_later = (segments >= 0) & (positions != starts[segments])
    slots = rows[starts].at[jnp.where(is_later, segments, len(starts))]
    return jnp.moveaxis(getattr(slots, _SCATTERS[name])(rows, mode="drop"), 0, axis)


def _outer(name: str, target: Target, a: Any, b: Any, **settings: Any) -> Any:
    if OUTER_PROMOTES_WEAKLY and (python_type(a) or python_type(b)):
        return ufuncs.lower(name, target, a, b, **settings)
    a, b = as_array(a), as_array(b)
    return ufuncs.lower(name, target, a.reshape(a.shape + (1,) * b.ndim), b, **settings)


def _at(name: str, target: Target, a: Any, indices: Any, *others: Any) -> Any:
    dtypes = ufuncs.loop_dtypes(name, (a, *others))
    positions = selections.positions_of(target, a.shape, indices)
    values = [
        jnp.broadcast_to(cast(target, other, dtype), positions.shape).ravel()
        for other, dtype in zip(others, dtypes[1:], strict=True)
    ]
    flat, positions = a.ravel(), positions.ravel()
    scatter = (_SCATTERS | {"subtract": "subtract"}).get(name)
    is_alike = dtypes[0].kind == a.dtype.kind == "f" or dtypes[0] == a.dtype != bool
    if scatter and is_alike:
        slots = flat.astype(dtypes[0]).at[positions]
        return getattr(slots, scatter)(*values).reshape(a.shape)

    def step(inner: Target, flat: Any, item: Any) -> tuple[Any, None]:
        position, *operands = item
        result = ufuncs.compute(name, inner, flat[position].astype(dtypes[0]), *operands)
        return flat.at[position].set(cast(inner, result, flat.dtype)), None

    return _scan(target, step, flat, (positions, *values))[0].reshape(a.shape)


def _is_one_loop(name: str, given: Given) -> bool:
    """Whether NumPy reduces in the result's dtype."""
    dtype = np.dtype(given.get("dtype") or dtype_of(given["array"]))
    has_initial = given.get("initial", 0) is not None
    return has_initial and bool(np.ndim(given["array"])) and (name != "divide" or dtype.kind == "f")


def register_rules() -> None:
    partial = functools.partial
    for name in (*_REDUCTIONS, *_IN_SEQUENCE.split()):
        traits, when = REAL | NONEMPTY, partial(_is_one_loop, name)
        where = "$where" if name in _REDUCTIONS else ""
        signature = f"&array axis -dtype ; out keepdims &initial {where}"
        rule(f"numpy.{name}: reduce", signature, partial(_reduce, name), traits, when)
        signature = "&array axis -dtype ; out"
        rule(f"numpy.{name}: accumulate", signature, partial(_accumulate, name), traits, when)
    for name in _SCATTERS:
        rule(
            f"numpy.{name}: reduceat",
            "&array $indices axis -dtype ; out",
            partial(_reduceat, name),
            REAL | NONEMPTY | RAISES,
            lambda given: dtype_of(given["array"]).kind != "b",
        )
    for name in ufuncs.NAMES:
        ufunc = getattr(np, name)
        if ufunc.signature or ufunc.nout > 1:
            continue
        if ufunc.nin == 2:
            register(
                f"numpy.{name}.outer",
                partial(_outer, name),
                "$A $B ; $out dtype",
                accepts=partial(ufuncs.is_faithful, name),
                may_raise=name == "power",
            )
        rule(
            f"numpy.{name}: at",
            "$a %indices $b",
            partial(_at, name),
            RAISES if name in ("add", "subtract") else RAISES | REAL,
            lambda given: not has_mask(given["indices"]) and bool(given["a"].size),
        )
