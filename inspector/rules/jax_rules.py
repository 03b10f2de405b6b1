"""Rules for JAX's own operations, which need no translation."""

from __future__ import annotations

from typing import Any

from inspector.rules.registry import Target, register


def _same(target: Target, /, *args: Any, **kwargs: Any) -> Any:
    return target.function(*args, **kwargs)


def _identity(target: Target, x: Any, *_: Any, **__: Any) -> Any:
    return x


def register_rules() -> None:
    register("jax", _same, None)
    # The device is chosen for the replay as a whole.
    register("jax.device_put", _identity, None)
