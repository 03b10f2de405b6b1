"""Shape errors explain themselves."""

import pytest

import inspector
from browser.workloads import workload
from inspector.meta.failure import Failure, explain
from inspector.view import model
from notebook_driver import MIME
from symbolic import with_formulas

ARRAYS = "a, b, v, u, m = (xp.ones(s) for s in [(4, 3), (5, 2), (4,), (3,), (3, 3)])"


def explained(nb, code):
    assert nb.run_traced(code).error is not None
    return inspector.last().error.explanation


@pytest.mark.sweep
@pytest.mark.parametrize("xp", ["np", "jnp"])
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("a + v", "do not broadcast: axis 1 of `a` has size 3, but axis 0 of `v` has size 4."),
        ("v < a", "axis 0 of `v` has size 4, but axis 1 of `a` has size 3"),
        ("a *= v", "axis 1 of `a` has size 3, but axis 0 of `v` has size 4"),
        ("xp.where(v > 0, a, 0)", "axis 0 of `v > 0` has size 4, but axis 1 of `a` has size 3"),
        ("xp.maximum(a, b)", "has size 4, but axis 0 of `b` has size 5; axis 1 of `a` has size 3"),
        ("a @ b", "contracted axes differ: axis 1 of `a` has size 3, but axis 0 of `b` has size 5"),
        ("m @ a", "The transpose of `a` would fit."),
        ("(a\n  @ v)", "axis 0 of `v` has size 4"),
        ("xp.ones((2, 4, 3)) @ xp.ones((5, 3, 1))", "The batch axes do not broadcast"),
        ("a.dot(v)", "axis 1 of `a` has size 3, but axis 0 of `v` has size 4"),
        ("xp.inner(a, b)", "axis 1 of `a` has size 3, but axis 1 of `b` has size 2"),
        (
            "xp.tensordot(a, b, ([0], [1]))",
            "axis 0 of `a` has size 4, but axis 1 of `b` has size 2",
        ),
        ("xp.tensordot(a, b, 1)", "axis 1 of `a` has size 3, but axis 0 of `b` has size 5"),
        ("xp.einsum('...j,jk->...k', a, b)", "axes named `j` differ: axis 1 of `a` has size 3"),
        ("xp.einsum('ijk->i', a)", "`ijk` names 3 axes, but `a` has 2."),
        ("a.reshape(5, 2)", "`a` has 12 elements, but the shape [5,2] holds 10."),
        ("xp.reshape(a, (5, -1))", "12 elements, which is no multiple of the 5"),
        ("a.reshape(n, 2)", "`a` has 12 elements, but the shape [7,2] holds 14."),
        ("xp.concatenate([a, b])", "Only axis 0 may differ: axis 1 of `a` has size 3"),
        ("xp.concatenate([a, m], axis=-1)", "Only axis 1 may differ: axis 0 of `a` has size 4"),
        ("xp.concatenate([a, u])", "`a` has 2 axes, but `u` has 1."),
        ("xp.stack([v, v, u])", "one shape: axis 0 of `v` has size 4, but axis 0 of `u` has size"),
        ("xp.hstack([a, m])", "Only axis 1 may differ"),
        ("xp.vstack([v, u])", "axis 0 of `v` has size 4, but axis 0 of `u` has size 3"),
        ("xp.linalg.solve(m, v)", "axis 0 of `m` has size 3, but axis 0 of `v` has size 4"),
        ("xp.linalg.inv(a)", "not square"),
        ("xp.broadcast_to(v, (2, 3))", "`v` does not fit"),
        ("xp.split(a, 3)", "axis 0 of `a` has size 4, which is no multiple of 3"),
        ("a.sum(axis=2)", "`a` has 2 axes, so there is no axis 2."),
        ("a[u > 0]", "The mask does not fit: axis 0 of `u > 0` has size 3"),
        ("a[0, 0, 0]", "more parts than the 2 axes of `a`"),
    ],
)
def test_the_axes_that_disagree(nb, xp, code, words):
    nb.setup(f"xp, n = {xp}, 7\n{ARRAYS}")
    assert words in explained(nb, code)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("xp", "code", "words"),
    [
        ("np", "a[1:] = v", "into `a[1:]`, of shape [3,3]: axis 0 of `v` has size 4, but axis 1"),
        ("np", "a[..., 0] = u", "into `a[..., 0]`, of shape [4]"),
        ("np", "u += m", "`m` does not fit into `u`, of shape [3]: it has 2 axes, not 1."),
        ("np", "np.add(m, 1, out=u)", "`m` does not fit into `u`"),
        ("jnp", "a.at[0].set(v)", "`v` does not fit into `a.at[0]`, of shape [3]"),
        (
            "jnp",
            "jax.vmap(jnp.add)(a, b)",
            "axis 0 of `a` has size 4, but axis 0 of `b` has size 5",
        ),
        ("jnp", "jax.vmap(jnp.add, (1, 0))(a, b)", "mapped axes differ: axis 1 of `a` has size 3"),
        ("jnp", "jax.lax.scan(lambda c, x: (c, c), 0, (v, u))", "axis 0 of `v` has size 4, but"),
        ("jnp", "jax.lax.scan(lambda h, x: (h[1:], x), u, a)", "carry `h` must keep its shape"),
        ("jnp", "jax.lax.while_loop(lambda h: h[0] > 0, lambda h: h[1:], u)", "at `h[1:]`"),
        ("jnp", "jax.lax.cond(True, lambda: v, lambda: u)", "axis 0 has 4 against 3"),
        ("jnp", "jax.lax.conv(a[None], b[..., None], (1,), 'SAME')", "input features differ"),
    ],
)
def test_writes_and_transforms(nb, xp, code, words):
    nb.setup(f"xp = {xp}\n{ARRAYS}")
    assert words in explained(nb, code)


@pytest.mark.parametrize(
    "code",
    [
        "a[9]",
        "a & a",
        "np.linalg.solve(m, u)",
        "np.add.outer(a, v, out=u)",
        "np.einsum('ij->k', a)",
        "np.concatenate([a, m], axis='x')",
        "a.reshape(-1, -1)",
        "a[v > 0] = 'text'",
    ],
)
def test_nothing_is_said_of_axes_that_agree(nb, code):
    nb.setup(f"xp = np\n{ARRAYS}")
    place, *rest = explained(nb, code).splitlines()
    assert place.startswith("At `")
    assert all(line.startswith("  ") for line in rest)


@pytest.mark.sweep
@pytest.mark.parametrize("call", ["gpt", "jax.jit(gpt)"])
def test_path_iteration_names_and_origins(nb, call):
    nb.setup(workload("jax-transformer")[0])
    nb.setup("params['blocks'][7]['down'] = jnp.ones((248, 64))")
    (bundle,) = nb.run_traced(f"{call}(params, tokens)").displayed
    headline, place, axes, left, right = str(inspector.last().error).splitlines()
    assert headline.startswith("TypeError: dot_general")
    assert 'gpt/block[7], at `jax.nn.gelu(norm(x) @ p["up"]) @ p["down"]` (In[' in place
    assert 'has size 256, but axis 0 of `p["down"]` has size 248' in axes
    assert left.startswith('  jax.nn.gelu(norm(x) @ p["up"]): f32[2,16,256], from In[')
    assert right.startswith('  p["down"]: f32[248,64], ')
    assert right.endswith("the parameter `params['blocks'][7]['down']`")
    view = bundle[MIME]
    failing = next(node for node in view["nodes"] if node["id"] == view["error"]["node"])
    assert failing["path"].endswith("gpt/block[7]")
    assert axes in view["error"]["explanation"]
    assert axes in bundle["text/plain"]


def test_a_transforms_parameter_goes_by_what_was_passed(nb):
    nb.setup(f"xp = jnp\n{ARRAYS}\ndef loss(w, row): return (row @ w).sum()")
    text = explained(nb, "batch = a * 2\njax.vmap(jax.grad(loss), (None, 0))(b, batch)")
    assert "row: f32[3], passed in by vmap(grad(loss)) (line 3): f32[4,3], `batch` from" in text
    assert "the input `b`" in text


@pytest.mark.parametrize(
    ("layer", "call", "words"),
    [
        ("nnx.Linear(5, 2, rngs=nnx.Rngs(0))", "layer(a)", "axis 0 of `layer.kernel` has size 5"),
        ("nnx.Conv(5, 2, 3, rngs=nnx.Rngs(0))", "layer(a[None])", "input features differ"),
        ("eqx.nn.Linear(5, 2, key=jax.random.key(0))", "jax.vmap(layer)(a)", "`layer.weight`"),
    ],
)
def test_a_librarys_layer_also_gives_the_users_line(nb, layer, call, words):
    nb.setup(f"import equinox as eqx\nfrom flax import nnx\na, layer = jnp.ones((4, 3)), {layer}")
    text = explained(nb, f"y = {call}")
    assert f"called from `{call}` (In[" in text
    assert words in text


def test_linen_checks_its_parameters_itself(nb):
    nb.setup("""
        import flax.linen as nn
        class Net(nn.Module):
            @nn.compact
            def __call__(self, x):
                h = jnp.tanh(x)
                return nn.Dense(5)(h)
        variables = Net().init(jax.random.key(0), jnp.ones((2, 8)))
    """)
    text = explained(nb, "Net().apply(variables, jnp.ones((2, 6)))")
    assert text.startswith("In Net, at `return nn.Dense(5)(h)`")
    assert "`Dense_0/kernel` has the shape [8,5], but the layer, given its input, needs" in text
    assert "  h: f32[2,6], from `jnp.tanh(x)`" in text


def test_a_statement_that_did_not_raise_with_formulas(nb):
    nb.setup("x, ws = jnp.ones((7, 5)), [jnp.ones((5, 5)), jnp.eye(5), -jnp.eye(5)]")
    trace = nb.trace("for w in ws:\n    y = (x @ w).reshape(35)")
    ir = with_formulas(trace.ir, {7: "B"})
    last = list(ir.walk(unroll=True))[-1]
    assert "In loop[2], at" in explain(last)
    assert "`x @ w` has 5*B elements, but the shape [35] holds 35." in explain(last)
    view = model.build(ir, "id", [], Failure(ValueError(), last, ""), None)
    assert next(n for n in view["nodes"] if n["id"] == last.id)["path"] == "loop[2]"
