"""Rules for NumPy's functions and array methods, as rows of a table.

A row lists only the arguments under which `jax.numpy` agrees with NumPy. Any other call runs on
the host.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from inspector.ir.tree import leaves_of
from inspector.rules.numpy_values import as_array, cast, require_finite
from inspector.rules.registry import Target, register

Function = Callable[..., Any]


def _rearrange(function: Function, target: Target, a: Any, *args: Any, **kwargs: Any) -> Any:
    return function(as_array(a), *args, **kwargs)


def _in_result_dtype(function: Function, target: Target, a: Any, *args: Any, **kwargs: Any) -> Any:
    return function(cast(target, a, target.dtype), *args, **kwargs)


def _all_in_result_dtype(function: Function, target: Target, *args: Any, **kwargs: Any) -> Any:
    def convert(arg: Any) -> Any:
        return arg if arg is None or isinstance(arg, str) else cast(target, arg, target.dtype)

    return function(*map(convert, args), **kwargs)


def _finite(function: Function, target: Target, a: Any, *args: Any, **kwargs: Any) -> Any:
    """For functions whose NaNs, infinities and errors differ from NumPy's."""
    array = as_array(a)
    array = array if array.dtype.kind in "fc" else array.astype(np.float64)
    result = function(array, *args, **kwargs)
    require_finite(target, array, result)
    return result


def _ordered(function: Function, target: Target, a: Any, *args: Any, **kwargs: Any) -> Any:
    """Some of XLA's reductions drop NaN, so NumPy answers where there is one."""
    array = as_array(a)
    target.require(~jnp.isnan(array))
    return function(array, *args, **kwargs)


def _join(function: Function, target: Target, arrays: Any, *args: Any, **kwargs: Any) -> Any:
    return function([cast(target, array, target.dtype) for array in arrays], *args, **kwargs)


def _each(function: Function, target: Target, *arrays: Any, **kwargs: Any) -> Any:
    return function(*map(as_array, arrays), **kwargs)


def _where(target: Target, condition: Any, a: Any, b: Any) -> Any:
    return jnp.where(
        as_array(condition), cast(target, a, target.dtype), cast(target, b, target.dtype)
    )


def _solve(target: Target, a: Any, b: Any) -> Any:
    result = jnp.linalg.solve(cast(target, a, target.dtype), cast(target, b, target.dtype))
    require_finite(target, result)
    return result


def _cholesky(a: Any) -> Any:
    return jnp.linalg.cholesky(a, symmetrize_input=False)


def _eigvalsh(a: Any) -> Any:
    return jnp.linalg.eigh(a, symmetrize_input=False)[0]


def _convert(target: Target, value: Any, *_: Any, **__: Any) -> Any:
    return cast(target, value, target.dtype).reshape(target.shape)


def _filled(value: Any, target: Target, *_: Any, **__: Any) -> Any:
    return jnp.full(target.shape, value, target.dtype)


def _full(target: Target, _: Any, fill_value: Any, dtype: Any = None) -> Any:
    return jnp.broadcast_to(cast(target, fill_value, target.dtype), target.shape)


def _reshape(target: Target, a: Any, *_: Any, **__: Any) -> Any:
    return as_array(a).reshape(target.shape)


def _transpose(target: Target, a: Any, *axes: Any) -> Any:
    return as_array(a).transpose(*axes)


def _constant(target: Target, *args: Any, **kwargs: Any) -> Any:
    return target.function(*args, **kwargs)


def _sum_builtin(target: Target, items: Any, start: Any = 0) -> Any:
    terms = (cast(target, item, target.dtype) for item in items)
    return functools.reduce(operator.add, terms, cast(target, start, target.dtype))


def _is_real(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return not any(np.iscomplexobj(leaf) for leaf in leaves_of(args))


def _is_one_float_dtype(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    dtypes = {getattr(item, "dtype", None) for item in args[0]}
    return len(dtypes) == 1 and getattr(dtypes.pop(), "kind", "") == "f"


# How to lower, the supported arguments, and the functions. A `+` adds the method of that name.
_ROWS: list[tuple[Function, str, str]] = [
    (_in_result_dtype, "$a axis dtype ; keepdims", "sum+ prod+ nansum"),
    (_in_result_dtype, "$a axis ; keepdims", "mean+"),
    (_in_result_dtype, "$a axis dtype", "cumsum+ cumprod+"),
    (_in_result_dtype, "$a offset axis1 axis2", "trace+"),
    (_rearrange, "$a axis ; keepdims", "any+ all+ count_nonzero"),
    (_rearrange, "$a axis1 axis2", "swapaxes+"),
    (_rearrange, "$a source destination", "moveaxis"),
    (_rearrange, "$a offset axis1 axis2", "diagonal+"),
    (_rearrange, "$a axis", "flip"),
    (_rearrange, "$a", "fliplr flipud real imag"),
    (_rearrange, "$a k", "tril triu diag"),
    (_rearrange, "$a shift axis", "roll"),
    (_rearrange, "$a reps", "tile"),
    (_rearrange, "$a repeats axis", "repeat+"),
    (_rearrange, "$a shape", "broadcast_to"),
    (_rearrange, "$a indices_or_sections axis", "split array_split"),
    (_rearrange, "$a pad_width", "pad"),
    (_rearrange, "$a n axis", "diff"),
    (_each, "$arrays... ; indexing", "meshgrid"),
    (_join, "$arrays axis", "concatenate stack"),
    (_join, "$arrays", "vstack hstack dstack column_stack"),
    (_all_in_result_dtype, "$a $b", "dot+ outer inner kron"),
    (_all_in_result_dtype, "$a $b ; axes", "tensordot"),
    (_finite, "$a axis ; ddof keepdims", "var+ std+"),
    (_finite, "$a ord axis keepdims", "linalg.norm"),
    (_finite, "$a n axis norm", "fft.fft fft.ifft fft.rfft fft.irfft"),
    (_finite, "$a s axes norm", "fft.fft2 fft.ifft2 fft.fftn fft.ifftn"),
    (_rearrange, "$a axes", "fft.fftshift fft.ifftshift"),
]
# The same, for real numbers only: NumPy orders complex numbers in its own way.
_REAL_ROWS: list[tuple[Function, str, str]] = [
    (_ordered, "$a axis ; keepdims", "max+ min+ amax amin argmax+ argmin+ ptp"),
    (_ordered, "$a axis", "sort"),
    (_finite, "$a axis ; keepdims", "median"),
    (_all_in_result_dtype, "$a $low $high", "clip+"),
]


def _register_rows(rows: list[tuple[Function, str, str]], **options: Any) -> None:
    for lower, signature, words in rows:
        for word in words.split():
            name = word.removesuffix("+")
            names = f"numpy.{name} ndarray.{name}" if word.endswith("+") else f"numpy.{name}"
            function = operator.attrgetter(name)(jnp)
            register(names, functools.partial(lower, function), signature, **options)


def register_rules() -> None:
    partial = functools.partial
    _register_rows(_ROWS)
    _register_rows(_REAL_ROWS, accepts=_is_real)
    register("numpy.constant", _constant, None)
    register("numpy.where", _where, "$condition $a $b", accepts=lambda args, _: len(args) == 3)
    register(
        "numpy.einsum",
        partial(_all_in_result_dtype, jnp.einsum),
        "subscripts $operands...",
        accepts=lambda args, _: isinstance(args[0], str),
    )
    register("builtins.sum", _sum_builtin, "$items", accepts=_is_one_float_dtype)

    register("numpy.linalg.solve", _solve, "$a $b", may_raise=True)
    register("numpy.linalg.inv", partial(_finite, jnp.linalg.inv), "$a", may_raise=True)
    register("numpy.linalg.eigvalsh", partial(_finite, _eigvalsh), "$a")
    register("numpy.linalg.cholesky", partial(_finite, _cholesky), "$a", may_raise=True)

    register("numpy.array numpy.asarray numpy.ascontiguousarray", _convert, "$a dtype ; copy ndmin")
    register("ndarray.astype numpy.astype", _convert, "$a dtype ; copy")
    scalars = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    register(" ".join(f"numpy.{name}" for name in scalars.split()), _convert, "$a")
    register("numpy.copy ndarray.copy", _convert, "$a")
    register("ndarray.conj", partial(_rearrange, jnp.conj), "$a")
    register("ndarray.real", partial(_rearrange, jnp.real), "$a")
    register("ndarray.imag", partial(_rearrange, jnp.imag), "$a")

    register("ndarray.reshape", _reshape, "$a shape...")
    register("numpy.reshape", _reshape, "$a shape")
    register("numpy.squeeze ndarray.squeeze numpy.expand_dims", _reshape, "$a axis")
    flat = "numpy.ravel ndarray.ravel ndarray.flatten numpy.atleast_1d numpy.atleast_2d"
    register(flat, _reshape, "$a")
    register("ndarray.transpose ndarray.T numpy.transpose", _transpose, "$a axes...")

    for name, value in (("zeros", 0), ("empty", 0), ("ones", 1)):
        register(f"numpy.{name}", partial(_filled, value), "shape dtype")
        register(f"numpy.{name}_like", partial(_filled, value), "$a dtype ; shape")
    register("numpy.full", _full, "shape $fill_value dtype")
    register("numpy.full_like", _full, "$a $fill_value dtype")
