"""Haiku."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="haiku.Module",
    packages=("haiku",),
    own_name=lambda module: module.module_name.rpartition("/")[2],
)
