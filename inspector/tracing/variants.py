"""A recorded program at other sizes and precisions: inferred to look at, or compiled to run."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from inspector.capture.abstract.retracing import Retracer
from inspector.capture.garbage import without_collections
from inspector.capture.recording import Captured, Recording
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.meta.inference import solver
from inspector.meta.inference.resizing import Source
from inspector.runtime.binding import overlaps
from inspector.runtime.binding.inputs import Binder, Inputs
from inspector.runtime.hardware import devices
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.planning import masks
from inspector.runtime.replay import Replay
from inspector.runtime.sharding import Layout, transfer
from inspector.runtime.sharding.replay import MeshReplay

logger = logging.getLogger("inspector")

MOST_VARIANTS = 16
_MOST_NAMED = 3

Shapes = Mapping[int, Sequence[Any]]


class Variants:
    """Shared by a trace and all that were inferred from it."""

    def __init__(self, captured: Captured, new_recording: Callable[..., Recording]) -> None:
        self.recorded = captured
        self.compilations: list[str] = []
        self._new_recording = new_recording
        self._replays: dict[Hashable, MeshReplay] = {}
        self._autocast: Any = None
        """Of the newest of them."""
        self._dropped: set[Hashable] = set()
        self._last: dict[str, str] = {}
        self._devices: set[tuple[Hashable, Any]] = set()

    @functools.cached_property
    def source(self) -> Source:
        ir, kept = self.recorded.ir, self.recorded.inputs.kept
        numbers = {
            symbol.id: kept[symbol].get(symbol.name)
            for symbol in kept
            if symbol.meta.dtype in ("int", "float") and not symbol.meta.is_array
        }
        nodes = walk_nodes(ir._nodes)
        has_writes = any(n.outputs[-1].meta.is_array for n in nodes if n.writes and n.outputs)
        return Source(ir, numbers, Retracer(self._new_recording, kept), has_writes)

    def infer(self, shapes: Shapes, autocast: Any) -> tuple[solver.Inferred, Inputs]:
        with without_collections():
            inferred = solver.infer(self.source, shapes, autocast, replays=False)
        return inferred, _inputs_of(inferred.ir, self.recorded.inputs, shapes)

    def run(
        self,
        given: Mapping[str, Any] | None,
        device: Any,
        autocast: Any,
        speed: Speed = EXACT,
        shard: Any = None,
    ) -> dict[str, Any]:
        device, layout = self.place(device, shard)
        key, replay = next(reversed(self._replays.items()), (None, None))
        is_alike = replay is not None and self._autocast is autocast and replay.speed == speed
        inputs = replay.bind_as_before(given) if replay and is_alike else None
        if replay is None or inputs is None:
            key, replay = self._replay_for(given, autocast, speed)
            inputs = replay.bind(given)
        split = _to_split(layout, replay.inputs, inputs, is_asked=shard is not None)
        # Jitted code that is traced already still compiles anew for other shardings.
        own = zip(inputs, transfer.shardings_among(inputs.values()), strict=False)
        where = device, *split.items(), frozenset(own)
        compiled = replay.times_compiled
        try:
            results = replay.execute(inputs, device, split)
        except RuntimeError:
            # It may be an array that was deleted, which the full check names.
            replay.bind(given)
            raise
        if replay.times_compiled > compiled or (compiled and (key, where) not in self._devices):
            self._devices.add((key, where))
            self._note_compilation(key, self._binder.arrays(given), split, device, autocast)
        return results

    def place(self, device: Any, shard: Any) -> tuple[Any, Layout | None]:
        """The device or the mesh of a run with these options, and its layout if it has one."""
        own = self.recorded.layout
        layout = Layout.of(device, shard) if own is None else own.changed(device, shard)
        return layout.mesh if layout else devices.resolve(device), layout

    def replay(
        self, given: Mapping[str, Any] | None, autocast: Any, speed: Speed = EXACT
    ) -> Replay:
        """The one for the sizes of these inputs."""
        return self._replay_for(given, autocast, speed)[1]

    def _replay_for(
        self, given: Mapping[str, Any] | None, autocast: Any, speed: Speed
    ) -> tuple[Hashable, MeshReplay]:
        found = self._binder.arrays(given)
        shapes = {s.id: array.shape for s, array in found if array.shape != s.meta.shape}
        moved = overlaps.changes(self.recorded.inputs.overlaps, found)
        key = tuple(sorted(shapes.items())), autocast, moved, speed
        replay = self._replays.pop(key, None) or MeshReplay(*self.program(given, autocast), speed)
        self._replays[key], self._autocast = replay, autocast
        if len(self._replays) > MOST_VARIANTS:
            self._dropped.add(oldest := next(iter(self._replays)))
            del self._replays[oldest]
        return key, replay

    @functools.cached_property
    def _binder(self) -> Binder:
        return Binder(self.recorded.inputs, set())

    def program(self, given: Mapping[str, Any] | None, autocast: Any) -> tuple[StatementIR, Inputs]:
        """What a run on these inputs replays."""
        found = self._binder.arrays(given)
        shapes = {s.id: array.shape for s, array in found if array.shape != s.meta.shape}
        ir, inputs = self.recorded.ir, self.recorded.inputs
        if shapes or autocast is not None:
            ir = solver.infer(self.source, shapes, autocast, replays=True).ir
            masks.place(ir)
            inputs = _inputs_of(ir, inputs, shapes)
        moved = overlaps.changes(inputs.overlaps, found)
        return overlaps.applied(ir, moved) if moved else ir, inputs

    def exported(self, shown: Inputs, autocast: Any) -> Any:
        """As a `jax.export.Exported`, for the sizes of these inputs, symbolic or not."""
        from inspector.runtime.portable import staging

        ir, inputs = self.recorded.ir, self.recorded.inputs
        sizes = {symbol.id: symbol.meta.shape for symbol in shown.kept}
        shapes = {s.id: sizes[s.id] for s in inputs.kept if sizes[s.id] != s.meta.shape}
        if not shapes and autocast is None:
            return staging.exported(ir, inputs, None)
        inferred = solver.for_staging(self.source, shapes, autocast)
        masks.place(inferred.ir)
        shapes = {number: tuple(map(inferred.space.size, s)) for number, s in shapes.items()}
        return staging.exported(inferred.ir, _inputs_of(inferred.ir, inputs, shapes), inferred)

    def _note_compilation(
        self,
        key: Hashable,
        found: list[tuple[Symbol, Any]],
        split: Mapping[int, Any],
        device: Any,
        autocast: Any,
    ) -> None:
        metas = {symbol: symbol.meta for symbol in self.recorded.inputs.kept}
        metas.update((symbol, MetaInfo.of(array)) for symbol, array in found)
        now = {s.name: _described(meta, split.get(s.id)) for s, meta in metas.items()}
        now["the device"] = "the default" if device is None else devices.label(device)
        now["autocast"] = str(autocast or "off")
        changes = [
            f"{name} is {text}, and was {self._last[name]}"
            for name, text in now.items()
            if self._last.get(name, text) != text
        ]
        if len(changes) > _MOST_NAMED:
            changes[_MOST_NAMED:] = [f"{len(changes) - _MOST_NAMED} more inputs differ"]
        if key in self._dropped:
            changes.append(f"only the last {MOST_VARIANTS} variants are kept")
        other = "a part had not run yet, or JAX's settings or caches changed"
        reason = "; ".join(changes) or (other if self._last else "the first run")
        if self._last:
            logger.info("%s compiled again: %s", self.recorded.ir.name, reason)
        self._last = now
        self.compilations.append(reason)


def _to_split(
    layout: Layout | None, inputs: Inputs, values: dict[int, Any], *, is_asked: bool
) -> dict[int, Any]:
    """The trace's own layout gives way to an array that is sharded already."""
    if layout is None:
        return {}
    wanted = layout.symbols(inputs, strict=is_asked).items()
    return {n: to for n, to in wanted if is_asked or not transfer.is_sharded(values.get(n))}


def _described(meta: MetaInfo, sharding: Any) -> str:
    meta = meta if sharding is None else meta.with_sharding(sharding)
    place = meta.device if meta.device not in (None, "cpu:0") else None
    if meta.sharding is not None:
        place = f"{meta.sharding.num_devices} devices"
    return f"{'a weakly typed ' * meta.weak_type}{meta.text}" + (f" on {place}" if place else "")


def _inputs_of(ir: StatementIR, recorded: Inputs, shapes: Shapes) -> Inputs:
    """The recorded inputs, with the symbols of a variant."""
    symbols = {symbol.id: symbol for symbol in (*ir.inputs, *ir.params)}

    def new(leaf: Any) -> Any:
        if type(leaf) is Symbol and leaf.id not in symbols:
            # A variable holds it, but no statement reads it.
            meta = dataclasses.replace(leaf.meta, shape=tuple(shapes.get(leaf.id, leaf.meta.shape)))
            symbols[leaf.id] = Symbol(leaf.id, leaf.name, meta)
        return symbols[leaf.id] if type(leaf) is Symbol else leaf

    return Inputs(
        {
            name: dataclasses.replace(variable, leaves=tuple(map(new, variable.leaves)))
            for name, variable in recorded.variables.items()
        },
        {new(symbol): kept for symbol, kept in recorded.kept.items()},
        set(map(new, recorded.written)),
        {new(symbol): layout for symbol, layout in recorded.layouts.items()},
        recorded.iterated_keys,
        recorded.overlaps,
    )
