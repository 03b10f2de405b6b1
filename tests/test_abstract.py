"""`--abstract` finds what a real trace finds, and computes, allocates and changes nothing."""

import copy
import pathlib
import tomllib
import tracemalloc

import jax
import jax.numpy as jnp
import pytest

import inspector
from inspector.capture.state import snapshot
from notebook_driver import assert_same, is_array

WORKLOADS = tomllib.loads((pathlib.Path(__file__).parent / "cases/workloads.toml").read_text())
NEED_VALUES = {"numpy-k-means", "numpy-masked-escape", "numpy-until-converged"}


def leaves(nb):
    return [leaf.value for _, leaf in snapshot.walk(nb.variables(), (), {})]


def shapes(outputs):
    metas = (leaf.value for _, leaf in snapshot.walk(dict(outputs), (), {}))
    return [str(meta) for meta in metas if isinstance(meta, inspector.MetaInfo)]


@pytest.mark.sweep
@pytest.mark.parametrize("case", WORKLOADS["case"], ids=lambda case: case["id"])
def test_workload(nb, case):
    nb.setup(f"SEED = 0\n{case['setup']}")
    variables, before = nb.variables(), leaves(nb)
    arrays = copy.deepcopy(list(filter(is_array, before)))
    abstract = nb.run_traced(case["cell"], "--abstract")
    trace = inspector.last()

    assert nb.variables().keys() == variables.keys()
    assert all(nb[name] is value for name, value in variables.items())
    assert_same(list(filter(is_array, leaves(nb))), arrays, exact=True)
    trace.ir.lint()
    real = nb.run_traced(case["cell"])
    if case["id"] in NEED_VALUES:
        assert isinstance(abstract.error, inspector.AbstractValueError)
    else:
        assert (abstract.error is None) == (real.error is None), abstract.error
        assert shapes(trace.outputs) == shapes(inspector.last().outputs)
        assert len(trace.breaks) <= len(inspector.last().breaks)


def test_structs_stand_for_arrays_of_any_size(nb):
    nb.setup("""
        params = {"w": jax.ShapeDtypeStruct((100_000, 400_000), jnp.bfloat16)}
        x = jax.ShapeDtypeStruct((64, 100_000), jnp.bfloat16)
        key = jax.eval_shape(jax.random.key, 0)
        @jax.jit
        def model(x): return x @ params["w"] + jax.random.normal(key, (), x.dtype)
    """)
    outcome = nb.run_traced("y = model(x)\ny.sum(1)", 't --abstract --dims "x=B,_"')
    assert outcome.value == jax.ShapeDtypeStruct((64,), jnp.bfloat16)
    assert str(nb["t"].outputs["y"]) == "bf16[B,400000]"
    (call, _) = nb["t"].ir.statements
    assert (call.param_count, call.param_bytes) == (4 * 10**10, 8 * 10**10)
    assert "y" not in nb.variables()
    assert type(nb["x"]) is type(nb["params"]["w"]) is jax.ShapeDtypeStruct


def test_structs_that_the_cell_makes(nb):
    cell = """
        x = jax.ShapeDtypeStruct((10**6, 8), "float32")
        w = jax.eval_shape(lambda: {"w": jnp.ones((8, 10**6))})
        y = x @ w["w"]
    """
    trace = nb.trace(cell, "--abstract")
    assert str(trace.outputs["y"]) == "f32[1000000,1000000]"
    assert not trace.breaks
    with pytest.raises(inspector.ReplayError, match="earlier cell"):
        trace.run()


@pytest.mark.sweep
@pytest.mark.parametrize(
    "model",
    [
        """
        import flax.linen as nn
        model = nn.Sequential([nn.Dense(50_000), nn.relu, nn.Dense(50_000)])
        params = model.init(jax.random.key(0), x)
        optimizer = optax.adam(1e-3)
        grads = jax.grad(lambda p: model.apply(p, x).sum())(params)
        updates, state = optimizer.update(grads, optimizer.init(params))
        y = model.apply(optax.apply_updates(params, updates), x)
        """,
        """
        from flax import nnx
        model = nnx.Sequential(*(nnx.Linear(n, 50_000, rngs=nnx.Rngs(0)) for n in (8, 50_000)))
        optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
        @nnx.jit
        def step(model, optimizer, x):
            optimizer.update(model, nnx.grad(lambda m: m(x).sum())(model))
        step(model, optimizer, x)
        y = model(x)
        """,
        """
        import equinox as eqx
        model = eqx.nn.MLP(8, 50_000, 50_000, 1, key=jax.random.key(0))
        grads = eqx.filter_jit(eqx.filter_grad(lambda m: jax.vmap(m)(x).sum()))(model)
        y = jax.vmap(eqx.apply_updates(model, grads))(x)
        """,
    ],
    ids=["linen", "nnx", "equinox"],
)
def test_a_huge_model_with_its_init_and_a_step(nb, model):
    nb.setup("import optax\nx = jnp.ones((4, 8))")
    arrays = len(jax.live_arrays())
    trace = nb.trace(model, '--abstract --dims "x=B,_"')
    assert str(trace.outputs["y"]) == "f32[B,50000]"
    assert max(s.param_count for s in trace.ir.statements) == 50_000 * (8 + 50_000 + 2)
    assert all(array.size < 100 for array in jax.live_arrays()[: -arrays or None])


@pytest.mark.slow
def test_scanned_layers_count_each_of_their_parameters(nb):
    nb.setup("""
        import flax.linen as nn
        class Block(nn.Module):
            @nn.compact
            def __call__(self, x, _): return nn.Dense(4096)(nn.RMSNorm()(x)), None
        class Model(nn.Module):
            @nn.compact
            def __call__(self, tokens):
                axes = {"variable_axes": {"params": 0}, "split_rngs": {"params": True}}
                blocks = nn.scan(nn.remat(Block), length=32, **axes)()
                return blocks(nn.Embed(1000, 4096)(tokens), None)[0]
        tokens = jax.ShapeDtypeStruct((8, 1024), jnp.int32)
    """)
    cell = "params = Model().init(jax.random.key(0), tokens)\ny = Model().apply(params, tokens)"
    trace = nb.trace(cell, "--abstract --dims tokens=B,T")
    assert not trace.breaks
    assert [s.param_count for s in trace.ir.statements[-2:]] == [4096 * (1000 + 32 * 4098)] * 2


def test_a_step_leaves_an_nnx_model_as_it_was(nb):
    nb.setup("""
        import optax
        from flax import nnx
        model, x = nnx.BatchNorm(3, rngs=nnx.Rngs(0)), jnp.arange(6.0).reshape(2, 3)
        optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
    """)
    before = copy.deepcopy(list(filter(is_array, leaves(nb))))
    nb.trace("optimizer.update(model, nnx.grad(lambda m: m(x).sum())(model))", "--abstract")
    assert_same(list(filter(is_array, leaves(nb))), before, exact=True)
    nb.setup("model(x)")


def test_numpy_allocates_nothing(nb):
    nb.setup("rng, seen = np.random.default_rng(0), np.ones((2000, 2000))")
    cell = """
        u = np.zeros((40_000, 40_000)) + rng.normal(size=40_000)
        u[1:-1] += np.random.rand(40_000) @ u
        grid = np.arange(4000)[:, None] * np.arange(500.0)
        cube = grid[:, :, None] * grid[:, None]
        total = np.zeros(3)
        total[0] = np.linalg.norm(seen @ seen.T)
        mixed = jnp.tanh(seen) @ seen + jax.jit(jnp.sin)(seen)
    """
    tracemalloc.start()
    try:
        trace = nb.trace(cell, "--abstract")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [str(trace.outputs[name]) for name in ("u", "cube", "mixed")] == [
        "f64[40000,40000]",
        "f64[4000,500,500]",
        "f32[2000,2000]",
    ]
    assert peak < 30e6
    with pytest.raises(inspector.ReplayError, match="without --abstract"):
        trace.run()


@pytest.mark.parametrize(
    ("code", "meta"),
    [
        ("i[:, None] - i", "i64[4000,4000]"),
        ("i[:, None] @ i[None]", "i64[4000,4000]"),
        ("i.repeat(4000)", "i64[16000000]"),
        ("np.mgrid[:2000, :2000]", "i64[2,2000,2000]"),
        ("np.r_[0:5_000_000, i]", "i64[5004000]"),
        ("np.fromfunction(lambda i, j: i + j, (2000, 2000))", "f64[2000,2000]"),
        ("np.ones(np.r_[2, 3] * np.arange(1, 3))", "f64[2,6]"),
    ],
)
def test_what_numpy_makes_from_few_integers_is_not_allocated(nb, code, meta):
    tracemalloc.start()
    try:
        trace = nb.trace(f"i = np.arange(4000)\ny = {code}", "--abstract --quiet")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert str(trace.outputs["y"]) == meta
    assert peak < 20e6
    assert "_index_tricks" not in str(trace.ir)


def test_nothing_of_the_users_changes(nb, tmp_path, monkeypatch):
    (tmp_path / "own_module.py").write_text(
        "log, calls = [], 0\ndef note(x):\n    global calls\n    calls = 1\n    log.append(x)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    nb.setup("""
        import functools, own_module
        class Net:
            seen = []
            def __call__(self, x):
                self.last = Net.newest = x * 2
                Net.seen.append(self.last)
                return self.last
        def counter():
            kept = []
            return lambda x: kept.append(x) or len(kept)
        @functools.cache
        def table(n): return jnp.arange(n)
        net, count, history, a, x = Net(), counter(), {"loss": []}, np.zeros(3), jnp.ones(3)
        rng, step, gone = np.random.default_rng(0), jax.jit(lambda x: x + jnp.arange(3)), 1
        np.random.seed(0)
    """)
    cell = """
        for i in range(500): history["loss"].append(i)
        history["loss"].append(net(x)); count(x * 2); own_module.note(x * 2)
        own_module.log.append(x + 1)
        a += rng.normal(size=3) + np.random.rand()
        x = step(x) + table(3)
        del gone
    """
    nb.trace(cell, "--abstract")
    nb.setup("""
        assert history == {"loss": []} and count(0) == 1 and gone == 1 and not a.any()
        assert not vars(net) and Net.seen == [] and not hasattr(Net, "newest")
        assert own_module.log == [] and own_module.calls == 0
        assert rng.random() == np.random.default_rng(0).random()
        assert np.random.rand() == np.random.RandomState(0).rand()
        assert step(x).tolist() == [1, 2, 3] and table(3).tolist() == [0, 1, 2]
        import sys; del sys.modules["own_module"]
    """)


@pytest.mark.parametrize("xp", ["np", "jnp"])
@pytest.mark.parametrize("use", ["if y.sum() > 0: z = y", "z = float(y[0])", "z = y[y > 0]"])
def test_a_value_gives_a_clear_error_and_a_partial_graph(nb, xp, use):
    nb.setup(f"x = {xp}.ones(3)")
    outcome = nb.run_traced(f"y = x * 2\n{use}\nw = y + 1", "--abstract")
    trace = inspector.last()
    assert type(outcome.error) is inspector.AbstractValueError
    assert "without --abstract" in str(outcome.error)
    assert "line 3" in str(trace.error)
    assert trace.error.exception is outcome.error
    assert trace.ir.statements[0].span.text == "x * 2"
    assert outcome.displayed
    assert "y" not in nb.variables()


def test_an_unknown_library_gets_no_zeros(nb):
    nb.setup("import pandas as pd\na = np.ones(3)")
    outcome = nb.run_traced("frame = pd.Series(a * 2)", "--abstract")
    assert type(outcome.error) is inspector.AbstractValueError


def test_prints_show_shapes(nb):
    nb.setup("x, a = jnp.ones(3), np.ones(2)")
    outcome = nb.run_traced('print(f"{x.sum():.3f} {a.mean():.1f}", x.shape)', "--abstract")
    assert outcome.stdout.strip() == "<abstract f32[]> <abstract f64[]> (3,)"


def test_a_function_is_traced_on_structs_and_replays_on_arrays():
    def layer(params, x):
        params["calls"] += 1
        return jax.jit(jnp.tanh)(x @ params["w"])

    params = {"w": jnp.eye(3) * 2, "calls": 0}
    trace = inspector.trace(layer, abstract=True)(params, jax.ShapeDtypeStruct((5, 3), "float32"))
    assert trace.result == jax.ShapeDtypeStruct((5, 3), "float32")
    assert params["calls"] == 0
    with pytest.raises(inspector.InputError, match="x is gone: the trace had only its shape"):
        trace.run()
    x = jnp.arange(6.0).reshape(2, 3)
    assert_same(trace.run({"x": x})["result"], jnp.tanh(2 * x))


def test_the_line_magic(nb):
    nb.setup("x = jnp.ones((2, 3))")
    assert nb.run("%trace --abstract x.T @ x").value == jax.ShapeDtypeStruct((3, 3), "float32")
