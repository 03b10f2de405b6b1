"""Flax linen."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="flax.linen.Module",
    partial_evaluators=("trace_to_jaxpr_nounits", "trace_to_jaxpr_dynamic"),
    containers=("flax.core.scope.Scope",),
    serial_numbers=("flax.ids.FlaxId",),
    own_name=lambda module: module.name,
)
