"""How XLA splits a sharded program: the sharding of each value, and the collectives."""

from inspector.analysis.partitioning.annotation import Partitioned, partitioned

__all__ = ["Partitioned", "partitioned"]
