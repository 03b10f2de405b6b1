"""Equinox."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(base="equinox.Module", layers="equinox.nn")
