"""Any statement's value and gradient, against those that plain code computes."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from notebook_driver import MIME, assert_same

MODEL = """
rng = np.random.default_rng(0)
def draw(*shape):
    return jnp.asarray(rng.normal(size=shape), jnp.float32)
p, x = dict(w=draw(4, 4), b=draw(4), v=draw(4, 4)), draw(4, 4)
def loss(p, x, tap=lambda name, value: value):
    a = tap("a", x @ p["w"])
    b = tap("b", a + p["b"])
    c = tap("c", jnp.tanh(b))
    d = tap("d", c @ p["v"])
    e = tap("e", c + d)
    f = tap("f", jax.nn.softmax(e))
    return (f * e).sum() + (p["w"] ** 2).sum()
def reference(wanted):
    def nudged(nudge):
        seen = {}
        total = loss(p, x, lambda name, v: seen.setdefault(name, v) + nudge * (name == wanted))
        return total, seen[wanted]
    return jax.grad(nudged, has_aux=True)(jnp.zeros((4, 4)))
"""


def named(trace, name):
    own = (s for s in trace.ir.walk(unroll=True) if not s._node.body and not s._node.runs)
    return [s for s in own if name in (symbol.name for symbol in s.outputs)]


@pytest.mark.sweep
@pytest.mark.parametrize("wrap", ["", "jax.jit"])
def test_values_and_gradients_under_grad(nb, wrap):
    nb.setup(MODEL)
    trace = nb.trace(f"g = {wrap}(jax.grad(loss))(p, x)")
    statements = [s for s in trace.ir.walk() if s.kind in ("api", "method")]
    for name, statement in zip("abcdef", statements, strict=False):
        gradient, value = nb["reference"](name)
        assert_same(trace.value(statement), value)
        assert_same(trace.gradient(statement), gradient)
    for symbol in trace.ir.params:
        assert_same(trace.gradient(symbol), nb["g"][symbol.name[3]])
        assert_same(trace.value(symbol), nb["p"][symbol.name[3]])
    with pytest.raises(inspector.InspectorError, match="no gradient of x"):
        trace.gradient(trace.ir.inputs[0])


def test_gradient_of_the_second_argument(nb):
    nb.setup(MODEL)
    trace = nb.trace("g = jax.grad(loss, 1)(p, x)")
    assert_same(trace.gradient(trace.ir.inputs[0]), nb["g"])
    assert all(trace.describe(symbol).gradients == [] for symbol in trace.ir.params)


def test_numpy_loop_gives_each_iteration_its_own_value(nb):
    nb.setup("u = np.ones(3)")
    trace = nb.trace("for i in range(5):\n    u *= 2\n    v = u + i")
    for i, statement in enumerate(named(trace, "v")):
        assert_same(trace.value(statement), np.full(3, 2.0 ** (i + 1) + i))
    assert_same(trace.value(named(trace, "v")[1], {"u": np.arange(4.0)}), np.arange(4.0) * 4 + 1)
    assert_same(trace.value(trace.ir.statements[0]), (nb["u"], nb["v"]))


def test_a_value_is_the_callers_own(nb):
    nb.setup("u = np.ones(3)")
    trace = nb.trace("v = u[1:]")
    trace.value(trace.ir.statements[0])[:] = 7
    trace.value(trace.ir.inputs[0])[:] = 7
    assert nb["u"].tolist() == [1, 1, 1]
    assert trace.run()["v"].tolist() == [1, 1]


def test_scan_stacks_its_iterations(nb):
    nb.setup("""
        ws, x = jnp.arange(1., 5.), jnp.ones(2)
        def body(c, w):
            h = c * w
            return h, None
        def f(ws, x):
            return jax.lax.scan(body, x, ws)[0].sum()
    """)
    trace = nb.trace("g = jax.jit(jax.grad(f))(ws, x)")
    statement = named(trace, "h")[0]
    assert trace.value(statement)[:, 0].tolist() == [1, 2, 6, 24]
    assert trace.gradient(statement)[:, 0].tolist() == [24, 12, 4, 1]
    ws = next(s for s in (*trace.ir.inputs, *trace.ir.params) if s.name == "ws")
    assert_same(trace.gradient(ws), nb["g"])


def test_groups_vmap_and_several_results(nb):
    nb.setup("""
        x = jnp.arange(8.).reshape(2, 4)
        def inner(row):
            a, b = jnp.split(row, 2)
            return a * b
    """)
    trace = nb.trace("y = jax.vmap(inner)(x)")
    transform, call, split, _ = trace.ir.walk()
    assert_same(trace.value(transform), nb["y"])
    assert_same(trace.value(call), nb["y"])
    assert_same(trace.value(split), tuple(jnp.split(nb["x"], 2, 1)))


def test_layers(nb):
    nb.setup("""
        import flax.linen as nn
        net, x = nn.Sequential([nn.Dense(3), nn.relu, nn.Dense(2)]), jnp.ones((1, 2))
        params = net.init(jax.random.key(0), x)
    """)
    trace = nb.trace("g = jax.jit(jax.grad(lambda p: net.apply(p, x).sum()))(params)")
    layer = next(s for s in trace.ir.walk(unroll=True) if s.name == "layers_0")
    own = nb["params"]["params"]["layers_0"]
    assert_same(trace.value(layer), nb["x"] @ own["kernel"] + own["bias"])
    for symbol in trace.ir.params:
        assert_same(trace.gradient(symbol), nb.run(symbol.name.replace("params", "g", 1)).value)


def test_what_has_no_value_says_why(nb):
    nb.setup("x = jnp.ones(2)")
    other = nb.trace("z = x - 1")
    trace = nb.trace("y = jax.lax.cond(x[0] > 0, lambda x: x * 2, lambda x: x * 3, x)\nprint(y)")
    by_text = {s.span.text: s for s in trace.ir.walk()}
    assert trace.value(by_text["x * 2"]).tolist() == [2, 2]
    bad = {"not taken": by_text["x * 3"], "gives no value": by_text["print(y)"], "not a str": "y"}
    for message, target in (bad | {"no statement of": other.ir.statements[0]}).items():
        with pytest.raises(inspector.InspectorError, match=message):
            trace.value(target)
    abstract = nb.trace("z = x - 1", "--abstract")
    with pytest.raises(inspector.InspectorError, match="needs values"):
        abstract.value(abstract.ir.statements[0])


def test_description(nb):
    nb.setup("x = np.zeros((2, 2, 2)); x[0] = [[1, 2], [3, 0]]; x[1, 0, 0] = np.nan")
    trace = nb.trace("y = x * 2", "--dims x=B,_,_")
    (summary,) = trace.describe(trace.ir.statements[0]).values
    assert (summary.min, summary.max, summary.mean) == (0, 6, pytest.approx(12 / 7))
    assert (summary.zeros, summary.nans, sum(summary.histogram)) == (4 / 8, 1 / 8, 7)
    assert summary.slice.index == (1,)
    (summary,) = trace.describe(trace.ir.statements[0], index=[0]).values
    assert summary.slice.cells.tolist() == [[2, 4], [6, 0]]


@pytest.mark.parametrize(
    "model",
    [
        "for w in ws:\n        x = x * w",
        "x = jax.lax.scan(lambda x, w: (x * w, None), x, ws)[0]",
    ],
)
def test_scales_show_a_vanishing_gradient(nb, model):
    nb.setup(f"ws, x = jnp.full(6, 0.1), jnp.ones(3)\ndef f(x):\n    {model}\n    return x.sum()")
    report = nb.trace("g = jax.jit(jax.grad(f))(x)").scales()
    powers = np.arange(6.0)
    np.testing.assert_allclose([row.activation for row in report.layers], 0.1 * 0.1**powers, 1e-5)
    np.testing.assert_allclose([row.gradient for row in report.layers], 1e-5 * 10**powers, 1e-5)
    view = report._repr_mimebundle_()[MIME]
    assert [o["name"] for o in view["overlays"][:2]] == ["Activation scale", "Gradient scale"]


def test_no_element_is_saved_in_the_notebook(nb):
    nb.setup("x = np.array([1., 73731., 99999., 0.])")
    trace = nb.trace("y = np.log(x)")
    for shown in (trace, trace.find_nans(), trace.scales()):
        assert "7373" not in json.dumps(shown._repr_mimebundle_()[MIME]).replace(trace._id, "")


def rows(ws, x):
    for w in ws:
        x = x * w
    return x.sum()


def attention(ws, x):
    for i in range(3):
        q, k, v = jnp.stack([x, x * ws[i], x + 1])
        x = x + jax.nn.softmax(q * k) * v
        x = (x - x.mean()) / jnp.sqrt(x.var() + 1e-5)
    return (x * x * ws[3]).mean()


@pytest.mark.sweep
@pytest.mark.parametrize("model", [rows, attention])
@pytest.mark.parametrize("wrap", [jax.jit, jax.grad, lambda f: jax.jit(jax.value_and_grad(f))])
def test_each_statement_in_a_transform_has_its_eager_value(model, wrap):
    def values(function):
        trace = inspector.trace(function)(jnp.array([2.0, 3, 5, 7]), jnp.arange(3.0))
        leaves = (s for s in trace.ir.walk(unroll=True) if s.kind in ("api", "method"))
        return [trace.value(s) for s in leaves if not s.backward and s.name != "getitem"]

    assert_same(values(wrap(model)), values(model))


@pytest.mark.parametrize("warm", [False, True])
def test_results_of_a_grad_inside_a_step(nb, warm):
    nb.setup(MODEL)
    nb.setup("""
        import optax
        @jax.jit
        def step(p, x):
            value, g = jax.value_and_grad(loss)(p, x)
            return optax.apply_updates(p, g), value
    """)
    if warm:
        nb.setup("step(p, x)")
    trace = nb.trace("q, value = step(p, x)")
    grad = next(s for s in trace.ir.walk() if s.name.startswith("value_and_grad"))
    assert_same(trace.value(grad), jax.value_and_grad(nb["loss"])(nb["p"], nb["x"]))


def test_a_statement_that_changes_nothing_has_its_operands_value(nb):
    nb.setup("x = jnp.arange(3.)")
    trace = nb.trace("y = jax.jit(lambda x: (x * 2).astype('float32').reshape(3) + 1)(x)")
    reshape = next(s for s in trace.ir.walk() if s.name == "reshape")
    assert trace.value(reshape).tolist() == [0, 2, 4]


def test_a_layers_scale_is_that_of_its_result(nb):
    nb.setup("def f(x):\n    for _ in range(4):\n        x = x + x * 0.5\n    return x.sum()")
    report = nb.trace("g = jax.jit(jax.grad(f))(jnp.ones(2))").scales()
    assert [row.activation for row in report.layers] == [1.5, 1.5**2, 1.5**3, 1.5**4]
    assert [row.gradient for row in report.layers] == [1.5**3, 1.5**2, 1.5, 1]


def test_backward_values_under_autocast(nb):
    nb.setup("""
        w, x = jnp.full((4, 6), 0.25), jnp.arange(8.).reshape(2, 4)
        def f(w, x):
            v = x @ w
            return 1e-3 * (jax.nn.softmax(x[:, :2]) @ v).sum()
    """)
    trace = nb.trace("g = jax.jit(jax.grad(f, (0, 1)))(w, x)")
    low = trace.infer(autocast="bfloat16")
    products = [
        [own.value(s) for s in own.ir.walk() if s.backward and s.name == "matmul"]
        for own in (trace, low)
    ]
    for exact, rounded in zip(*map(jax.tree.leaves, products), strict=True):
        np.testing.assert_allclose(np.float32(rounded), exact, rtol=0.05)


def test_the_optimizers_calls_are_no_layers(nb):
    nb.setup("""
        def loss(ws):
            x = 1.
            for w in ws:
                x = jnp.tanh(x * w)
            return x
        step = jax.jit(lambda ws: jax.tree.map(lambda w, g: w - g, ws, jax.grad(loss)(ws)))
        ws = [jnp.float32(i) for i in (1, 2, 3, 4)]
    """)
    assert [row.statement.name for row in nb.trace("step(ws)").scales().layers] == [
        "jax.numpy.tanh"
    ] * 4
