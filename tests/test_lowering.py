"""`Trace.lower`, which needs no GPU and no TPU."""

import importlib.util
import json
import os
import pathlib
import runpy
import textwrap
import tomllib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.analysis.lowering import topology

ROOT = pathlib.Path(__file__).parent.parent
WORKLOADS = tomllib.loads((ROOT / "tests" / "cases" / "workloads.toml").read_text())["case"]
KERNELS = runpy.run_path(str(ROOT / "benchmarks" / "kernels.py"))["KERNELS"]
HAS_LIBTPU = importlib.util.find_spec("libtpu") is not None


def texts(findings):
    return [found.statement.span.text for found in findings]


@pytest.mark.sweep
@pytest.mark.parametrize("case", WORKLOADS, ids=lambda case: case["id"])
def test_a_workload_lowers(nb, case):
    nb.setup(f"SEED = 0\n{case['setup']}")
    raised = nb.run_traced(case["cell"], "--quiet").error is not None
    trace = inspector.last()
    on_lapack = ["np.linalg.svd(centred, full_matrices=False)"] * ("pca" in case["id"])
    for report in (trace.lower("cuda"), trace.lower("tpu", narrow=True)):
        assert texts(report.findings) == on_lapack
        assert bool(report.parts) != raised
        assert bool(report.notes) == raised
    assert trace.lower("tpu").ok == (not case["id"].startswith(("numpy", "shape")))


@pytest.mark.sweep
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_lowers(name):
    kernel = KERNELS[name]
    # The loops over elements are as long as the arrays.
    sizes = [np.minimum(shape, 512 if name == "training" else 24) for shape in kernel.shapes]
    trace = inspector.trace(kernel.numpy)(*(np.ones(size) / 2 for size in sizes))
    for report in (trace.lower("cuda"), trace.lower("tpu", narrow=True)):
        assert (report.ok, report.parts, report.on_host) == (True, 1, [])
    assert "emulates 64-bit floats" in trace.lower("tpu").first.reason


def test_the_report(nb):
    nb.setup("import scipy.ndimage; a = np.eye(3)")
    cell = """
        b = a * 2
        for k in range(4):
            b = np.linalg.inv(b)
        c = scipy.ndimage.median_filter(b, 2)
        print(np.linalg.eigvals(c))
    """
    trace = nb.trace(cell)
    report = trace.lower(" TPU ")

    assert not report.ok
    assert texts(report.findings) == ["np.linalg.inv(b)", "np.linalg.eigvals(c)", "a * 2"]
    assert "line 4 in loop[0]): a TPU has no 64-bit matrix factorisation." in str(report.first)
    assert "scipy.ndimage.median_filter(b, 2)" in texts(report.on_host)
    assert repr(report).startswith("tpu cannot take 3 statements:\n  `np.linalg.inv(b)`")
    assert repr(report).count("narrow") == 1
    assert report.fits is None
    assert texts(trace.lower("Gpu").findings) == ["np.linalg.eigvals(c)"]
    assert (trace.lower("cpu").ok, trace.lower("cpu").first) == (True, None)


@pytest.mark.parametrize("name", ["", "auto", "npu", "tpu:v5e", "gpu:h100:2x2", None, 0])
def test_an_unknown_platform(name):
    with pytest.raises(inspector.DeviceError, match=r"Unknown platform.*tpu:v5e:2x2"):
        inspector.trace(np.sin)(np.ones(2)).lower(name)


def spectrum(x):
    return jnp.linalg.eigvals(x * 2).real


def test_the_innermost_statement_is_named():
    @jax.jit
    def model(x):
        return jax.lax.scan(lambda c, _: (c + spectrum(c), None), x, length=3)[0]

    # The second is recovered from JAX's cache.
    for _ in range(2):
        report = inspector.trace(lambda x: model(x) + 1)(jnp.eye(3)).lower("tpu")
        assert texts(report.findings) == ["jnp.linalg.eigvals(x * 2)"]
        assert report.first.statement.path.endswith("jax.lax.scan/lambda/spectrum")
        assert report.parts == 1


def test_abstract_and_symbolic_traces_lower():
    # No address space holds it.
    huge = jax.ShapeDtypeStruct((1 << 24, 1 << 24), np.float32)
    report = inspector.trace(lambda x: jnp.tanh(x @ x), abstract=True)(huge).lower("gpu")
    assert (report.ok, report.parts) == (True, 1)

    report = inspector.trace(spectrum)(jnp.eye(3)).infer({"x": "N, N"}).lower("tpu")
    assert report.first.reason == "a TPU has no eig"
    assert "symbolic sizes" in report.notes[0]


def test_a_trace_that_cannot_be_replayed_is_checked_by_statement(nb):
    report = nb.trace("a = np.linalg.inv(np.random.default_rng().random((2, 2)))").lower("tpu")
    assert "factorisation" in report.first.reason
    assert "Cannot replay" in report.notes[0]


@pytest.mark.skipif(HAS_LIBTPU, reason="libtpu is installed")
def test_a_named_tpu_needs_libtpu(monkeypatch):
    monkeypatch.delenv("TPU_LIBRARY_PATH", raising=False)
    with pytest.raises(inspector.DeviceError, match=r'pip install "graph-inspector\[tpu\]"'):
        inspector.trace(np.sin)(np.ones(2)).lower("tpu:v5e:2x2")


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """In the child process, XLA's CPU compiler takes libtpu's place. `code` runs there first."""

    def install(code=""):
        source = f"""
            import json, os, sys, time, types, jax
            from jax.experimental import topologies

            def describe(name, platform):
                with open({str(tmp_path / "asked")!r}, "w") as file:
                    json.dump([name, platform, os.environ.get("TPU_SKIP_MDS_QUERY")], file)
                return types.SimpleNamespace(devices=jax.devices("cpu"))

            def refuse(word, message):
                def compile(self, *args, compile=jax.stages.Lowered.compile):
                    if word in self.as_text():
                        raise jax.errors.JaxRuntimeError(message)
                    return compile(self, *args)

                jax.stages.Lowered.compile = compile

            jax.config.update("jax_num_cpu_devices", 4)
            topologies.get_topology_desc = describe
        """
        (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(source) + code)

    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("TPU_SKIP_MDS_QUERY", raising=False)
    monkeypatch.setattr(topology, "_is_installed", lambda _: True)
    return install


def layer(x):
    hidden = jnp.tanh(x @ x)
    return jnp.sort(hidden)


def abstract_layer(size):
    return inspector.trace(layer, abstract=True)(jax.ShapeDtypeStruct((size, size), np.float32))


def test_a_named_tpu_compiles_in_a_child_process(stand_in, tmp_path):
    stand_in()
    trace = inspector.trace(lambda a, k: np.unique(a @ a * k)[:2] + 1)(np.eye(256), 0.5)
    report = trace.lower("TPU:v5e:2x2", narrow=True)

    assert json.loads((tmp_path / "asked").read_text()) == ["v5e:2x2", "tpu", "1"]
    assert "TPU_SKIP_MDS_QUERY" not in os.environ
    assert (report.ok, report.fits, report.memory.available) == (True, True, 16 << 30)
    assert 2 * 4 * 256**2 <= report.memory.needed < 4 * 4 * 256**2


def test_a_program_too_large_for_the_chip(stand_in):
    stand_in()
    report = abstract_layer(1 << 16).lower("tpu:v5e:2x2")
    assert (report.ok, report.fits) == (False, False)
    assert report.memory.needed >= 32 << 30
    assert "x f32[65536,65536] (16 GiB" in str(report.first)
    assert "does not fit" in str(report)


def test_the_compiler_may_find_that_it_does_not_fit(stand_in):
    message = "RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm. Used 20.50G of 15.75G hbm"
    stand_in(f"refuse('sort', {message!r})")
    report = abstract_layer(8).lower("tpu:v5e:2x2")
    assert not report.ok
    assert "it needs 20.5 GiB of 15.8 GiB" in str(report)


def test_a_statement_that_the_compiler_refuses_is_named(stand_in):
    stand_in("refuse('tanh', 'UNIMPLEMENTED: not here')")
    report = abstract_layer(8).lower("tpu:v5e:2x2")
    assert texts(report.findings) == ["jnp.tanh(x @ x)"]
    assert "UNIMPLEMENTED: not here" in report.first.reason


@pytest.mark.parametrize(
    ("code", "seconds", "words"),
    [
        ("jax.export.deserialize = lambda _: os._exit(6)", 600, r"`x @ x`.* status 6"),
        ("time.sleep(600)", 0.2, "did not finish"),
    ],
)
def test_a_compiler_that_dies_or_hangs(stand_in, monkeypatch, code, seconds, words):
    stand_in(code)
    monkeypatch.setattr(topology, "SECONDS_TO_COMPILE", seconds)
    with pytest.raises(inspector.DeviceError, match=words):
        abstract_layer(8).lower("tpu:v5e:2x2")


@pytest.mark.skipif(not HAS_LIBTPU, reason="needs libtpu")
@pytest.mark.parametrize(("size", "fits"), [(512, True), (1 << 16, False)])
def test_libtpu_tells_what_fits(size, fits):
    report = abstract_layer(size).lower("tpu:v5e:2x2")
    assert (report.ok, report.fits) == (fits, fits)
