"""A whole `%%trace --device cpu` cell against NumPy and hand-written JAX."""

import statistics

import numpy as np
from cells import run, shell
from kernels import Kernel, heavy, heavy_options
from timing import best_seconds

import inspector


def kernel_seconds(kernel: Kernel) -> list[float]:
    """Of the traced cell, the hand-written JAX and the plain cell, each after its first run."""
    arrays = kernel.inputs(0)
    shell.user_ns.update(kernel=kernel.numpy, arrays=arrays)

    def cell(first_line: str) -> np.ndarray:
        return run(f"{first_line}\ny = kernel(*arrays)", store_history=True)

    jobs = lambda: cell("%%trace --device cpu"), kernel.by_hand_on(arrays), lambda: cell("")
    expected = jobs[2]()
    for job in jobs[:2]:
        np.testing.assert_allclose(job(), expected, rtol=1e-6, atol=1e-9)
    times = best_seconds(*jobs, rounds=3)
    assert inspector.last().execution.compilations == 0
    return times


def main() -> None:
    options = heavy_options(__doc__, scale=1).parse_args()
    kernels = heavy(options.scale)
    shell.run_line_magic("load_ext", "inspector")
    print(f"{'':16} {'cell':>8} {'by hand':>8} {'NumPy':>8}")
    to_hand, to_numpy = [], []
    for name in options.names or kernels:
        traced, by_hand, numpy = times = kernel_seconds(kernels[name])
        to_hand.append(traced / by_hand)
        to_numpy.append(numpy / traced)
        figures = " ".join(f"{seconds:6.2f} s" for seconds in times)
        print(f"{name:16} {figures}", flush=True)
    mean = statistics.geometric_mean
    print(f"{mean(to_numpy):.2f} times as fast as NumPy, worst {min(to_numpy):.2f}")
    print(f"against by hand: geometric mean {mean(to_hand):.2f}x, worst {max(to_hand):.2f}x")


if __name__ == "__main__":
    main()
