"""Conditions on traced values, which raise when the caller's program runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import is_tracer
from inspector.ir.statement import Statement

Fault = Callable[[int], Exception]


class Checks:
    """Each has a code, which is 0 if all is well, and a function that makes another an error."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Any, Fault]] = []
        self.statements: list[Statement] = []
        """Those whose checks wait until the program runs."""

    def clear(self) -> None:
        self._waiting, self.statements = [], []

    def add(self, code: Any, fault: Fault, statements: Sequence[Statement] = ()) -> None:
        """It raises at once if the code is known."""
        try:
            known = 0 if code is None else int(code)
        except jax.errors.ConcretizationTypeError:
            self._waiting.append((code.astype(np.int32), fault))
            self.statements += statements
            return
        if known:
            raise fault(known)

    def codes(self) -> Any:
        return jnp.stack([code for code, _ in self._waiting]) if self._waiting else None

    def enforce(self, values: dict[int, Any], codes: Any) -> dict[int, Any]:
        """The same values, but neither they nor their gradients can get ahead of the checks."""
        if codes is None:
            return values
        faults = [fault for _, fault in self._waiting]

        def report(found: Any) -> Any:
            found = np.asarray(found)
            for place in np.argwhere(found):
                raise faults[place[-1]](found[tuple(place)])
            return np.ones(found.shape[:-1], bool)

        def ask_the_host() -> Any:
            answer = jax.ShapeDtypeStruct((), bool)  # type: ignore[no-untyped-call]
            return jax.pure_callback(report, answer, codes, vmap_method="broadcast_all")

        holds = (
            jax.lax.cond(codes.any(), ask_the_host, lambda: True)
            if is_tracer(codes)
            else report(codes)
        )
        with jax.enable_x64(True):
            return {
                i: jax.lax.select(holds, value, jnp.zeros_like(value))
                if is_tracer(value)
                else value
                for i, value in values.items()
            }
