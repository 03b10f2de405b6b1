"""What a replay costs, against NumPy and against JAX written by hand. Takes kernels' names."""

import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from kernels import KERNELS, Kernel, heat
from timing import best_seconds, report
from workloads import transformer, transformer_inputs

import inspector


def kernel_seconds(kernel: Kernel) -> list[float]:
    """Of the replay, the hand-written JAX and NumPy. Each takes and gives NumPy arrays."""
    trace, arrays = inspector.trace(kernel.numpy)(*kernel.inputs(0)), kernel.inputs(1)
    inputs, by_hand = dict(zip(trace.inputs, arrays, strict=False)), kernel.by_hand_on(arrays)
    jobs = lambda: trace.run(inputs)["result"], by_hand, lambda: kernel.numpy(*arrays)
    for job in jobs[:2]:
        np.testing.assert_allclose(job(), jobs[2](), rtol=1e-6, atol=1e-9)
    return best_seconds(*jobs)


def kernels(names: list[str]) -> None:
    print(f"{'':16} {'replay':>12} {'by hand':>12} {'NumPy':>12}  against each")
    to_hand, to_numpy = [], []
    for name in names:
        replay, by_hand, numpy = times = kernel_seconds(KERNELS[name])
        to_hand.append(replay / by_hand)
        to_numpy += [numpy / replay] * KERNELS[name].has_loop
        figures = " ".join(f"{seconds * 1e3:9.2f} ms" for seconds in times)
        print(f"{name:16} {figures}  {replay / by_hand:.2f}x {replay / numpy:.2f}x", flush=True)
    mean = statistics.geometric_mean
    print(f"against by hand: geometric mean {mean(to_hand):.2f}x, worst {max(to_hand):.2f}x")
    print(f"loop kernels: {mean(to_numpy or [1]):.2f} times as fast as NumPy")


def first_run_seconds(steps: int) -> float:
    """Less the compute, which a second run tells."""
    trace, times = inspector.trace(heat)(np.ones((16, 16)), steps), []
    for _ in range(2):
        start = time.perf_counter()
        trace.run()
        times.append(time.perf_counter() - start)
    return times[0] - times[1]


def model(label: str, blocks: object, x: jax.Array) -> None:
    trace, jitted = inspector.trace(transformer)(blocks, x), jax.jit(transformer)
    inputs = {"blocks": blocks, "x": x}
    times = best_seconds(lambda: trace.run(inputs), lambda: jitted(blocks, x))
    report(f"{label} against jax.jit", *times, f"{(times[0] - times[1]) * 1e6:+.0f} µs")


def main() -> None:
    kernels(sys.argv[1:] or list(KERNELS))
    if sys.argv[1:]:
        return
    blocks, x = transformer_inputs()
    model("transformer", blocks, x)
    small = jax.tree.map(lambda a: jnp.ones([size // 32 for size in a.shape]), blocks)
    model("the same at width 24", small, x[..., :8, :24])
    rounds = [[first_run_seconds(steps) for steps in (10_000, 100)] for _ in range(3)]
    report("first run, 10,000 iterations against 100", *map(min, zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
