"""A loaded trace has the profile that its original has without values."""

import json
import pathlib

import jax
import pytest

import inspector
from inspector.notebook import questions, sidebar
from inspector.runtime import progress
from notebook_driver import MIME

SAMPLE = pathlib.Path(__file__).parents[1] / "samples" / "trace-1.json"
SETUP = """
x, w, a = jnp.ones((4, 8)), jnp.eye(8), np.ones((6, 6))
layers = [w * k for k in range(3)]

def loss(layers, h):
    for p in layers:
        h = jnp.tanh(h @ p)
    return h.sum()

step = jax.jit(jax.grad(loss))
"""
CELLS = {
    "nothing": "n = 1",
    "numpy": "b = a.T[1:]; c = np.linalg.inv(b @ b.T + np.eye(5)); c[0] += 1; print(c.sum())",
    "loops": """
        for i in range(40):
            for j in range(30):
                a[i % 6] = (a @ a)[j % 6] * 0
    """,
    "jit(grad)": "for _ in range(3):\n    grads = step(layers, x)",
    "another jaxpr each time": "for k in range(4):\n    x = jax.jit(lambda v: v * k)(x)",
    "a library's call": "import optax; y = optax.huber_loss(x, delta=0.5)",
    "scan": "y = jax.lax.scan(lambda h, r: (h @ w + r, h.sum()), x, x)",
    "while": "y = jax.lax.while_loop(lambda h: h.sum() < 99, lambda h: h @ w + 1, x)",
    "failed": "b = a @ a; y = x @ w; z = y @ x",
}


@pytest.fixture
def nb(nb):
    nb.setup(SETUP)
    return nb


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(trace):
        path, again = tmp_path / "trace.json", tmp_path / "again.json"
        trace.save(path)
        loaded = inspector.load(path)
        loaded.save(again)
        assert again.read_bytes() == path.read_bytes()
        return loaded

    return reloaded


def figures(report):
    """All of it but the note on why there are no values."""

    def place(statement):
        return statement and (statement.id, statement.indices)

    assert report.notes[0].startswith("Times are estimates")
    sums, memory = (*report.rows, *report.lines, *report.groups), report.memory
    return {
        "sums": [(place(f.statement), f.label, f.seconds, f.flops, f.nbytes) for f in sums],
        "rows": [(row.count, row.device, row.method) for row in report.rows],
        "peak": (memory.peak, place(memory.statement)),
        "alive": [(a.name, str(a.meta), a.nbytes, place(a.statement)) for a in memory.alive],
        "timeline": [(place(statement), nbytes) for statement, nbytes in memory.timeline],
        "rest": (report._shares, list(map(place, report.skipped)), report.notes[1:]),
    }


def without_values(nb, trace, **options):
    trace.release()
    nb.reset()
    return figures(trace.profile(**options))


@pytest.mark.sweep
@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_cells(nb, reloaded, monkeypatch, cell):
    # IPython takes seconds to format a traceback through JAX.
    monkeypatch.setattr(nb.shell, "showtraceback", lambda *_, **__: None)
    nb.run_traced(cell, "--quiet")
    trace = inspector.last()
    assert trace.complete == (cell != CELLS["failed"])
    report = reloaded(trace).profile()
    assert "It was loaded from a file." in report.notes[0]
    if cell == CELLS["nothing"]:
        assert (report.rows, report.memory.peak) == ([], 0)
    else:
        assert figures(report) == without_values(nb, trace)
        assert report.flops > 0


def test_symbolic_sizes(nb, reloaded):
    trace = nb.trace("y = x @ w; g = step(layers, y)", '--abstract --dims "x=B,8" --quiet')
    report = reloaded(trace).profile()
    assert figures(report) == figures(trace.profile())
    assert "B" in report.flops
    assert report.notes[1].startswith("Times and memory are for B = ")


def test_figures_past_64_bits(reloaded):
    huge = jax.ShapeDtypeStruct((2**24, 2**24), "float32")
    trace = inspector.trace(lambda x: x @ x, abstract=True)(huge)
    assert reloaded(trace).profile().flops == trace.profile().flops == 2**73


@pytest.mark.parametrize(("options", "device"), [("--device cpu", None), ("", "cpu")])
def test_numpy_on_a_device(nb, reloaded, options, device):
    trace = nb.trace("b = a @ a + 1", f"{options} --quiet")
    report = reloaded(trace).profile(device=device)
    assert report.first.device.startswith("cpu")
    assert figures(report) == without_values(nb, trace, device=device)


def test_other_rates_need_no_device():
    trace = inspector.load(SAMPLE)
    here, there = trace.profile(), trace.profile(device="gpu")
    assert (there.flops, there.memory.peak) == (here.flops, here.memory.peak)
    assert there.seconds > here.seconds
    assert "typical GPU" in there.notes[0]


def test_what_it_cannot_serve():
    trace = inspector.load(SAMPLE)
    with pytest.raises(inspector.ReplayError, match="loaded from a file, and cannot run on `inp"):
        trace.profile({})
    for device in ("gpu:1", "auto", [], jax.devices()[0]):
        with pytest.raises(inspector.DeviceError, match='pass "cpu", "gpu" or "tpu"'):
            trace.profile(device=device)


def test_it_shows_on_the_graph_and_from_the_sidebar(nb):
    trace = inspector.load(SAMPLE)
    report = trace.profile()
    shown = report._repr_mimebundle_()[MIME]["answer"]
    assert shown["headline"] == report.headline
    question = {"trace": sidebar.bundle(trace)[MIME]["id"], "ask": "analysis"}
    question, answers = question | {"analysis": "profile", "job": "loaded", "node": 0}, []
    questions.reply(question, lambda _: None, answers.append)
    assert answers[0]["answer"]["tables"] == shown["tables"]


def test_a_file_need_not_have_them(tmp_path, reloaded):
    document = json.loads(SAMPLE.read_text())
    del document["estimates"]
    (tmp_path / "bare.json").write_text(json.dumps(document))
    with pytest.raises(inspector.ReplayError, match="a file that has no estimates"):
        reloaded(inspector.load(tmp_path / "bare.json")).profile()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("inspector.analysis.profile.estimates.MOST_STAGED", 0, "trace more than 0 distinct"),
        ("inspector.analysis.profile.estimates.interiors_of", None, "raised a TypeError"),
        ("inspector.storage.estimates.MOST_BYTES", 1, r"not have loaded.*estimates\.interiors"),
    ],
)
def test_a_trace_is_saved_without_them(nb, reloaded, monkeypatch, name, value, reason):
    trace = nb.trace("g = step(layers, x + 1)", "--quiet")
    monkeypatch.setattr(name, value)
    loaded = reloaded(trace)
    assert str(loaded.ir) == str(trace.ir)
    with pytest.raises(inspector.ReplayError, match=f"no estimates.*{reason}"):
        loaded.profile()


def test_saving_calls_no_cost_and_shows_no_progress(nb, reloaded, monkeypatch, request):
    nb.setup("""
        calls = []
        cost = lambda v: calls.append("cost") or 7
        op = inspector.ops.register("saved::op", lambda v: v * 2, meta="()->()", cost=cost)
    """)
    request.addfinalizer(lambda: inspector.ops.unregister("saved::op"))
    trace = nb.trace("y = jax.jit(lambda v: op(v) @ w)(op(x))", "--quiet")
    with monkeypatch.context() as patch:
        patch.setattr(progress.Work, "reach", lambda *_: nb["calls"].append("progress"))
        loaded = reloaded(trace)
    assert nb["calls"] == []
    report = loaded.profile()
    assert report.flops == 2 * 4 * 8 * 8
    assert "FLOPs leave out `op(" in report.notes[-1]
    assert trace.profile().flops > report.flops
