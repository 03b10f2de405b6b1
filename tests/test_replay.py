import contextlib
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.runtime.running import evaluation
from notebook_driver import assert_same


@pytest.fixture
def lowered(monkeypatch):
    """The statements that JAX traced, which it does once for each compilation."""
    statements, apply = [], evaluation.Lowering.apply
    monkeypatch.setattr(
        evaluation.Lowering, "apply", lambda self, s: statements.append(s) or apply(self, s)
    )
    return statements


def affine(params, x, scale=2.0):
    return (x @ params["w"] + params["b"]) * scale


@pytest.fixture
def trace():
    params = {"w": jnp.ones((3, 2)), "b": jnp.zeros(2), "kind": "dense"}
    return inspector.trace(affine)(params, jnp.ones((4, 3)), scale=0.5)


def test_traced_call(trace):
    assert list(trace.inputs) == ["params", "x", "scale"]
    assert trace.name.startswith("affine")
    assert trace is inspector.last()
    assert_same(trace.result, jnp.full((4, 2), 1.5))
    got = trace.run({"x": np.full((4, 3), 2.0), "scale": 3})
    assert_same(got, {"result": jnp.full((4, 2), 18.0)})


def test_compiles_once(trace, lowered):
    trace.run()
    assert len(lowered) == 3
    trace.run({"x": jnp.zeros((4, 3)), "scale": 0.1})
    assert len(lowered) == 3


@pytest.mark.parametrize("body", ["z = np.sin(z) + 0.01", "z[i % 4] = z[i % 3 - 1] / 2 + i * 0.01"])
def test_long_loop_compiles_a_bounded_amount(nb, lowered, body):
    nb.setup("z = np.linspace(0, 1, 4)")
    trace = nb.trace(f"for i in range(3000):\n    {body}")
    assert_same(trace.run()["z"], nb["z"])
    assert len(lowered) <= 600


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"xs": 1}, r"Unknown input 'xs'. Did you mean 'x'\? The inputs are: params, x, scale"),
        ({"x": jnp.ones((4, 5))}, r"cannot take x as f32\[4,5\], recorded as f32\[4,3\]"),
        ({"x": jnp.ones(3)}, r"input x must be f32\[4,3\].* it is f32\[3\].* number of axes"),
        ({"x": np.ones((4, 3), int)}, r"input x must be f32\[4,3\].* it is i64\[4,3\]"),
        ({"x": "text"}, r"input x must be an array, f32\[4,3\], not a str"),
        ({"x": None}, r"input x must be an array"),
        ({"x": np.ma.ones((4, 3))}, r"input x must be a plain array"),
        ({"scale": np.ones(2)}, r"input scale must be a Python float"),
        ({"params": {"w": jnp.ones((3, 2))}}, r"must have params\['b'\] \(f32\[2\]\)"),
        ({"params": {"w": np.ones((3, 2)), "b": np.ones(2), "kind": "conv"}}, r"must stay 'dense'"),
        ([1], r"takes a dict"),
    ],
)
def test_unfit_input_is_named(trace, inputs, message):
    with pytest.raises(inspector.InspectorError, match=message):
        trace.run(inputs)


@pytest.mark.parametrize("device", ["cpu", "CPU", "cpu:0", "auto", jax.devices("cpu")[0]])
def test_device(trace, device):
    assert_same(trace.run(device=device)["result"], trace.result)


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("tpu:99", r"only cpu:0|cpu:0\b.*jax\[tpu\]"),
        ("cpu:99", "only"),
        ("fpga", "Unknown"),
        (3, "Unknown"),
    ],
)
def test_missing_device(trace, device, message):
    with pytest.raises(inspector.DeviceError, match=message):
        trace.run(device=device)


def test_dict_order_is_free_unless_the_code_iterates(trace):
    params = {"kind": "dense", "b": jnp.ones(2), "w": jnp.zeros((3, 2))}
    assert_same(trace.run({"params": params})["result"], jnp.full((4, 2), 0.5))


def test_deleted_input_is_named(trace):
    x = jnp.ones((4, 3))
    x.delete()
    with pytest.raises(inspector.InputError, match="input x has been donated or deleted"):
        trace.run({"x": x})


def test_objects_are_matched_by_path(nb):
    define = """
        class Net:
            def __init__(self, v): self.w = np.full(2, v)
            def __call__(self, x): return x * self.w
    """
    nb.setup(define)
    nb.setup("net, x = Net(1.0), np.ones(2)")
    trace = nb.trace("y = net(x)")
    assert trace.ir.statements[0].name == "Net"
    nb.setup(define)
    assert trace.run({"net": nb["Net"](3.0)})["y"].tolist() == [3, 3]


def test_written_objects_are_returned_as_copies():
    @dataclasses.dataclass
    class State:
        level: np.ndarray

    def step(state, x):
        state.level += x

    state = State(np.zeros(2))
    trace = inspector.trace(step)(state, np.ones(2))
    result = trace.run({"state": state})
    assert result["state"].level.tolist() == [2, 2]
    assert state.level.tolist() == [1, 1]


def test_recorded_inputs_are_private(nb):
    nb.setup("a = np.zeros(2)")
    trace = nb.trace("b = a\nc = a + 1")
    nb["a"][:] = 5
    trace.run()["b"][:] = 7
    assert_same(trace.run(), {"b": np.zeros(2), "c": np.ones(2)})


def test_generators_are_not_advanced(nb):
    nb.setup("rng = np.random.default_rng(0); np.random.seed(0)")
    trace = nb.trace("a = rng.random(2) + np.random.random(2)")
    code = "repr((rng.bit_generator.state, np.random.get_state()))"
    states = nb.run(code).value
    assert_same(trace.run()["a"], nb["a"], exact=True)
    assert not np.array_equal(trace.run({"rng": nb["rng"]})["a"], nb["a"])
    assert nb.run(code).value == states


def test_side_effects_are_not_repeated(nb, capsys, tmp_path):
    path = tmp_path / "a.npy"
    trace = nb.trace(f"a = np.ones(2)\nprint(a)\nnp.save({str(path)!r}, a)")
    path.unlink()
    trace.run()
    assert not path.exists()
    assert capsys.readouterr().out == ""
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    "code",
    [
        "np.random.default_rng().random(2)",
        "random.random()",
        "time.time()",
        "np.loadtxt(['1 2'])",
        "int(time.strftime('%S'))",
        "len(open(os.devnull).read())",
        "float(io.StringIO('1').read())",
    ],
)
def test_what_differs_each_time_is_refused(nb, code):
    nb.setup("import io, os, random, time")
    trace = nb.trace(f"a = np.ones(2)\nb = a * {code}")
    with pytest.raises(inspector.ReplayError, match=r"line 3.*earlier cell"):
        trace.run()


@pytest.mark.parametrize(
    "code", ["np.ndarray(2)", "np.recarray(2, [('x', int)])", "np.char.chararray(2)"]
)
def test_memory_that_was_never_filled_is_refused(nb, code):
    trace = nb.trace(f"a = {code}")
    with pytest.raises(inspector.ReplayError, match="not known to depend on its arguments"):
        trace.run()


def test_breaks_have_a_reason_a_hint_and_a_count(nb):
    nb.setup("from scipy import ndimage\na = np.arange(5.0)")
    trace = nb.trace("for _ in range(3):\n    a = ndimage.median_filter(a * 2, 3)")
    (found,) = trace.breaks
    assert (found.span.line, found.count) == (3, 3)
    assert "scipy.ndimage.median_filter" in found.reason
    assert "host" in found.hint
    assert [s.kind for s in trace.ir.walk()] == ["loop", "method", "host"]
    assert trace.run({"a": np.ones(5)})["a"].tolist() == [8] * 5


def test_failed_guard_names_the_line(nb):
    nb.setup("a, n = np.ones(2), 2")
    trace = nb.trace("b = np.zeros(n)\nif a.sum() > 0:\n    b = b + a")
    assert [(g.span.line, g.condition) for g in trace.guards] == [
        (2, "n is 2"),
        (3, "`a.sum() > 0` is true"),
    ]
    assert trace.run({"a": np.full(2, 3.0)})["b"].tolist() == [3, 3]
    with pytest.raises(inspector.GuardError, match="line 3"):
        trace.run({"a": -np.ones(2)})
    with pytest.raises(inspector.GuardError, match=r"n is 2.*line 2.*now 3"):
        trace.run({"n": 3})


def test_failed_guard_comes_before_an_error_on_the_stale_branch():
    def pick(a, i):
        return a[i] if i < len(a) else a[0]

    trace = inspector.trace(pick)(np.ones(2), np.int64(1))
    with pytest.raises(inspector.GuardError):
        trace.run({"i": np.int64(5)})


def test_inputs_that_newly_share_memory_are_refused():
    def add(a, b):
        a += 1
        return b * 1

    trace, both = inspector.trace(add)(np.ones(2), np.ones(2)), np.ones(3)
    with pytest.raises(inspector.GuardError, match="share memory"):
        trace.run({"a": both[1:], "b": both[:2]})


def test_one_array_under_two_names_is_guarded():
    same = jnp.ones(2)
    trace = inspector.trace(lambda a, b: a - b)(same, same)
    with pytest.raises(inspector.GuardError, match="one object"):
        trace.run({"a": jnp.zeros(2)})


def test_plotting_does_not_block_a_replay(nb):
    nb.setup("import pandas as pd\na = np.arange(3.0)")
    trace = nb.trace("b = a * 2\nframe = pd.DataFrame(b)\nprint(frame.describe())\nc = b + 1")
    assert trace.run({"a": np.ones(3)})["c"].tolist() == [3, 3, 3]


def test_contexts_are_recorded(nb):
    trace = nb.trace("""
        a = jnp.ones((2, 2))
        with jax.named_scope("encoder"), jax.default_matmul_precision("highest"):
            b = a @ a
        with np.errstate(divide="ignore"):
            c = 1 / np.zeros(1)
        d = b + 1
    """)
    assert [[c.name for c in s.contexts] for s in trace.ir.statements] == [
        [], ["jax.named_scope", "jax.default_matmul_precision"], ["errstate"], ["errstate"], [],
    ]  # fmt: skip
    assert_same(trace.run()["d"], nb["d"])


def test_registered_context_is_entered_at_replay():
    class Scope(contextlib.nullcontext):
        pass

    entered = []
    inspector.register_context(Scope, lambda scope: entered.append(scope) or scope)
    scope = Scope()

    def f(a):
        with scope:
            a = a + 1
        return a * 2

    trace = inspector.trace(f)(np.ones(1))
    assert entered == []
    assert trace.run()["result"].tolist() == [4]
    assert entered == [scope]
    with pytest.raises(TypeError, match="context manager"):
        inspector.register_context(int)


def test_statement_that_does_not_compile_runs_on_the_host(caplog):
    trace = inspector.trace(lambda a, n: jnp.zeros(n) + a.sum())(jnp.ones(2), jnp.array(3))
    assert trace.run({"a": jnp.full(2, 2.0)})["result"].tolist() == [4, 4, 4]
    assert "runs on the host" in caplog.text
    with pytest.raises(inspector.GuardError, match=r"now gives f32\[4\]"):
        trace.run({"n": jnp.array(4)})


def test_bad_arguments_to_trace():
    with pytest.raises(inspector.InspectorError, match=r"Did you mean strict\? The options are"):
        inspector.trace(affine, strikt=True)
    with pytest.raises(inspector.InspectorError, match="needs a function"):
        inspector.trace(3)


def test_call_that_raises_leaves_its_trace():
    with pytest.raises(TypeError):
        inspector.trace(affine)({"w": jnp.ones((5, 2))}, jnp.ones((4, 3)))
    assert inspector.last().error.statement.span.text == 'x @ params["w"]'


def test_an_unused_integer_that_would_overflow_raises():
    def f(x, k):
        x + k
        return x * 2

    trace = inspector.trace(f)(np.ones(2, np.uint8), 3)
    assert trace.run({"k": 255})["result"].tolist() == [2, 2]
    with pytest.raises(OverflowError, match="300"):
        trace.run({"k": 300})


@pytest.mark.parametrize("product", [np.matmul, np.dot, np.inner, np.vecdot])
def test_a_product_over_an_empty_axis(product):
    trace = inspector.trace(lambda a, b: product(a + 1, b + 1))(np.ones((3, 0)), np.ones(0))
    assert trace.run()["result"].tolist() == [0, 0, 0]
    assert trace.verify().ok
