"""Compile for a named TPU with libtpu, which is kept out of this process.

libtpu can abort its process, and asks a cloud's metadata server unless it is told not to.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from inspector.analysis.lowering.rehearsal import Staged
from inspector.analysis.lowering.report import Finding, Memory
from inspector.errors import DeviceError
from inspector.ir.meta import MetaInfo
from inspector.runtime.hardware import faults, platforms
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.running.evaluation import uses_x64

SECONDS_TO_COMPILE = 600
_GIB = 1 << 30
# For one of JAX's devices, which on some chips is one of two cores.
_CAPACITIES = {
    "v2": 8 * _GIB,
    "v3": 16 * _GIB,
    "v4": 32 * _GIB,
    "v5e": 16 * _GIB,
    "v5p": 95 * _GIB,
    "v6e": 32 * _GIB,
}
_USED = re.compile(r"Used ([\d.]+)([KMGT]?)i?B? of ([\d.]+)([KMGT]?)")


class _Outcome(NamedTuple):
    needed: int | None = None
    error: str | None = None


def require_libtpu(topology: str) -> None:
    missing = [name for name in ("libtpu", "flatbuffers") if not _is_installed(name)]
    if missing:
        raise DeviceError(
            f"Compiling for tpu:{topology} needs {' and '.join(missing)}, but no TPU. Run "
            '`pip install "graph-inspector[tpu]"`, or use lower("tpu"), which needs nothing.'
        )


def _is_installed(name: str) -> bool:
    is_given = name == "libtpu" and Path(os.environ.get("TPU_LIBRARY_PATH", "")).is_file()
    return is_given or importlib.util.find_spec(name) is not None


def compile_for(
    topology: str, parts: Sequence[Staged], speed: Speed
) -> tuple[list[Finding], Memory | None]:
    """There is no figure for memory if a part does not compile for another reason."""
    chip, outcomes = _in_child(topology, parts)
    capacity = _CAPACITIES.get(topology.partition(":")[0])
    memories: list[Memory] = []
    for staged, outcome in zip(parts, outcomes, strict=True):
        if outcome.error is not None and "RESOURCE_EXHAUSTED" not in outcome.error:
            return [_refused(topology, staged, outcome.error, speed)], None
        needed, available = _sizes_in(outcome.error or "") or (outcome.needed, capacity)
        fits = outcome.error is None and (available is None or (needed or 0) <= available)
        largest = faults.largest_buffers([staged.part], speed)
        memories.append(Memory(chip, needed, available, fits, largest))
    nothing = Memory(chip, 0, capacity, True, ())
    worst = max(memories, key=lambda memory: (not memory.fits, memory.needed or 0), default=nothing)
    if worst.fits:
        return [], worst
    reason = f"memory runs out, and the largest buffers are {', '.join(map(str, worst.largest))}"
    return [Finding(worst.largest[0].statement, reason)], worst


def _sizes_in(error: str) -> tuple[int, int] | None:
    found = _USED.search(error)
    if found is None:
        return None
    used, available = (
        int(float(found[group]) * 1024 ** " KMGT".index(found[group + 1] or " "))
        for group in (1, 3)
    )
    return used, available


def _refused(topology: str, staged: Staged, error: str, speed: Speed) -> Finding:
    """The compiler does not say which statement it was, so each is compiled alone."""
    rows = faults.one_for_each_site([staged.part])
    alone = []
    for row in rows:
        with jax.enable_x64(uses_x64(row.node)):
            function, arguments = platforms.alone(row.node, speed)
        metas = [symbol.meta for symbol in row.node.symbols()]
        alone.append(Staged(staged.part, function, arguments, metas, uses_x64(row.node), None))
    # Neither a selection nor a statement that only its loop can write has a program of its own.
    pairs = [(row, one) for row, one in zip(rows, alone, strict=True) if _stands_alone(one)]
    outcomes = _in_child(topology, [one for _, one in pairs])[1]
    for (row, _), outcome in zip(pairs, outcomes, strict=True):
        if outcome.error is not None:
            reason = f"the compiler refuses it: {faults.first_line(outcome.error)}"
            return Finding(row.statement, reason)
    first = next(faults.rows_in([staged.part])).statement
    reason = f"the compiler refuses {faults.span_of([staged.part])}: {faults.first_line(error)}"
    return Finding(first, reason)


def _stands_alone(staged: Staged) -> bool:
    if any(meta.is_sized_by_data for meta in staged.metas):
        return False
    try:
        staged.lower("tpu")
    except Exception:
        return False
    return True


def _in_child(topology: str, programs: Sequence[Staged]) -> tuple[str, list[_Outcome]]:
    with tempfile.TemporaryDirectory(prefix="graph-inspector-") as name:
        folder = Path(name)
        for number, staged in enumerate(programs):
            (folder / str(number)).write_bytes(_serialised(staged))
        job = {"topology": topology, "programs": list(map(_settings, programs))}
        (folder / "job.json").write_text(json.dumps(job))
        (folder / "results.jsonl").touch()
        failure = _run(folder)
        results = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    if len(results) <= len(programs):
        at = f" {faults.span_of([programs[len(results) - 1].part])}" if results else ""
        raise DeviceError(f"Could not compile{at} for tpu:{topology}: {failure}")
    return results[0]["chip"], [_Outcome(**result) for result in results[1:]]


def _run(folder: Path) -> str:
    """Returns what went wrong, if anything did."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("child.py")), str(folder)]
    # With the CPU as its only backend, it takes no TPU from whoever has one.
    environment = os.environ | {"TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu"}
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=SECONDS_TO_COMPILE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"the compiler did not finish in {SECONDS_TO_COMPILE} s."
    last = faults.first_line(done.stderr.strip().rpartition("\n")[2])
    return last or f"the compiler ended with status {done.returncode}."


def _serialised(staged: Staged) -> bytes:
    # The child's own backend is the CPU.
    unchecked = [jax.export.DisabledSafetyCheck.platform()]
    export = jax.export.export(staged.function, platforms=["tpu"], disabled_checks=unchecked)
    try:
        with jax.enable_x64(staged.is_wide):
            return bytes(export(*staged.arguments).serialize())
    except (ValueError, TypeError, NotImplementedError) as error:
        where, cause = faults.span_of([staged.part]), faults.first_line(error)
        raise DeviceError(f"JAX cannot hand {where} to the TPU's compiler: {cause}") from error


def _settings(staged: Staged) -> dict[str, Any]:
    layouts = list(map(_layout, staged.metas))
    return {"is_wide": staged.is_wide, "options": staged.options, "layouts": layouts}


def _layout(meta: MetaInfo) -> dict[str, Any] | None:
    if not isinstance(meta.sharding, jax.NamedSharding):
        return None
    return {"axes": dict(meta.sharding.mesh.shape), "spec": list(meta.sharding.spec)}
