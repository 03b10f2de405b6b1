"""How time and memory grow when a program is ten times as large. Takes programs' names.

With PYTHONTRACEMALLOC=1, memory is the peak of Python's and NumPy's allocations. That leaves out
XLA, and takes five times as long, but does not depend on how much freed memory a step can reuse.
"""

import gc
import json
import subprocess
import sys
import threading
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from workloads import heat, transformer

import inspector
from inspector import Trace
from inspector.quantization import AbsMax, QuantConfig
from inspector.runtime import progress

INT8 = QuantConfig(weight=AbsMax(bits=8, per="channel"), activation=AbsMax(bits=8))
Call = tuple[Callable[..., Any], tuple[Any, ...]]


def grow(x: Any, rounds: int) -> Any:
    """No two rounds in a row have the same shapes, so nothing folds."""
    for i in range(rounds):
        y = np.pad(x[:1], (0, i % 97 + 1))
        x = np.sin(y) + y
    return x


def stencil(x: Any, steps: int) -> Any:
    return heat(x, steps)


def decay(params: Any, x: Any) -> Any:
    return [p * 0.5 for p in params], x @ params[0]


def layers(count: int) -> tuple[Any, Any]:
    shapes = {"qkv": (12, 36), "out": (12, 12), "up": (12, 24), "down": (24, 12)}
    blocks = [{k: jnp.full(s, 0.1) for k, s in shapes.items()} for _ in range(count)]
    return blocks, jnp.arange(48.0).reshape(4, 12)


# The call at a size, the smaller size, a spec for `infer`, and the steps that are left out.
PROGRAMS: dict[str, tuple[Callable[[int], Call], int, str, tuple[str, ...]]] = {
    "statements": (lambda n: (grow, (np.ones(3), n // 4)), 10_000, "5", ("quantize",)),
    "iterations": (lambda n: (stencil, (np.ones((6, 6)), n)), 1000, "8, 8", ("quantize",)),
    "layers": (lambda n: (transformer, layers(n)), 12, "T, 12", ()),
    "deep": (lambda n: (transformer, layers(n)), 48, "T, 12", ("quantize",)),
    "jitted": (lambda n: (jax.jit(transformer), layers(n)), 12, "T, 12", ("quantize",)),
    "parameters": (
        lambda n: (decay, ([np.full((2, 2), i, "f4") for i in range(n)], np.ones((3, 2), "f4"))),
        500,
        "B, 2",
        (),
    ),
}


def cost(job: Callable[[], Any]) -> tuple[float, float]:
    """Seconds of the process's CPU time, and the most megabytes that it added."""
    gc.collect()
    tracemalloc.clear_traces()
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.05):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    job()
    seconds = time.process_time() - start
    done.set()
    if tracemalloc.is_tracing():
        return seconds, tracemalloc.get_traced_memory()[1] / 1e6
    return seconds, (max(*resident, process.memory_info().rss) - resident[0]) / 1e6


def steps(name: str, size: int) -> dict[str, Callable[[], Any]]:
    """The first two make the traces that the others need."""
    make, _, spec, left_out = PROGRAMS[name]
    (function, args), (_, other), traces = make(size), make(size + size // 25 + 1), []
    jobs = {
        "capture": lambda: traces.append(inspector.trace(function)(*args)),
        "view": lambda: Trace._repr_mimebundle_(traces[0]),
        "infer": lambda: Trace.infer(traces[0], {"x": spec}),
        "run": lambda: Trace.run(traces[0]),
        "find_nans": lambda: Trace.find_nans(traces[0]),
        "profile": lambda: Trace.profile(traces[0]),
        "capture, 4% larger": lambda: traces.append(inspector.trace(function)(*other)),
        "diff": lambda: Trace.diff(*traces),
        "quantize": lambda: Trace.quantize(traces[0], INT8),
    }
    return {step: job for step, job in jobs.items() if step not in left_out}


def measure(name: str, size: int) -> None:
    """In a process of its own, after a tiny program has paid for the imports."""
    with progress.watched(lambda *_: None):
        for job in steps(name, max(PROGRAMS[name][1] // 500 * 4, 2)).values():
            job()
        for step, job in steps(name, size).items():
            print(json.dumps([step, *cost(job)]), flush=True)


def compare(name: str) -> None:
    size = PROGRAMS[name][1]
    print(f"{name}: {size:,} and {10 * size:,}", flush=True)
    command = [sys.executable, __file__, name]
    small = subprocess.check_output([*command, str(size)]).splitlines()
    with subprocess.Popen([*command, str(10 * size)], stdout=subprocess.PIPE) as large:
        for lines in zip(small, large.stdout or (), strict=True):
            (step, short, little), (_, long, much) = map(json.loads, lines)
            times = f"{short:7.2f} s {long:7.2f} s {long / short:5.1f}x"
            print(f"  {step:20} {times} {little:6.1f} MB {much:6.1f} MB", flush=True)


if __name__ == "__main__":
    if sys.argv[2:] and sys.argv[2].isdigit():
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        for each in sys.argv[1:] or PROGRAMS:
            compare(each)
