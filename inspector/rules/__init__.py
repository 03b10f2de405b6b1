"""What is known about operations: how JAX computes them, and what they read, write and share."""

from inspector.rules import (
    jax_rules,
    memory,
    numpy_functions,
    numpy_indexing,
    numpy_ufuncs,
    selections,
)

for _table in (jax_rules, memory, numpy_functions, numpy_indexing, numpy_ufuncs, selections):
    _table.register_rules()
