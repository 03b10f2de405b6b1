"""`--dims` and `infer`: the specs, the formulas, what they assume, and what they refuse."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from IPython.core.error import UsageError

import inspector
from inspector.rules import registry

SETUP = "x, a, table = jnp.ones((4, 16, 8)), np.arange(12.0).reshape(4, 3), jnp.ones((64, 8))"
DIMS = {"x": "B, T, _", "a": "N, M"}


def inferred(nb, cell):
    nb.setup(SETUP)
    trace = nb.trace(cell)
    result = trace.infer({name: spec for name, spec in DIMS.items() if name in trace.inputs})
    result.ir.lint()
    return result


@pytest.fixture(scope="module")
def doubling():
    def double(x, batch, scale):
        return x * scale, batch["x"] + batch["y"][:, None]

    batch = {"x": jnp.ones((5, 3)), "y": jnp.ones(5)}
    return inspector.trace(double)(jnp.ones((2, 16)), batch, 2.0)


@pytest.mark.parametrize(
    ("spec", "meta"),
    [
        *((spec, "f32[B,T]") for spec in ["B, T", "(B, T)", "[B,T]", "B T", " ( B  T ) ", "B,T,"]),
        *((spec, "f32[B,T]") for spec in ["f32[B,T]", ("B", "T"), ["B", "T"]]),
        (jax.export.symbolic_shape("B, T"), "f32[B,T]"),
        *((spec, "f32[B,16]") for spec in ["B, _", "B ...", ("B", ...), ("B", 16), "B,_,..."]),
        *((spec, "f32[7,0]") for spec in ["7 0", (7, np.int64(0)), np.ones((7, 0)), "07, 3-3"]),
        (jax.ShapeDtypeStruct((7, 9), "float32"), "f32[7,9]"),
        (inspector.MetaInfo(("B", 9), "float32"), "f32[B,9]"),
        ("2 * batch, länge + 1", "f32[2*batch,länge+1]"),
        ("B B", "f32[B,B]"),
    ],
)
def test_spellings(doubling, spec, meta):
    trace = doubling.infer({"x": spec})
    assert str(trace.inputs["x"]) == str(trace.outputs["result"][0]) == meta
    assert str(doubling.inputs["x"]) == "f32[2,16]"


@pytest.mark.parametrize(
    "shapes",
    [
        {"batch": "B, ..."},
        {"batch": {"x": "B, 3", "y": "B"}},
        {"batch['x']": "B _", "batch.y": "(B,)"},
    ],
)
def test_containers(doubling, shapes):
    assert str(doubling.infer(shapes).outputs["result"][1]) == "f32[B,3]"


@pytest.mark.parametrize(
    "spec",
    [
        *["B", "B,T,D", "", "B,,T", "(B, T", "B; T", "B, -1", "B, 1.5", "B, T/2", "..., ..."],
        *["B, max", "B, if", "B, _T", "i32[B,T]", "B, T//0", "B, ?", "__import__('os'), T"],
        *[None, 3, (2, None), (2.0, 3), (True, 3), np.ones((2, 3), int)],
    ],
    ids=str,
)
def test_a_bad_spec_shows_the_real_shape_and_an_example(doubling, spec):
    with pytest.raises(inspector.ShapeError, match=r'x is f32\[2,16\].*\{"x": "B, T"\}'):
        doubling.infer({"x": spec})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"bach": "B"}, "Unknown input 'bach'. Did you mean 'batch'?"),
        ({"batch": {"z": "B"}}, "Unknown input"),
        ({"scale": "B"}, "scale is a float, which has no shape"),
        ("B, T", "takes a dict"),
    ],
)
def test_a_bad_name_lists_the_inputs(doubling, shapes, message):
    with pytest.raises(inspector.InputError, match=r'x: f32\[2,16\].*\{"x": "B, T"\}') as error:
        doubling.infer(shapes)
    assert message in str(error.value)


def test_any_text_is_a_spec_or_our_error(doubling):
    rng, pieces = random.Random(0), [*"BT_,  ()[]*+-0123.é²", "//", "...", "min"]
    accepted = 0
    for _ in range(1500):
        try:
            doubling.infer({"x": "".join(rng.choices(pieces, k=rng.randint(1, 6)))})
            accepted += 1
        except inspector.ShapeError:
            pass
    assert 0 < accepted < 1500


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("cell", "meta", "assumed"),
    [
        ("y = x.reshape(-1, 8)", "f32[B*T,8]", []),
        ("y = x + table[: x.shape[1]]", "f32[B,T,8]", ["T <= 64"]),
        ("y = x[:, :100]", "f32[B,min(T,100),8]", []),
        ("y = a[:, 2:] - a[:, :-2]", "f64[N,M-2]", ["M >= 2"]),
        ("y = x.reshape(len(x), -1, 4, 8)", "f32[B,T//4,4,8]", ["T is a multiple of 4"]),
        ("y = x.reshape(len(x), x.shape[1] // 4, 32)", "f32[B,T//4,32]", ["T is a multiple of 4"]),
        (
            "y = jax.jit(lambda x: jnp.split(x, 2, 1))(x)[0]",
            "f32[B,T//2,8]",
            ["T is a multiple of 2"],
        ),
        ("y = x * 2 if x.shape[1] > 8 else x[0]", "f32[B,T,8]", ["T > 8"]),
        (
            "n = int(0.8 * len(a)); y = a[:n] * np.ones((n, 1))",
            "f64[int(0.8*N),M]",
            ["N >= int(0.8*N)"],
        ),
        ("y = jnp.convolve(x[0, :, 0], jnp.ones(3), 'valid')", "f32[T-2]", ["T >= 3"]),
        ("y = jax.lax.associative_scan(jnp.add, x, axis=2)", "f32[B,T,8]", []),
        ("y = jax.device_get(x)", "f32[B,T,8]", []),
        ("y = a[a[:, 0] > 2] * 2", "f64[?,M]", []),
        ("y = a[a[:, 0] > -1].sum(0)", "f64[M]", []),
        ("y = jnp.tile(jnp.unique(x), 2)", "f32[?]", []),
        ("y = jax.jit(jnp.outer)(x[x > 0], x[:, 0, 0])", "f32[?,B]", []),
    ],
)
def test_formulas(nb, cell, meta, assumed):
    trace = inferred(nb, cell)
    assert str(trace.outputs["y"]) == meta
    assert [guard.condition for guard in trace._conditions] == assumed
    assert all(f"line 2: {condition}" in str(trace.guards) for condition in assumed)


def test_a_size_from_a_value_depends_on_the_data(nb):
    trace = inferred(nb, "y = np.zeros((int(a.max()), len(a)))")
    assert str(trace.outputs["y"]) == "f64[?,N]"


@pytest.mark.parametrize(
    ("cell", "pinned"),
    [
        ("y = x.reshape(len(x), 128)", "dimension T to 16"),
        ("y = x + table[:16]", "dimension T to 16"),
        ("y = x.reshape(64, 8)", "dimensions B to 4 and T to 16"),
        ("y = [x[:, t] for t in range(x.shape[1])]", "dimension T to 16"),
        ("y = [row * 2 for row in a]", "dimension N to 4"),
        ("assert len(a) == 4; y = a * 2", "dimension N to 4"),
        ("y = a @ np.ones(3)", "dimension M to 3"),
        ("def f(x): return x.reshape(-1, 8) + table\ny = jax.jit(f)(x)", "dimensions B to 4 and T"),
        ("def f(x): return x.reshape(len(x), 128)\ny = jax.jit(f)(x)", "dimension T to 16"),
        (
            "def f(x): y = x * 2; assert len(y) == 4; return y\ny = jax.jit(f)(x)",
            "dimension B to 4",
        ),
        ("y = x[:, 0, 0] + a[:, 0]", "dimensions B and N to be equal"),
    ],
)
def test_a_pinned_dimension_is_named_with_its_line(nb, cell, pinned):
    with pytest.raises(inspector.ShapeError, match=f"line 2 (pins|needs) the {pinned}"):
        inferred(nb, cell)


def test_a_recorded_size_of_zero(nb):
    nb.setup("a, x = np.ones((0, 3)), jnp.ones((0, 3))")
    trace = nb.trace("b = np.vstack([a, a]).T\ny = jnp.ones(len(x)) @ x\nz = x.reshape(x.size)")
    outputs = trace.infer({"a": "N, _", "x": "B, _"}).outputs
    assert [str(outputs[name]) for name in "byz"] == ["f64[3,2*N]", "f32[3]", "f32[3*B]"]
    assert trace.run({"x": jnp.ones((2, 3))})["y"].tolist() == [2, 2, 2]


def test_squeeze_follows_unless_python_read_the_rank(nb):
    nb.setup("x = jnp.ones((1, 3))")
    assert str(nb.trace("y = x.squeeze() * 2").infer({"x": "4, 3"}).outputs["y"]) == "f32[4,3]"
    trace = nb.trace("y = x.squeeze()\nz = y.sum(y.ndim - 1)")
    with pytest.raises(inspector.ShapeError, match=r"line 2.*rank"):
        trace.infer({"x": "4, 3"})


def test_an_inferred_trace_infers_runs_and_opens_its_leaves(nb):
    trace = inferred(nb, "y = jax.nn.softmax(x.reshape(x.shape[0] * x.shape[1], 8))")
    assert str(trace.infer({"x": "2, _, _"}).outputs["y"]) == "f32[2*T,8]"
    assert trace.run({"x": jnp.ones((1, 2, 8))})["y"].shape == (2, 8)
    assert "x.reshape(B*T, 8)" in str(trace.ir)
    assert "f32[B*T,1]" in {str(s.outputs[0].meta) for s in trace.ir.statements[1].body}
    struct = trace.outputs["y"].to_struct()
    assert str(jax.eval_shape(jnp.transpose, struct).shape) in ("(8, B*T)", "(8, T*B)")


def test_a_float_from_a_size_is_shown_as_its_formula(nb):
    trace = inferred(nb, "y = x @ x.mT / x.shape[1] ** 0.5").infer(autocast="bfloat16")
    assert "y: bf16[B,T,T] = %2 / T**0.5" in str(trace.ir)
    assert trace.ir.statements[-1].body


def test_inference_is_cached_and_allocates_nothing(nb):
    nb.setup(SETUP)
    trace = nb.trace("for _ in range(10): x = jnp.tanh(x) * 2\nb = a @ a.T")
    arrays = len(jax.live_arrays())
    huge = trace.infer({"x": (10**6, 10**6, 8), "a": (10**7, 3)})
    assert str(huge.outputs["b"]) == "f64[10000000,10000000]"
    assert len(jax.live_arrays()) <= arrays
    assert trace.cache_info() == (18, 4, 4)
    trace.infer({"x": (10**6, 10**6, 8)})
    assert huge.cache_info() == (38, 4, 4)
    assert huge.ir.statements[0].count == 10


def test_an_op_with_a_rule_of_its_own(nb, install, monkeypatch):
    install("pooling", "def pool(a):\n    return a[::2].copy()\n")
    nb.setup(f"import pooling\n{SETUP}")
    assert str(nb.trace("y = pooling.pool(a)").infer({"a": "2*N, _"}).outputs["y"]) == "f64[?,?]"

    def rule(a):
        return inspector.MetaInfo((a.shape[0] // 2, a.shape[1]), a.dtype, holder="ndarray")

    monkeypatch.setitem(registry._meta_rules, "pooling.pool", rule)
    assert str(inspector.last().infer({"a": "2*N, _"}).outputs["y"]) == "f64[N,3]"


@pytest.mark.parametrize(
    "flags",
    [
        '--dims "x=B,T,_ a=B,3"',
        "--dims x=B,T,_ a=B,3",
        "--dims x=(B, T, _) --dims=a=[B,3]",
        "--dims 'x = B T _, a = B _'",
    ],
)
def test_the_flag(nb, flags):
    nb.setup(SETUP)
    outcome = nb.run_traced("y = x[:, :, :3] * a[:, None]", f"t {flags}")
    assert nb["y"].shape == (4, 16, 3)
    assert nb["t"] is inspector.last()
    assert str(nb["t"].outputs["y"]) == "f32[B,T,3]"
    assert "f32[B,T,3]" in outcome.displayed[0]["image/svg+xml"]


@pytest.mark.parametrize("spec", ["x=B,T", "y=B", "x=B,,T", "x", "x=B,T,_ x=B,T,_"])
def test_a_bad_flag_stops_the_cell_before_it_runs(nb, spec):
    nb.setup(SETUP)
    outcome = nb.run_traced("y = x + 1", f'--dims "{spec}"')
    assert isinstance(outcome.error, UsageError)
    assert "y" not in nb.variables()


def test_a_pinned_flag_costs_neither_the_cell_nor_its_graph(nb):
    nb.setup(SETUP)
    outcome = nb.run("%%trace --dims x=B,T,D\ny = x @ table.T")
    assert "line 2 pins the dimension D to 8" in str(outcome.warnings[0].message)
    assert str(inspector.last().outputs["y"]) == "f32[4,16,64]"
    assert (nb["y"].shape, len(outcome.displayed)) == ((4, 16, 64), 1)


def test_a_branch_on_an_empty_axis_pins_it_to_zero():
    trace = inspector.trace(lambda x: x.sum(0) if len(x) else np.ones(6))(np.ones((0, 6)))
    with pytest.raises(
        inspector.ShapeError, match=r"B to 0\..* to be 0, as recorded, but it is B\."
    ):
        trace.infer({"x": "B, T"})


def test_the_option_of_a_function():
    trace = inspector.trace(lambda x: x.T @ x, dims={"x": "B, D"})(np.ones((2, 3)))
    assert (str(trace.outputs["result"]), trace.result.shape) == ("f64[D,D]", (3, 3))
    with pytest.raises(inspector.ShapeError, match="pins the dimension D"):
        inspector.trace(lambda x: x @ np.ones(3), dims="x=B,D")(np.ones((2, 3)))


def test_a_failed_trace_infers_what_was_recorded(nb):
    nb.setup(SETUP)
    nb.run_traced("b = a * 2\nc = b @ b")
    trace = inspector.last().infer({"a": "N, _"})
    assert "f64[N,3]" in str(trace.error)
    assert not trace.complete
