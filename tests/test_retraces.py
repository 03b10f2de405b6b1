"""A jitted function that is traced anew says what changed since its previous call."""

import gc
import weakref

import pytest

import inspector
from inspector.capture.retraces import watch
from inspector.ir import retraces
from notebook_driver import assert_same

SETUP = """
import dataclasses, functools
x, y = jnp.ones(3), jnp.ones(4)
@jax.jit
def f(a, b=None):
    return jax.tree.leaves(a)[0] * 2
@functools.partial(jax.jit, static_argnums=1)
def g(a, setting):
    return a + 1
@dataclasses.dataclass(frozen=True)
class Config:
    depth: int
    name: str = "gpt"
class Plain:
    pass
@functools.partial(jax.tree_util.register_dataclass, data_fields=["w", "step"], meta_fields=["n"])
@dataclasses.dataclass
class State:
    w: object
    step: int
    n: int
class Model:
    @functools.partial(jax.jit, static_argnums=0)
    def apply(self, tokens):
        return tokens * 2
model = Model()
"""


@pytest.fixture(autouse=True)
def _no_earlier_calls():
    watch.forget()


def reasons(trace):
    return [retrace.reason for retrace in retraces.collect(trace.ir)]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("f(x)", "f(y)", "a changed shape from f32[3] to f32[4]"),
        ("f(x)", "f(x.astype('bfloat16'))", "a changed dtype from f32[3] to bf16[3]"),
        ("f(x, 1)", "f(x, 1.0)", "b changed dtype from i32[] to f32[]"),
        (
            "f(x, 0.1)",
            "f(x, jnp.float32(0.1))",
            "b changed weak type from weak f32[] (a Python float) to strong f32[]",
        ),
        ("f({'w': x}, 1)", "f({'w': y}, 2)", "a['w'] changed shape from f32[3] to f32[4]"),
        ("f({'w': x})", "f({'w': x, 'z': x})", "a changed structure: it gained ['z']"),
        ("f([x])", "f([x, x])", "a changed structure from a list of 1 to a list of 2"),
        ("f([x])", "f((x,))", "a changed structure from a list of 1 to a tuple of 1"),
        ("f(x, None)", "f(x, x)", "b changed structure from None to f32[3]"),
        ("f(x)", "f(x, x)", "b is now passed, as f32[3]"),
        ("f(x, x)", "f(x, b=x)", "b is passed differently, from position to keyword"),
        ("g(x, 2)", "g(x, 3)", "setting changed static value from 2 to 3"),
        ("g(x, (1, 2))", "g(x, (1, 3))", "setting changed static value from (1, 2) to (1, 3)"),
        ("g(x, Config(2))", "g(x, Config(3))", "setting.depth changed static value from 2 to 3"),
        (
            "g(x, jax.nn.relu)",
            "g(x, jax.nn.gelu)",
            "setting changed static value from relu to gelu",
        ),
        (
            "g(x, Plain())",
            "g(x, Plain())",
            "setting is a new Plain object, which JAX compares by identity",
        ),
        (
            "g(x, lambda: 1)",
            "g(x, lambda: 1)",
            "setting is a new function object, which JAX compares by identity",
        ),
        ("f(State(x, 0, 5))", "f(State(x, 1, 6))", "a.n changed static value from 5 to 6"),
        (
            "f(State(x, jnp.asarray(1), 5))",
            "f(State(y, 0, 5))",
            "a.w changed shape from f32[3] to f32[4]",
        ),
        (
            "f(State(x, 0, 5))",
            "f(State(x, jnp.int32(1), 5))",
            "a.step changed weak type from weak i32[] (a Python int) to strong i32[]",
        ),
        ("model.apply(x)", "model.apply(y)", "tokens changed shape from f32[3] to f32[4]"),
        ("f(x[0])", "jax.grad(f)(x[0].astype('float16'))", "a changed dtype from f32[] to f16[]"),
        (
            "f(x)",
            "with jax.default_matmul_precision('highest'): f(x)",
            "the setting default_matmul_precision changed from None to highest",
        ),
    ],
)
def test_it_names_the_argument_and_both_sides(nb, first, second, reason):
    nb.setup(SETUP)
    trace = nb.trace(f"{first}\n{second}")
    (retrace,) = retraces.collect(trace.ir)
    assert (retrace.reason, retrace.count, retrace.statement.span.line) == (reason, 1, 3)
    assert reason in str(retrace)
    assert f"traced again: {reason}" in str(trace.ir)


def test_a_first_call_and_a_hit_say_nothing(nb):
    nb.setup(SETUP)
    cell = """
    f(x), f(x + 1), f(np.ones(3)), g(x, Config(2)), g(x, Config(2))
    for i in range(3):
        z = jax.jit(f.__wrapped__)(x)
    """
    assert reasons(nb.trace(cell)) == []
    assert len(reasons(nb.trace("f(y), f(x), f(y)"))) == 1


def test_the_previous_call_may_be_in_an_earlier_cell(nb):
    nb.setup(SETUP)
    place = nb.trace("f(x)").ir.statements[0].span
    assert reasons(nb.trace("f(y)")) == [f"a changed shape from f32[3] to f32[4] (since {place})"]
    nb.setup("f(jnp.ones(5))")
    assert "untraced calls between" in reasons(nb.trace("f(jnp.ones(6))"))[0]


def test_an_untraced_call_is_not_guessed_at(nb):
    nb.setup(SETUP + "f(x)")
    (reason,) = reasons(nb.trace("f(y)"))
    assert "unknown" in reason
    assert "a is f32[4]" in reason
    assert "f32[3]" not in reason


def test_a_cleared_cache_blames_no_argument(nb):
    nb.setup(SETUP)
    nb.trace("f(x)")
    nb.setup("f.clear_cache()")
    assert "no argument" in reasons(nb.trace("f(x)"))[0]


@pytest.mark.sweep
@pytest.mark.parametrize(
    "made",
    [
        "jax.jit(lambda a: a * 2)",
        "jax.jit(functools.partial(scale, k=2))",
        "jax.jit(jax.vmap(scale))",
        "nnx.jit(scale)",
        "eqx.filter_jit(lambda a: a * 2)",
    ],
)
def test_a_new_function_each_time_still_folds_and_replays(nb, made, monkeypatch):
    nb.setup(SETUP + "from flax import nnx\nimport equinox as eqx\nscale = lambda a, k=2: a * k")
    cell = f"h = x\nfor i in range(4):\n    h = {made}(h)"
    trace = nb.trace(cell)
    (retrace,) = retraces.collect(trace.ir)
    assert "new function object" in retrace.reason
    assert (retrace.count, retrace.statement.indices) == (3, (1,))
    assert_same(trace.run({"x": nb["x"] * 3})["h"], nb["x"] * 48)
    monkeypatch.setattr(watch.Watch, "begin", lambda *_: None)
    assert len(list(trace.ir.walk())) == len(list(nb.trace(cell).ir.walk()))


def test_a_helper_that_jits_in_each_call(nb):
    nb.setup("""
    x = jnp.ones(3)
    def make_step():
        @jax.jit
        def step(a):
            return a * 2
        return step
    """)
    assert reasons(nb.trace("make_step()(x)")) == []
    assert reasons(nb.trace("make_step()(x)"))[0].startswith("step is a new function object")


def test_a_function_that_another_cell_defined_again_is_a_first_call(nb):
    for _ in range(2):
        nb.setup(SETUP)
        assert reasons(nb.trace("f(x)")) == []


def test_a_cell_that_defines_its_function_says_so_when_run_again(nb):
    nb.setup(SETUP)
    cell = "@jax.jit\ndef step(a):\n    return a * 2\nstep(x)\njax.jit(lambda a: a + 1)(x)"
    assert reasons(nb.trace(cell)) == []
    assert [reason.split(" is ")[0] for reason in reasons(nb.trace(cell))] == ["step", "the lambda"]


def test_distinct_functions_are_not_mistaken_for_new_ones(nb):
    nb.setup(SETUP + "steps = [jax.jit(lambda a, k=k: a * k) for k in (1, 2)]")
    cell = """
    for step in steps:
        step(x)
    jax.jit(lambda a: a + 1)(x), jax.jit(lambda a: a + 2)(x)
    """
    assert reasons(nb.trace(cell)) == []


def test_each_iteration_has_its_own_reason(nb):
    nb.setup(SETUP)
    trace = nb.trace("for i in range(2):\n    for n in 'aab':\n        x = g(x, n * (i + 1))")
    found = [(r.statement.indices, r.reason[-12:]) for r in retraces.collect(trace.ir)]
    assert found == [((0, 2), "m 'a' to 'b'"), ((1, 0), " 'b' to 'aa'"), ((1, 2), "'aa' to 'bb'")]
    assert len(trace.ir.statements[0]._node.runs) == 1


def test_a_call_inside_a_cached_function_is_not_traced_again(nb):
    nb.setup(SETUP + "outer = jax.jit(lambda a, b: f(a).sum() + f(b).sum())")
    trace = nb.trace("for i in range(3):\n    z = outer(x, y)")
    (retrace,) = retraces.collect(trace.ir)
    assert (retrace.count, retrace.statement.name) == (1, "jit(f)")


def test_a_function_without_hooks(nb):
    nb.setup(SETUP + "exec(compile('def h(a): return a * 2', '<none>', 'exec'))\nh = jax.jit(h)")
    assert reasons(nb.trace("h(x), h(np.ones(3)), h(y)")) == [
        "a changed shape from f32[3] to f32[4]"
    ]


def test_a_second_wrapper_of_a_method_shares_its_traces(nb):
    nb.setup("""
    import flax.linen as nn
    x, model = jnp.ones((4, 3)), nn.Dense(2)
    params, apply = model.init(jax.random.key(0), x), jax.jit(model.apply)
    """)
    assert len(reasons(nb.trace("apply(params, x), apply(params, x[:1])"))) == 1
    assert reasons(nb.trace("jax.jit(model.apply)(params, x)")) == []
    assert len(reasons(nb.trace("jax.jit(model.apply)(params, x[:2])"))) == 1


def test_nnx_names_the_users_arguments(nb):
    nb.setup("""
    from flax import nnx
    class Net(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
            self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(1), deterministic=False)
        def __call__(self, x):
            return self.dropout(self.linear(x))
    net = Net()
    @nnx.jit
    def predict(model, batch):
        return model(batch)
    """)
    cell = """
    predict(net, jnp.ones((2, 3))), predict(net, jnp.ones((2, 3))), predict(net, jnp.ones((5, 3)))
    net.eval()
    predict(net, jnp.ones((5, 3)))
    """
    assert reasons(nb.trace(cell)) == [
        "batch changed shape from f32[2,3] to f32[5,3]",
        "model.dropout.deterministic changed static value from False to True",
    ]


def test_equinox_takes_numbers_as_static(nb):
    nb.setup("""
    import equinox as eqx
    small, wide = (eqx.nn.Linear(3, n, use_bias=False, key=jax.random.key(0)) for n in (2, 4))
    x = jnp.ones(3)
    @eqx.filter_jit
    def predict(model, x, rate):
        return model(x) * rate
    """)
    cell = "[predict(m, x, r) for m, r in [(small, 0.1), (small, 0.1), (small, 0.2), (wide, 0.2)]]"
    first, second = reasons(nb.trace(cell))
    assert first == "rate changed static value from 0.1 to 0.2"
    assert second.startswith("model.weight changed shape from f32[2,3] to f32[4,3]")


def test_a_librarys_own_helpers_say_nothing(nb):
    nb.setup("import optax\nparams = [jnp.ones(3), jnp.ones(7)]\nadam = optax.adam(0.1)")
    cell = "for p in params:\n    updates, _ = adam.update(p, adam.init(p))"
    assert reasons(nb.trace(cell)) == []


def test_it_runs_none_of_the_users_code(nb, monkeypatch):
    setup = """
    calls = []
    class Touchy:
        def __init__(self, n): self.n = n
        def __hash__(self): return 0
        def __eq__(self, other):
            calls.append("eq")
            return self.n == other.n
        def __repr__(self): raise SystemError
    """
    cell = "g(x, Touchy(1)), g(x, Touchy(2))"
    nb.setup(SETUP)
    nb.setup(setup)
    assert reasons(nb.trace(cell)) == ["setting.n changed static value from 1 to 2"]
    watched = nb["calls"]
    monkeypatch.setattr(watch.Watch, "begin", lambda *_: None)
    nb.setup(SETUP)
    nb.setup(setup)
    nb.trace(cell)
    assert watched == nb["calls"]


def test_it_holds_nothing_alive_and_is_bounded(nb, monkeypatch):
    monkeypatch.setattr(watch, "MOST_FUNCTIONS", 2)
    nb.setup(SETUP)
    nb.trace("f(y)\nmodel.apply(y)\nz = g(x, Config(1)).sum();", "--quiet")
    assert len(watch._calls) == 2
    held = [weakref.ref(value) for value in (nb["y"], nb["g"].__wrapped__)]
    inspector.traces.clear()
    nb.reset()
    gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_inference_and_replay_leave_the_record_alone(nb):
    nb.setup(SETUP)
    trace = nb.trace("z = f(x)")
    assert reasons(trace.infer({"x": "N"})) == []
    trace.run({"x": nb["y"]})
    nb.trace("z = f(jnp.ones(9))", "--abstract")
    assert reasons(nb.trace("f(jnp.ones(5))"))[0].startswith(
        "a changed shape from f32[3] to f32[5]"
    )
