"""Flax NNX."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(base="flax.nnx.Module")
