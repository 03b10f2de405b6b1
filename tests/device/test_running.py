"""What runs where under `--device`, what is compiled, and what the output says."""

import jax
import numpy as np
import pytest
from IPython.core.error import UsageError

import inspector
from inspector.capture.deferred import deferral, scalars, store
from notebook_driver import MIME, assert_same
from test_cases import CASES

HEAT = """
for _ in range(50):
    u[1:-1] += 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1])
"""
# JAX code runs as it does in any trace.
NUMPY_CASES = [
    case
    for case in CASES
    if "device" in case.get("modes", ["device"]) and "jax" not in case["setup"] + case["cell"]
]
HAS_GPU = any(device.platform == "gpu" for device in jax.devices())


def test_numpy_does_not_compute_first(nb):
    # Nothing needs the products, which would take NumPy minutes.
    nb.setup("x = np.ones(8)")
    cell = "y = np.exp(x)\nbig = np.ones((20_000, 20_000), 'f4')\nbig = big @ big @ big\ndel big"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("inspector.capture.deferred.memory.POISONS", False)
        execution = nb.trace(cell, "--device cpu").execution
    assert (execution.statements, execution.on_host, execution.downloaded) == (4, (), 64)
    assert_same(nb["y"], np.exp(np.ones(8)))


@pytest.mark.sweep
@pytest.mark.parametrize("case", NUMPY_CASES, ids=lambda case: case["id"])
def test_case(as_plain, case):
    as_plain(case["cell"], f"SEED = 0\n{case['setup']}")


def test_a_loop_is_one_launch_and_a_second_run_compiles_nothing(nb):
    nb.setup("u = np.linspace(0, 1, 999) ** 2; want = u.copy()")
    first, second = (nb.trace(HEAT, "--device cpu").execution for _ in range(2))
    nb.setup(f"got, u = u, want\n{HEAT}{HEAT}")
    assert_same(nb["got"], nb["u"])
    assert (first.launches, first.compilations, first.statements) == (1, 1, 250)
    assert (second.launches, second.compilations, second.seconds["compiling"]) == (1, 0, 0)


def test_data_stays_on_the_device_between_breaks(as_plain):
    cell = """
    for k in range(30):
        u[k : k + 100] *= 0.5 + 1 / (k + 2)
        start = time.time() * 0
        print(k, f"{u.sum():.3f}")
    """
    first, second = (as_plain(cell, "u = np.ones(10_000)") for _ in range(2))
    assert (first.launches, first.uploaded, first.downloaded) == (30, 80_000, 80_000 + 30 * 8)
    assert first.compilations <= 4
    assert (first.on_host, second.compilations) == ((), 0)
    assert "waits for it 30 times at line 5" in first.advice[-1]


def test_a_progress_bar_is_no_break(as_plain):
    cell = "for t in tqdm(np.linspace(0, 1, 20), disable=True):\n    a += t"
    assert as_plain(cell, "from tqdm import tqdm").launches == 1


def test_a_generator_of_the_users_is_no_break(as_plain):
    cell = "def rows():\n    for i in range(4): yield a[i] * 2\nfor r in rows():\n    v += r"
    assert as_plain(cell).launches == 1


def test_a_time_includes_the_work_before_it(as_plain):
    assert as_plain("c = a * 2; time.perf_counter(); d = c + 1").launches == 2


def test_shapes_that_change_each_round_do_not_compile_for_ever(as_plain):
    execution = as_plain(
        "for k in range(1, 40):\n    print(round(w[:k].sum(), 3))", "w = rng.random(50)"
    )
    assert execution.compilations <= 4
    assert "compile anew" in execution.on_host[0].reason


def test_a_long_loop_runs_in_bounded_parts(as_plain, monkeypatch):
    monkeypatch.setattr(store, "_MOST_ENTRIES", 100)
    execution = as_plain(HEAT + HEAT, "u = np.linspace(0, 1, 99) ** 2")
    assert execution.launches > 8
    assert execution.compilations <= 4


def test_scalars_are_computed_at_once_where_they_cannot_be_filled(as_plain, monkeypatch):
    monkeypatch.setattr(scalars, "can_fill", lambda dtype: False)
    assert as_plain("s = (a * 1.25).std(); t = (a * 2)[0, 0] + s").launches == 2


@pytest.mark.parametrize("code", "bBhHiIlLefdFD")
def test_a_scalar_can_be_filled(code):
    scalar = scalars.unfilled(np.dtype(code))
    scalars.fill(scalar, 5)
    assert (scalar, scalars.unfilled(np.dtype(code)) == 5) == (5, False)


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("for _ in range(9): a += 1", "arrays are tiny"),
        ("for i in range(300): w[i] = w[i - 1] * 2", "element by element"),
        ("w += 1\nfor i in range(300): w[i] = w[i - 1] * 2", "element by element"),
        ("w += 1", None),
    ],
)
def test_it_says_where_the_device_does_not_pay(as_plain, cell, advice):
    found = as_plain(cell, "w = np.zeros(100_000)").advice
    assert [advice in text for text in found] == [True] * bool(advice)


def test_the_output_says_where_each_part_ran(nb):
    nb.setup("x = np.arange(9.0)")
    (shown,) = nb.run_traced("y = x * 2\nz = np.unique(y)", "--device CPU").displayed
    summary, host, _ = shown[MIME]["notes"]
    assert summary.startswith("1 NumPy statement ran on cpu:0 in 1 launch: recording ")
    assert all(word in summary for word in ("compiling", "transfer", "compute"))
    assert host == "On the host: line 3 `np.unique(y)` (its size depends on the values)."
    assert host in shown["text/plain"]
    (overlay,) = (o for o in shown[MIME]["overlays"] if o["name"] == "On the host")
    assert [entry[1] for entry in overlay["entries"]] == ["on host"]


def test_the_graph_is_that_of_a_plain_trace_and_replays(nb):
    cell = "s = (x * k).sum(); i = x.argmax(); y = np.roll(x, i) / s; y[1:] += 1"
    nb.setup("x, k = np.array([1.0, 5, 2]), 2.0")
    plain, trace = nb.trace(cell), nb.trace(cell, "--device cpu")
    assert str(trace.ir).splitlines()[1:] == str(plain.ir).splitlines()[1:]
    other = {"x": np.array([0.0, 3, 1]), "k": 4.0}
    assert_same(trace.run(other), plain.run(other))
    assert plain.execution is None


def test_a_function_runs_on_a_device():
    x = np.linspace(0, 1, 7)
    trace = inspector.trace(lambda x, k: np.sin(x) * k, device=jax.devices("cpu")[0])(x, k=2)
    assert_same(trace.result, np.sin(x) * 2)
    assert trace.execution.statements == 2


def test_narrow_keeps_numpys_dtypes_and_says_so(nb):
    nb.setup("x = np.full(4, 1 + 2.0**-40)")
    execution = nb.trace("y = x * 3", "--device cpu --narrow").execution
    assert (nb["y"].dtype, nb["y"].tolist()) == (np.float64, [3.0] * 4)
    assert "in 32 bits" in repr(execution)


def test_what_a_platform_lacks_runs_on_the_host(as_plain, monkeypatch):
    monkeypatch.setattr(deferral.devices, "platform_of", lambda device: "tpu")
    cell = "c = f * 2; r = np.linalg.inv(c + np.eye(3))"
    execution = as_plain(cell, "f = rng.random((3, 3), 'f4')")
    assert execution.statements == 1
    assert [place.span.text for place in execution.on_host][-1].startswith("np.linalg.inv")
    assert all("TPU" in place.reason for place in execution.on_host)


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
@pytest.mark.parametrize("line", ["%%trace --device gpu\nran = 1", "%trace --device GPU:1 ran = 1"])
def test_a_missing_device_stops_the_cell_before_it_runs(nb, line):
    outcome = nb.run(line)
    error = outcome.error
    assert isinstance(error, inspector.DeviceError)
    assert outcome.stdout.strip() == f"DeviceError: {error}"
    assert "cpu:0" in str(error)
    assert "graph-inspector[cuda]" in str(error)
    assert "ran" not in nb.variables()


@pytest.mark.parametrize("options", ["--narrow", "--fast", "--device cpu --abstract", "--device"])
def test_options_that_do_not_go_together(nb, options):
    assert isinstance(nb.run(f"%%trace {options}\nran = 1").error, UsageError)


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_cases_on_a_gpu(as_plain, subtests):
    for case in NUMPY_CASES:
        with subtests.test(case["id"]):
            as_plain(case["cell"], f"SEED = 0\n{case['setup']}", device="gpu")


def test_a_result_too_large_for_the_host_is_numpys_error_and_no_fault(nb):
    nb.setup("v = np.ones(1 << 23)")
    outcome = nb.run("%%trace --device cpu --quiet\nw = v * 2\ntable = np.outer(v, v)")
    assert isinstance(outcome.error, MemoryError)
    assert outcome.warnings == []
    assert (nb["w"] == 2).all()
    assert inspector.last().error.statement.span.text == "np.outer(v, v)"
