"""Learn a value's sharding while XLA compiles.

`jax.debug.inspect_array_sharding` makes the same call, but fails the compilation where XLA splits
by a part of a mesh's axis, as it does for many a reshape, and where a program has two meshes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from inspector.ir.meta import UNNAMED_AXIS

_probe: Any = core.Primitive("inspector_probe")
_probe.multiple_results = True
_KEPT = {jax.debug.DebugEffect()}


class Tiling(NamedTuple):
    """`devices` has positions among the program's: an axis for each of a value's, and copies."""

    devices: np.ndarray[Any, Any]

    def on(self, meshes: Iterable[Mesh]) -> NamedSharding:
        """In the terms of the first mesh that can tell it, or else on one of its own."""
        meshes = list(meshes)
        for mesh in meshes:
            if (entries := self._entries(mesh)) is not None:
                return NamedSharding(mesh, _spec(entries))
        names = [f"{UNNAMED_AXIS}{axis}" for axis in range(self.devices.ndim)]
        own = Mesh(meshes[0].devices.ravel()[self.devices], tuple(names))
        return NamedSharding(own, _spec(names[:-1]))

    def _entries(self, mesh: Mesh) -> list[Any] | None:
        shape, entries = mesh.devices.shape, []
        places = np.unravel_index(np.argsort(self.devices, axis=None), self.devices.shape)
        for flat in places[:-1]:
            parts = flat.reshape(shape)
            steps = {a: parts.take(1, a).flat[0] for a in range(len(shape)) if shape[a] > 1}
            axes = sorted((a for a in steps if steps[a]), key=lambda a: -steps[a])
            rebuilt = np.zeros(shape, int)
            for axis in axes:
                rebuilt = rebuilt * shape[axis] + np.indices(shape)[axis]
            if not np.array_equal(rebuilt, parts):
                return None
            entries.append(tuple(mesh.axis_names[axis] for axis in axes) or None)
        return entries


def _spec(entries: list[Any]) -> Any:
    return PartitionSpec(*entries)  # type: ignore[no-untyped-call]


def probe(value: Any, count: int, note: Callable[[Tiling], None]) -> Any:
    """`count` is the number of devices. Hold on to the result until the compilation ends."""
    rank = value.ndim

    def callback(sharding: Any) -> None:
        if sharding.is_replicated():
            note(Tiling(np.arange(count).reshape(*[1] * rank, -1)))
        elif sharding.is_tiled():
            sizes = sharding.tile_assignment_dimensions()[:rank]
            note(Tiling(np.reshape(sharding.tile_assignment_devices(), (*sizes, -1))))

    _probe.bind(value, callback=callback)
    return callback


def _lower(context: Any, value: Any, *, callback: Any) -> list[Any]:
    from jaxlib.xla_client import encode_inspect_sharding_callback

    stablehlo.CustomCallOp(
        [value.type],
        [value],
        call_target_name=ir.StringAttr.get("InspectSharding"),
        has_side_effect=ir.BoolAttr.get(True),
        backend_config=ir.StringAttr.get(encode_inspect_sharding_callback(callback)),
    )
    return []


_probe.def_effectful_abstract_eval(lambda *_, **__: ([], _KEPT))
mlir.register_lowering(_probe, _lower)
