"""Let the user's code run on private copies, and put their variables back afterwards."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import jax

from inspector.rules import effects, jax_internals


class Sandbox:
    """An owner is a namespace or a class."""

    def __init__(self) -> None:
        self._before: dict[int, tuple[Any, dict[str, Any]]] = {}

    def protect(self, owner: Any) -> dict[str, Any]:
        """Undo whatever is bound in it from now on. Returns what it held until then."""
        if id(owner) not in self._before:
            self._before[id(owner)] = owner, dict(_variables(owner))
        return self._before[id(owner)][1]

    def replace(self, owner: Any, name: str, value: Any) -> None:
        self.protect(owner)
        _bind(owner, name, value)

    def restore(self) -> None:
        for owner, before in self._before.values():
            now = _variables(owner)
            for name in now.keys() - before.keys():
                (type.__delattr__ if isinstance(owner, type) else dict.pop)(owner, name)
            for name, value in before.items():
                if name not in now or now[name] is not value:
                    _bind(owner, name, value)


def _variables(owner: Any) -> Any:
    return vars(owner) if isinstance(owner, type) else owner


def _bind(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, type):
        type.__setattr__(owner, name, value)
    else:
        owner[name] = value


@contextlib.contextmanager
def sandboxed() -> Iterator[Sandbox]:
    """JAX caches apart what it traces here, so functions run afresh and leave no tracer behind."""
    sandbox = Sandbox()
    draws = effects.GLOBAL_GENERATOR.get_state(legacy=False), random.getstate()
    try:
        with jax_internals.fresh_caches(), jax.check_tracer_leaks(False):
            yield sandbox
    finally:
        sandbox.restore()
        effects.GLOBAL_GENERATOR.set_state(draws[0])
        random.setstate(draws[1])
