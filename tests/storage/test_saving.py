"""A loaded trace shows and compares as its original does, and holds no arrays."""

import json
import pathlib
import re
import subprocess
import sys

import jax
import pytest

import inspector
from inspector.notebook import questions, sidebar
from inspector.quantization import AbsMax, QuantConfig
from inspector.storage import files, reader
from inspector.view import model
from notebook_driver import MIME
from saved_traces import check_round_trip, facts, primitives

SAMPLES = pathlib.Path(__file__).parents[1] / "samples"
SETUP = """
import collections, enum, functools
x, w = jnp.ones((4, 8)), jnp.eye(8)
a, b = np.arange(7001.0, 7007.0), np.ones(6, np.float32)
Mode = enum.Enum("Mode", "ON OFF")
"""


@pytest.fixture
def nb(nb):
    nb.setup(SETUP)
    return nb


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(trace):
        trace.save(tmp_path / "trace.json")
        return inspector.load(tmp_path / "trace.json")

    return reloaded


CELLS = {
    "nothing": "n = 1",
    "constants": """
        größe = np.clip(a, -np.inf, float("nan"))[..., None] * -0.0 + 2j + np.float32(0.1)
        big = a.astype(object) * 10**40 > 10**5000
        names = np.char.add(np.array(["é"]), "\\ud800🙂")
        odd = {Mode.ON: np.isin(a, range(3)), (1, b"k"): a.astype("M8[s]"), None: a.astype(">f4")}
        rows = np.zeros(2, [("p", "f4"), ("q", "i8")])
    """,
    "loops": """
        for i in range(3):
            for j in range(4):
                a[i + j] = a[j] * i + b[int(b[j])]
    """,
    "transforms": """
        key = jax.random.split(jax.random.key(0))
        with jax.default_matmul_precision("highest"):
            g = jax.grad(lambda w: jax.lax.scan(lambda h, r: (h @ w + r, 0), x, x)[0].sum())(w)
    """,
    "equal programs in nested loops": """
        for i in range(3):
            for j in range(3):
                x = jax.vmap(lambda v: v + 1)(x)
    """,
    "retraces": "for _ in range(5):\n    x = jax.jit(lambda v: v + 1)(x)",
    "warnings": "c = a[:, None].copy(); d = c - b; e = a[a > 0]; print(d)",
    "shape error in a loop": "for m in (a, a, a, b[:2]):\n    a = a + m",
    "own exception": "class Odd(KeyError): pass\ny = x + 1\nraise Odd(y.shape)",
}


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_cells(nb, cell, tmp_path):
    error = nb.run_traced(cell, "--quiet").error
    trace = inspector.last()
    loaded = check_round_trip(trace, tmp_path)
    assert primitives(loaded) == primitives(trace)
    assert (error is None) == (cell not in list(CELLS.values())[-2:]) == loaded.complete
    if error:
        assert type(loaded.error.exception).__name__ == type(error).__name__
        assert isinstance(loaded.error.exception, (KeyError, ValueError))
        assert repr(loaded.error.statement) == repr(trace.error.statement)


@pytest.mark.parametrize("options", ['--dims "x=B,8"', "--abstract", "--device cpu"])
def test_options(nb, options, tmp_path):
    cell = "y = jnp.concatenate([x, x])[1:] @ w / x.shape[0] ** 0.5; c = np.sort(a * 2)"
    trace = nb.trace(cell, f"{options} --quiet")
    assert primitives(check_round_trip(trace, tmp_path)) == primitives(trace)


def test_sizes_that_are_no_polynomials(nb, tmp_path):
    cell = "n = len(a); c = np.ones((int(n**0.5), 1 + (n != 3), n << 1))"
    trace = nb.trace(cell, "--quiet")
    inferred = trace.infer({"a": "N"})
    assert check_round_trip(inferred, tmp_path).outputs["c"] == inferred.outputs["c"]
    assert "int(N**0.5)" in inferred.outputs["c"].shape


def test_a_custom_op(nb, tmp_path, request):
    nb.setup('twice = inspector.ops.register("saved::twice")(lambda v, *, k=2: v * k)')
    request.addfinalizer(lambda: inspector.ops.unregister("saved::twice"))
    trace, other = (nb.trace(f"y = twice(x, k={k})", "--quiet") for k in (2, 3))
    loaded = check_round_trip(trace, tmp_path)
    assert [statement.name for statement in loaded.ir.walk()] == ["saved::twice"]
    assert str(loaded.diff(other)) == str(trace.diff(other)) != "The programs are the same."


def test_quantized(nb, tmp_path):
    trace = nb.trace("y = jnp.tanh(x @ w)", "--params w --quiet")
    quantized = trace.quantize(QuantConfig(AbsMax())).trace
    loaded = check_round_trip(quantized, tmp_path)
    assert str(trace.diff(loaded)) == str(trace.diff(quantized)) != "The programs are the same."


@pytest.mark.parametrize(
    ("cell", "old", "new"),
    [
        ("y = x.sum(dtype=jnp.float32) * 2.0", "2.0", "2"),
        ("c = a.astype(np.float32)", "32", "16"),
        ("c = a * np.float32(2)", "(2)", "(3)"),
        ("c = np.poly1d([1.0, 2.0])(a)", "2.0", "3.0"),
        ("for i in range(5):\n    a[i] = 1 + (i == 3)", "== 3", "== 4"),
        ("y = jax.lax.scan(lambda c, r: (c + r, c), x[0], x, reverse=False)", "False", "True"),
        ("f = jax.jit(lambda v: v * 2.5); f(x); y = f(x)", "2.5", "3.5"),
        ("import optax; y = optax.huber_loss(x, delta=0.5)", "0.5", "0.7"),
    ],
)
def test_a_change_is_found_as_between_live_traces(nb, reloaded, cell, old, new):
    before, after = (nb.trace(own, "--quiet") for own in (cell, cell.replace(old, new)))
    want = before.diff(after)
    assert want.changes
    for a, b in ((reloaded(before), after), (before, reloaded(after))):
        assert str(a.diff(b)) == str(want)
    assert str(reloaded(before).diff(reloaded(after))) == str(want)


def test_weights_tell_which_layer_is_new(nb, reloaded):
    cell = "for p in layers:\n    h = jnp.tanh(h @ p)"
    nb.setup("h, layers = x, [w * k for k in range(4)]")
    before = reloaded(nb.trace(cell, "--quiet"))
    nb.setup("h = x; layers.insert(1, w * 9)")
    (change,) = before.diff(nb.trace(cell, "--quiet")).changes
    assert (change.kind, change.new.indices) == ("added", (1,))


def test_a_diff_names_other_versions(nb, reloaded, monkeypatch):
    before, after = reloaded(nb.trace("y = x + 1", "--quiet")), nb.trace("y = x + 2", "--quiet")
    monkeypatch.setattr(jax, "__version__", "99")
    assert re.search(r"other versions.*JAX \S+ → 99", before.diff(after).notes[0])


def test_no_array_is_in_the_file(nb, tmp_path):
    cell = """
        out = {"text": str(a), "bytes": a.tobytes(), "list": a.tolist(), "p": np.poly1d(a)(b)}
        add = functools.partial(np.add, kept)
        y = jax.jit(lambda v: jax.pure_callback(add, v, v) * kept)(jnp.asarray(b))
        for number in a.astype(int):
            b = b + len({int(number): 0})
    """
    nb.setup("kept = a.astype('f4')")
    nb.trace(cell, "--quiet").save(tmp_path / "trace.json")
    # The first is the key that Python took, which `guards` shows.
    assert set(re.findall(r"\b700\d\b", (tmp_path / "trace.json").read_text())) == {"7001"}


def test_loops_stay_folded(nb, tmp_path):
    sizes = []
    for count in (10, 1000):
        nb.trace(f"for i in range({count}):\n    a = a * 0.5 + i", "--quiet").save(
            tmp_path / "t.json"
        )
        sizes.append((tmp_path / "t.json").stat().st_size)
    assert sizes[1] < sizes[0] + 50


def test_variables_keep_their_structure():
    loaded = inspector.load(SAMPLES / "trace-1.json")
    settings, pair = loaded.inputs["settings"], loaded.outputs["pair"]
    assert (settings.name, str(settings.table[1, 2])) == ("größe", "f64[5]")
    assert repr(pair) == "Pair(left=f32[2,4], right=f32[4])"
    assert pair.left == loaded.inputs["x"]


def test_what_needs_values_or_functions_says_why_not(tmp_path):
    trace = inspector.load(SAMPLES / "trace-1.json")
    first = trace.ir.statements[0]
    plain = "run as_function verify find_nans scales infer cache_info"
    calls = dict.fromkeys(plain.split(), ()) | dict.fromkeys(("value", "describe"), (first,))
    calls |= {"lower": ("gpu",), "quantize": (QuantConfig(AbsMax()),), "gradient": (first,)}
    for name, arguments in (*calls.items(), ("export", (tmp_path / "a.py",))):
        with pytest.raises(inspector.InspectorError, match="sample was loaded from a file"):
            getattr(trace, name)(*arguments)
    with pytest.raises(inspector.InspectorError, match="loaded from a file"):
        trace.diff(trace, values=True)
    later = next(s for s in trace.ir.walk(unroll=True) if s.indices == (1, 2))
    with pytest.raises(inspector.InspectorError, match="lacks the primitives"):
        _ = later.body
    assert (trace.release(), trace.compilations) == (None, [])


def test_the_viewer_is_served_and_not_linked_to_this_kernel(nb):
    trace = inspector.load(SAMPLES / "trace-1.json")
    view = sidebar.bundle(trace)[MIME]
    tanh = next(node["id"] for node in view["nodes"] if node["op"] == "jax.numpy.tanh")
    question = {"trace": view["id"], "node": tanh}
    assert questions.answer(question | {"ask": "primitives"})["primitives"][0]["name"] == "tanh"
    assert "loaded from a file" in questions.answer(question | {"ask": "hlo"})["note"]
    assert view["cells"] == {}
    assert trace.widget().view["nodes"] == view["nodes"]


def test_a_failed_save_leaves_the_file(nb, tmp_path, monkeypatch):
    trace, path = nb.trace("y = x + 1 + 1", "--quiet"), tmp_path / "trace.json"
    with pytest.raises(inspector.InspectorError, match="Cannot write"):
        trace.save(path / "inside")
    path.write_text("before")
    monkeypatch.setattr(reader, "MOST_EXECUTED", 1)
    with pytest.raises(inspector.ExportError, match=r"Cannot save cell_\d+ .*limit of 1 "):
        trace.save(path)
    assert [own.read_text() for own in tmp_path.iterdir()] == ["before"]


def test_version_1_loads_in_a_fresh_process_without_a_backend():
    """Never write the sample anew: it stands for the files that users have."""
    code = """
import json, sys, inspector, jax
from jax._src import xla_bridge
trace = inspector.load(sys.argv[1])
view = trace._repr_mimebundle_()["application/vnd.graph-inspector+json"]
assert trace.diff(inspector.load(sys.argv[1])).ok and trace.inputs and trace.outputs
assert trace.profile()._repr_mimebundle_() and trace.profile(device="tpu").flops
assert not xla_bridge.backends_are_initialized() and "optax" not in sys.modules
print(json.dumps([str(trace.ir), view]))
"""
    command = [sys.executable, "-c", code, SAMPLES / "trace-1.json"]
    text, view = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert f"{text}\n" == (SAMPLES / "trace-1.txt").read_text("utf-8")
    assert [len(view[key]) for key in ("breaks", "hazards", "retraces")] == [1, 1, 1]
    assert facts(inspector.load(SAMPLES / "trace-1.json"))["view"] == view | {"id": None}


def test_each_version_has_a_sample():
    for version in range(1, files.VERSION + 1):
        assert inspector.load(SAMPLES / f"trace-{version}.json").complete
    for version in range(1, model.VERSION + 1):
        notebook = json.loads((SAMPLES / f"output-{version}.ipynb").read_bytes())
        assert notebook["cells"][1]["outputs"][0]["data"][MIME]["version"] == version


def test_version_1_equals_its_code_traced_now(nb):
    """So its checksums still mean the same. Another JAX may make other jaxprs."""
    cells = json.loads((SAMPLES / "output-1.ipynb").read_bytes())["cells"]
    nb.setup("".join(cells[0]["source"]))
    trace = nb.trace("".join(cells[1]["source"]).partition("\n")[2], "--quiet")
    report = inspector.load(SAMPLES / "trace-1.json").diff(trace)
    assert not report.inputs
    assert report.ok or "JAX" in report.notes[0]
