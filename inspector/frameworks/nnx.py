"""Flax NNX."""

from inspector.frameworks.adapter import Framework

_BOOKKEEPING = ("graphlib", "statelib", "filterlib", "traversals", "tracers", "reprlib")

FRAMEWORK = Framework(
    base="flax.nnx.Module",
    bookkeeping=tuple(f"flax.nnx.{module}" for module in _BOOKKEEPING),
)
