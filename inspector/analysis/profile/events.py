"""The time of each HLO instruction, from JAX's profiler."""

from __future__ import annotations

import collections
import logging
import tempfile
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, NamedTuple

import jax

logger = logging.getLogger("inspector")

# On the CPU, an instruction that goes on in other threads ends with such an event.
_END = "end: "


class Timing(NamedTuple):
    """In one run of the program."""

    seconds: float
    count: int  # type: ignore[assignment]


def record(call: Callable[[], Any], runs: int, names: Container[str]) -> dict[str, Timing]:
    """Each instruction's best run. Empty if the profiler is taken, or cannot be read."""
    with tempfile.TemporaryDirectory(prefix="graph-inspector-") as folder:
        try:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level, options.enable_hlo_proto = 0, False
            jax.profiler.start_trace(folder, profiler_options=options)
        except (AttributeError, RuntimeError, TypeError):
            logger.debug("JAX's profiler did not start", exc_info=True)
            return {}
        try:
            for _ in range(runs):
                call()
        finally:
            jax.profiler.stop_trace()  # type: ignore[no-untyped-call]
        try:
            path = next(Path(folder).rglob("*.xplane.pb"))
            planes = list(jax.profiler.ProfileData.from_file(str(path)).planes)
            devices = [plane for plane in planes if plane.name.startswith("/device:")]
            return _timings(devices, runs, names, by_name=False) or _timings(planes, runs, names)
        except (AttributeError, RuntimeError, StopIteration):
            logger.debug("JAX's profile could not be read", exc_info=True)
            return {}


def _timings(
    planes: list[Any], runs: int, names: Container[str], *, by_name: bool = True
) -> dict[str, Timing]:
    """On a device, events have the names of kernels, and the instruction's among their stats."""
    spans: dict[str, list[tuple[float, float]]] = collections.defaultdict(list)
    ends: dict[str, list[float]] = collections.defaultdict(list)
    for event in (event for plane in planes for line in plane.lines for event in line.events):
        name = event.name if by_name else dict(event.stats).get("hlo_op", event.name)
        if name in names:
            spans[name].append((event.start_ns, event.start_ns + event.duration_ns))
        elif name.startswith(_END):
            ends[name.removeprefix(_END)].append(event.start_ns)
    return {name: _best(sorted(own), sorted(ends[name]), runs) for name, own in spans.items()}


def _best(spans: list[tuple[float, float]], ends: list[float], runs: int) -> Timing:
    if len(ends) == len(spans):
        spans = [(start, max(stop, end)) for (start, stop), end in zip(spans, ends, strict=True)]
    lengths = [(stop - start) * 1e-9 for start, stop in spans]
    count, rest = divmod(len(lengths), runs)
    if rest:
        return Timing(sum(lengths) / runs, count + 1)
    return Timing(min(sum(lengths[i : i + count]) for i in range(0, len(lengths), count)), count)
