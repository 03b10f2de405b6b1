"""The backward pass, and its links to the forward statements."""

import pytest

from notebook_driver import assert_same

MODEL = """
    def block(w, h):
        a = jnp.tanh(h @ w)
        return h + a
    def loss(ws, x):
        x = x * ws[0][0]
        for w in ws[1:]:
            x = BLOCK(w, x)
        return x.sum()
    ws, x = [jnp.eye(3) / n for n in range(1, 6)], jnp.ones((2, 3))
"""


def backward_leaves(trace):
    return [s for s in trace.ir.walk(unroll=True) if s.backward and s.kind in ("api", "method")]


@pytest.mark.sweep
@pytest.mark.parametrize("block", ["block", "jax.jit(block)", "jax.checkpoint(block)"])
@pytest.mark.parametrize(
    ("function", "is_warm"),
    [
        ("jax.grad(loss)", False),
        ("jax.jacrev(loss)", False),
        ("jax.jit(jax.value_and_grad(loss))", False),
        ("jax.jit(jax.value_and_grad(loss))", True),
        ("jax.grad(jax.jit(loss))", False),
        ("jax.grad(jax.jit(loss))", True),
        ("jax.jit(lambda ws, x: jax.grad(loss)(ws, x))", True),
    ],
)
def test_each_iteration_links_to_its_own(nb, block, function, is_warm):
    nb.setup(MODEL)
    nb.setup(f"BLOCK = {block}\nf = {function}\n{'f(ws, x)' * is_warm}")
    trace = nb.trace("g = f(ws, x)")
    leaves = [s for s in backward_leaves(trace) if s.name != "recompute"]
    assert [(s.name, s.forward.indices) for s in leaves] == [
        ("sum", ()),
        *((name, (i,)) for i in (3, 2, 1, 0) for name in ("jax.numpy.tanh", "matmul")),
        ("mul", ()),
        ("getitem", ()),
    ]
    for leaf in leaves:
        assert (leaf.forward.name, leaf.forward.span) == (leaf.name, leaf.span)
        assert leaf.path == leaf.forward.path.replace("/loss", "/backward")
    products = [s for s in leaves if s.name == "matmul"]
    assert [s.forward.params[0].name for s in products] == ["ws[4]", "ws[3]", "ws[2]", "ws[1]"]
    loops = [s for s in trace.ir.walk() if s.kind == "loop"]
    assert [[run.count for run in loop._node.runs] for loop in loops] == [[4], [4]]
    assert_same(trace.run()["g"], nb["g"])


def test_cotangents_have_names_and_shapes_and_groups_link_too(nb):
    nb.setup(MODEL)
    nb.setup("BLOCK = block")
    forward, backward = nb.trace("g = jax.grad(loss)(ws, x)").ir.statements[0].body
    assert (forward.forward, backward.forward) == (None, forward)
    loop = next(s for s in backward.body if s.kind == "loop")
    (call,) = loop.iteration(0)
    assert loop.forward.kind == "loop"
    assert call.forward == loop.forward.iteration(3)[0]
    assert [str(symbol) for symbol in call.body[-1].outputs] == ["∂x: f32[2,3]", "∂ws: f32[3,3]"]
    assert [symbol.name for symbol in call.outputs] == ["∂x", "∂ws"]
    # The links are no uses: the forward call still has its one result.
    assert [symbol.name for symbol in call.forward.outputs] == ["x"]


def test_scan_and_cond_are_mirrored(nb):
    nb.setup("""
        def cell(h, row):
            return jnp.sin(h * row), None
        def loss(x):
            h, _ = jax.lax.scan(cell, x[0], x)
            return jax.lax.cond(h[0] > 0, lambda a: jnp.exp(a), lambda a: a * a, h).sum()
    """)
    leaves = backward_leaves(nb.trace("g = jax.grad(loss)(jnp.ones((2, 3)))"))
    assert [(s.path.removeprefix("grad(loss)/backward"), s.forward.name) for s in leaves] == [
        ("", "sum"),
        ("/jax.lax.cond/lambda", "mul"),
        ("/jax.lax.cond/lambda", "jax.numpy.exp"),
        ("/jax.lax.scan/cell", "jax.numpy.sin"),
        ("/jax.lax.scan/cell", "mul"),
        ("", "getitem"),
    ]


RULE = """
    @jax.custom_vjp
    def clip(a):
        return a
    clip.defvjp(lambda a: (a * 1, None), lambda _, g: (jnp.clip(g, -1, 1),))
"""


@pytest.mark.parametrize("function", ["lambda a: clip(a * 2) ** 2", "clip"])
def test_custom_rule_is_in_the_backward_pass(nb, function):
    nb.setup(RULE)
    trace = nb.trace(f"g = jax.grad({function})(jnp.ones(()))")
    (rule,) = [s for s in trace.ir.walk() if s.name == "jax.numpy.clip"]
    assert rule.backward
    assert rule.span.text == "jnp.clip(g, -1, 1)"
    assert "clip" in rule.forward.path
    assert_same(trace.run()["g"], nb["g"])


@pytest.mark.parametrize("is_warm", [False, True])
def test_pullback_links_to_its_vjp(nb, is_warm):
    nb.setup("""
        def both(x):
            y, pullback = jax.vjp(lambda a: jnp.sin(a) * 2, x)
            seed = y + 1
            return pullback(seed)
        x = jnp.ones(2)
    """)
    nb.setup("both = jax.jit(both)\nboth(x)" * is_warm)
    leaves = backward_leaves(nb.trace("g = both(x)"))
    assert [s.forward.name for s in leaves] == ["mul", "jax.numpy.sin"]
    assert all("pullback" in s.path and "jax.vjp" in s.forward.path for s in leaves)
    assert [symbol.name for symbol in leaves[0].inputs] == ["seed"]


def test_second_derivative_has_two_passes(nb):
    trace = nb.trace("g = jax.grad(jax.grad(lambda a: jnp.sin(a) * a))(jnp.ones(()))")
    forward, first, second = trace.ir.statements[1].body
    assert [s.forward for s in first.body] == list(forward.body[::-1])
    assert {s.forward.parent for s in second.body} == {forward, first}


def test_text_names_the_forward_result(nb):
    trace = nb.trace("g = jax.grad(lambda w: (h := jnp.sin(w)).sum())(jnp.ones(2))")
    assert "∂w: f32[2] = jax.numpy.sinᵀ(∂h)" in str(trace.ir)
    assert "backward of h" in str(trace.ir)
