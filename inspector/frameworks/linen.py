"""Flax linen."""

from inspector.frameworks.adapter import Framework

FRAMEWORK = Framework(
    base="flax.linen.Module",
    bookkeeping=(
        *("flax.core.frozen_dict", "flax.core.tracers", "flax.ids", "flax.configurations"),
        *(f"flax.linen.module.{name}" for name in ("_get_fn_name", "_derive_profiling_name")),
        *(f"flax.core.scope.{name}" for name in ("in_filter", "Scope.push", "Scope.rewound")),
        *(f"flax.core.scope.Scope.{name}" for name in ("has_variable", "get_variable", "reserve")),
    ),
    partial_evaluators=("trace_to_jaxpr_nounits", "trace_to_jaxpr_dynamic"),
    containers=("flax.core.scope.Scope",),
    serial_numbers=("flax.ids.FlaxId",),
    own_name=lambda module: module.name,
)
