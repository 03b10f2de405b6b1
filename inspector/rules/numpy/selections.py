"""Rules for the functions that pick or write elements by index or by mask."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.rules import registry
from inspector.rules.arrays.numpy_values import as_array, cast
from inspector.rules.numpy.rows import NONEMPTY, RAISES, Given, dtype_of, option, row, rule
from inspector.rules.registry import Target

_MODES = option("mode", "raise", "wrap", "clip")


def _subscript(name: str, target: Target, *args: Any) -> Any:
    found = registry.lookup(f"ndarray.{name}")
    assert found is not None
    return found.lower(target, *args)


def positions_of(target: Target, shape: tuple[int, ...], index: Any) -> Any:
    """The flat positions that a subscript picks."""
    return _subscript("getitem", target, jnp.arange(math.prod(shape)).reshape(shape), index)


def _written(target: Target, a: Any, positions: Any, values: Any) -> Any:
    flat = dataclasses.replace(target.outputs[0], shape=(a.size,))
    inner = dataclasses.replace(target, outputs=[flat])
    return _subscript("setitem", inner, a.ravel(), positions, values).reshape(a.shape)


def _in_range(target: Target, indices: Any, size: int, mode: str, *, least: int) -> Any:
    indices = indices.astype(np.int64)
    if mode == "clip":
        return jnp.clip(indices, 0, size - 1)
    if mode == "wrap":
        return indices % size
    target.require((indices >= least) & (indices < size))
    return jnp.where(indices < 0, indices + size, indices)


def _take(target: Target, a: Any, indices: Any, axis: Any = None, mode: str = "raise") -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    size = a.shape[axis]
    return jnp.take(a, _in_range(target, indices, size, mode, least=-size), axis, mode="clip")


def _take_along_axis(target: Target, arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis)
    size = arr.shape[axis]
    indices = _in_range(target, indices, size, "raise", least=-size)
    return jnp.take_along_axis(arr, indices, axis, mode="clip")


def _choose(target: Target, a: Any, choices: Any, mode: str = "raise") -> Any:
    if isinstance(choices, (list, tuple)):
        choices = [jnp.broadcast_to(cast(target, c, target.dtype), target.shape) for c in choices]
    stacked = as_array(choices).astype(target.dtype)
    extra = (1,) * (len(target.shape) + 1 - stacked.ndim)
    stacked = stacked.reshape(len(stacked), *extra, *stacked.shape[1:])
    picks = jnp.broadcast_to(_in_range(target, a, len(stacked), mode, least=0), target.shape)
    return jnp.take_along_axis(stacked, picks[None], 0, mode="clip")[0]


def _select(target: Target, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = jnp.full(target.shape, default, target.dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = jnp.where(as_array(condition), cast(target, choice, target.dtype), result)
    return result


def _unravel_index(target: Target, indices: Any, shape: Any, order: str = "C") -> Any:
    sizes = tuple(np.atleast_1d(shape).tolist())
    indices = _in_range(target, indices, math.prod(sizes), "raise", least=0)
    step = 1 if order == "C" else -1
    return jnp.unravel_index(indices, sizes[::step])[::step]


def _ravel_multi_index(
    target: Target, multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C"
) -> Any:
    sizes = np.atleast_1d(dims).tolist()
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    flat = 0
    axes = list(zip(multi_index, sizes, modes, strict=True))
    for index, size, how in axes if order == "C" else reversed(axes):
        flat = flat * size + _in_range(target, as_array(index), size, how, least=0)
    return flat


def _repeated(values: Any, count: int) -> Any:
    return jnp.tile(values.ravel(), -(-count // values.size))[:count]


def _put(target: Target, a: Any, ind: Any, v: Any, mode: str = "raise") -> Any:
    positions = _in_range(target, ind.ravel(), a.size, mode, least=-a.size)
    return _written(target, a, positions, _repeated(v, ind.size))


def _put_along_axis(target: Target, arr: Any, indices: Any, values: Any, axis: int) -> Any:
    positions = _take_along_axis(target, jnp.arange(arr.size).reshape(arr.shape), indices, axis)
    return _written(target, arr, positions, values)


def _putmask(a: Any, mask: Any, values: Any) -> Any:
    return jnp.where(mask.reshape(a.shape), _repeated(values, a.size).reshape(a.shape), a)


def _place(arr: Any, mask: Any, vals: Any) -> Any:
    mask = mask.astype(bool).reshape(arr.shape)
    turns = (jnp.cumsum(mask) - 1) % vals.size
    return jnp.where(mask, vals.ravel()[turns].reshape(arr.shape), arr)


def _copyto(dst: Any, src: Any, where: Any = True) -> Any:
    src = src.reshape(src.shape[max(src.ndim - dst.ndim, 0) :])
    return jnp.broadcast_to(jnp.where(where, src, dst), dst.shape)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> Any:
    if a.ndim == 2:
        end, step = a.size if wrap else min(a.shape[1] ** 2, a.size), a.shape[1] + 1
    else:
        end, step = a.size, sum(len(a) ** power for power in range(a.ndim))
    values = _repeated(val, len(range(0, end, step)))
    return a.ravel().at[:end:step].set(values).reshape(a.shape)


def _chooses_in_one_dtype(given: Given) -> bool:
    out = given.get("out")
    return _MODES(given) and (
        out is None or all(dtype_of(c) == out.dtype for c in given["choices"])
    )


def register_rules() -> None:
    checked = NONEMPTY | RAISES
    row("numpy: where", "$condition &x &y", when=lambda given: len(given) == 3)
    rule("numpy: select", "%condlist %choicelist &default", _select)
    rule("numpy ndarray: take", "&a $indices axis out mode", _take, checked, _MODES)
    rule("numpy: take_along_axis", "$arr $indices axis", _take_along_axis, checked)
    rule("numpy: choose", "$a %choices out mode", _choose, checked, _chooses_in_one_dtype)
    rule("ndarray: choose", "$a %choices ; out mode", _choose, checked, _chooses_in_one_dtype)
    by_index = option("order", "C", "F")
    rule("numpy: unravel_index", "$indices shape order", _unravel_index, checked, by_index)
    signature = "%multi_index dims mode order"
    rule("numpy: ravel_multi_index", signature, _ravel_multi_index, checked, by_index)

    rule("numpy: put", "$a $ind &v mode", _put, checked, _MODES)
    rule("ndarray: put", "$a $indices &values mode", _put, checked, _MODES)
    rule(
        "numpy: put_along_axis",
        "$arr $indices &values axis",
        _put_along_axis,
        checked,
        lambda given: given["axis"] is not None,
    )
    row("numpy: putmask", "$a $mask &values", NONEMPTY, _putmask)
    row("numpy: place", "$arr $mask &vals", NONEMPTY, _place)
    row(
        "numpy: copyto/masked",
        "$dst &src -casting $where",
        function=_copyto,
        when=lambda given: given.get("casting") != "same_value",
    )
    row("numpy: fill_diagonal/repeated", "$a &val wrap", NONEMPTY, _fill_diagonal)
