"""Time a job beside its baseline. docs/benchmarks.md has the method."""

import time
from collections.abc import Callable
from typing import Any

import jax

REPEATS = 9


def best_seconds(*jobs: Callable[[], Any], rounds: int = REPEATS) -> list[float]:
    """The jobs take turns, so that a busy spell of the machine meets all of them."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            jax.block_until_ready(job())
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def report(label: str, seconds: float, baseline: float, remark: str = "") -> None:
    figures = f"{seconds * 1e3:9.1f} ms {baseline * 1e3:9.1f} ms {seconds / baseline:7.2f}x"
    print(f"{label:44} {figures}  {remark}")
