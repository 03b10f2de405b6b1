"""Equinox."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(base="equinox.Module", packages=("equinox",))
