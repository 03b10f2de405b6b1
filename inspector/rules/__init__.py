"""What is known about operations: how JAX computes them, and what they read, write and share."""

from inspector.rules import jax_rules, numpy
from inspector.rules.arrays import memory, numpy_indexing, selections
from inspector.rules.custom import table as custom

for _table in (jax_rules, memory, numpy_indexing, numpy, selections, custom):
    _table.register_rules()
