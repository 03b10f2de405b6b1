"""Replays on a real GPU."""

import pathlib
import runpy
import tomllib

import jax
import numpy as np
import pytest

import inspector
from notebook_driver import assert_same

ROOT = pathlib.Path(__file__).parent.parent
WORKLOADS = tomllib.loads((ROOT / "tests" / "cases" / "workloads.toml").read_text())["case"]
KERNELS = runpy.run_path(str(ROOT / "benchmarks" / "kernels.py"))["KERNELS"]


@pytest.fixture(scope="module")
def gpu():
    try:
        return jax.devices("gpu")[0]
    except RuntimeError:
        pytest.skip("needs a GPU")


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_agrees_with_numpy(gpu, name):
    kernel = KERNELS[name]
    trace = inspector.trace(kernel.numpy)(*kernel.inputs(0))
    assert_same(trace.run(device=gpu)["result"], trace.result)


@pytest.mark.parametrize(
    "case", [case for case in WORKLOADS if case["id"].startswith("numpy")], ids=lambda c: c["id"]
)
def test_a_workload_agrees_with_numpy(gpu, nb, case):
    nb.setup(f"SEED = 0\n{case['setup']}")
    for name, value in nb.trace(case["cell"], "--quiet").run(device=gpu).items():
        if name != "result":
            assert_same(value, nb[name])


def test_products_have_full_precision(gpu):
    a = np.random.default_rng(0).random((512, 512), np.float32)
    trace = inspector.trace(lambda a: a @ a)(a)
    np.testing.assert_allclose(trace.run(device=gpu)["result"], trace.result, rtol=1e-5)


def test_eigenvectors_have_numpys_signs(gpu):
    a = np.random.default_rng(0).random((16, 16))
    trace = inspector.trace(lambda a: np.linalg.eigh(a + a.T)[1] * 2)(a)
    assert_same(trace.run(device=gpu)["result"], trace.result)


def test_running_out_of_memory_leaves_it_usable(gpu):
    trace = inspector.trace(lambda v: np.outer(v, v))(np.ones(3))
    with pytest.raises(inspector.DeviceError, match=r"out of memory at `np.outer\(v, v\)`"):
        trace.run({"v": np.ones(1 << 20)}, device=gpu)
    assert_same(trace.run(device=gpu)["result"], trace.result)
