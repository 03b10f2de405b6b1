"""Equinox."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="equinox.Module",
    layers="equinox.nn",
    serial_numbers=("equinox.nn._shared.SharedNode",),
    bookkeeping=("equinox._filters", "equinox._compile_utils"),
)
