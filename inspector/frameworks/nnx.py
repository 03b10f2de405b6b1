"""Flax NNX."""

from inspector.frameworks.adapter import Framework

_MODULES = ("statelib", "filterlib", "traversals", "tracers", "reprlib")
_GRAPH_WALKS = ("flatten", "unflatten", "iter_graph", "update", "get_node_impl")

FRAMEWORK = Framework(
    base="flax.nnx.Module",
    bookkeeping=(
        *(f"flax.nnx.{module}" for module in _MODULES),
        *(f"flax.nnx.graphlib.{function}" for function in _GRAPH_WALKS),
    ),
)
