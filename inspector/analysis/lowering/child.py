"""Compile serialised programs for a TPU that is not there. It runs as a process of its own.

Its argument is a folder with `job.json` and the programs. It adds a line to `results.jsonl` for
each, so that a crash shows which one it was.
"""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies


def shardings(layouts: list[Any], devices: list[Any]) -> list[Any]:
    """Arguments keep the mesh that they were recorded on. Without one, a single device works."""
    axes = next((layout["axes"] for layout in layouts if layout), {"device": 1})
    count = math.prod(axes.values())
    if count > len(devices):
        sys.exit(f"the inputs are sharded over {count} devices, and it has {len(devices)}")
    mesh = jax.sharding.Mesh(np.reshape(devices[:count], tuple(axes.values())), tuple(axes))
    specs = [layout["spec"] if layout and layout["axes"] == axes else () for layout in layouts]
    specs = [[tuple(part) if type(part) is list else part for part in spec] for spec in specs]
    return [jax.NamedSharding(mesh, jax.P(*spec)) for spec in specs]  # type: ignore[no-untyped-call]


def bytes_needed(exported: Any, program: dict[str, Any], devices: list[Any]) -> int:
    function = jax.jit(exported.call, in_shardings=shardings(program["layouts"], devices))
    with jax.enable_x64(program["is_wide"]):
        compiled = function.lower(*exported.in_avals).compile(program["options"])
    sizes: Any = compiled.memory_analysis()
    kinds = ("argument", "output", "temp", "generated_code")
    total = sum(getattr(sizes, f"{kind}_size_in_bytes") for kind in kinds)
    return int(total - sizes.alias_size_in_bytes)


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    devices: list[Any] = topologies.get_topology_desc(job["topology"], "tpu").devices
    with (folder / "results.jsonl").open("w", buffering=1) as results:
        print(json.dumps({"chip": devices[0].device_kind}), file=results)
        for number, program in enumerate(job["programs"]):
            exported = jax.export.deserialize(bytearray((folder / str(number)).read_bytes()))
            result: dict[str, Any]
            try:
                result = {"needed": bytes_needed(exported, program, devices)}
            except jax.errors.JaxRuntimeError as error:
                result = {"error": str(error)}
            print(json.dumps(result), file=results)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
