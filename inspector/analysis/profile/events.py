"""The time of each HLO instruction, from JAX's profiler."""

from __future__ import annotations

import collections
import contextlib
import logging
import tempfile
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.runtime.planning.tables import Table

logger = logging.getLogger("inspector")

# On the CPU, an instruction that goes on in other threads ends with such an event.
_END = "end: "


class Timing(NamedTuple):
    """In one run of the program."""

    seconds: float
    times: int


def record(call: Callable[[], Any], runs: int, names: Container[str]) -> dict[str, Table]:
    """For each instruction, when it began, left its thread and ended, each time that it ran.

    Empty if the profiler is taken, or cannot be read.
    """
    with tempfile.TemporaryDirectory(prefix="graph-inspector-") as folder:
        with contextlib.ExitStack() as exits:
            try:
                options = jax.profiler.ProfileOptions()
                options.python_tracer_level, options.enable_hlo_proto = 0, False
                exits.enter_context(jax.profiler.trace(folder, profiler_options=options))
            except (AttributeError, RuntimeError, TypeError):
                logger.debug("JAX's profiler did not start", exc_info=True)
                return {}
            for _ in range(runs):
                call()
        try:
            path = next(Path(folder).rglob("*.xplane.pb"))
            planes = list(jax.profiler.ProfileData.from_file(str(path)).planes)
            devices = [plane for plane in planes if plane.name.startswith("/device:")]
            return _spans(devices, names, by_name=False) or _spans(planes, names)
        except (AttributeError, RuntimeError, StopIteration):
            logger.debug("JAX's profile could not be read", exc_info=True)
            return {}


def _spans(planes: list[Any], names: Container[str], *, by_name: bool = True) -> dict[str, Table]:
    """On a device, events have the names of kernels, and the instruction's among their stats."""
    spans: dict[str, list[tuple[float, float]]] = collections.defaultdict(list)
    ends: dict[str, list[float]] = collections.defaultdict(list)
    for event in (event for plane in planes for line in plane.lines for event in line.events):
        name = event.name if by_name else dict(event.stats).get("hlo_op", event.name)
        if name in names:
            spans[name].append((event.start_ns, event.start_ns + event.duration_ns))
        elif name.startswith(_END):
            ends[name.removeprefix(_END)].append(event.start_ns)
    tables = {}
    for name, own in spans.items():
        starts, stops = np.array(sorted(own)).T
        is_paired = len(ends[name]) == len(own)
        last = np.maximum(stops, sorted(ends[name])) if is_paired else stops
        tables[name] = np.stack([starts, stops, last], axis=1) * 1e-9
    return tables


def timings(spans: Mapping[str, Table], runs: int) -> dict[str, Timing]:
    """Each instruction's best run. Those that overlap share the time, so the sum is the clock's.

    Work that was handed to other threads may only be waiting for them. So it is charged for no
    moment at which another instruction is known to run.
    """
    if not spans:
        return {}
    edges, places = np.unique(np.concatenate(list(spans.values())), return_inverse=True)
    starts, stops, ends = places.reshape(-1, 3).T

    def active(first: Table, last: Table) -> Table:
        changes = np.bincount(first, minlength=len(edges)) - np.bincount(last, minlength=len(edges))
        return np.cumsum(changes)[:-1]

    def charged(first: Table, last: Table, lengths: Table) -> Table:
        clock = np.r_[0, np.cumsum(lengths / np.maximum(active(first, last), 1))]
        own: Table = clock[last] - clock[first]
        return own

    lengths = np.diff(edges)
    seconds = charged(starts, stops, lengths)
    seconds += charged(stops, ends, lengths * (active(starts, stops) == 0))
    parts = np.split(seconds, np.cumsum([len(table) for table in spans.values()])[:-1])
    return {name: _best(part, runs) for name, part in zip(spans, parts, strict=True)}


def _best(seconds: Table, runs: int) -> Timing:
    times, rest = divmod(len(seconds), runs)
    if rest:
        return Timing(float(seconds.sum()) / runs, times + 1)
    return Timing(float(seconds.reshape(runs, times).sum(axis=1).min()), times)
