"""Trace NumPy and JAX code, see its graph in Jupyter, and replay it through JAX."""

from typing import Any as _Any

from inspector import ops, quantization
from inspector.errors import (
    AbstractValueError,
    DeviceError,
    ExportError,
    GraphBreakError,
    GuardError,
    InputError,
    InspectorError,
    InspectorWarning,
    LoadError,
    QuantizationError,
    ReplayError,
    ShapeError,
)
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.rules.contexts import register_context
from inspector.rules.mixed.precision import autocast
from inspector.tracing.function import trace
from inspector.tracing.history import last, traces
from inspector.tracing.loaded import load
from inspector.tracing.trace import Trace

__all__ = [
    "AbstractValueError",
    "DeviceError",
    "ExportError",
    "GraphBreakError",
    "GuardError",
    "InputError",
    "InspectorError",
    "InspectorWarning",
    "LoadError",
    "MetaInfo",
    "QuantizationError",
    "ReplayError",
    "ShapeError",
    "Statement",
    "StatementIR",
    "Symbol",
    "Trace",
    "autocast",
    "last",
    "load",
    "ops",
    "quantization",
    "register_context",
    "trace",
    "traces",
]


def load_ipython_extension(shell: _Any) -> None:
    from inspector.notebook import magics

    magics.load(shell)


def unload_ipython_extension(shell: _Any) -> None:
    from inspector.notebook import magics

    magics.unload(shell)
