"""`MetaInfo.stop_gradient`, against what `jax.grad` really does."""

import dataclasses
import random

import jax
import jax.numpy as jnp
import pytest

import inspector
from inspector.ir.nodes import walk_nodes
from inspector.meta import gradients

SETUP = """
    from jax import lax
    x, key = jnp.linspace(0.3, 1.9, 4), jax.random.key(0)
    a = np.linspace(0.3, 1.9, 4)
    @jax.custom_jvp
    def straight_through(v):
        return jnp.round(v)
    straight_through.defjvp(lambda p, t: (jnp.round(p[0]), t[0]))
"""


def flags(trace):
    """By name. Where a name repeats, the last symbol that has it."""
    return {
        symbol.name: symbol.meta.stop_gradient
        for statement in trace.ir.walk(unroll=True)
        for symbol in statement._node.outputs
    }


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("code", "is_stopped"),
    [
        ("y = x * 2", False),
        ("y = x > 1", True),
        ("y = lax.stop_gradient(x) * 2", True),
        ("y = lax.stop_gradient(x) * x", False),
        ("y = lax.stop_gradient({'a': x})['a']", True),
        ("y = jax.tree.map(lax.stop_gradient, {'a': x})['a'] * 2", True),
        ("y = jax.tree.map(lax.stop_gradient, {'a': x})['a'] * x", False),
        ("y = jax.tree_util.tree_map(lambda v: lax.stop_gradient(v), [x])[0] * 2", True),
        ("y = jax.tree.map(lambda v: v * 2, lax.stop_gradient([x]))[0]", True),
        ("y = [*map(lax.stop_gradient, [x])][0] * 2", True),
        ("from functools import partial\ny = partial(lax.stop_gradient)(x) * 2", True),
        ("for _ in range(9):\n    y = jax.tree.map(lambda v: lax.stop_gradient(v), x) * 2", True),
        ("y = jnp.ones(4) + jnp.zeros_like(x) + jnp.full_like(x, 2)", True),
        ("y = jnp.full_like(jnp.ones(4), x[0])", False),
        ("y = x.astype(int).astype(float)", True),
        ("y = x.round() + jnp.floor(x) + jnp.sign(x) + x // 2", True),
        ("y = jnp.where(x, 1.0, 2.0)", True),
        ("y = jnp.where(x > 1, x, 2.0)", False),
        ("y = divmod(x, 2)[0]", True),
        ("y = jnp.broadcast_arrays(x, jnp.ones(1))[1]", True),
        ("y = jax.random.normal(key, (4,))", True),
        ("y = jax.random.uniform(key, (4,), maxval=x)", False),
        ("y = jnp.zeros(4).at[0].set(x[1])", False),
        ("y = x[x > 1]", False),
        ("y = jnp.ones(4) * float(x[0])", True),
        ("y = straight_through(x)", False),
        ("y = jax.jit(straight_through)(x)", False),
        ("y = jax.jit(lambda: x * 2)()", False),
        ("y = jax.grad(lambda v: (v * v).sum())(jnp.ones(4))", True),
        ("y = jax.grad(lambda v: (v * v).sum())(x)", False),
        ("y = lax.cond(x[0] > 1, jnp.floor, jnp.sign, x)", True),
        ("y = lax.cond(x[0] > 1, jnp.floor, jnp.sin, x)", False),
        ("y = lax.fori_loop(0, 3, lambda i, c: (c[1], c[1] + x), (jnp.ones(4),) * 2)[0]", False),
        ("y = lax.while_loop(lambda c: c < x[3], lambda c: c + 1, 0.0)", True),
        ("y = jax.pure_callback(np.sin, jax.ShapeDtypeStruct((4,), x.dtype), x)", True),
        ("y = np.tanh(a) @ a", False),
        ("y = np.floor(a) + np.ones(4)", True),
        ("y = np.partition(a, 1)", True),
        ("y = np.random.default_rng(0).normal(size=4)", True),
        ("y = np.zeros(4)\ny[1:][0] = a[0]", False),
        ("y = np.zeros(4)\ny += a", False),
        ("y = a * 2\nnp.sin(np.ones(4), out=y)", True),
        ("y = a * 2\nnp.sin(y, out=y)", False),
        ("y = a * 2\ny[:] = 0", True),
        ("y = a * 2\ny[1:] = 0", False),
    ],
)
def test_outputs(nb, code, is_stopped):
    nb.setup(SETUP)
    trace = nb.trace(code)
    assert trace.outputs["y"].stop_gradient is is_stopped
    for symbol in (*trace.ir.inputs, *trace.ir.params):
        assert symbol.meta.stop_gradient is not symbol.meta.is_floating


@pytest.mark.parametrize("is_cached", [False, True])
def test_inside_jitted_functions(nb, is_cached):
    nb.setup(SETUP)
    nb.setup("""
        @jax.jit
        def inner(v):
            return lax.stop_gradient(v * 3)
        @jax.jit
        def f(v, c):
            frozen = lax.stop_gradient(v)
            scaled = frozen * c
            nested = inner(v)
            mixed = scaled + v
            return scaled, mixed, nested
    """)
    nb.setup("f(x, jnp.ones(4))" if is_cached else "")
    found = flags(nb.trace("p, q, r = f(x, jnp.ones(4))"))
    assert [name for name in ["frozen", "scaled", "nested", "p", "r"] if not found[name]] == []
    assert not found["mixed"]
    assert not found["q"]


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize(
    "step",
    ["jax.grad(loss)", "jax.jit(jax.value_and_grad(loss))", "jax.jit(lambda w: jax.grad(loss)(w))"],
)
def test_what_a_transform_differentiates_by(nb, step, is_cached):
    nb.setup(f"""
        def loss(w):
            h = jnp.sin(w)
            target = jax.lax.stop_gradient(h) * 2
            return (h - target).sum()
        step = {step}
    """)
    nb.setup("step(jnp.ones(3))" if is_cached else "")
    found = flags(nb.trace("made = jnp.ones(3)\ng = step(made)"))
    assert (found["made"], found["h"], found["target"]) == (True, False, True)


def test_carries_and_mapped_arguments(nb):
    nb.setup(SETUP)
    trace = nb.trace("""
        def step(carry, item):
            doubled = carry * 2
            return doubled + item, None
        def row(shared, own):
            shifted = own + 1
            return shifted * shared
        y, _ = lax.scan(step, jnp.zeros(()), x)
        z = jax.vmap(row, (None, 0))(jnp.ones(4), jnp.stack([x, x]))
    """)
    assert not any(flags(trace)[name] for name in ["doubled", "shifted", "y", "z"])


def test_inside_a_library(nb):
    nb.setup(SETUP + "    import flax.linen as nn")
    trace = nb.trace("""
        params = nn.Dense(2).init(key, x)
        y = nn.Dense(2).apply(params, x)
        z = nn.Dense(2).apply(params, jnp.floor(x))
    """)
    outputs = trace.outputs
    assert outputs["params"]["params"]["kernel"].stop_gradient
    assert [outputs[name].stop_gradient for name in ("y", "z")] == [False, True]


def test_a_composite_has_a_flag_for_each_result(nb, install):
    source = """
        import jax
        def split(x):
            return x * 2, jax.numpy.floor(x) + x.astype(int).astype(float)
    """
    install("halves", source)
    nb.setup(SETUP + "    import halves")
    outputs = nb.trace("p, q = halves.split(x)").outputs
    assert (outputs["p"].stop_gradient, outputs["q"].stop_gradient) == (False, True)


@pytest.mark.parametrize("call", ["frozen.stopped(x)", "frozen.doubled(lax.stop_gradient(x))"])
def test_an_eager_stop_gradient_in_or_ahead_of_a_library(nb, install, call):
    source = """
        import jax
        def doubled(x):
            return x * 2
        def stopped(x):
            return jax.lax.stop_gradient(x) * 2
    """
    install("frozen", source)
    nb.setup(SETUP + "    import frozen")
    outputs = nb.trace(f"ys = [{call} for _ in range(3)]\nz = x * 2").outputs
    assert all(meta.stop_gradient for meta in outputs["ys"])
    assert not outputs["z"].stop_gradient


def test_folded_loops(nb):
    nb.setup(SETUP)
    trace = nb.trace("""
        total, count = jnp.zeros(4), jnp.zeros(4)
        for i in range(5):
            for term in [jnp.ones(4), jnp.ones(4), x]:
                before = total * 2
                total = before + term
                count = count + 1
    """)
    found = flags(trace)
    assert (found["before"], found["total"], found["count"]) == (False, False, True)
    assert max(run.count for node in trace.ir._nodes for run in node.runs) >= 4
    assert trace.run({"x": jnp.ones(4)})["count"].tolist() == [15] * 4


def test_iterations_that_call_different_programs(nb):
    nb.setup(
        SETUP + "    f = jax.jit(lambda v, n: v if n else lax.stop_gradient(v), static_argnums=1)"
    )
    trace = nb.trace("ys = [f(x, n) for n in (0, 0, 1, 1)]")
    assert not trace.outputs["ys"][-1].stop_gradient


def test_marking_ignores_earlier_flags(nb):
    nb.setup(SETUP)
    trace = nb.trace("y = x\nfor i in range(3):\n    c = jnp.floor(y)\n    y = y * c")
    ir = trace.ir.copy()
    for node in walk_nodes(ir._nodes):
        for symbol in node.outputs:
            flag = not symbol.meta.stop_gradient
            symbol.meta = dataclasses.replace(symbol.meta, stop_gradient=flag)
    for _ in range(2):
        gradients.mark(ir)
        ir.lint()
        assert [s.outputs for s in ir.walk(unroll=True)] == [
            s.outputs for s in trace.ir.walk(unroll=True)
        ]


def test_marking_takes_symbolic_sizes(nb):
    nb.setup(SETUP + "    f = jax.jit(lambda v: jax.nn.relu(v) + jnp.floor(v))\n    f(x)")
    trace = nb.trace("y = f(x)")
    ir = trace.ir.copy()
    for size in ["B", *jax.export.symbolic_shape("B")]:
        for node in walk_nodes(ir._nodes):
            for symbol in (*node.symbols(), *node.outputs):
                symbol.meta = dataclasses.replace(symbol.meta, shape=(size,))
        gradients.mark(ir)
        assert [s.meta.stop_gradient for st in ir.walk() for s in st._node.outputs] == [
            s.meta.stop_gradient for st in trace.ir.walk() for s in st._node.outputs
        ]


def test_a_fault_costs_only_the_flags(monkeypatch):
    monkeypatch.setattr(gradients, "mark", lambda ir: 1 / 0)
    with pytest.warns(inspector.InspectorWarning, match="stop_gradient"):
        trace = inspector.trace(lambda x: x + 1)(jnp.ones(2))
    assert trace.run()["result"].tolist() == [2, 2]


# None of them has a derivative that cancels or vanishes by chance.
STEPS = [
    "{0} + {1}",
    "jnp.arcsinh({0}) + 1",
    "jnp.sqrt({0} * {1} + 1)",
    "lax.stop_gradient({0})",
    "jnp.ceil({0})",
    "jnp.ones_like({0})",
    "{0}.astype(int).astype(float) + 1",
    "jax.jit(lambda p, q: (lax.stop_gradient(p) + q, p))({0}, {1})[0]",
    "jax.checkpoint(lambda p: p + jnp.round({1}))({0})",
    "jax.vmap(lambda p, q: p + jnp.sign(q))({0}, {1})",
    "lax.scan(lambda c, v: (c + v, c + 1), jnp.ones(()), {0})[1]",
    "lax.fori_loop(0, 3, lambda i, c: (c[0] + c[1], c[1]), ({0}, {1}))[0]",
    "straight_through({0}) + 1",
]


@pytest.mark.sweep
@pytest.mark.parametrize("wrapper", ["", "@jax.jit"])
@pytest.mark.parametrize("seed", range(8))
def test_generated_programs_agree_with_grad(nb, seed, wrapper):
    rng, names, lines = random.Random(seed), ["x"], []
    for number in range(10):
        step = rng.choice(STEPS).format(rng.choice(names[-3:]), rng.choice(names))
        names.append(f"v{number}")
        lines.append(f"    {names[-1]} = {step}")
    nb.setup(SETUP)
    nb.setup("\n".join([wrapper, "def f(x):", *lines, f"    return [{', '.join(names[1:])}]"]))
    slopes = jax.jacrev(nb["f"])(nb["x"])
    want = [not slope.any() for slope in slopes]
    trace = nb.trace("values = f(x)")
    assert [meta.stop_gradient for meta in trace.outputs["values"]] == want
    # Inside a cached function, a flag may only err on the side of a gradient.
    inside = flags(trace)
    assert not [n for n, stops in zip(names[1:], want, strict=True) if inside.get(n) and not stops]


@pytest.mark.parametrize(
    "stop",
    ["jax.tree.map(lax.stop_gradient, p)", "jax.tree.map(lambda v: lax.stop_gradient(v), p)"],
)
def test_a_replay_stops_the_gradient_of_a_tree(nb, stop):
    nb.setup(SETUP)
    trace = nb.trace(f"p = {{'w': x}}\ny = ({stop}['w'] * x).sum()")
    x = nb["x"] + 1
    assert jnp.allclose(jax.grad(lambda x: trace.run({"x": x})["y"])(x), x)
