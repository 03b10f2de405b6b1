"""Where the arguments of a compiled part go."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import jax
from jax.sharding import Mesh

from inspector.errors import DeviceError
from inspector.ir.meta import is_array
from inspector.runtime.hardware import devices
from inspector.runtime.sharding import transfer


def mesh_for(values: Iterable[Any], device: Any, own: Mesh | None = None) -> Mesh | None:
    """That of the values that are sharded already, the program's `own`, or else `device`."""
    sharded = dict.fromkeys(filter(None, transfer.shardings_among(values)))
    meshes = [*dict.fromkeys(map(transfer.mesh_of, sharded)), *([own] if own else [])]
    if not meshes:
        return transfer.automatic(device) if isinstance(device, Mesh) else None
    wanted = device if isinstance(device, Mesh) else meshes[0]
    for mesh in meshes:
        is_elsewhere = device and devices.platform_of(device) != devices.platform_of(mesh)
        if is_elsewhere or set(mesh.devices.flat) != set(wanted.devices.flat):
            raise DeviceError(
                f"Cannot run on {devices.label(device if is_elsewhere else wanted)}: an array is "
                f"sharded over another set, of {devices.label(mesh)}. "
                "Move it with jax.device_put, or name it in `shard`."
            )
    return meshes[0]


def placed(arguments: Any, device: Any) -> Any:
    """On a device or a mesh. What is sharded stays so, and the rest then joins it."""
    leaves, structure = jax.tree.flatten(arguments)
    mesh = mesh_for(leaves, device)
    if mesh is None:
        return jax.device_put(arguments, device)
    everywhere = transfer.replicated(mesh)
    return jax.tree.unflatten(structure, [_joined(leaf, everywhere) for leaf in leaves])


def _joined(value: Any, everywhere: Any) -> Any:
    if transfer.is_sharded(value) or not is_array(value):
        return value
    # `put` would keep 64 bits that the part is to narrow, as `jit` does.
    dtype = jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True)
    return transfer.put(value if dtype == value.dtype else value.astype(dtype), everywhere)
