import collections
import contextlib
import functools
import gc
import subprocess
import sys
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.quantization import AbsMax, QuantConfig


@pytest.fixture(autouse=True)
def fresh_history():
    budget = inspector.traces.budget
    inspector.traces.clear()
    yield
    inspector.traces.budget = budget


def double(x):
    return x * 2


def test_names_are_unique_and_the_history_is_bounded():
    assert inspector.last() is None
    made = [inspector.trace(double)(np.ones(1)) for _ in range(40)]
    assert len({trace.name for trace in made}) == 40
    assert list(inspector.traces.values()) == made[-32:]
    named = [inspector.trace(double, name="mine")(np.ones(1)) for _ in range(2)]
    assert inspector.traces["mine"] is named[1] is inspector.last()
    with pytest.raises(KeyError, match="mine"):
        inspector.traces["other"]


def test_oldest_trace_leaves_the_budget_first():
    inspector.traces.budget = 2000
    first, second, third = (inspector.trace(double)(np.ones(100)) for _ in range(3))
    assert second.run()["result"][0] == third.run()["result"][0] == 2
    with pytest.raises(inspector.InputError, match="input x is gone"):
        first.run()
    assert first.run({"x": np.zeros(100)})["result"][0] == 0


def test_past_the_budget_inputs_are_weak_and_checksummed():
    inspector.traces.budget = 10
    x = np.ones(100)
    trace = inspector.trace(double)(x)
    assert trace.run()["result"][0] == 2
    x[0] = 5
    with pytest.raises(inspector.InputError, match=r"input x .* has changed"):
        trace.run()
    del x
    gc.collect()
    with pytest.raises(inspector.InputError, match=r"input x .* deleted"):
        trace.run()


def test_release_lets_a_deleted_model_go():
    x = jnp.ones(100)
    trace, alive = inspector.trace(double)(x), weakref.ref(x)
    trace.release()
    assert trace.run()["result"][0] == 2
    del x
    gc.collect()
    assert alive() is None


def test_no_intermediate_or_output_is_kept(nb):
    nb.trace("a = np.ones(3)\nb = jnp.asarray(a[1:]) * 2\nc = jax.grad(lambda v: (v * b).sum())(b)")
    alive = [weakref.ref(nb[name]) for name in "abc"]
    nb.setup("del a, b, c")
    gc.collect()
    assert [reference() for reference in alive] == [None] * 3


@pytest.mark.parametrize("budget", [-1, "1GB", None, float("nan")])
def test_bad_budget(budget):
    with pytest.raises(ValueError, match="number of bytes"):
        inspector.traces.budget = budget


def test_works_without_ipython_and_starts_no_backend(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import sys
sys.modules.update(dict.fromkeys(["IPython", "ipywidgets", "anywidget", "graphviz", "pygraphviz"]))
import jax, numpy as np, inspector
def f(a): return a + 1
trace = inspector.trace(f)(np.ones(1))
jax.config.update("jax_num_cpu_devices", 2)  # Raises once a backend has started.
print(trace.run({"a": np.zeros(1)})["result"], "image/svg+xml" in trace._repr_mimebundle_())
moved = inspector.trace(f)(jax.numpy.ones(1)).run(device="cpu:1")["result"]
print(moved.device.id)
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["[1.]", "False", "1"], done.stderr


def test_function_from_the_command_line_is_followed():
    code = "import inspector, numpy; print(inspector.trace(lambda a: -a)(numpy.ones(1)).run())"
    done = subprocess.run(
        [sys.executable, "-c", code, "x"], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "{'result': array([-1.])}"


def _in_a_class(weights):
    class Model(collections.namedtuple("Model", "scale")):
        shared = weights

        def __call__(self, x):
            return x @ self.shared

    return Model(1.0)


@pytest.mark.sweep
@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize(
    "make",
    [
        _in_a_class,
        lambda weights: functools.partial(np.matmul, weights),
        lambda weights: np.vectorize(lambda v: v + weights[0, 0]),
    ],
)
def test_no_cache_keeps_a_class_or_a_callable_that_holds_arrays(make, device):
    weights = np.ones((2, 2))
    alive = weakref.ref(weights)
    inspector.trace(lambda f, x: f(x), device=device)(make(weights), np.ones((2, 2)))
    inspector.traces.clear()
    del weights
    gc.collect()
    assert alive() is None


def test_a_quantized_trace_goes_with_its_report():
    trace = inspector.trace(lambda p, x: x @ p[0])([jnp.eye(2)], jnp.ones((1, 2)))
    alive = weakref.ref(trace.ir)
    trace.quantize(QuantConfig(weight=AbsMax()))
    inspector.traces.clear()
    del trace
    # JAX's weak caches let go of one another in turn.
    for _ in range(3):
        gc.collect()
    assert alive() is None


def test_only_the_last_error_keeps_its_frames():
    class OutOfMemoryError(Exception):
        def __init__(self, size):
            super().__init__(f"{size} bytes")

    def fail(x):
        activations = x * 2
        alive.append(weakref.ref(activations))
        raise OutOfMemoryError(16)

    alive, failed = [], []
    for _ in range(3):
        with contextlib.suppress(OutOfMemoryError):
            inspector.trace(fail)(np.ones(2))
        failed.append(inspector.last())
    gc.collect()
    assert [array() is not None for array in alive] == [False, False, True]
    failed[-1].release()
    gc.collect()
    assert alive[-1]() is None
    for trace in failed:
        assert type(trace.error.exception) is OutOfMemoryError
        assert str(trace.error.exception) == "16 bytes"
        assert trace.error.statement.span.text == "raise OutOfMemoryError(16)"


def test_cells_that_run_again_keep_only_the_trace_before(nb):
    def run_cells():
        for n in range(3):
            code = f"%%trace --quiet\ndef f(v): return np.sin(v) * {n}\ny = f(np.ones(2))"
            nb.shell.run_cell(code, store_history=True, cell_id="the same").raise_error()
            made.append(weakref.ref(inspector.last()))
            inspector.traces._traces = {"last": inspector.last()}
        gc.collect()

    made = []
    run_cells()
    run_cells()
    assert [trace() is not None for trace in made] == [False] * 4 + [True] * 2
