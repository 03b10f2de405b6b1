"""With values, a diff names the statement at which two runs begin to drift."""

import json
import math
import tracemalloc

import numpy as np
import pytest

import inspector
from inspector.analysis.diff import lockstep
from inspector.runtime import progress
from notebook_driver import MIME

SETUP = """
rng = np.random.default_rng(0)
def normal(*shape):
    return jnp.asarray(rng.normal(size=shape) / 4, jnp.float32)
x, w, a = normal(6, 16), normal(16, 16), rng.normal(size=50)
blocks = [{name: normal(16, 16) for name in ("q", "k", "v", "out")} for _ in range(12)]
def block(p, h, epsilon):
    n = h / jnp.sqrt((h**2).mean(-1, keepdims=True) + epsilon)
    scores = jax.nn.softmax((n @ p["q"]) @ (n @ p["k"]).T / 4)
    return h + scores @ (n @ p["v"]) @ p["out"]
def transformer(blocks, h, odd):
    for i, p in enumerate(blocks):
        h = block(p, h, 1e-2 if i == odd else 1e-6)
    return (h**2).mean()
"""


@pytest.fixture
def drift(nb):
    nb.setup(SETUP)
    return lambda old, new: nb.trace(old).diff(nb.trace(new), values=True)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "call", ["transformer", "jax.jit(jax.grad(transformer), static_argnums=2)"]
)
def test_one_block_of_a_deep_transformer(drift, call):
    report = drift(f"z = {call}(blocks, x, -1)", f"z = {call}(blocks, x, 7)")
    assert report.first is report.drift
    assert report.drift.statement.path.endswith("transformer/block[7]")
    assert report.drift.statement.span.text.endswith("+ epsilon")
    assert report.drift.error == pytest.approx(1e-2, rel=1e-3)
    assert report.cause == "That statement changed: 1e-06 → 0.01."
    assert all(report.outputs.values())


def test_equal_runs_are_identical_also_against_a_cached_function(nb, drift):
    nb.setup("step = jax.jit(jax.value_and_grad(lambda p: transformer(p, x, -1)))")
    report = drift("z = step(blocks[:2])", "z = step(blocks[:2])")
    assert report.ok
    assert "identical" in report.headline
    assert report.compared > 50
    assert set(report.outputs.values()) == {0.0}


def test_a_wrong_derivative_shows_in_the_backward_pass(nb, drift):
    cell = "z = jax.grad(lambda v: (jnp.tanh(v) * {}).sum())(x)"
    report = drift(cell.format("(v * 1)"), cell.format("jax.lax.stop_gradient(v * 1)"))
    assert not report.ok
    assert report.outputs["z"] > 0.1
    assert report.drift.statement.backward


def test_a_scan_names_its_step(nb, drift):
    cell = "z, _ = jax.lax.scan(lambda c, r: (jnp.tanh(c @ w + r), None), jnp.zeros(16), x)"
    before = nb.trace(cell)
    nb.setup("x = x.at[4, 2].add(0.5)")
    report = before.diff(nb.trace(cell), values=True)
    assert report.changes == []
    assert (report.drift.statement.span.text, report.drift.rounds) == ("c @ w + r", (4,))
    assert report.drift.error == pytest.approx(0.5)
    assert "in step 4" in report.headline
    assert str(report.inputs) == "[x: other values]"


def test_scans_of_different_lengths_meet_again_afterwards(drift):
    cell = "jax.lax.scan(lambda c, _: (c * 2, None), x, length={})[0].sum()\nz = w * {}"
    report = drift(cell.format(3, 1), cell.format(30, 2))
    assert report.drift.statement.name == "jax.lax.scan"
    assert report.deviations[-1].relative_error == 0.5


def test_a_numpy_loop_names_its_iteration(drift):
    cell = "u = a.copy()\nfor i in range(40):\n    u[1:] += 0.1 * u[:-1]\n    u *= {}"
    report = drift(cell.format("1.0"), cell.format("1.0 + 1e-9 * (i == 23)"))
    assert (report.drift.statement.indices, report.drift.statement.span.line) == ((23,), 5)
    assert report.drift.relative_error == pytest.approx(1e-9, rel=1e-3)
    assert report.blowup is None


def test_the_cause_may_be_an_added_statement_or_an_input(nb, drift):
    report = drift("z = (x * 2) @ w", "z = jnp.tanh(x * 2) @ w")
    assert report.drift.statement.name == "matmul"
    assert report.cause.startswith("It reads `jnp.tanh(x * 2)`")
    before = nb.trace("z = x * 2 @ w")
    nb.setup("w = w + 1")
    after = nb.trace("z = x * 2 @ w")
    assert "input that differs, w" in before.diff(after, values=True).cause
    assert before.diff(after, values=True, inputs={"w": nb["w"] * 3}).ok


def test_rounding_is_no_drift_even_after_cancellation(drift):
    cell = "u = {}\nr = (u - u.mean()).sum().reshape(1)\nz = np.exp(u) @ u"
    report = drift(cell.format("a / 3"), cell.format("a * (1 / 3)"))
    assert report.drift is None
    assert "agree up to rounding" in report.headline
    assert max(own.relative_error for own in report.deviations) > 0.01


def test_roundings_that_a_chaotic_loop_magnifies(drift):
    cell = "u = {}\nfor i in range(99):\n    u = 3.9 * u * (1 - u)"
    report = drift(cell.format("abs(a) / 7"), cell.format("abs(a) * (1 / 7)"))
    assert 10 < report.drift.statement.indices[0] < 60
    assert report.cause.startswith("The statement is the same, and its operands are off by")


def test_precisions_drift_at_once_and_blow_up_later(nb):
    nb.setup(SETUP)
    trace = nb.trace("h = (x + 1) @ w\ns = h * 1e5\nz = s / 1e5")
    report = trace.diff(trace.infer(autocast="float16"), values=True)
    assert report.drift.statement.name == "matmul"
    assert 1e-5 < report.drift.relative_error < 1e-2
    assert (report.blowup.statement.span.text, report.blowup.error) == ("h * 1e5", math.inf)
    view = json.loads(json.dumps(report._repr_mimebundle_()[MIME], allow_nan=False))
    assert view["answer"]["focus"]["node"] == report.drift.statement.id
    assert view["answer"]["overlays"][0] == "Relative error"
    assert view["answer"]["charts"][0]["count"] == 3


def test_numpy_against_a_device():
    def mean_of_steps(steps):
        return np.cumsum(steps * 2)[-1] / len(steps)

    trace = inspector.trace(mean_of_steps)(np.full(1_000_000, 0.1, np.float32))
    assert trace.diff(trace, values=True).ok
    report = trace.diff(trace, values=True, device="cpu")
    assert report.drift.statement.span.text == "np.cumsum(steps * 2)"


def test_integers_keys_and_shared_nans(drift):
    cell = "k = jax.random.key(0)\nn = np.log(-abs(a))\nz = np.arange(3) + (2**60 + {})"
    assert drift(cell.format(0), cell.format(0)).ok
    assert drift(cell.format(0), cell.format(1)).drift.statement.name == "add"


def test_other_shapes_are_not_compared(drift):
    report = drift("z = (x[:2] * 2).sum()", "z = (x[:3] * 2).sum()")
    assert report.drift.statement.name == "sum"
    assert "shapes differ: 2 results" in str(report)


def test_memory_does_not_grow_with_depth():
    def smooth(u, steps):
        for _ in range(steps):
            u = np.sin(u) * 0.5
        return u

    trace = inspector.trace(smooth)(u := np.ones(50_000), 100)
    tracemalloc.start()
    try:
        assert trace.diff(trace, values=True).compared == 200
        assert tracemalloc.get_traced_memory()[1] < 20 * u.nbytes
    finally:
        tracemalloc.stop()


def test_results_that_run_too_far_apart_are_let_go(drift, monkeypatch):
    monkeypatch.setattr(lockstep, "MOST_WAITING_BYTES", 0)
    lines = [f"v{i} = a * {i}" for i in range(8)]
    report = drift("\n".join(lines), "\n".join(reversed(lines)))
    assert report.compared < 8
    assert "ran too far apart" in str(report)
    assert len(report.outputs) == 8


def test_it_reports_progress_and_can_be_stopped(nb, monkeypatch):
    monkeypatch.setattr(progress, "_INTERVAL", -10)
    monkeypatch.setattr(progress, "_PATIENCE", -20)
    nb.setup(SETUP)
    trace = nb.trace("z = transformer(blocks, x, 0)")

    def watcher(title, share):
        if title == "Comparing values" and share > 0.5:
            raise KeyboardInterrupt

    with progress.watched(watcher), pytest.raises(KeyboardInterrupt):
        trace.diff(trace, values=True)
