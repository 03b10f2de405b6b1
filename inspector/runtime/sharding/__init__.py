"""Many devices: which inputs are split, and moving arrays to a mesh and back.

`replay.MeshReplay` is the `Replay` whose `execute` takes a mesh.
"""

from inspector.runtime.sharding.layout import Layout
from inspector.runtime.sharding.transfer import fetch, put

__all__ = ["Layout", "fetch", "put"]
