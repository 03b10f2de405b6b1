"""Versions and devices, for a bug report."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import sys

import jax

from inspector.runtime.hardware import devices

_ABSENT = "not installed"
_REQUIRED = "graph-inspector jax jaxlib numpy jupyterlab ipython ipywidgets anywidget pygraphviz"
_IF_PRESENT = re.compile(r"scipy|flax|equinox|dm.haiku|optax|einops|libtpu|jax.\w+.plugin")
# By name, since others may hold addresses or secrets.
_SETTINGS = """
    JAX_PLATFORMS JAX_ENABLE_X64 JAX_NUM_CPU_DEVICES JAX_DEFAULT_MATMUL_PRECISION JAX_DISABLE_JIT
    XLA_FLAGS XLA_PYTHON_CLIENT_PREALLOCATE XLA_PYTHON_CLIENT_MEM_FRACTION CUDA_VISIBLE_DEVICES
"""


def version_of(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return _ABSENT


def software() -> list[tuple[str, str]]:
    installed = {str(found.name).lower() for found in importlib.metadata.distributions()}
    names = [*_REQUIRED.split(), *sorted(filter(_IF_PRESENT.fullmatch, installed))]
    return [
        ("python", f"{platform.python_version()} ({sys.implementation.name})"),
        ("system", platform.platform()),
        *((name, version_of(name)) for name in names),
        *((name, os.environ[name]) for name in _SETTINGS.split() if name in os.environ),
    ]


def hardware() -> list[tuple[str, str]]:
    """This starts JAX's backends. One that fails is what a report is most often about."""
    rows = []
    for name in ("cpu", "gpu", "tpu"):
        try:
            found = ", ".join(map(devices.label, jax.local_devices(backend=name)))
        except Exception as error:
            cause = " ".join(str(error).split()) or repr(error)
            # JAX tries for a TPU on every machine.
            lacks_library = "libtpu.so" in cause and version_of("libtpu") == _ABSENT
            is_absent = lacks_library or cause.startswith("Unknown backend")
            found = "none" if is_absent else f"failed: {cause}"
        rows.append((name, found))
    return rows
