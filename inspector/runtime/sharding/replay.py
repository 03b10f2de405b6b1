"""A replay whose device may be a mesh, and whose inputs may be sharded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
from jax.sharding import Mesh

from inspector.errors import DeviceError
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.runtime.binding.inputs import Binder, Inputs, fit
from inspector.runtime.hardware import devices
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.planning.parts import Part
from inspector.runtime.planning.tables import Row
from inspector.runtime.replay import Replay
from inspector.runtime.running.evaluation import Native
from inspector.runtime.running.host import Host, Values
from inspector.runtime.sharding import placement, transfer
from inspector.runtime.sharding.recorded import Recorded


class MeshReplay(Replay):
    """With one device and no sharded input, it is a plain `Replay`."""

    def __init__(self, ir: StatementIR, inputs: Inputs, speed: Speed = EXACT) -> None:
        super().__init__(ir, inputs, speed)
        self._binder = Binder(inputs, self.selection.needed, _fit_in_place)
        self._recorded = Recorded.of(ir)
        self._on_host: dict[int, Any] = {}

    def execute(
        self, inputs: dict[int, Any], device: Any, shardings: Mapping[int, Any] | None = None
    ) -> dict[str, Any]:
        """`shardings` tells, by symbol id, which inputs to split first."""
        split = {
            n: transfer.put(inputs[n], to) for n, to in (shardings or {}).items() if n in inputs
        }
        own = self._recorded.mesh if self._recorded.places_arrays else None
        mesh = placement.mesh_for((inputs | split if split else inputs).values(), device, own)
        if mesh is None:
            return super().execute(inputs, device)
        self._on_host = {n: inputs[n] for n in split if not isinstance(inputs[n], jax.Array)}
        try:
            with self._recorded.context():
                return super().execute(inputs | split, mesh)
        except ValueError as error:
            if not str(error).startswith("Received incompatible devices"):
                raise
            raise DeviceError(
                f"Cannot run on {devices.label(mesh)}: the code itself puts arrays on other "
                f"devices. JAX says: {error}"
            ) from None
        finally:
            self._on_host = {}

    def _run_part(self, part: Part, execution: int, host: Host, device: Any) -> None:
        if isinstance(device, Mesh):
            host = _GatheringHost(host.values, self._on_host)
        super()._run_part(part, execution, host, device)

    def _results(self, values: dict[int, Any], device: Any) -> dict[str, Any]:
        if not isinstance(device, Mesh):
            return super()._results(values, device)
        outputs = {s.id: _for_host(s, values, self._on_host) for s in self.ir.outputs}
        # Given a device, it would move JAX's arrays there.
        return super()._results(outputs, None)


class _GatheringHost(Host):
    """Leaves the sharded values as they are, for the compiled parts that follow."""

    def __init__(self, values: Values, on_host: dict[int, Any]) -> None:
        super().__init__(values)
        self._on_host = on_host

    def row(self, row: Row, execution: int) -> None:
        statement = row.instance(execution)
        node = statement._node
        native = Native({s.id: _for_host(s, self.values, self._on_host) for s in node.symbols()})
        native.step(statement)
        for symbol in node.outputs:
            self.values[symbol.id] = native.read(symbol)


def _for_host(symbol: Symbol, values: dict[int, Any], on_host: dict[int, Any]) -> Any:
    """The caller's own NumPy arrays need no download, and have their memory order."""
    value = on_host[symbol.id] if symbol.id in on_host else values[symbol.id]
    return transfer.readable(value) if symbol.meta.is_numpy else value


def _fit_in_place(path: str, symbol: Symbol, value: Any) -> Any:
    """`fit` would download a sharded array that stands for a NumPy one."""
    is_kept = symbol.meta.is_numpy and transfer.is_sharded(value) and not value.is_deleted()
    return value if is_kept and symbol.meta.admits(MetaInfo.of(value)) else fit(path, symbol, value)
