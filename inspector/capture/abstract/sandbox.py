"""Let the user's code run on private copies, and put their variables back afterwards."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import jax

from inspector.rules import effects, jax_internals

_MISSING = object()


class Sandbox:
    def __init__(self) -> None:
        self._namespaces: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._attributes: dict[tuple[type, str], Any] = {}

    def protect(self, namespace: dict[str, Any]) -> None:
        """Undo whatever is bound in it from now on."""
        if id(namespace) not in self._namespaces:
            self._namespaces[id(namespace)] = namespace, dict(namespace)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        """`owner` is a namespace or a class."""
        if isinstance(owner, type):
            self._attributes.setdefault((owner, name), vars(owner).get(name, _MISSING))
            type.__setattr__(owner, name, value)
        else:
            self.protect(owner)
            owner[name] = value

    def restore(self) -> None:
        for namespace, before in self._namespaces.values():
            for name in namespace.keys() - before.keys():
                del namespace[name]
            namespace.update(before)
        for (owner, name), value in self._attributes.items():
            if value is _MISSING:
                type.__delattr__(owner, name)
            else:
                type.__setattr__(owner, name, value)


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
