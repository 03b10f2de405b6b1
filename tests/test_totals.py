"""Parameter counts and bytes, of statements and in the view."""

import pytest

from browser.workloads import workload
from inspector.ir.totals import ledger
from inspector.view import amounts, model
from symbolic import with_formulas

SETUP = """
    import equinox as eqx, flax.linen as nn, haiku as hk, optax
    from flax import nnx
    key, x = jax.random.key(0), jnp.ones((4, 3))
    def init(key):
        keys = jax.random.split(key, 5)
        return [{"w": jax.random.normal(k, (3, 3)) * 0.1, "b": jnp.zeros(3)} for k in keys]
    def loss(layers, x):
        for p in layers:
            x = x @ p["w"] + p["b"]
        return x.sum()
    adam = optax.adam(1e-3)
    @jax.jit
    def step(ps, state, x):
        updates, state = adam.update(jax.grad(loss)(ps, x), state)
        return optax.apply_updates(ps, updates), state
    P = init(key)
    S, M = adam.init(P), jax.tree.map(jnp.zeros_like, P)
    class Net(nnx.Module):
        def __init__(self, rngs):
            self.layers = nnx.List([nnx.Linear(3, 3, rngs=rngs) for _ in range(5)])
        def __call__(self, x):
            for layer in self.layers:
                x = layer(x)
            return x
    class Stack(nn.Module):
        @nn.compact
        def __call__(self, x):
            for _ in range(5):
                x = nn.Dense(3)(x)
            return x
    @nnx.jit
    def train(net, optimizer, x):
        optimizer.update(net, nnx.grad(lambda net: net(x).sum())(net))
"""


def named(trace, name):
    return next(statement for statement in trace.ir.walk() if statement.name.startswith(name))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "code",
    [
        "loss(P, x)",
        "step(P, S, x)",
        "for _ in range(3):\n    P, S = step(P, S, x)",
        "g = jax.grad(loss)(P, x)\nM = jax.tree.map(lambda m, g: 0.9 * m + g, M, g)",
        "ps = init(key)",
        "ps = init(key)\nloss(ps, x)",
        "loss(init(key), x)",
        "ps = jax.jit(init)(key)\nloss(ps, x)",
        "ps = init(key)\ns = adam.init(ps)\nps, s = step(ps, s, jnp.ones((8, 3)))",
        "ps = init(key)\ng = jax.grad(loss)(ps, x)\nps = jax.tree.map(jnp.subtract, ps, g)",
        (
            "ps = [{'w': jax.random.normal(key, (3, 3)), 'b': jnp.ones(3)} for _ in range(5)]\n"
            "loss(ps, x)"
        ),
        "net = Net(nnx.Rngs(0))\nnet(x)",
        "net = Net(nnx.Rngs(0))\no = nnx.Optimizer(net, adam, wrt=nnx.Param)\ntrain(net, o, x)",
        (
            "net = nnx.Sequential(*[nnx.Linear(3, 3, rngs=nnx.Rngs(i)) for i in range(5)])\n"
            "o = nnx.Optimizer(net, optax.adamw(1e-3), wrt=nnx.Param)\ntrain(net, o, x)"
        ),
        "v = Stack().init(key, x)\nStack().apply(v, x)",
        "v = jax.jit(Stack().init)(key, x)\nStack().apply(v, x)",
        "net = eqx.nn.MLP(3, 3, 3, 4, key=key)\njax.vmap(net)(x)",
        "f = hk.transform(lambda x: hk.nets.MLP([3] * 5)(x))\nf.apply(f.init(key, x), None, x)",
    ],
)
def test_each_parameter_counts_once(nb, code):
    nb.setup(SETUP)
    trace = nb.trace(code)
    assert "60 params · 240 bytes" in repr(trace)
    users = [s for s in trace.ir.statements if s.kind != "api" and "tree.map" not in s.span.text]
    assert users[-1].param_count == 60


@pytest.mark.parametrize(
    "code",
    [
        "parts = [x * 2, x * 3]\nparts[0] + parts[1]",
        "u, us = np.zeros(3), []\nfor _ in range(4):\n    u = u + 1\n    us.append(u)\nsum(us)",
        "a = jax.random.normal(key, (3,))\nout = {'twice': a * 2}\nout['twice'].sum()",
    ],
)
def test_results_in_containers_are_no_parameters(nb, code):
    nb.setup("key, x = jax.random.key(0), jnp.ones((4, 3))")
    assert ledger(nb.trace(code).ir).whole.param_count == 0


def test_a_loop_has_all_its_iterations_and_its_body_one(nb):
    nb.setup(workload("jax-transformer")[0])
    trace = nb.trace("logits = gpt(params, tokens)")
    loop, each = named(trace, "for p"), 12 * 64 * 64
    assert (loop.param_count, loop.param_bytes) == (12 * each, 48 * each)
    assert loop.iteration(7)[0].param_count == each
    assert named(trace, "gpt").param_count == 12 * each + 6400
    leaves = [s for s in trace.ir.walk(unroll=True) if s.kind in ("api", "method")]
    every = sum(symbol.meta.nbytes for leaf in leaves for symbol in leaf.outputs)
    assert named(trace, "gpt").activation_bytes == every
    node = next(node for node in trace._view()["nodes"] if node.get("count") == 12)
    assert node["totals"]["params"] == "589.8K params · 2.4 MB"
    assert node["totals"]["exact"] == "589,824 in 48 arrays"


def test_a_shared_parameter_counts_once(nb):
    nb.setup("p, x = {'w': np.ones((3, 3))}, np.ones(3)")
    (loop,) = nb.trace("for _ in range(9):\n    x = p['w'] @ x").ir.statements
    assert (loop.param_count, loop.activation_bytes) == (9, 9 * 24)


def test_vmap_and_scan_count_every_example_and_step(nb):
    nb.setup("p, x = {'w': jnp.ones((5, 3, 3))}, jnp.ones((4, 3))")
    mapped = nb.trace("jax.vmap(lambda row: row @ p['w'][0])(x)").ir.statements[-1]
    assert mapped.activation_bytes == 4 * (9 + 4 * 3)
    scan = nb.trace("jax.lax.scan(lambda h, q: (h @ q['w'], None), x, p)").ir.statements[-1]
    assert (scan.param_count, scan.body[0].param_count) == (45, 9)
    assert scan.activation_bytes == 5 * 4 * 12


def test_symbolic_sizes_give_formulas(nb):
    nb.setup("def f(p, x):\n    h = x @ p['w']\n    return h @ h.mT")
    nb.setup("p, x = {'w': jnp.ones((3, 500))}, jnp.ones((2, 7, 3))")
    ir = with_formulas(nb.trace("y = f(p, x)").ir, {2: "B", 7: "T"})
    (call,) = ir.statements
    assert (call.param_count, call.activation_bytes) == (1500, "4*B*T**2+4000*B*T")
    summary = model.build(ir, "id", [], None, None)["summary"]
    assert summary.endswith("1.5K params · 6 kB, B*T**2 × 4 bytes + B*T × 4 kB computed")


def test_amounts():
    counts = [amounts.count(n) for n in (1, 999, 999_990, 6_738_415_616, "D*V")]
    assert counts == ["1", "999", "1M", "6.7B", "D*V"]
    sizes = [amounts.memory(n) for n in (0, 1, 26_900_000_000, "2000*T-2000", "8*((T+1)//2)")]
    assert sizes == ["0 bytes", "1 byte", "26.9 GB", "T × 2 kB - 2 kB", "(T+1)//2 × 8 bytes"]
