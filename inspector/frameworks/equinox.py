"""Equinox."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="equinox.Module",
    layers="equinox.nn",
    bookkeeping=("equinox._filters", "equinox._compile_utils"),
)
