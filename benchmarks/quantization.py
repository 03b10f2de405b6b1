"""What ranking a transformer compiles and takes. docs/benchmarks.md has the method."""

import time
from typing import Any

import jax
import workloads
from timing import best_seconds

import inspector
from inspector.quantization import AbsMax, QuantConfig
from inspector.runtime import progress

INT8 = QuantConfig(weight=AbsMax(bits=8, per="channel"), activation=AbsMax(bits=8))
compilations: list[float] = []


def count(event: str, seconds: float, **_: Any) -> None:
    if event.endswith("backend_compile_duration"):
        compilations.append(seconds)


def measure(label: str, function: Any, depth: int) -> None:
    blocks, x = workloads.transformer_inputs()
    trace = inspector.trace(function)(blocks[:depth], x)
    (run,) = best_seconds(trace.run, rounds=3)
    compilations.clear()
    start = time.perf_counter()
    with progress.watched(lambda *_: None):
        sites = len(trace.quantize(INT8).ranking)
    seconds = time.perf_counter() - start
    runs = (seconds - sum(compilations)) / run / sites
    print(
        f"{label:6} {depth:3} layers {sites:3} sites {len(compilations):3} programs "
        f"{seconds:6.1f} s, of which {sum(compilations):4.1f} compiling; {runs:.1f}x run a site"
    )


if __name__ == "__main__":
    jax.monitoring.register_event_duration_secs_listener(count)
    for layers in (2, 12):
        measure("eager", workloads.transformer, layers)
        measure("jit", jax.jit(workloads.transformer), layers)
