"""A mesh, and how the inputs that the user named are split over it."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from inspector.errors import DeviceError, OptionError
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_tracer
from inspector.ir.nodes import Symbol
from inspector.runtime.binding.inputs import Inputs, open_input
from inspector.runtime.hardware import devices
from inspector.runtime.sharding import requests, transfer, twins
from inspector.runtime.sharding.requests import Request

AXIS = "devices"
"""The one axis of a mesh that the user did not make."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """The mesh has automatic axes. What no request names is whole on each device."""

    mesh: Mesh
    requests: tuple[Request, ...] = ()

    @classmethod
    def of(cls, device: Any, shard: Any) -> Layout | None:
        """From the options as the user gave them. None if they ask for no mesh."""
        asked = () if shard is None else requests.parse(shard)
        if not asked and not isinstance(device, Mesh):
            return None
        mesh = _mesh(device, asked)
        return cls(mesh, tuple(Request(r.path, _on_mesh(r, mesh)) for r in asked))

    def changed(self, device: Any, shard: Any) -> Layout | None:
        """For a run of a trace that was made with this one. What is not given stays."""
        resolved = devices.resolve(device)
        if not isinstance(resolved, Mesh):
            if devices.names_one(device):
                return Layout.of(device, shard)
            if device is None or devices.platform_of(device) == devices.platform_of(self.mesh):
                hows = shard.values() if isinstance(shard, Mapping) else ()
                has_mesh = any(isinstance(how, NamedSharding) for how in hows)
                device = device if has_mesh else self.mesh
        return Layout.of(device, {r.path: r.how for r in self.requests} if shard is None else shard)

    @property
    def replicated(self) -> NamedSharding:
        return transfer.replicated(self.mesh)

    def check(self, variables: Mapping[str, Any]) -> None:
        """Find fault with the requests before the code runs."""
        self.arrays(variables)

    def arrays(self, variables: Mapping[str, Any]) -> list[tuple[Any, NamedSharding]]:
        """The arrays that are named, each once."""
        found: dict[str, Any] = {}
        for request in self.requests:
            if (name := request.variable) not in variables:
                raise OptionError(
                    f"Cannot shard {name}: there is no such variable.{_near(name, variables)} "
                    "An input must exist before the traced code runs, so define it earlier."
                )
            leaves: list[trees.Leaf] = []
            tree = trees.flatten(variables[name], leaves, open_input)
            found.update(zip(trees.paths(tree, name), (x.value for x in leaves), strict=True))
        metas = {path: (id(x), MetaInfo.of(x)) for path, x in found.items() if is_array(x)}
        by_id = {id(value): value for value in found.values()}
        self._check_paths(metas, "it has no array")
        return [(by_id[key], sharding) for key, sharding in self._shardings(metas).items()]

    def symbols(self, inputs: Inputs, *, strict: bool) -> dict[int, NamedSharding]:
        """By symbol id. Unless `strict`, a request may name what the program never read."""
        metas = {
            path: (leaf.id, leaf.meta)
            for name, variable in inputs.variables.items()
            for path, leaf in zip(trees.paths(variable.tree, name), variable.leaves, strict=True)
            if type(leaf) is Symbol and leaf.meta.is_array
        }
        if strict:
            self._check_paths(metas, "the trace has no such array among its inputs")
        return self._shardings(metas)

    def _check_paths(self, paths: Iterable[str], problem: str) -> None:
        for request in self.requests:
            if not any(map(request.covers, paths)):
                near = _near(request.path, paths)
                raise OptionError(f"Cannot shard {request.path}: {problem}.{near}")

    def _shardings(self, arrays: Mapping[str, tuple[int, MetaInfo]]) -> dict[int, NamedSharding]:
        """`arrays` has, for each path, a key that tells the array from others and its meta."""
        chosen = {path: r for r in self.requests for path in arrays if r.covers(path)}
        shardings: dict[int, NamedSharding] = {}
        homes: dict[int, str] = {}
        for path, request in chosen.items():
            key, meta = arrays[path]
            if not meta.shape and requests.bare(path) != requests.bare(request.path):
                # Such as the count of steps in an optimizer's state.
                continue
            sharding = NamedSharding(self.mesh, self._spec(path, meta, request.how))
            if not shardings.setdefault(key, sharding).is_equivalent_to(sharding, len(meta.shape)):
                raise OptionError(
                    f"Cannot shard {homes[key]} and {path} in two ways: they are one."
                )
            homes[key] = path
        return shardings

    def _spec(self, path: str, meta: MetaInfo, how: Any) -> PartitionSpec:
        rank, subject = len(meta.shape), f"Cannot shard {path} ({meta})"
        if meta.is_numpy and not transfer.has_device_type(meta.dtype):
            raise OptionError(f"{subject}: no device holds that dtype.")
        if type(how) is int:
            if not -rank <= how < rank:
                raise OptionError(f"{subject}: it has no axis {how}.")
            entries = [*[None] * (how % rank), self.mesh.axis_names]
            how = PartitionSpec(*entries)  # type: ignore[no-untyped-call]
        if len(how) > rank:
            raise OptionError(f"{subject}: {how} has more axes than it has.")
        for axis, (size, entry) in enumerate(zip(meta.shape, how, strict=False)):
            parts = math.prod(self.mesh.shape[name] for name in _axis_names(entry))
            if size % parts:
                raise OptionError(
                    f"{subject}: axis {axis} has size {size}, which is not divisible by {parts} "
                    f"devices. Pad it to {size + -size % parts}, or split another axis."
                )
        assert isinstance(how, PartitionSpec)
        return how

    @contextlib.contextmanager
    def applied_to(self, namespace: dict[str, Any]) -> Iterator[None]:
        """The named JAX arrays are sharded in the block. What it does not replace comes back."""
        pairs = [
            (array, transfer.put(array, sharding))
            for array, sharding in self.arrays(namespace)
            if isinstance(array, jax.Array) and not is_tracer(array)
        ]
        with twins.swapped(namespace, {request.variable for request in self.requests}, pairs):
            yield

    @contextlib.contextmanager
    def arguments(
        self, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Like `applied_to`, it yields `(args, kwargs)` to call with. `names` name `args`."""
        variables = {**dict(zip(names, args, strict=False)), **kwargs}
        with self.applied_to(variables):
            named = [variables[name] for name in names[: len(args)]]
            yield (*named, *args[len(named) :]), {name: variables[name] for name in kwargs}


def _mesh(device: Any, asked: Sequence[Request]) -> Mesh:
    resolved = devices.resolve(device)
    if isinstance(resolved, Mesh):
        return transfer.automatic(resolved)
    platform = devices.local(resolved).platform
    everywhere = jax.devices(platform)
    if devices.names_one(device) and len(everywhere) > 1:
        raise DeviceError(
            f"Cannot shard over the one device {devices.label(device)}. "
            f"Use {devices.platform_of(device)!r} for all of them, or a jax.sharding.Mesh for some."
        )
    for request in asked:
        if isinstance(request.how, NamedSharding) and isinstance(mesh := request.how.mesh, Mesh):
            if device is not None and devices.platform_of(mesh) != devices.platform_of(device):
                raise DeviceError(
                    f"Cannot run on {device!r}: {request.path} goes to {devices.label(mesh)}."
                )
            return transfer.automatic(mesh)
    for request in asked:
        if type(request.how) is not int and any(_plain_spec(request)):
            raise OptionError(
                f"Cannot shard {request.path} by {_plain_spec(request)} without a mesh. "
                "Pass a jax.sharding.Mesh as the device."
            )
    return transfer.automatic(Mesh(np.array(everywhere), (AXIS,)))


def _plain_spec(request: Request) -> Any:
    return request.how.spec if isinstance(request.how, NamedSharding) else request.how


def _on_mesh(request: Request, mesh: Mesh) -> Any:
    """The axis or the spec, if it fits the mesh."""
    how, subject = _plain_spec(request), f"Cannot shard {request.path}"
    own = getattr(request.how, "mesh", None)
    if isinstance(own, Mesh) and transfer.automatic(own) != mesh:
        raise DeviceError(f"{subject}: its sharding has another mesh, and a run has only one.")
    names = [] if type(how) is int else [name for entry in how for name in _axis_names(entry)]
    for name in names:
        if name not in mesh.axis_names:
            axes = ", ".join(map(repr, mesh.axis_names))
            raise OptionError(f"{subject} by {how}: the mesh has no axis {name!r}, only {axes}.")
        if names.count(name) > 1:
            raise OptionError(f"{subject} by {how}: it uses the mesh's axis {name!r} twice.")
    return how


def _axis_names(entry: Any) -> tuple[Any, ...]:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def _near(name: str, known: Iterable[Any]) -> str:
    near = difflib.get_close_matches(name, [key for key in known if isinstance(key, str)], n=1)
    return f" Did you mean {near[0]}?" if near else ""
