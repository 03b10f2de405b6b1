"""Move arrays to many devices and back, also where other processes own some of them.

Across processes these are collective operations: each process must make the same calls.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from inspector.ir.meta import is_tracer


def is_sharded(value: Any) -> bool:
    """Whether it is a JAX array on more than one device, split or as copies."""
    is_array = isinstance(value, jax.Array) and not is_tracer(value)
    return is_array and value.sharding.num_devices > 1


def shardings_among(values: Iterable[Any]) -> list[Any]:
    """For each value its sharding, or None. Empty at once where there is only one device."""
    if not _has_several_devices():
        return []
    return [value.sharding if is_sharded(value) else None for value in values]


def _has_several_devices() -> bool:
    try:
        return jax.device_count() > 1 or jax.device_count("cpu") > 1
    except RuntimeError:
        # JAX_PLATFORMS may leave the CPU out.
        return False


def has_device_type(dtype: Any) -> bool:
    is_number = jnp.issubdtype(dtype, np.number) and dtype.kind != "m"
    return bool(dtype.kind == "b" or (is_number and dtype.isnative and dtype.char not in "gG"))


def automatic(mesh: Mesh) -> Mesh:
    """Explicit axes reject code that does not say where its results go, such as most products."""
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())  # type: ignore[no-untyped-call]


def mesh_of(sharding: Any) -> Mesh:
    mesh = getattr(sharding, "mesh", None)
    if isinstance(mesh, Mesh):
        return mesh
    return Mesh(np.array(sorted(sharding.device_set, key=lambda d: d.id)), ("devices",))


def put(array: Any, sharding: Any) -> Any:
    """An array keeps its dtype, even of 64 bits. Each process passes the whole of it."""
    if not hasattr(array, "dtype"):
        return jax.device_put(array, sharding)
    with jax.enable_x64(True):
        if sharding.is_fully_addressable:
            return jax.device_put(array, sharding)
        if is_sharded(array) and array.sharding.device_set == sharding.device_set:
            return _mover(sharding)(array)
        if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            data = put(jax.random.key_data(array), sharding)
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(array))
        # `device_put` would send all of it to every process, to compare.
        whole = fetch(array) if isinstance(array, jax.Array) else np.asarray(array)
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__, whole.dtype)


def readable(array: Any) -> Any:
    """The same JAX array, gathered if this process lacks a part of it."""
    if not is_sharded(array) or array.is_fully_addressable or array.is_fully_replicated:
        return array
    with jax.enable_x64(True):
        return _mover(replicated(mesh_of(array.sharding)))(array)


def local(value: Any) -> Any:
    """An array that spans processes as one of this process alone. Anything else stays."""
    if not is_sharded(value) or value.is_fully_addressable:
        return value
    return readable(value).addressable_data(0)


def fetch(array: Any) -> np.ndarray[Any, Any]:
    """The whole array, which may be read-only."""
    return np.asarray(readable(array))


@functools.lru_cache(maxsize=64)
def _mover(sharding: Any) -> Any:
    return jax.jit(lambda array: array, out_shardings=sharding)
