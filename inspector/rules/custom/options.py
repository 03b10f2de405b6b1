"""Check what a user registers, and make a definition of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.errors import OpError, quoted
from inspector.rules.custom.definitions import Definition
from inspector.rules.custom.kernels import HostKernel
from inspector.rules.custom.signatures import Signature

PLATFORMS = {
    "cpu": ("cpu",),
    "gpu": ("cuda", "rocm"),
    "cuda": ("cuda",),
    "rocm": ("rocm",),
    "tpu": ("tpu",),
}


def check_callable(name: str, **options: Any) -> None:
    for option, value in options.items():
        if value is not None and not callable(value):
            raise OpError(f"The {option} of {name} must be a function, not {quoted(value)}.")


def parse_meta(name: str, meta: Any) -> Any:
    if isinstance(meta, str):
        return Signature.parse(name, meta)
    if meta is not None and not callable(meta):
        raise OpError(
            f"The meta of {name} must be a function, or a signature such as '(n,k)->(n)', "
            f"not {quoted(meta)}."
        )
    return meta


def define(
    name: str,
    function: Any,
    *,
    meta: Any,
    gradient: Any,
    cost: Any,
    platforms: Any,
    vectorized: bool | None,
) -> Definition:
    if not callable(function):
        raise OpError(f"{name} needs a function, not {quoted(function)}.")
    check_callable(name, gradient=gradient, cost=cost)
    meta = parse_meta(name, meta)
    is_signature = isinstance(meta, Signature)
    if vectorized is None:
        vectorized = is_signature and (meta.is_vectorized or isinstance(function, np.ufunc))
    is_jax = meta is None
    return Definition(
        name,
        function if is_jax else None,
        None if is_jax else HostKernel(name, cost, function, is_strict=not is_signature),
        meta,
        gradient,
        cost,
        _by_platform(name, {} if platforms is None else platforms),
        vectorized,
        function,
    )


def _by_platform(name: str, platforms: Any) -> dict[str, Any]:
    if not isinstance(platforms, Mapping):
        raise OpError(f"The platforms of {name} must be a dict, such as {{'gpu': function}}.")
    for platform, function in platforms.items():
        if platform not in PLATFORMS:
            raise OpError(
                f"{name} names the platform {quoted(platform)}. Use {', '.join(PLATFORMS)}."
            )
        if not callable(function):
            raise OpError(f"{name} needs a function for {platform}, not {quoted(function)}.")
    # `cuda` overrides `gpu`.
    general_first = sorted(platforms, key=lambda platform: platform != "gpu")
    return {each: platforms[key] for key in general_first for each in PLATFORMS[key]}
