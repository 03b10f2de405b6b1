"""Rules for the functions that only move, join and repeat elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import is_array
from inspector.ir.tree import leaves_of
from inspector.rules.arrays.numpy_values import as_array, cast, require_finite
from inspector.rules.numpy.rows import NONEMPTY, REAL, Function, Given, dtype_of, option, row, rule
from inspector.rules.registry import Target, register

# For each way to join: what is done to every part, and the axis by the rank of the result.
_STACKS: dict[str, tuple[Function, Function]] = {
    "vstack": (jnp.atleast_2d, lambda rank: 0),
    "hstack": (jnp.atleast_1d, lambda rank: min(rank - 1, 1)),
    "dstack": (jnp.atleast_3d, lambda rank: 2),
    "column_stack": (lambda a: a.reshape(a.size, 1) if a.ndim < 2 else a, lambda rank: 1),
}


def _reshape(target: Target, a: Any, *_: Any, order: str | None = "C") -> Any:
    return a.T.reshape(target.shape[::-1]).T if order == "F" else a.reshape(target.shape)


def _join(target: Target, arrays: Any, prepare: Function, axis: int) -> Any:
    """`arrays` is a sequence, or one array whose rows are the parts."""
    if not isinstance(arrays, jax.Array):
        return jnp.concatenate([prepare(cast(target, a, target.dtype)) for a in arrays], axis)
    parts = jax.vmap(prepare)(cast(target, arrays, target.dtype))
    return jnp.moveaxis(parts, 0, axis % len(target.shape)).reshape(target.shape)


def _concatenate(target: Target, arrays: Any, axis: int | None = 0) -> Any:
    return _join(target, arrays, jnp.ravel if axis is None else jnp.asarray, axis or 0)


def _stack(target: Target, arrays: Any, axis: int = 0) -> Any:
    return _join(target, arrays, lambda a: jnp.expand_dims(a, axis), axis)


def _stack_along(prepare: Function, axis: Function, target: Target, tup: Any) -> Any:
    return _join(target, tup, prepare, axis(len(target.shape)))


def _joins_in_one_dtype(given: Given) -> bool:
    return given.get("out") is None or given["out"].dtype.kind in "fc"


def _block(target: Target, arrays: Any) -> Any:
    def convert(item: Any) -> Any:
        return [*map(convert, item)] if type(item) is list else cast(target, item, target.dtype)

    return jnp.block(convert(arrays))


def _by_positions(target: Target, arrays: Sequence[Any], arrange: Function) -> Any:
    """`arrange` is NumPy's own function. Applied to positions, it tells what goes where."""
    starts = np.cumsum([0, *(array.size for array in arrays)])
    positions = [
        start + np.arange(array.size).reshape(array.shape)
        for start, array in zip(starts, arrays, strict=False)
    ]
    return jnp.concatenate([array.ravel() for array in arrays])[np.asarray(arrange(*positions))]


def _insert(target: Target, arr: Any, *, obj: Any, values: Any, axis: int | None = None) -> Any:
    return _by_positions(target, [arr, values], lambda a, v: np.insert(a, obj, v, axis))


def _delete(target: Target, arr: Any, *, obj: Any, axis: int | None = None) -> Any:
    return _by_positions(target, [arr], lambda a: np.delete(a, obj, axis))


def _joined_by_subscript(target: Target, joiner: Any, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    parts = [cast(target, np.r_[i] if type(i) is slice else i, target.dtype) for i in items]
    if joiner is np.r_:
        return _concatenate(target, [jnp.atleast_1d(part) for part in parts])
    return _join(target, parts, _STACKS["column_stack"][0], -1)


def _is_joiner(args: Sequence[Any], kwargs: Given) -> bool:
    items = args[1] if type(args[1]) is tuple else (args[1],)
    has_none = any(leaf is None for i in items if type(i) is not slice for leaf in leaves_of(i))
    return (args[0] is np.r_ or args[0] is np.c_) and not has_none


def _split(function: Function, a: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """NumPy slices, so its indices may be negative, out of order or out of range."""
    axis = axis if function in (np.split, np.array_split) else _SPLIT_AXES[function](a.ndim)
    pieces = np.array_split(np.arange(a.shape[axis]), indices_or_sections)
    bounds = [(int(piece[0]), int(piece[-1]) + 1) if len(piece) else (0, 0) for piece in pieces]
    return [jax.lax.slice_in_dim(a, *bound, axis=axis % a.ndim) for bound in bounds]


_SPLIT_AXES: dict[Function, Function] = {
    np.vsplit: lambda rank: 0,
    np.hsplit: lambda rank: min(rank - 1, 1),
    np.dsplit: lambda rank: 2,
}


def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    # A constant shift makes two slices, which XLA fuses.
    is_traced = any(isinstance(leaf, jax.Array) for leaf in leaves_of(shift))
    if axis is None:
        shift = as_array(shift).sum() if is_traced else int(np.sum(shift))
    return jnp.roll(a, as_array(shift) if is_traced else shift, axis)


def _pad(target: Target, array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    if mode == "constant":
        if "constant_values" not in options:
            return jnp.pad(array, widths)
        values = jnp.broadcast_to(options["constant_values"], (array.ndim, 2))
        for axis, (pair, (before, after)) in enumerate(zip(widths, values, strict=True)):
            for width, value in (((pair[0], 0, 0), before), ((0, pair[1], 0), after)):
                config = [width if index == axis else (0, 0, 0) for index in range(array.ndim)]
                array = jax.lax.pad(array, value, config)
        return array
    if all(max(pair) < size for pair, size in zip(widths, array.shape, strict=True)):
        return jnp.pad(array, widths, mode)
    # The libraries differ where a margin is wider than the array.
    for axis, pair in enumerate(widths):
        array = jnp.take(array, np.pad(np.arange(array.shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
    return array


def _pad_by_statistic(target: Target, array: Any, pad_width: Any, mode: str) -> Any:
    require_finite(target, array)
    return jnp.pad(array, pad_width, mode)


def _computes_its_margins(given: Given) -> bool:
    """A mean of integers is rounded, in ways that differ."""
    is_float = dtype_of(given["array"]).kind == "f"
    modes = ("maximum", "minimum", *(("mean", "median", "linear_ramp") if is_float else ()))
    return given.get("mode") in modes and not isinstance(given["pad_width"], dict)


def _copies_its_margins(given: Given) -> bool:
    modes = ("constant", "edge", "wrap", "reflect", "symmetric")
    return given.get("mode", "constant") in modes and not isinstance(given["pad_width"], dict)


def _sliding_windows(x: Any, window_shape: Any, axis: Any = None) -> Any:
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
    for index, width in zip(axes, np.atleast_1d(window_shape).tolist(), strict=True):
        count = x.shape[index] - width + 1
        if 0 < width <= 16:
            shifted = [jax.lax.slice_in_dim(x, k, k + count, axis=index) for k in range(width)]
            x = jnp.stack(shifted, -1)
        else:
            positions = jnp.arange(count)[:, None] + jnp.arange(width)
            x = jnp.moveaxis(jnp.take(x, positions, int(index)), index + 1, -1)
    return x


def _resize(target: Target, a: Any) -> Any:
    size = math.prod(target.shape)
    return jnp.tile(a.ravel(), -(-size // a.size))[:size].reshape(target.shape)


def register_rules() -> None:
    partial = functools.partial
    by_index = option("order", "C", "F", None)
    rule("ndarray: reshape", "$a -shape... ; order -copy", _reshape, when=by_index)
    rule("numpy: reshape", "$a -shape order ; -copy", _reshape, when=by_index)
    rule("numpy ndarray: ravel; ndarray: flatten", "$a order", _reshape, when=by_index)
    rule("numpy ndarray: squeeze; numpy: expand_dims", "$a -axis", _reshape)
    row("numpy: atleast_1d atleast_2d atleast_3d", "$arys...")
    row("ndarray: transpose T", "$a axes...", function=lambda a, *axes: a.transpose(*axes))
    row("numpy: transpose", "$a axes")
    row("numpy numpy.linalg: matrix_transpose; ndarray: mT", "$x", function=jnp.matrix_transpose)
    row("numpy ndarray: swapaxes", "$a axis1 axis2")
    row("numpy: moveaxis", "$a source destination")
    row("numpy: rollaxis", "$a axis start")
    row("numpy: flip", "$m axis")
    row("numpy: fliplr flipud", "$m")
    row("numpy: rot90", "$m k axes")
    row("numpy: roll", "$a %shift axis", function=_roll)
    row("numpy ndarray: diagonal", "$a offset axis1 axis2")
    row("numpy.linalg: diagonal", "$x ; offset")
    row("numpy: diag diagflat", "$v k")
    row("numpy: tril triu", "$m k", when=lambda given: np.ndim(given["m"]) > 1)
    row("numpy: tile", "$A reps")
    row(
        "numpy ndarray: repeat",
        "$a repeats axis",
        function=lambda a, repeats, axis=None: jnp.repeat(a, np.asarray(repeats), axis),
    )
    rule("numpy: resize", "$a -new_shape", _resize, NONEMPTY)
    rule("numpy: broadcast_to", "$array -shape", lambda t, a: jnp.broadcast_to(a, t.shape))
    row(
        "numpy: broadcast_arrays",
        "$args...",
        function=lambda *arrays: [
            jnp.broadcast_to(a, np.broadcast_shapes(*(a.shape for a in arrays))) for a in arrays
        ],
    )
    windows = "numpy.lib.stride_tricks: sliding_window_view"
    row(windows, "$x window_shape axis", function=_sliding_windows)

    for name in ("split", "array_split", "vsplit", "hsplit", "dsplit"):
        split = partial(_split, getattr(np, name))
        row(f"numpy: {name}", "$ary indices_or_sections axis", function=split)
    row("numpy: unstack", "$x ; axis")
    rule("numpy: concatenate", "%arrays axis ; out -dtype", _concatenate, when=_joins_in_one_dtype)
    rule("numpy: stack", "%arrays axis out ; -dtype", _stack, when=_joins_in_one_dtype)
    for name, how in _STACKS.items():
        rule(f"numpy: {name}", "%tup ; -dtype", partial(_stack_along, *how))
    rule(
        "numpy: append",
        "%arr %values axis",
        lambda target, arr, values, axis=None: _concatenate(target, [arr, values], axis),
    )
    rule("numpy: block", "%arrays", _block)
    rule(
        "numpy: insert",
        "&arr obj &values axis",
        _insert,
        NONEMPTY,
        # The host can follow a computed position, which a rule would have to guard.
        lambda given: not any(map(is_array, leaves_of(given["obj"]))),
    )
    rule("numpy: delete", "$arr obj axis", _delete, NONEMPTY)
    register(
        "operator.getitem/joined ndarray.getitem/joined",
        _joined_by_subscript,
        "joiner $key",
        accepts=_is_joiner,
    )
    rule("numpy: pad", "$array pad_width mode ; &constant_values", _pad, when=_copies_its_margins)
    rule(
        "numpy: pad/computed",
        "$array pad_width mode",
        _pad_by_statistic,
        REAL | NONEMPTY,
        _computes_its_margins,
    )
