"""Device names."""

from __future__ import annotations

import re
from typing import Any

import jax
from jax.sharding import Mesh

from inspector.errors import DeviceError, quoted

_NAME = re.compile(r"(cpu|gpu|cuda|tpu)(?::([0-9]{1,9}))?|auto")
_EXTRAS = {"gpu": "cuda", "cuda": "cuda", "tpu": "tpu"}


def resolve(device: Any) -> Any:
    """The `jax.Device` that a name means, among those of this process.

    A device and a mesh stay as they are. So does `None`: JAX then picks as it always does.
    """
    if isinstance(device, Mesh) and device.empty:
        raise DeviceError("The mesh has no devices.")
    if device is None or isinstance(device, (jax.Device, Mesh)):
        return device
    platform, number = _parse(device)
    try:
        present = jax.local_devices(backend=platform)
    except RuntimeError as error:
        raise _missing(device, _how_to_install(platform, error)) from None
    if (number or 0) < len(present):
        return present[number or 0]
    advice = 'For more, call jax.config.update("jax_num_cpu_devices", N) before JAX first computes.'
    raise _missing(device, advice if platform == "cpu" else "")


def names_one(device: Any) -> bool:
    """Whether it singles out a device, as `gpu:1` does and `gpu` does not."""
    return _parse(device)[1] is not None if isinstance(device, str) else type(device) is jax.Device


def local(device: Any) -> Any:
    """One device of this process: the one that is meant, a mesh's first, or JAX's default."""
    device = resolve(device)
    if isinstance(device, Mesh):
        return next(iter(device.local_devices), device.devices.flat[0])
    device = device or jax.config.values["jax_default_device"]
    return device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]


def platform_of(device: Any) -> str:
    """`cpu`, `gpu` or `tpu`."""
    platform = str(local(device).platform)
    return "gpu" if platform in ("cuda", "rocm") else platform


def label(device: Any) -> str:
    """Such as `gpu:0 (NVIDIA H100)`, or for a mesh `8 cpu devices`."""
    one, platform = local(device), platform_of(device)
    kind = "" if one.device_kind == platform else f" ({one.device_kind})"
    if isinstance(device, Mesh) and device.size > 1:
        return f"{device.size} {platform} devices{kind}"
    # Under jax.distributed, ids count across the processes, and names within this one.
    ours = jax.local_devices(backend=one.platform)
    return f"{platform}:{ours.index(one) if one in ours else one.id}{kind}"


def _parse(name: Any) -> tuple[str | None, int | None]:
    match = _NAME.fullmatch(name.strip().lower()) if isinstance(name, str) else None
    if match is None:
        raise DeviceError(
            f"Unknown device {quoted(name)}. Use cpu, gpu, tpu, auto, a numbered one such as "
            "gpu:1, a jax.Device or a jax.sharding.Mesh."
        )
    return match[1], None if match[2] is None else int(match[2])


def _how_to_install(platform: str | None, error: RuntimeError) -> str:
    failure = f"JAX says: {error} " if "failed to initialize" in str(error) else ""
    if platform not in _EXTRAS:
        return failure
    command = f'pip install "graph-inspector[{_EXTRAS[platform]}]"'
    return f"{failure}On a machine that has one, run `{command}` and restart the kernel."


def _missing(name: str, advice: str) -> DeviceError:
    present: dict[Any, None] = {}
    for backend in (None, "cpu"):
        try:
            present |= dict.fromkeys(jax.local_devices(backend=backend))
        except RuntimeError:
            # JAX_PLATFORMS may leave it out.
            continue
    others = f"only {', '.join(map(label, present))}" if present else "nor any other"
    return DeviceError(f"There is no device {quoted(name)} here, {others}. {advice}".strip())
