"""Device names."""

from __future__ import annotations

import re
from typing import Any

import jax

from inspector.errors import DeviceError

_NAME = re.compile(r"(cpu|gpu|cuda|tpu)(?::(\d+))?|auto")
_INSTALL = {"gpu": "jax[cuda13]", "cuda": "jax[cuda13]", "tpu": "jax[tpu]"}


def resolve(device: Any) -> Any:
    """The `jax.Device` that a name means. `None` stays `None`: JAX then picks as it always does."""
    if device is None or isinstance(device, jax.Device):
        return device
    match = _NAME.fullmatch(device.strip().lower()) if isinstance(device, str) else None
    if match is None:
        raise DeviceError(
            f"Unknown device {device!r}. Use cpu, gpu, tpu, auto, a numbered one such as gpu:1, "
            "or a jax.Device."
        )
    platform, number = match[1], int(match[2] or 0)
    try:
        return jax.devices(platform)[number]
    except (RuntimeError, IndexError):
        present = dict.fromkeys([*jax.devices(), *jax.devices("cpu")])
        names = ", ".join(f"{d.platform}:{d.id}" for d in present)
        advice = (
            f' To use one, run: pip install "{_INSTALL[platform]}"' if platform in _INSTALL else ""
        )
        raise DeviceError(f"There is no device {device!r} here, only {names}.{advice}") from None
