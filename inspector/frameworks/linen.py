"""Flax linen."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="flax.linen.Module",
    packages=("flax",),
    own_name=lambda module: module.name,
)
