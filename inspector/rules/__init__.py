"""What is known about operations: how JAX computes them, and what they read, write and share."""

from inspector.rules import jax_rules, numpy, numpy_indexing

for _table in (jax_rules, numpy_indexing, numpy):
    _table.register_rules()
