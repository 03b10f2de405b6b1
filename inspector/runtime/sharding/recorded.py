"""What a program's own statements say about meshes."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh, PartitionSpec, Sharding

from inspector.ir.nodes import walk_nodes
from inspector.ir.program import StatementIR
from inspector.runtime.sharding import transfer


class Recorded(NamedTuple):
    mesh: Mesh | None = None
    """That of its sharded inputs or outputs."""
    places_arrays: bool = False
    """Whether it shards arrays by itself, and so cannot run on one device."""
    needs_context: bool = False
    """Whether it has bare partition specs, which took their mesh from `jax.set_mesh`."""

    @classmethod
    def of(cls, ir: StatementIR) -> Recorded:
        given = [s.meta.sharding for s in (*ir.inputs, *ir.params) if s.meta.sharding is not None]
        made = [s.meta.sharding for s in ir.outputs if s.meta.sharding is not None]
        if not (given or made):
            return cls()
        operands = [operand for node in walk_nodes(ir._nodes) for operand in node.operands]
        has_specs = any(type(operand) is PartitionSpec for operand in operands)
        has_shardings = any(issubclass(type(operand), Sharding) for operand in operands)
        mesh = transfer.mesh_of((given or made)[0])
        return cls(mesh, has_specs or has_shardings or not given, has_specs)

    def context(self) -> contextlib.AbstractContextManager[Any]:
        return jax.set_mesh(self.mesh) if self.needs_context else contextlib.nullcontext()
