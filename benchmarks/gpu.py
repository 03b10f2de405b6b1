"""`inspector.trace(device="gpu")` beside NumPy, CuPy and hand-written JAX. It needs no IPython.

Each takes and gives NumPy arrays, so transfers count. The trace's time includes its recording.
"""

import importlib
import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from unittest import mock

# JAX would take most of the card's memory at once, and leave CuPy none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import kernels
import numpy as np
from timing import best_seconds

import inspector


def jobs_for(
    kernel: kernels.Kernel, arrays: list[np.ndarray], device: jax.Device
) -> dict[str, Callable[[], np.ndarray]]:
    traced = inspector.trace(kernel.numpy, device=device)

    def with_cupy() -> np.ndarray:
        cupy = importlib.import_module("cupy")
        with mock.patch.object(kernels, "np", cupy):
            return kernel.numpy(*map(cupy.asarray, arrays)).get()

    jobs = {"trace": lambda: traced(*arrays).result, "by hand": kernel.by_hand_on(arrays)}
    has_cupy = device.platform == "gpu" and importlib.util.find_spec("cupy")
    return jobs | ({"CuPy": with_cupy} if has_cupy else {})


def measure(kernel: kernels.Kernel, device: jax.Device) -> dict[str, float]:
    """NumPy runs once, since it takes minutes."""
    arrays = kernel.inputs(0)
    jobs = jobs_for(kernel, arrays, device)
    start = time.perf_counter()
    expected = kernel.numpy(*arrays)
    numpy = time.perf_counter() - start
    for job in jobs.values():
        np.testing.assert_allclose(job(), expected, rtol=1e-6, atol=1e-9)
    return dict(zip(jobs, best_seconds(*jobs.values(), rounds=3), strict=True)) | {"NumPy": numpy}


def main() -> None:
    parser = kernels.heavy_options(__doc__, scale=3)
    parser.add_argument("--platform", default="gpu")
    options = parser.parse_args()
    device, heavy = jax.devices(options.platform)[0], kernels.heavy(options.scale)
    print(device.device_kind)
    rows = []
    for name in options.names or heavy:
        with jax.default_device(device):
            rows.append(row := measure(heavy[name], device))
        print(
            f"{name:16}", *(f"{job} {seconds:7.3f} s " for job, seconds in row.items()), flush=True
        )
    for job in list(rows[0])[1:]:
        ratio = statistics.geometric_mean(row[job] / row["trace"] for row in rows)
        print(f"{ratio:.2f} times as fast as {job}")


if __name__ == "__main__":
    main()
