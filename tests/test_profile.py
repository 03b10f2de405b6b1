"""Where a profile puts the time, and what it says about how it got it.

Each planted statement does hundreds of times the work of any other, so no test rests on a clock.
"""

import jax
import numpy as np
import pytest

from inspector.analysis.profile import events, running, stopwatch, transforms
from inspector.runtime import progress
from notebook_driver import MIME

OP_BY_OP, COMPILED, ESTIMATED = "measured op by op", "measured compiled", "estimated"

TRANSFORMER = """
    def block(p, x):
        q, k, v = jnp.split(x @ p["qkv"], 3, -1)
        x = x + jax.nn.softmax(q @ k.T) @ v
        if "table" in p:
            x = x + jnp.sort(p["table"] * x[0, 0])[:8]
        return x + jnp.tanh(x @ p["up"]) @ p["down"]
    def gpt(blocks, x):
        for p in blocks:
            x = block(p, x)
        return x
    shapes = {"qkv": (8, 24), "up": (8, 16), "down": (16, 8)}
    blocks = [{k: jnp.ones(s) / 50 for k, s in shapes.items()} for _ in range(24)]
    blocks[17]["table"] = jnp.asarray(np.random.default_rng(0).random(400_000, np.float32))
    x, compiled = jnp.ones((4, 8)), jax.jit(gpt)
"""
TRAINING = """
    import flax.linen as nn, optax
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.Dense(1024, name="narrow")(x)
            x = nn.Dense(2048, name="wide")(nn.relu(x))
            return nn.Dense(1, name="head")(x)
    net, optimizer, x = Net(), optax.sgd(0.1), jnp.ones((512, 2))
    params = net.init(jax.random.key(0), x)
    state = optimizer.init(params)
    @jax.jit
    def step(params, state, x):
        grads = jax.grad(lambda params: net.apply(params, x).mean())(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state
"""
SCAN = """
    def cell(h, x):
        h = h + x
        order = jnp.sort(table * h[0])
        return h * order[-4:], h.sum()
    table = jnp.asarray(np.random.default_rng(0).random(20_000, np.float32))
    h, xs = jnp.ones(4), jnp.ones((10, 4))
"""
SCANNING = "last, sums = jax.lax.scan(cell, h, xs)"
NUMPY = """
    def tidy(table):
        return np.sort(table)
    table, x = np.random.default_rng(0).random(500_000), np.ones(4)
"""
NUMPY_LOOP = """
    for i in range(3):
        for j in range(2):
            x = x * 0.5
            x = x + tidy(table)[:4]
"""


def row(report, text):
    [found] = (r for r in report.rows if r.statement.span.text == text)
    return found


def assert_adds_up(report):
    for figures in (report.rows, report.lines, report.groups):
        seconds = [own.seconds for own in figures]
        assert seconds == sorted(seconds, reverse=True)
    assert sum(line.seconds for line in report.lines) == pytest.approx(report.seconds)
    assert sum(line.flops for line in report.lines) == report.flops
    assert {r.statement.kind for r in report.rows} <= {"api", "method"}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "options", "method"),
    [("gpt", "", OP_BY_OP), ("compiled", "", COMPILED), ("compiled", "--abstract", ESTIMATED)],
)
def test_the_slow_block_of_a_deep_transformer(nb, function, options, method):
    nb.setup(TRANSFORMER)
    report = nb.trace(f"y = {function}(blocks, x)", options).profile()

    assert report.first.statement.span.text == 'jnp.sort(p["table"] * x[0, 0])'
    assert report.first.statement.path.endswith("gpt/block[17]")
    assert report.lines[0].line == 5
    blocks = [group.path.rpartition("/")[2] for group in report.groups if "block" in group.path]
    assert blocks == ["block[17]", "block[0..16, 18..23]"]
    assert (row(report, "q @ k.T").count, row(report, "q @ k.T").flops) == (24, 24 * 2 * 4 * 8 * 4)
    assert {r.method for r in report.rows} == {method}
    assert report.first.methods == {"seconds": method, "flops": ESTIMATED, "nbytes": ESTIMATED}
    assert ("Measuring needs values" in str(report)) == (method == ESTIMATED)
    assert_adds_up(report)


def test_the_wide_layer_of_a_training_step_that_jax_has_cached(nb):
    nb.setup(TRAINING + "    step(params, state, x)")
    report = nb.trace("for _ in range(2):\n    params, state = step(params, state, x)").profile()

    products = {r.statement.backward: r for r in report.rows[:2]}
    assert {(r.path.rpartition("/")[2], r.method, r.count) for r in products.values()} == {
        ("wide", COMPILED, 2)
    }
    forward = 2 * (2 * 512 * 1024 * 2048)
    assert (products[False].flops, products[True].flops) == (forward, 2 * forward)
    assert products[True].label.startswith("backward of")
    assert_adds_up(report)


def test_a_gradient_without_jit_is_timed_op_by_op(nb):
    nb.setup("v, w = jnp.ones((2, 3)), jnp.ones((3, 3))\nloss = lambda v: jnp.sin(v @ w).sum()")
    report = nb.trace("g = jax.grad(loss)(v)").profile()
    products = {r.statement.backward: r for r in report.rows if r.statement.span.text == "v @ w"}
    assert products.keys() == {False, True}
    assert all(r.method == OP_BY_OP and r.seconds > 0 for r in products.values())


@pytest.mark.parametrize("most_events", [transforms.MOST_EVENTS, 40], ids=["whole", "cut short"])
def test_the_slow_line_of_a_scan(nb, monkeypatch, most_events):
    monkeypatch.setattr(transforms, "MOST_EVENTS", most_events)
    nb.setup(SCAN)
    report = nb.trace(SCANNING).profile()
    first = report.first
    assert first.statement.span.text == "jnp.sort(table * h[0])"
    assert (first.count, first.method) == (10, COMPILED)
    assert {line.line for line in report.lines} == {2, 3, 4}
    assert_adds_up(report)


def test_fused_statements_name_each_other(nb):
    nb.setup("x = jnp.ones(100_000)\nf = jax.jit(lambda x: jnp.sin(jnp.cos(x)))")
    report = nb.trace("y = f(x)").profile()
    assert [s.span.text for s in row(report, "jnp.cos(x)").fused] == ["jnp.sin(jnp.cos(x))"]


def test_compiled_code_is_timed_op_by_op_while_the_user_has_the_profiler(nb, tmp_path):
    nb.setup(SCAN)
    trace = nb.trace(SCANNING)
    with jax.profiler.trace(tmp_path):
        report = trace.profile()
    assert (report.first.statement.span.line, report.first.count) == (3, 10)
    assert report.first.method == OP_BY_OP
    assert "profiler is in use" in str(report)


def test_a_numpy_loop_costs_at_its_innermost_line(nb):
    nb.setup(NUMPY)
    report = nb.trace(NUMPY_LOOP).profile()
    first = report.first
    assert (first.statement.span.text, first.count, first.timed) == ("np.sort(table)", 6, 6)
    assert (first.method, first.device, first.path) == (OP_BY_OP, "NumPy", "tidy[0..2][0..1]")
    assert report.lines[0].text == "np.sort(table)"
    assert sorted(line.line for line in report.lines[1:]) == [4, 5]
    assert_adds_up(report)


def test_numpy_code_on_a_device(nb):
    nb.setup("import scipy.linalg\na = np.eye(4)")
    report = nb.trace("b = scipy.linalg.sqrtm(a @ a)").profile(device="cpu")
    assert row(report, "a @ a").device.startswith("cpu")
    assert row(report, "scipy.linalg.sqrtm(a @ a)").device == "NumPy"
    assert "In NumPy, and not on cpu" in str(report)


def test_a_long_loop_is_timed_in_part_and_counted_whole(nb, monkeypatch):
    monkeypatch.setattr(running, "LOOP_SECONDS", 0)
    nb.setup("x = np.ones(4)")
    report = nb.trace("for _ in range(100):\n    x = np.sin(x)\ny = x.sum()").profile()
    sine = row(report, "np.sin(x)")
    assert (sine.count, sine.flops) == (100, 400)
    assert sine.timed < 10
    assert row(report, "x.sum()").method == OP_BY_OP
    assert "Timed on the first iterations only" in str(report)


def test_it_changes_nothing_and_repeats_no_side_effect(nb, tmp_path, capfd):
    nb.setup(f"a, rng, path = np.ones(4), np.random.default_rng(0), {str(tmp_path / 'a.npy')!r}")
    nb.setup("@jax.jit\ndef loud(v):\n    jax.debug.print('loud {}', v)\n    return v * 2")
    trace = nb.trace("a += rng.random(4)\nnp.save(path, a)\nprint(a)\nb = loud(a)")
    (tmp_path / "a.npy").unlink()
    given = {"a": np.ones(4), "rng": np.random.default_rng(1)}
    capfd.readouterr()

    assert row(trace.profile(given), "rng.random(4)").method == OP_BY_OP
    assert given["a"].tolist() == [1] * 4
    assert given["rng"].random() == np.random.default_rng(1).random()
    assert (list(tmp_path.iterdir()), capfd.readouterr().out) == ([], "")


def test_repeats_of_a_write_do_not_reach_what_follows(nb):
    nb.setup("a = np.arange(10.0)")
    report = nb.trace("a[2:] -= 3\nb = a[a > 0]\nc = np.sqrt(b)").profile()
    assert row(report, "np.sqrt(b)").flops == 7


def test_inputs_that_overlap(nb):
    nb.setup("a = np.arange(6.0)\nv = a[2:]")
    report = nb.trace("a -= 3\nw = np.sqrt(v[v > 0])").profile()
    assert (row(report, "np.sqrt(v[v > 0])").flops, report.notes) == (2, [])


def test_a_gradient_that_branches_on_a_value_is_estimated(nb):
    nb.setup("v = jnp.ones(3)\nloss = lambda v: (v @ v if v[0] > 0 else v.sum())")
    report = nb.trace("g = jax.grad(loss)(v)\nh = g * 2").profile()
    assert (row(report, "v @ v").method, row(report, "g * 2").method) == (ESTIMATED, OP_BY_OP)
    assert "Cannot run again, and so estimated: `jax.grad(loss)(v)`" in str(report)


def test_what_follows_an_unknown_call_is_still_timed(nb, install):
    install("elsewhere", "calls = []\ndef load(a):\n    calls.append(1)\n    return a + 1")
    nb.setup("import elsewhere\na = np.ones(3)")
    report = nb.trace("b = elsewhere.load(a)\nc = b * 2").profile()
    assert [s.span.text for s in report.skipped] == ["elsewhere.load(a)"]
    assert (row(report, "b * 2").method, nb["elsewhere"].calls) == (OP_BY_OP, [1])


def test_a_cell_that_raised_and_one_with_nothing_to_time(nb):
    nb.setup("a = np.ones(3)")
    nb.run_traced("b = a * 2\nc = b @ np.ones(4)")
    report = nb["inspector"].last().profile()
    assert row(report, "a * 2").method == OP_BY_OP
    assert "incomplete" in str(report)
    empty = nb.trace("b = a").profile()
    assert (empty.first, empty.seconds) == (None, 0)
    assert empty._repr_mimebundle_()[MIME]["answer"]["headline"] == "There is no statement to time."


def test_released_inputs_leave_the_estimates(nb):
    nb.setup("a = np.ones((3, 3))")
    trace = nb.trace("b = a @ a")
    trace.release()
    report = trace.profile()
    assert (report.first.method, report.flops) == (ESTIMATED, 54)
    assert "is gone" in str(report)


def test_the_graph_opens_at_the_slowest_statement(nb):
    nb.setup(NUMPY)
    report = nb.trace(NUMPY_LOOP).profile()
    view = report._repr_mimebundle_()[MIME]
    answer = view["answer"]
    assert (answer["focus"]["node"], view["overlay"]) == (report.first.statement.id, "Time")
    assert answer["focus"]["indices"] == []
    assert answer["overlays"] == ["Time", "FLOPs", "Bytes moved", "Alive at the peak"]
    assert OP_BY_OP in answer["tables"][0]["rows"][0]["cells"]
    assert max(point["value"] for point in answer["charts"][0]["points"]) == report.memory.peak


@pytest.mark.parametrize("cell", ["y = loss(v)", "y = jax.grad(loss)(v)", "y = jax.jit(loss)(v)"])
def test_it_shows_progress_and_can_be_interrupted(nb, monkeypatch, cell):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    nb.setup("v = jnp.ones(3)\nloss = lambda v: jnp.sin(jnp.cos(v * 2) + 1).sum()")
    trace, shares = nb.trace(cell), []

    def watch(title, share):
        shares.append(share)
        if share > 0.3:
            raise KeyboardInterrupt

    with progress.watched(watch), pytest.raises(KeyboardInterrupt):
        trace.profile()
    assert shares == sorted(shares)
    assert shares[-1] < 1
    assert trace.profile().first.method != ESTIMATED


def test_a_cold_call_and_a_disturbed_one_are_repeated(monkeypatch):
    lengths = iter([9.0, *[1.0] * 5, 1.5, 20.0, *[1.2] * 5])
    monkeypatch.setattr(stopwatch, "once", lambda call: (call(), next(lengths)))
    monkeypatch.setattr(stopwatch, "_PATIENCE", float("inf"))
    watch = stopwatch.Stopwatch()
    assert [watch.time("key", list)[1] for _ in range(3)] == [1.0, 1.5, 1.2]


def test_the_clock_stops_only_once_the_device_is_done(nb, monkeypatch):
    nb.setup("a = jnp.ones((600, 600))")
    trace, were_ready = nb.trace("b = a @ a"), []

    def once(call):
        result = call()
        were_ready.append(result.is_ready())
        return result, 1.0

    monkeypatch.setattr(stopwatch, "once", once)
    assert trace.profile().seconds == 1.0
    assert set(were_ready) == {True}


def test_kernels_that_overlap_share_the_time():
    spans = {
        "a": np.array([[0.0, 4, 4]]),
        "b": np.array([[2.0, 6, 6]]),
        "handed over": np.array([[0.0, 0, 9]]),
    }
    seconds = {name: timing.seconds for name, timing in events.timings(spans, 1).items()}
    assert seconds == {"a": 3, "b": 3, "handed over": 3}
