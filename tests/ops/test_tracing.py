"""Ops in traces."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from inspector import InspectorError, ops
from notebook_driver import assert_same

SETUP = """
import equinox, functools, flax.linen as nn
calls = []
def helper(x):
    return jnp.tanh(x) * 2

@inspector.ops.register("lib::soft")
def soft(x, shift=0.0, *, power=1):
    return jax.lax.fori_loop(0, power, lambda i, y: helper(y), x) + shift

def slope(g, x, shift=0.0, *, power=1):
    return g * jnp.cos(x), None

@inspector.ops.register(
    "lib::wave",
    meta=lambda x, *a, **k: x,
    gradient=lambda g, x, *a, **k: (g * jnp.cos(x), *[None] * len(a)),
    cost=lambda x, *a, **k: 1000 * x.size,
)
def wave(x, shift=0.0, *, power=1):
    calls.append(1)
    return np.sin(x) ** power + shift

x = jnp.arange(12.0).reshape(3, 4) / 5
a = np.arange(12.0).reshape(3, 4) / 5

@jax.jit
def jitted(x):
    return inspector.ops.lib.OP(x + 1) * 2

class Layer(nn.Module):
    activation: object
    @nn.compact
    def __call__(self, x):
        return self.activation(nn.Dense(4)(x))
"""
CELLS = {
    "eager": "y = inspector.ops.lib.OP.default(x, 0.5, power=2) + 1",
    "jit": "y = jitted(x)",
    "cached": "y = jitted(x)",
    "grad": "y = jax.grad(lambda x: OP(x * 2).sum())(x)",
    "cached grad": "y = step(x)",
    "vmap": "y = jax.vmap(lambda row: OP(row) + 1)(x)",
    "handed to jit": "y = jax.jit(OP)(x)",
    "handed to vmap": "y = jax.vmap(OP, 1)(x)",
    "partial": "y = functools.partial(OP, power=2)(x)",
    "equinox": "y = mlp(x[0])",
    "scan": "y = jax.lax.scan(lambda c, row: (OP(c + row), c), x[0], x)[0]",
    "loop": "y = x\nfor i in range(20):\n    y = OP(y, i / 10)",
    "settings": "y = x\nfor i in range(3):\n    y = OP(y, power=i + 1)",
    "layer": "y = layer.apply(params, x)",
    "cached layer": "y = apply(params, x)",
}
BEFORE = {
    "cached": "jitted(x)",
    "cached grad": "step = jax.jit(jax.grad(lambda x: OP(x * 2).sum())); step(x)",
    "equinox": "mlp = equinox.nn.MLP(4, 2, 5, 1, OP, key=jax.random.key(0))",
    "layer": "layer = Layer(OP); params = layer.init(jax.random.key(0), x)",
}
BEFORE["cached layer"] = BEFORE["layer"] + "; apply = jax.jit(layer.apply); apply(params, x)"


@pytest.fixture(params=["soft", "wave"])
def op(nb, request):
    nb.setup(SETUP.replace("OP", request.param))
    return request.param


def plain(nb, cell, **inputs):
    namespace = nb.variables() | inputs
    exec(cell, namespace)
    return jax.block_until_ready(namespace["y"])


def nodes(trace, name):
    return [s for s in trace.ir.walk() if s.name == name and not s._node.backward]


@pytest.mark.sweep
@pytest.mark.parametrize("case", CELLS)
def test_one_node_that_replays(nb, op, case):
    nb.setup(BEFORE.get(case, "").replace("OP", op))
    jax.effects_barrier()
    nb["calls"].clear()
    cell = CELLS[case].replace("OP", op)
    trace = nb.trace(cell)
    jax.block_until_ready(nb["y"])
    traced_calls = len(nb["calls"])
    assert_same(nb["y"], plain(nb, cell))
    assert len(nb["calls"]) == 2 * traced_calls
    found = nodes(trace, f"lib::{op}")
    assert len({s.span for s in found}) == 1, trace.ir
    assert len(found) == 1 or case == "settings", trace.ir
    assert (found[0].kind, trace.breaks) == ("api", [])
    assert "tanh" not in str(trace.ir)
    assert "sin" not in str(trace.ir)
    other = 1 - nb["x"]
    assert_same(trace.run({"x": other})["y"], plain(nb, cell, x=other))
    assert trace.verify({"x": other}).ok


@pytest.mark.sweep
@pytest.mark.parametrize("cell", ["y = OP(x) * 2", "y = jitted(x)", "y = OP(a, 0.5) * 2"])
def test_analyses(nb, op, cell):
    cell, name = cell.replace("OP", op), "a" if "(a" in cell else "x"
    trace, other = nb.trace(cell), 1 - nb[name]
    (statement,) = nodes(trace, f"lib::{op}")
    assert_same(trace.run({name: other})["y"], plain(nb, cell, **{name: other}))
    assert trace.infer({name: "B, T"}).outputs["y"].shape == ("B", "T")
    assert_same(
        trace.infer({name: (2, 4)}).run({name: other[:2]})["y"], trace.run({name: other})["y"][:2]
    )
    assert_same(trace.value(statement) * 2, trace.run()["y"])
    assert trace.find_nans().ok
    lowered = trace.lower("gpu")
    assert (lowered.ok, "calls back to the host for lib::wave" in str(lowered)) == (
        True,
        op == "wave",
    )
    with jax.enable_x64(name == "a"):
        function = trace.as_function()
        total = jax.grad(lambda v: function({name: v})["y"].sum())
        want = jax.grad(lambda v: plain(nb, cell, **{name: v}).sum())(other)
        assert_same(jax.vmap(total)(jnp.stack([other, other]))[1], want)


def test_numpy_data_keeps_64_bits(nb, op):
    trace = nb.trace(f"y = {op}(a + 1, 0.1)")
    other = nb["a"] / 3
    got = trace.run({"a": other})["y"]
    assert (type(got), got.dtype, trace.breaks) == (np.ndarray, np.float64, [])
    want = np.sin(other + 1) if op == "wave" else 2 * np.tanh(other + 1)
    np.testing.assert_allclose(got, want + 0.1, rtol=1e-14)


def test_wide_function_under_narrow_transforms(nb, op):
    function = nb.trace(f"y = {op}(a).sum()").as_function(narrow=True)
    gradient, x = jax.grad(lambda a: function({"a": a})["y"]), nb["x"] + 1
    want = jax.grad(lambda x: nb[op](x).sum())(x)
    assert_same(gradient(x), want)
    assert_same(jax.jit(jax.vmap(gradient))(x[None])[0], want)


@pytest.mark.parametrize("name", ["x", "a"])
def test_abstract_and_device(nb, op, name):
    trace = nb.trace(f"y = {op}({name} + 1) * 2", "--abstract")
    assert (trace.outputs["y"].shape, nb["calls"]) == ((3, 4), [])
    assert len(nodes(trace, f"lib::{op}")) == 1
    nb.setup(f"{name} = {'np' if name == 'a' else 'jnp'}.tile({name}, (100, 100))")
    cell = f"y = {op}({name} + 1) * 2"
    trace = nb.trace(cell, "--device cpu")
    assert (len(nodes(trace, f"lib::{op}")), len(nb["calls"])) == (1, op == "wave")
    assert_same(nb["y"], plain(nb, cell))


@pytest.mark.parametrize("name", ["x", "a"])
def test_constant_operand_in_a_transform_is_not_computed_again(nb, name):
    nb.setup(SETUP.replace("OP", "wave"))
    trace = nb.trace(f"y = jax.jit(lambda v: v + wave({name}))(x).block_until_ready()")
    assert (len(nb["calls"]), trace.breaks) == (1, [])


def test_numbers_are_data_or_guarded(nb, op):
    nb.setup("shift, power = 0.5, 2")
    trace = nb.trace(f"y = {op}(x, shift, power=power)")
    assert_same(trace.run({"shift": 3.0})["y"], nb[op](nb["x"], 3.0, power=2))
    with pytest.raises(InspectorError, match="power is 2"):
        trace.run({"power": 3})


@pytest.mark.parametrize("meta", ["None", "'(n)->(n)'"])
@pytest.mark.parametrize("call", ["inspector.ops.lib.shift(x)", "jitted(x)", "cached(x)"])
def test_variable_that_an_op_reads_must_not_change(nb, meta, call):
    nb.setup(f"""
        x, w = jnp.ones(3), np.ones(3, np.float32)
        inspector.ops.register("lib::shift", lambda x: x + w, meta={meta})
        jitted = jax.jit(lambda x: inspector.ops.lib.shift(x))
        cached = jax.jit(lambda x: inspector.ops.lib.shift(x))
        cached(x)
    """)
    trace = nb.trace(f"y = {call} + w")
    assert trace.run({"x": 5 * nb["x"]})["y"][0] == 7
    with pytest.raises(InspectorError, match="w must keep"):
        trace.run({"w": 2 * nb["w"]})


@pytest.mark.parametrize(
    "cell", ["y = f(x); k = 3", "y = f(x); w += 1", "y = x\nfor k in range(3):\n    y = f(y)"]
)
def test_global_that_changes_after_a_call_refuses(nb, cell):
    nb.setup("""
        x, w, k, count = np.ones(3), np.ones(3), 2, 0
        @inspector.ops.register("lib::f", meta="()->()")
        def f(x):
            global count
            count += 1
            return k * x + w
    """)
    assert nb.trace("y = f(f(x))").run({"x": np.zeros(3)})["y"][0] == 3
    with pytest.raises(InspectorError, match="changed a global"):
        nb.trace(cell).run()


def test_op_that_reads_a_result_of_the_cell_refuses(nb):
    nb.setup("x = np.ones(3); f = inspector.ops.register('lib::f', lambda x: x + w, meta='()->()')")
    trace = nb.trace("w = x * 2; y = f(x)")
    with pytest.raises(InspectorError, match="Pass the array to the op"):
        trace.run({"x": np.zeros(3)})


@pytest.mark.parametrize("cell", ["y = f(x) + 1", "y = jax.jit(lambda x: f(x) + 1)(x)"])
def test_faults_name_the_op(nb, cell):
    nb.setup("""
        x = jnp.array([1.0, -1.0])
        f = inspector.ops.register("lib::f", lambda x: np.log(x[x != 0]), meta="(n)->(n)")
    """)
    trace = nb.trace(cell)
    assert trace.find_nans().first.statement.name == "lib::f"
    with pytest.raises(InspectorError, match=r"lib::f returned f32\[1\]"):
        trace.run({"x": jnp.arange(2.0)})


@pytest.mark.parametrize("cell", ["y = wave(x)", "y = jitted(x)", "y = wave(a)"])
def test_cost(nb, cell):
    nb.setup(SETUP.replace("OP", "wave"))
    assert 12_000 <= nb.trace(cell).profile().flops < 12_100


@pytest.mark.parametrize("cell", ["y = OP(x, 0.5)", "y = jitted(x)", "y = OP(a, 0.5)"])
def test_export(nb, op, cell, tmp_path):
    cell, name = cell.replace("OP", op), "a" if "(a" in cell else "x"
    trace, path = nb.trace(cell), tmp_path / "program.py"
    if op == "wave":
        with pytest.raises(InspectorError, match="would need the custom op lib::wave"):
            trace.export(path)
        return
    trace.export(path)
    other = 1 - nb[name]
    with jax.enable_x64(name == "a"):
        got = runpy.run_path(path)["run"](other)
    np.testing.assert_allclose(jax.tree.leaves(got)[0], plain(nb, cell, **{name: other}), rtol=1e-5)


def test_autocast(nb, op):
    cell = f"with inspector.autocast():\n    y = {op}(x @ x.T)"
    trace, other = nb.trace(cell), nb["x"] / 2
    assert_same(trace.run({"x": other})["y"], plain(nb, cell, x=other))


@pytest.mark.parametrize("rule", ["meta='(n)->(n)'", "lambda x: x[::-1].cumsum()"])
@pytest.mark.parametrize("module", ["np", "jnp"])
def test_rule_for_a_library_function(nb, install, rule, module):
    install("fancy", "def totals(x):\n    return x[::-1].cumsum()")
    nb.setup(f"import fancy; x = {module}.arange(4.0)")
    cell = "y = fancy.totals(x + 1) * 2"
    before = nb.trace(cell)
    assert "inspector.ops.register_rule" in before.breaks[0].hint
    with pytest.raises(InspectorError, match="register_rule"):
        before.run()
    nb.setup(f"inspector.ops.register_rule(fancy.totals, {rule})")
    trace, other = nb.trace(cell), nb["x"] ** 2
    assert (trace.breaks, nodes(trace, "fancy.totals")[0].kind) == ([], "api")
    assert ops.names("fancy") == ["fancy::totals"]
    assert_same(trace.run({"x": other})["y"], plain(nb, cell, x=other))
    assert trace.infer({"x": "N"}).outputs["y"].shape == ("N",)
    assert nb.trace(cell, "--abstract").outputs["y"].shape == (4,)
    assert trace.verify().ok
    ops.unregister("fancy::totals")
    with pytest.raises(InspectorError, match="has been removed"):
        trace.run()


def test_rule_for_a_method(nb):
    nb.setup("""
        from scipy.stats import expon, norm
        a = np.arange(3.0)
        for distribution in (expon, norm):
            inspector.ops.register_rule(distribution.cdf, meta="()->()")
    """)
    cell = "y = norm.cdf(a, scale=2) - expon.cdf(a)"
    trace, other = nb.trace(cell), nb["a"] / 4
    assert trace.breaks == []
    assert_same(trace.run({"a": other})["y"], plain(nb, cell, a=other))


def test_verify_finds_a_wrong_rule(nb):
    nb.setup("import scipy.special as sp; a = np.arange(1.0, 4)")
    assert nb.trace("y = sp.dawsn(a)").breaks
    nb.setup("inspector.ops.register_rule(sp.dawsn)(lambda x: 0.5 / x)")
    trace = nb.trace("y = sp.dawsn(a)")
    assert trace.breaks == []
    assert trace.verify().first.statement.name == "scipy.special.dawsn"


@pytest.mark.parametrize("name", ["x", "a"])
@pytest.mark.parametrize("option", [{"narrow": True}, {"autocast": "bfloat16"}])
def test_replay_in_lower_precision(nb, op, name, option):
    cell, other = f"y = {op}({name} @ {name}.T)", nb[name] / 8
    got = nb.trace(cell).run({name: other}, **option)["y"]
    want = plain(nb, cell, **{name: other})
    np.testing.assert_allclose(np.asarray(got, float), want, rtol=0.03)
