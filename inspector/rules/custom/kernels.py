"""Kernels written in Python: for the host, and in JAX."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array
from inspector.rules.custom.primitive import Call, Kernel
from inspector.rules.custom.scopes import unseen

_WIDE = frozenset(map(np.dtype, ("float64", "int64", "uint64", "complex128")))
_left_out = contextvars.ContextVar[set[str] | None]("left_out", default=None)


@contextlib.contextmanager
def without_callbacks() -> Iterator[set[str]]:
    """To lower a program that never runs, as a callback lowers only for a device that is there.

    Yields the names of the host ops that were left out.
    """
    token = _left_out.set(names := set[str]())
    try:
        yield names
    finally:
        _left_out.reset(token)


class HostKernel(Kernel):
    """`is_strict` if a function declared its dtypes. A signature's allow a cast within a kind."""

    def __init__(
        self,
        name: str,
        cost: Callable[..., Any] | None,
        function: Callable[..., Any],
        *,
        is_strict: bool,
    ) -> None:
        super().__init__(name, cost)
        self._function, self._is_strict = function, is_strict

    def compute(self, call: Call, operands: Sequence[Any], platform: str) -> list[Any]:
        if (left_out := _left_out.get()) is not None:
            left_out.add(self.name)
            return [jnp.zeros((*call.batch, *meta.shape), meta.dtype) for meta in call.results]
        # The callback may run on another thread, where 64 bits are off and JAX would narrow.
        dtypes = [x.dtype for x in operands]

        def callback(*words: Any) -> list[Any]:
            arrays = [_from_words(np.asarray(w), d, np) for w, d in zip(words, dtypes, strict=True)]
            return [_to_words(result, np) for result in self.run(call, arrays)]

        types = [
            jax.eval_shape(_to_words, _in_batch(call, meta).to_struct()) for meta in call.results
        ]
        words = jax.pure_callback(callback, types, *map(_to_words, operands))
        return [_from_words(w, m.dtype, jnp) for w, m in zip(words, call.results, strict=True)]

    def run(self, call: Call, operands: Sequence[Any]) -> list[Any]:
        """On NumPy arrays, with the batch's axes."""
        if not call.needs_a_loop:
            declared = [_in_batch(call, meta) for meta in call.results]
            return self._once(call, call.spread(operands, np, numbers=False), declared)
        results = [np.empty((*call.batch, *meta.shape), meta.dtype) for meta in call.results]
        for index in np.ndindex(call.batch):
            pairs = zip(operands, call.are_mapped, strict=True)
            item = [x[index] if is_mapped else x for x, is_mapped in pairs]
            for result, part in zip(results, self._once(call, item, call.results), strict=True):
                result[index] = part
        return results

    def _once(self, call: Call, operands: Sequence[Any], declared: Sequence[MetaInfo]) -> list[Any]:
        # Copies, since the function may write to them, and compiled code refuses read-only ones.
        private = (
            x.item() if is_number and not x.ndim else np.array(x, order="C")
            for x, is_number in zip(map(np.asarray, operands), call.are_numbers, strict=True)
        )
        args, kwargs = call.layout.fill(private)
        returned = results_of(call, unseen(self._function, *args, **kwargs))
        return [self._checked(value, meta) for value, meta in zip(returned, declared, strict=True)]

    def _checked(self, value: Any, declared: MetaInfo) -> Any:
        array = np.array(value, order="C")
        if array.shape != declared.shape:
            raise contradiction(self.name, MetaInfo.of(array), declared)
        if array.dtype == declared.dtype:
            return array
        is_number = type(value) in NUMBER_TYPES
        # JAX may hold a declared int64 in 32 bits, so an integer's width is never binding.
        is_free = not self._is_strict or is_number or array.dtype.kind in "iu"
        if is_free and _may_cast(array, declared.dtype, is_number=is_number):
            return array.astype(declared.dtype)
        advice = "" if self._is_strict else " A signature can name a dtype, as in '(n)->int32()'."
        raise contradiction(self.name, MetaInfo.of(array), declared, advice)


class JaxKernel(Kernel):
    """For a function that JAX could look into, but that has a cost of its own."""

    is_differentiable = True

    def __init__(
        self, name: str, cost: Callable[..., Any] | None, function: Callable[..., Any]
    ) -> None:
        super().__init__(name, cost)
        self._function = function

    def compute(self, call: Call, operands: Sequence[Any], platform: str) -> list[Any]:
        def compute(*given: Any) -> list[Any]:
            args, kwargs = call.layout.fill(given)
            return jax.tree.leaves(self._function(*args, **kwargs))

        mapped: Callable[..., list[Any]] = compute
        for _ in call.batch:
            mapped = jax.vmap(mapped, tuple(0 if each else None for each in call.are_mapped))
        return [jnp.asarray(result) for result in mapped(*operands)]


def results_of(call: Call, returned: Any) -> list[Any]:
    """Any sequence passes for the tuple that was declared."""
    name, tree = call.kernel.name, call.tree
    is_flat = tree.num_nodes == tree.num_leaves + 1 and tree.node_data()[0] is not dict
    try:
        leaves = tree.flatten_up_to(returned)
    except (TypeError, ValueError):
        leaves = list(returned) if is_flat and isinstance(returned, (list, tuple)) else []
    if len(leaves) != tree.num_leaves or not all(map(_is_numeric, leaves)):
        shown = jax.tree.map(MetaInfo.of, returned)
        raise contradiction(name, shown, tree.unflatten(call.results))
    return list(leaves)


def contradiction(name: str, found: Any, declared: Any, advice: str = "") -> OpError:
    return OpError(f"{name} returned {found}, but its meta declares {declared}.{advice}")


def _is_numeric(value: Any) -> bool:
    return is_array(value) or type(value) in NUMBER_TYPES


def _in_batch(call: Call, meta: MetaInfo) -> MetaInfo:
    return dataclasses.replace(meta, shape=(*call.batch, *meta.shape))


def _may_cast(array: Any, dtype: Any, *, is_number: bool) -> bool:
    """Integers must keep their values, and floats must not claim digits that they lack."""
    if array.dtype.kind in "iu" and (dtype.kind in "iu" or is_number):
        return bool(np.array_equal(array.astype(dtype), array))
    kinds = (jnp.floating, jnp.complexfloating)
    is_alike = any(jnp.issubdtype(array.dtype, k) and jnp.issubdtype(dtype, k) for k in kinds)
    return is_alike and array.dtype.itemsize >= dtype.itemsize


def _to_words(array: Any, xp: Any = jnp) -> Any:
    if array.dtype not in _WIDE:
        return array
    if array.dtype.kind == "c":
        array = xp.stack([array.real, array.imag], axis=-1)
    if xp is np:
        return np.ascontiguousarray(array[..., None]).view(np.uint32)
    return jax.lax.bitcast_convert_type(array, np.uint32)


def _from_words(words: Any, dtype: Any, xp: Any) -> Any:
    if dtype not in _WIDE:
        return words
    if xp is np:
        parts = np.ascontiguousarray(words).view(np.float64 if dtype.kind == "c" else dtype)[..., 0]
        return np.ascontiguousarray(parts).view(dtype)[..., 0] if dtype.kind == "c" else parts
    pairs = jax.lax.bitcast_convert_type(words, np.float64 if dtype.kind == "c" else dtype)
    return jax.lax.complex(pairs[..., 0], pairs[..., 1]) if dtype.kind == "c" else pairs
