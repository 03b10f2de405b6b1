"""The frameworks' modules are `layer` groups. tests/cases/models.toml replays many more."""

import gc
import inspect
import traceback
import types

import jax
import pytest

import inspector
from inspector.capture.library.hooks import LIBRARY_HOOKS
from inspector.frameworks.layers import LayerMethods
from notebook_driver import assert_same

NNX = """
    import optax
    from flax import nnx
    class Net(nnx.Module):
        def __init__(self, rngs):
            first = nnx.Linear(3, 4, use_bias=False, rngs=rngs)
            self.stem = nnx.Sequential(first, nnx.BatchNorm(4, rngs=rngs))
            self.drop = nnx.Dropout(0.5, rngs=rngs)
            self.heads = nnx.List([nnx.Linear(4, 4, rngs=rngs) for _ in range(3)])
        def __call__(self, x):
            x = self.drop(self.stem(x))
            for head in self.heads:
                x = head(x)
            return x
    def step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
        optimizer.update(model, grads)
        return loss
    def make(seed):
        model = Net(nnx.Rngs(seed))
        optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
        return model, optimizer, jax.random.normal(jax.random.key(seed), (5, 3))
    model, optimizer, x = make(0)
"""
LINEN = """
    import flax.linen as nn
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            return x + self.inner(x)
        def inner(self, x):
            return nn.Dense(3, name="up")(nn.avg_pool(x[..., None], (1,))[..., 0])
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Sequential([Block() for _ in range(4)])(x)
    model, x = Net(), jnp.ones((2, 3))
    variables = model.init(jax.random.key(0), x)
"""


def layers(trace):
    return {s.path: s for s in trace.ir.walk(unroll=True) if s.kind == "layer"}


def test_nnx_layers_go_by_their_paths(nb):
    nb.setup(NNX)
    trace = nb.trace("y = model(x)")
    found = layers(trace)
    assert list(found) == [
        *("model", "model/stem", "model/stem/layers[0]", "model/stem/layers[1]", "model/drop"),
        *(f"model/heads[{i}]" for i in range(3)),
    ]
    assert {s.name for s in found["model/heads[1]"].params} == {
        "model.heads[1].kernel",
        "model.heads[1].bias",
    }
    assert [s.count for s in trace.ir.walk() if s.kind == "loop"] == [3]
    assert set(trace.outputs) == {"y", "model"}
    assert not trace.breaks


def test_linen_layers_go_by_their_own_names(nb):
    nb.setup(LINEN)
    trace = nb.trace("y = model.apply(variables, x)")
    found = layers(trace)
    assert list(found)[:4] == [
        *("Net", "Net/Sequential_0"),
        *("Net/Sequential_0/Block_0", "Net/Sequential_0/Block_0/inner/up"),
    ]
    kernel = found["Net/Sequential_0/Block_3/inner/up"].params[0]
    assert kernel.name == "variables['params']['Block_3']['up']['kernel']"
    (loop,) = (s for s in trace.ir.walk() if s.kind == "loop")
    assert (loop.count, len(loop.body)) == (4, 1)
    assert [s.kind for s in trace.ir.walk() if "avg_pool" in s.name] == ["api"]


def test_equinox_layers_go_by_their_paths(nb):
    nb.setup("""
        import equinox as eqx
        key = jax.random.key(0)
        model = eqx.nn.Sequential([eqx.nn.MLP(2, 2, 3, 1, key=key), eqx.nn.LayerNorm(2)])
    """)
    trace = nb.trace("y = jax.vmap(model)(jnp.ones((4, 2)))")
    assert [path.removeprefix("vmap(Sequential)/") for path in layers(trace)] == [
        *("model", "model/layers[0]", "model/layers[0]/layers[0]", "model/layers[0]/layers[1]"),
        "model/layers[1]",
    ]
    assert not trace.guards


@pytest.mark.slow
def test_haiku_layers_go_by_their_own_names(nb):
    nb.setup("""
        import haiku as hk
        def stack(): return [hk.nets.MLP([3, 2]), hk.Linear(1, name="out")]
        net = hk.transform(lambda x: hk.Sequential(stack())(x))
        params = net.init(jax.random.key(0), jnp.ones(2))
    """)
    found = layers(nb.trace("y = net.apply(params, None, jnp.ones(2))"))
    assert [s.name for s in found.values()] == ["sequential", "mlp", "linear_0", "linear_1", "out"]
    assert found["lambda/sequential/out"].params[0].name == "params['out']['w']"


@pytest.mark.sweep
@pytest.mark.parametrize(
    "prepare", ["", "step = nnx.jit(step)", "step = nnx.jit(step); step(*make(7))"]
)
def test_nnx_training_step_replays_on_fresh_inputs(nb, prepare):
    nb.setup(NNX)
    nb.setup(prepare)
    trace = nb.trace("loss = step(model, optimizer, x)")
    assert not trace.breaks
    # The class is defined anew, and the optimizer is past its first step.
    nb.setup(NNX)
    nb.setup("model, optimizer, x = make(1)\nstep(model, optimizer, x)")
    before = jax.tree.leaves((nb["model"], nb["optimizer"]))
    got = trace.run({name: nb[name] for name in ("model", "optimizer", "x")})
    assert_same((nb["model"], nb["optimizer"]), before, exact=True)

    nb.setup("loss = step(model, optimizer, x)")
    assert_same(got, {name: nb[name] for name in ("loss", "model", "optimizer")})
    assert int(got["optimizer"].step[...]) == 2
    assert_same(got["model"](nb["x"]), nb["model"](nb["x"]))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("model.eval()", "model"),
        ("model.drop.rate = 0.1", "model"),
        ("optimizer = nnx.Optimizer(model, optax.adam(0.5), wrt=nnx.Param)", "optimizer"),
    ],
)
def test_other_settings_are_refused(nb, change, name):
    nb.setup(NNX)
    trace = nb.trace("loss = step(model, optimizer, x)")
    nb.setup(change)
    with pytest.raises(inspector.GuardError, match=name):
        trace.run({name: nb[name]})


def test_numbers_that_a_framework_gets_are_guarded(nb):
    nb.setup("import flax.linen as nn\nrate, x = 0.5, jnp.ones(8)")
    trace = nb.trace(
        "y = nn.Dropout(rate, deterministic=False).apply({}, x, rng=jax.random.key(0))"
    )
    with pytest.raises(inspector.GuardError, match="rate"):
        trace.run({"rate": 0.25})


def test_error_in_a_layer_is_marked_and_has_the_plain_traceback(nb):
    nb.setup(NNX)
    cell = "model(jnp.ones((5, 9)))"
    plain, traced = nb.run(cell).error, nb.run_traced(cell).error
    frames = [
        [(f.name, f.line) for f in traceback.extract_tb(e.__traceback__)] for e in (plain, traced)
    ]
    assert frames[0] == frames[1]
    assert inspector.last().error.statement.path == "model/stem/layers[0]"
    inspector.last().ir.lint()


def test_no_function_of_a_framework_stays_hooked(nb):
    nb.setup(NNX)
    nb.run_traced("step = nnx.jit(step)\nstep(model, optimizer, x)\nraise KeyboardInterrupt")
    gc.unfreeze()  # get_objects leaves out what is frozen
    functions = (o for o in gc.get_objects() if type(o) is types.FunctionType)
    assert not [f for f in functions if any(c is LIBRARY_HOOKS for c in f.__code__.co_consts)]


def test_a_frozen_model_stays_in_its_groups(nb):
    nb.setup(LINEN)
    trace = nb.trace("g = jax.grad(lambda w: (model.apply(variables, x) * w).sum())(jnp.ones(3))")
    assert "grad(lambda)/lambda/Net/Sequential_0/Block_2" in layers(trace)


LIBRARY = """
    import random
    import jax.numpy as jnp
    import numpy as np
    calls = []
    def whiten(x, power=0.5):
        calls.append(1)
        x = x - x.mean()
        return x / (jnp.var(x) ** power + np.linspace(1, 2, len(x)))
    def jitter(x):
        return x + random.random()
    def clipped(x):
        return x if x.max() < 5 else x * 0
"""


def test_any_library_written_in_jax_is_one_statement(nb, install):
    install("some_jax_library", LIBRARY)
    nb.setup("import some_jax_library as library\nx = jnp.arange(3.0)")
    trace, fresh = nb.trace("y = library.whiten(x)"), jax.numpy.array([4.0, 1.0, 9.0])
    assert [(s.kind, s.name) for s in trace.ir.walk()] == [("api", "library.whiten")]
    got = trace.run({"x": fresh})["y"]
    assert nb["library"].calls == [1]
    assert_same(got, nb["library"].whiten(fresh))

    with pytest.raises(inspector.ReplayError):
        nb.trace("y = library.jitter(x)").run()
    with pytest.raises(inspector.GuardError):
        nb.trace("y = library.clipped(x)").run({"x": fresh})


@pytest.mark.parametrize(
    "use",
    [
        "np.mean(table['a'])",
        "table['a'].to_numpy()",
        "library.whiten(jnp.ones(3), table['a'].iloc[0])",
    ],
)
def test_an_array_from_nowhere_is_no_constant(nb, install, use):
    install("some_jax_library", LIBRARY)
    nb.setup(
        "import some_jax_library as library, pandas\ntable = pandas.DataFrame({'a': [1.0, 2, 3]})"
    )
    trace = nb.trace(f"y = {use} * 2")
    assert "host" in [statement.kind for statement in trace.ir.statements]
    with pytest.raises(inspector.ReplayError):
        trace.run()


def test_a_lifted_class_does_not_rename_its_base(nb):
    nb.setup("import flax.linen as nn\nlifted = nn.jit(nn.Dense)")
    dense = nb["nn"].Dense
    assert LayerMethods().get(inspect.unwrap(dense.__call__).__code__).owner is dense
