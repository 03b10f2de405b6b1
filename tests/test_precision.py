"""Mixed precision: the policy, the `with` block, and the option's contexts."""

import contextlib
import dataclasses
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.errors import OptionError
from inspector.ir.nodes import walk_nodes
from inspector.rules.mixed import precision
from inspector.runtime.running.evaluation import Lowering, Native

BF16, F16, F32 = map(np.dtype, (jnp.bfloat16, "float16", "float32"))


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    return tuple(jnp.asarray(rng.normal(size=s) / 2, F32) for s in [(3, 4), (4, 4)])


def assert_close(got, want, tolerance=0.04):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        x, y = np.asarray(a).astype(complex), np.asarray(b).astype(complex)
        np.testing.assert_allclose(x, y, atol=tolerance * max(np.abs(y).max(), 1))


def dtypes(tree):
    return [leaf.dtype for leaf in jax.tree.leaves(tree)]


def products(jaxpr):
    """The operands' dtypes of all matrix products."""
    found = set()
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            found.update(atom.aval.dtype for atom in equation.invars)
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            found |= products(inner)
    return found


@jax.custom_vjp
def doubling(x, w):
    return x @ w


doubling.defvjp(lambda x, w: (x @ w, (x, w)), lambda r, g: (2 * g @ r[1].T, 2 * r[0].T @ g))

POLICY = {
    "x @ w": BF16,
    "jnp.einsum('ij,jk->ik', x, w)": BF16,
    "jnp.tensordot(x, w, 1)": BF16,
    "lax.conv(x[None, None], w[None, None, :1, :2], (1, 1), 'SAME')": BF16,
    "lax.conv((x @ w)[None, None], w[None, None, :1, :2], (1, 1), 'SAME')": BF16,
    "(x @ w) @ w": BF16,
    "(x @ w) * 2.0 + 1": BF16,
    "(x @ w) / jnp.sqrt(4)": BF16,
    "(x @ w) * (x > 0)": BF16,
    "jnp.where(x > 0, x @ w, 0.0)": BF16,
    "jax.nn.relu(x @ w)": BF16,
    "jax.nn.gelu(x @ w)": BF16,
    "jnp.tanh(x @ w).T.reshape(-1)[1:]": BF16,
    "x @ w + w[0]": F32,
    "x @ w + jnp.ones(4)": F32,
    "lax.add(x @ w, x)": F32,
    "(x @ w) * (x > 0).astype('float32')": F32,
    "jnp.concatenate([x @ w, x])": F32,
    "(x @ w).sum()": F32,
    "(x @ w).mean(0)": F32,
    "jnp.var(x @ w)": F32,
    "jnp.std(x @ w)": F32,
    "jnp.cumsum(x @ w, 1)": F32,
    "jnp.linalg.norm(x @ w)": F32,
    "jax.nn.softmax(x @ w)": F32,
    "jax.nn.log_softmax(x @ w)": F32,
    "jax.nn.logsumexp(x @ w)": F32,
    "jnp.exp(x @ w)": F32,
    "jnp.linalg.cholesky(w @ w.T + jnp.eye(4))": F32,
    "x.astype('bfloat16').sum()": F32,
    "(x @ w).sum().astype('bfloat16')": BF16,
    "(x @ w).astype('float16')": F16,
    "jnp.dot(x.astype(BF16), w.astype(BF16), preferred_element_type=F32)": F32,
    "x.astype(int) @ w.astype(int)": np.dtype("int32"),
    "(x * 1j) @ w": np.dtype("complex64"),
    "jax.jit(lambda a: jax.nn.relu(a @ w))(x)": BF16,
    "jax.checkpoint(lambda a: a @ w)(x)": BF16,
    "jax.vmap(lambda row: jax.nn.relu(row @ w))(x)": BF16,
    "lax.scan(lambda c, _: (jnp.tanh(c @ w), None), x, length=3)[0]": F32,
    "lax.scan(lambda c, row: (c, row @ w), 0.0, x)[1]": BF16,
    "lax.fori_loop(0, 2, lambda i, c: c @ w, x)": F32,
    "lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] @ w), (0, x))[1]": F32,
    "lax.cond(x[0, 0] > 0, lambda: x @ w, lambda: x @ w.T)": BF16,
    "lax.cond(x[0, 0] > 0, lambda: x @ w, lambda: x)": F32,
    "jax.jit(doubling)(x, w)": BF16,
    "jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)": F32,
    "jax.jit(jax.grad(lambda w: jax.nn.relu(x @ w).sum()))(w)": F32,
    "jax.grad(lambda w: lax.scan(lambda c, _: (c @ w, None), x, length=2)[0].sum())(w)": F32,
    "jax.grad(lambda w: doubling(x, w).sum())(w)": F32,
    "jax.vmap(jax.grad(lambda row: jax.checkpoint(jnp.sin)(row @ w).sum()))(x)": F32,
    "jax.hessian(lambda row: jnp.sin(row @ w).sum())(x[0])": F32,
}


def function_of(expression):
    return eval(f"lambda x, w: {expression}", globals() | {"lax": jax.lax})


def in_block(function, dtype="bfloat16"):
    def run(*args):
        with inspector.autocast(dtype):
            return function(*args)

    return run


@pytest.mark.sweep
@pytest.mark.parametrize("expression", POLICY)
def test_policy(expression):
    function, args = function_of(expression), arrays()
    plain = function(*args)
    for cast in [precision.transform(function, "bf16"), in_block(function)]:
        for result in [cast(*args), jax.jit(cast)(*args)]:
            assert result.dtype == POLICY[expression]
            assert not result.weak_type
            assert_close(result, plain)
        if jnp.issubdtype(plain.dtype, np.floating):
            assert products(jax.make_jaxpr(cast)(*args).jaxpr) <= {BF16}
    # No cache has kept anything of it.
    assert_close(function(*args), plain, 0)


@pytest.mark.parametrize("expression", [e for e in POLICY if "hessian" not in e])
def test_symbolic_sizes(expression):
    (batch,) = jax.export.symbolic_shape("B", constraints=["B >= 2"])
    args = jax.ShapeDtypeStruct((batch, 4), F32), arrays()[1]
    function = function_of(expression)
    shape = jax.eval_shape(function, *args).shape
    for cast in [precision.transform(function, BF16), in_block(function)]:
        result = jax.eval_shape(cast, *args)
        assert (result.shape, result.dtype) == (shape, POLICY[expression])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "expression",
    [
        "jax.nn.softmax(jax.nn.relu(x @ w) @ w)[0]",
        "doubling(x, w)",
        "jax.jit(doubling)(x, w)",
        "jax.nn.softplus(x @ w)",
        "lax.scan(lambda c, _: (jax.nn.relu(c @ w), None), x, length=2)[0]",
        "jax.checkpoint(lambda a: jnp.sin(a @ w))(x)",
    ],
)
def test_gradients_keep_their_dtypes_and_custom_rules(expression):
    function, args = function_of(f"jnp.sin({expression}).sum()"), arrays()
    want = jax.grad(function, (0, 1))(*args)
    for cast in [precision.transform(function, BF16), in_block(function)]:
        for got in [jax.grad(cast, (0, 1))(*args), jax.grad(jax.jit(cast), (0, 1))(*args)]:
            assert dtypes(got) == [F32, F32]
            assert_close(got, want)


@pytest.mark.parametrize("name", ["bfloat16", "bf16", "BF16", jnp.bfloat16, BF16])
def test_spellings(name):
    assert inspector.autocast(name).dtype == BF16


@pytest.mark.parametrize("name", ["float32", "int8", "", None, 16, float, jnp.float32, object])
def test_other_dtypes_are_refused(name):
    with pytest.raises(OptionError, match='"bfloat16" or "float16"'):
        inspector.autocast(name)


def test_nesting_exceptions_and_threads():
    x, w = arrays()
    outer, seen = inspector.autocast("bfloat16"), []
    with outer:
        with contextlib.suppress(TypeError), inspector.autocast("float16") as inner:
            assert ((x @ w).dtype, precision.current()) == (F16, inner)
            x @ x
        with outer:
            assert jax.jit(in_block(jnp.matmul, "float16"))(x, w).dtype == F16
        with precision.suspended():
            assert ((x @ w).dtype, precision.current()) == (F32, None)
        thread = threading.Thread(target=lambda: seen.append(((x @ w).dtype, precision.current())))
        thread.start()
        thread.join()
        assert ((x @ w).dtype, precision.current()) == (BF16, outer)
        assert (np.asarray(x) @ np.asarray(w)).dtype == F32
    assert seen == [(F32, None)]
    assert ((x @ w).dtype, precision.current()) == (F32, None)


def test_a_jitted_function_compiles_once_in_blocks(caplog):
    step, args = jax.jit(lambda x, w: jnp.tanh(x @ w)), arrays()
    assert (step(*args).dtype, in_block(step)(*args).dtype) == (F32, BF16)
    with jax.log_compiles():
        assert (step(*args).dtype, in_block(step)(*args).dtype) == (F32, BF16)
    assert "Compiling" not in caplog.text


def test_other_work_in_a_block():
    x, w = arrays()
    with inspector.autocast("bfloat16"):
        h = x @ w
        assert jax.random.normal(jax.random.split(jax.random.key(0))[0], (2,)).dtype == F32
        assert len(h[h > 0]) == int((h > 0).sum())
        assert jax.device_put(h).at[0].add(1).dtype == jnp.array(h).dtype == BF16
        _, pullback = jax.vjp(jnp.matmul, x, w)
        assert dtypes(pullback(x)) == [F32, F32]
        assert jax.linearize(lambda a: a @ w, x)[1](x).dtype == F32
        assert dtypes(jax.jvp(lambda a: a @ w, (x,), (x,))) == [F32, F32]
        assert jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, F32), x).dtype == F32


def test_nnx_state_changes_in_a_block():
    try:
        from flax import nnx
    except (ImportError, AttributeError, TypeError):
        pytest.skip("NNX does not import")
    rngs, (x, _) = nnx.Rngs(0), arrays()
    norm, drop = nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
    linear = nnx.Linear(4, 4, use_bias=False, rngs=rngs)
    with inspector.autocast("bfloat16"):
        assert linear(drop(norm(x))).dtype == BF16
    assert norm.mean[...].any()


SETUP = """
    from jax import lax
    from test_precision import BF16, F32, arrays, doubling
    x, w = arrays()
"""


def assert_replays(nb, trace, code):
    """On other inputs, the replay gives what the plain code gives."""
    nb.setup("x, w = arrays(1)")
    nb.setup(code)
    got = trace.run({name: nb[name] for name in ("x", "w") if name in trace.inputs})
    assert dtypes(got["y"]) == dtypes(nb["y"])
    assert_close(got["y"], nb["y"], 0.02)


@pytest.mark.sweep
@pytest.mark.parametrize("expression", POLICY)
def test_a_traced_block_replays(nb, caplog, expression):
    nb.setup(SETUP)
    code = f"with inspector.autocast('bf16'):\n    y = {expression}"
    trace = nb.trace(code)
    assert nb["y"].dtype == trace.outputs["y"].dtype == POLICY[expression]
    for statement in trace.ir.statements:
        assert [str(c) for c in statement.contexts] == ["inspector.autocast('bfloat16')"]
    assert_replays(nb, trace, code)
    assert "on the host" not in caplog.text


@pytest.mark.sweep
@pytest.mark.parametrize("call", ["f", "jax.jit(f)", "jax.grad(f)", "jax.jit(jax.grad(f))", "warm"])
def test_a_block_inside_a_transform_replays(nb, call):
    nb.setup(SETUP)
    nb.setup("""
        def f(w, x):
            with inspector.autocast("float16"):
                h = jax.nn.relu(x @ w)
                total = (h @ w).sum()
            return total + (x @ w).sum()
        warm = jax.jit(lambda w, x: f(w, x))
        warm(w, x)
    """)
    code = f"y = {call}(w, x)"
    trace = nb.trace(code)
    assert F16 in {s.meta.dtype for statement in trace.ir.walk() for s in statement.outputs}
    assert_replays(nb, trace, code)


def test_tracing_a_block_leaves_jit_caches_alone(nb):
    nb.setup(SETUP + "    f = jax.jit(lambda x, w: jnp.tanh(x @ w))")
    nb.trace("with inspector.autocast('bf16'):\n    y = f(x, w)")
    x, w = arrays()
    assert_close(nb["f"](x, w), jnp.tanh(x @ w), 1e-6)


def test_numpy_in_a_block_is_untouched_at_replay(nb):
    nb.setup("a = np.random.default_rng(0).normal(size=(4, 4))")
    trace = nb.trace("with inspector.autocast('bf16'):\n    y = a @ a")
    assert_close(trace.run()["y"], nb["a"] @ nb["a"], 1e-12)


def test_a_block_around_the_trace_is_recorded():
    def f(x, w):
        return jax.vmap(lambda row: row @ w)(x @ w)

    with inspector.autocast("bfloat16"):
        trace = inspector.trace(f)(*arrays())
    x, w = arrays(1)
    got = trace.run({"x": x, "w": w})["result"]
    assert got.dtype == BF16
    assert_close(got, f(x, w))


LAYERS = {
    "linen": """
        import flax.linen as nn
        class Model(nn.Module):
            @nn.compact
            def __call__(self, x):
                x = nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x))
                x = nn.BatchNorm(use_running_average=True)(nn.Conv(4, 2)(x))
                return nn.Dense(4, use_bias=False)(nn.gelu(nn.Dense(8)(x)))
        params = Model().init(jax.random.key(0), x)
        def f(x):
            return Model().apply(params, x)
    """,
    "equinox": """
        import equinox as eqx
        model = eqx.nn.MLP(4, 4, 8, 1, use_final_bias=False, key=jax.random.key(0))
        def f(x):
            return jax.vmap(model)(x)
    """,
}


@pytest.mark.sweep
@pytest.mark.parametrize("library", LAYERS)
def test_layers_in_a_block(nb, library):
    nb.setup(SETUP)
    nb.setup(LAYERS[library])
    code = "with inspector.autocast('bf16'):\n    y = f(x)"
    trace = nb.trace(code)
    assert nb["y"].dtype == BF16
    assert_replays(nb, trace, code)


def run_with_option(trace, values):
    """Each statement's function, under the option's context and on what came before it."""
    option = (precision.context("bfloat16"),)

    class Cast(Native):
        def apply(self, statement):
            node = statement._node
            if node.place != "device":
                return [None] * len(node.outputs)
            args, kwargs = statement._arguments(self.read)
            result = precision.applied(option, node.operation.function)(*args, **kwargs)
            return [result] if node.returned is None else [result[pick] for pick in node.picks]

    given = (*trace.ir.inputs, *trace.ir.params)
    cast = Cast({s.id: values.get(s.name, trace._inputs.kept[s].get(s.name)) for s in given})
    cast.run(trace.ir._top())
    return cast.read(trace.ir._results["y"].leaves[0])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        ("y = jax.jit(lambda h: jax.nn.relu(h) * 2)(x @ w)", BF16),
        ("h = x @ w\ny = jax.jit(lambda: h + 1)()", BF16),
        ("y = jax.jit(lambda h: h.mean())(x @ w)", F32),
        ("y = lax.scan(lambda c, _: (c @ w, None), x @ w, length=2)[0]", F32),
        ("h = x @ w\ny = jax.grad(lambda w: jnp.sin(h @ w).sum())(w)", F32),
        ("y = (x @ w).astype('float32')", F32),
        ("y = jnp.fft.rfft(x @ w).real", F32),
        ("y = jnp.linalg.inv(w @ w.T + 2.0 * (jnp.eye(4) > 0))", None),
        ("y = f(x @ w)", BF16),
    ],
)
def test_the_option_takes_operands_that_became_low(nb, code, dtype):
    nb.setup(SETUP)
    nb.setup(LAYERS["linen"] if "f(" in code[:6] else "")
    trace = nb.trace(code)
    nb.setup(f"x, w = arrays(1)\n{code}")
    got = run_with_option(trace, {"x": nb["x"], "w": nb["w"]})
    assert dtype is None or got.dtype == dtype
    assert_close(got, nb["y"])


def test_without_autocast_a_function_stays_itself():
    assert precision.applied((), jnp.sin) is jnp.sin


@pytest.mark.sweep
@pytest.mark.parametrize("low", [BF16, F16])
@pytest.mark.parametrize("interpreter", [Lowering, Native])
@pytest.mark.parametrize(
    "product", ["a @ a", "a.dot(a)", "np.einsum('ij,jk', a, a)", "np.tensordot(a, a, axes=1)"]
)
def test_numpy_under_the_option(nb, product, interpreter, low):
    nb.setup("a = np.random.default_rng(0).normal(size=(4, 4))")
    trace = nb.trace(f"h = {product}\ng = np.tanh(h / 3)\ng[0] = 1\ny = g.var(0)")
    ir, new = trace.ir.copy(), {}
    for node in walk_nodes(ir._nodes):
        node.contexts = (precision.context(low),)
        is_reduced = node.operation.rule in precision.NUMPY_WIDE
        new.update((symbol.id, F32 if is_reduced else low) for symbol in node.outputs)
        for symbol in (*node.symbols(), *node.outputs):
            symbol.meta = dataclasses.replace(symbol.meta, dtype=new.get(symbol.id, "float64"))
    with jax.enable_x64(True):
        run = interpreter({-1: nb["a"] if interpreter is Native else jnp.asarray(nb["a"])})
        run.run(ir._top())
    got = {name: run.read(result.leaves[0]) for name, result in ir._results.items()}
    assert dtypes([got["h"], got["g"], got["y"]]) == [low, low, F32]
    rounded = nb["a"].astype(low).astype("float32")
    assert_close(got["h"], (rounded @ rounded).astype(low), 1e-6)
    assert_close(got["y"], nb["y"])


@pytest.mark.sweep
@pytest.mark.parametrize(
    "code",
    [
        "xp.exp(h)",
        "xp.expm1(h)",
        "xp.log(h)",
        "xp.log10(h)",
        "xp.cosh(h)",
        "xp.power(h, 4.5)",
        "h**4.5",
        "2.0**h",
        "h**2",
        "xp.power(h, 2)",
        "xp.tanh(h)",
        "xp.sqrt(h)",
        "xp.nanmean(h)",
    ],
)
def test_numpy_goes_wide_where_jax_does(nb, code):
    found = []
    for module in ("np", "jnp"):
        nb.setup(f"xp = {module}\na = xp.full((4, 4), 2.0)")
        trace = nb.trace(f"h = a @ a\ny = {code}")
        got = trace.run(autocast="float16")["y"]
        assert got.dtype == trace.infer(autocast="float16").outputs["y"].dtype
        assert_close(got, nb["y"])
        found.append(got.dtype)
    assert found[0] == found[1]
