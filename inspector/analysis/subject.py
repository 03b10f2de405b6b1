"""A program to analyse, with the values to run it on where there are any."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from inspector.errors import InputError, ReplayError
from inspector.ir.program import StatementIR
from inspector.runtime.binding.inputs import Binder, Inputs, fit
from inspector.runtime.sharding import transfer


@dataclasses.dataclass(frozen=True)
class Subject:
    ir: StatementIR
    inputs: Inputs
    given: Mapping[str, Any] | None = None
    """What the user passed in place of recorded inputs."""
    lack: str | None = None
    """Why there are no values, as a sentence."""
    is_complete: bool = True
    device: Any = None
    """Where `--device` ran it, as a `jax.Device`."""
    samples: Mapping[int, Any] | None = None
    """If it was loaded from a file, what that has to recognise its inputs by."""
    versions: Mapping[str, str] | None = None
    """If it was loaded from a file, those of what recorded it."""

    def values(self, purpose: str) -> dict[int, Any]:
        """By symbol. Without values, the error begins with `purpose`: "Finding NaNs"."""
        if self.lack is not None:
            raise ReplayError(f"{purpose} needs values, and {self.ir.name} has none. {self.lack}")
        return _bind(self.inputs, self.given, {symbol.id for symbol in self.inputs.kept})


def installed_versions() -> dict[str, str]:
    """Of what a recording depends on."""
    python = "{}.{}".format(*sys.version_info)
    return {"Python": python, "JAX": jax.__version__, "NumPy": np.__version__}


def bind_available(inputs: Inputs, given: Mapping[str, Any] | None) -> dict[int, Any]:
    """Leaves out the recorded values that are gone."""
    passed = {s.id for name in given or () for s in inputs.variables[name].symbols()}
    needed = set()
    for symbol, kept in inputs.kept.items():
        try:
            if symbol.id not in passed:
                kept.get(symbol.name)
        except InputError:
            continue
        needed.add(symbol.id)
    return _bind(inputs, given, needed)


def _bind(inputs: Inputs, given: Mapping[str, Any] | None, needed: set[int]) -> dict[int, Any]:
    binder = Binder(inputs, needed, lambda path, s, value: fit(path, s, transfer.local(value)))
    return {number: transfer.local(value) for number, value in binder.bind(given).items()}
