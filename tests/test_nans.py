"""Planted faults, each with a known line, iteration and cause."""

import jax
import numpy as np
import pytest

import inspector
from notebook_driver import MIME

TRANSFORMER = """
rng = np.random.default_rng(0)
def weights(*shape):
    return jnp.asarray(rng.normal(size=shape) / 4, jnp.float32)
blocks = [dict(qkv=weights(8, 24), up=weights(8, 8), floor=jnp.float32(9)) for _ in range(16)]
x = weights(6, 8)
def attention(p, x):
    q, k, v = jnp.split(x @ p["qkv"], 3, -1)
    scores = jnp.where(jnp.tril(jnp.ones((6, 6), bool)), q @ k.T, -jnp.inf)
    return jax.nn.softmax(scores) @ v
def block(p, x):
    x = jnp.tanh(x + attention(p, x))
    return x + jnp.log(jnp.tanh(x @ p["up"]) + p["floor"])
def model(blocks, x):
    for p in blocks:
        x = block(p, x)
    return x
def stacked_model(blocks, x):
    stack = jax.tree.map(lambda *rows: jnp.stack(rows), *blocks)
    return jax.lax.scan(lambda x, p: (block(p, x), None), x, stack)[0]
def with_fault(layer):
    return [p | {"floor": jnp.float32(-9)} if i == layer else p for i, p in enumerate(blocks)]
"""
MODELS = [
    "model(blocks, x)",
    "jax.jit(model)(blocks, x)",
    "jax.jit(stacked_model)(blocks, x)",
    "jax.jit(jax.value_and_grad(lambda b: model(b, x).sum()))(blocks)",
]


def text(finding):
    return finding.statement.span.text


@pytest.mark.sweep
@pytest.mark.parametrize("call", MODELS)
def test_deep_transformer(nb, call):
    nb.setup(TRANSFORMER)
    trace = nb.trace(f"y = {call}")

    report = trace.find_nans()
    assert report.ok
    assert report.first is None
    assert [(f.statement.name, f.kind) for f in report.harmless] == [("jax.numpy.where", "-inf")]
    assert report.harmless[0].dropped_by.name == "jax.nn.softmax"

    for layer in (11, 3):
        report = trace.find_nans({"blocks": nb["with_fault"](layer)})
        assert not report.ok
        assert [f.statement.name for f in report.harmful] == ["jax.numpy.log"]
        assert (report.first.iteration, report.first.backward) == (layer, False)
        assert report.first.cause == "log of a negative number"
        assert "line 12" in str(report.first)
        assert report.first.statement.path in str(report.first)
        assert [f.statement.name for f in report.harmless] == ["jax.numpy.where"]


WRAPPERS = {
    "numpy": "xp = np; wrap = lambda f: f",
    "eager": "xp = jnp; wrap = lambda f: f",
    "jit": "xp = jnp; wrap = jax.jit",
}


@pytest.fixture(params=WRAPPERS)
def search(nb, request):
    def search(body, x=(0.0, 1.0, 4.0), y=(1.0, 2.0, 3.0)):
        nb.setup(WRAPPERS[request.param])
        nb.shell.user_ns.update(x=nb["xp"].array(x, "float32"), y=nb["xp"].array(y, "float32"))
        nb.setup("@wrap\ndef f(x, y):\n    " + body.replace("; ", "\n    "))
        return nb.trace("out = f(x, y)").find_nans()

    return search


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("expression", "kind", "cause"),
    [
        ("xp.log(x)", "-inf", "log of zero"),
        ("xp.log(x - 2)", "NaN", "log of a negative number"),
        ("x / x", "NaN", "0/0"),
        ("1 / x", "inf", "division by zero"),
        ("xp.sqrt(x - 1)", "NaN", "square root of a negative number"),
        ("(x - 1) ** 0.3", "NaN", "a negative number to a fractional power"),
        ("xp.arccos(x)", "NaN", "an argument outside -1 to 1"),
        ("xp.exp(x * 100)", "inf", "overflow in float32"),
        ("(x * 1e5).astype('float16')", "inf", "overflow in float16"),
        ("xp.exp(x.astype('float16') * 4)", "inf", "overflow in float16"),
        ("xp.mean(x[:0])", "NaN", "0/0"),
        ("xp.corrcoef(x * 0, y)", "NaN", "0/0"),
    ],
)
def test_causes(search, expression, kind, cause):
    report = search(f"z = {expression}; return z * 2 + 1")
    first = report.first
    assert (text(first), first.kind, first.cause) == (expression, kind, cause)
    assert first.reaches == ["out"]
    assert report.harmless == []


def test_operands_have_their_names_and_ranges(search):
    first = search("return y / x").first
    assert first.operands == (("y", "1 to 3"), ("x", "0 to 4, 33% zeros"))
    assert first.elements == "1 of 3 elements of f32[3]"


def test_a_dropped_nan_is_harmless(search):
    report = search("return xp.where(x > 1, xp.sqrt(x - 1), 0)")
    assert report.ok
    (harmless,) = report.harmless
    assert text(harmless) == "xp.sqrt(x - 1)"
    assert harmless.dropped_by.name.endswith("where")


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("body", "culprit", "harmless"),
    [
        # Both are in one array before the earlier is dropped.
        ("a = xp.log(x); b = a + 1 / (y - 3); return xp.where(x > 0, b, 0)", "1 / (y - 3)", 1),
        ("a = xp.log(x); b = xp.sqrt(2 - y); return (a + b)[1:].sum()", "xp.sqrt(2 - y)", 1),
        ("a = x / x; b = a / (y - 3); return b[1:]", "a / (y - 3)", 1),
        ("a = x / x; b = xp.sqrt(y - 2); return xp.where(x > 0, a, b)", "xp.sqrt(y - 2)", 1),
        ("a = x / x; b = xp.sqrt(2 - y); return xp.concatenate([a, b])[3:]", "xp.sqrt(2 - y)", 1),
        ("a = xp.exp(y * 100); return xp.log(1 / a)", "xp.log(1 / a)", 1),
        ("a = x / x; b = xp.sqrt(2 - y); return a + b", "x / x", 0),
    ],
)
def test_elements_are_followed(search, body, culprit, harmless):
    report = search(body)
    assert text(report.first) == culprit
    assert len(report.harmless) == harmless


def test_an_infinity_that_turns_into_nan(search):
    first = search("e = xp.exp(y * 100); return e / e.sum()").first
    assert (text(first), first.kind) == ("xp.exp(y * 100)", "inf")
    assert (first.turns_nan[0].span.text, first.turns_nan[1]) == ("e / e.sum()", "inf / inf")


def test_a_row_that_is_all_masked(search):
    body = "s = xp.where(x > {}, y, -np.inf); e = xp.exp(s - s.max()); return e / e.sum()"
    assert search(body.format(0)).ok
    first = search(body.format(9)).first
    assert first.statement.name.endswith("where")
    assert first.turns_nan[1] == "inf - inf"


def test_an_input_is_blamed(search):
    report = search("return xp.log(x + 1) + y", y=(1.0, np.nan, 3.0))
    assert (report.first.input, report.first.statement) == ("y", None)
    assert str(report).startswith("NaN came in with the input y.")
    assert search("return xp.nansum(y)", y=(1.0, np.nan, 3.0)).harmless[0].input == "y"


def test_a_parameter_and_a_python_number_are_blamed(nb):
    nb.setup("p = {'a': jnp.ones(2), 'b': jnp.array([1, jnp.nan])}; rate = float('inf')")
    assert nb.trace("y = p['a'] * p['b']").find_nans().first.input == "p['b']"
    assert nb.trace("y = p['a'] * rate").find_nans().first.input == "rate"


@pytest.mark.parametrize("xp", ["np", "jnp"])
def test_a_mask_in_a_variable_is_harmless(nb, xp):
    nb.setup(f"xp = {xp}; s = xp.ones((3, 3))")
    report = nb.trace("""
        mask = xp.triu(xp.full((3, 3), -np.inf), 1)
        scores = s + mask
        weights = xp.exp(scores)
    """).find_nans()
    assert report.ok
    assert [f.statement.span.line for f in report.harmless] == [2]
    assert nb.trace("w = xp.exp(s + mask)").find_nans().ok
    assert nb.trace("total = (s + mask).sum()").find_nans().first.input == "mask"


@pytest.mark.sweep
@pytest.mark.parametrize("wrap", ["", "jax.jit", "jax.checkpoint"])
@pytest.mark.parametrize(
    ("loss", "culprit", "cause"),
    [
        ("jnp.linalg.norm(w * 0) + w.sum()", "jnp.linalg.norm(w * 0)", "no derivative at zero"),
        ("jnp.sqrt(w ** 2).sum()", "jnp.sqrt(w ** 2)", "square root is infinite at zero"),
        ("jnp.where(w > 0, jnp.sqrt(w - 1), 0).sum()", "jnp.sqrt(w - 1)", "`where` drops"),
        ("jnp.where(w > 0, jnp.log(w), 0).sum()", "jnp.log(w)", "`where` drops"),
        ("jnp.where(w > 0, 2 * jnp.sqrt(w), 0).sum()", "jnp.sqrt(w)", "`where` drops"),
        ("jnp.where(w > 0, jnp.sin(w) / w, 1).sum()", "jnp.sin(w) / w", "`where` drops"),
    ],
)
def test_backward_pass_names_the_forward_line(nb, wrap, loss, culprit, cause):
    nb.setup(f"w = jnp.array([0., 2., 3.])\ndef loss(w):\n    return {loss}")
    report = nb.trace(f"value, g = jax.value_and_grad({wrap}(loss))(w)").find_nans()
    assert np.isfinite(nb["value"])
    first = report.first
    assert (text(first), first.backward, first.statement.backward) == (culprit, True, False)
    assert cause in first.cause
    assert first.reaches == ["g"]


def test_the_safe_where_is_ok(nb):
    nb.setup("w = jnp.array([0., 2.])")
    code = "g = jax.grad(lambda w: jnp.where(w > 0, jnp.log(jnp.where(w > 0, w, 1)), 0).sum())(w)"
    report = nb.trace(code).find_nans()
    assert (report.ok, report.harmless) == (True, [])


@pytest.mark.slow
def test_training_loop(nb):
    nb.setup("""
        import flax.linen as nn, optax
        class Net(nn.Module):
            @nn.compact
            def __call__(self, x):
                h = nn.Dense(4, use_bias=False)(x)
                return nn.Dense(1)(h * jnp.linalg.norm(h, axis=-1, keepdims=True))
        net, optimizer = Net(), optax.adam(1e-2)
        batches = [jnp.ones((2, 3)).at[1].set(float(i != 4)) for i in range(6)]
        params = net.init(jax.random.key(0), batches[0])
        state = optimizer.init(params)
        @jax.jit
        def step(params, state, x):
            loss, g = jax.value_and_grad(lambda p: (net.apply(p, x) ** 2).mean())(params)
            updates, state = optimizer.update(g, state)
            return optax.apply_updates(params, updates), state, loss
    """)
    report = nb.trace("""
        for x in batches:
            params, state, loss = step(params, state, x)
    """).find_nans()
    (first,) = report.harmful
    assert (first.statement.span.line, first.iteration, first.backward) == (6, 4, True)
    assert "Net" in first.statement.path
    assert "loss" in first.reaches


@pytest.mark.sweep
@pytest.mark.parametrize(
    "loop",
    [
        "jax.lax.scan(lambda c, i: (body(i, c), c), x, jnp.arange(300))[0]",
        "jax.lax.fori_loop(0, 300, body, x)",
        "jax.jit(lambda n: jax.lax.fori_loop(0, n, body, x))(300)",
        "jax.vmap(lambda n: jax.lax.fori_loop(0, n, body, x))(jnp.array([5, 300]))",
        "jax.grad(lambda x: jax.lax.fori_loop(0, 300, body, x).sum())(x)",
    ],
)
def test_scan_names_the_iteration(nb, loop):
    nb.setup("""
        x = jnp.ones(3)
        def body(i, c):
            return jnp.tanh(c) * jnp.sqrt(217.5 - i)
    """)
    first = nb.trace(f"y = {loop}").find_nans().first
    assert (text(first), first.iterations) == ("jnp.sqrt(217.5 - i)", (218,))
    assert "iteration 218" in str(first)


def test_scan_in_a_loop_and_its_stacked_results(nb):
    nb.setup("rows = jnp.ones((3, 5)).at[1, 1].set(0).at[2, 3].set(0)")
    report = nb.trace("""
        total = 0
        for i in range(3):
            total += jax.lax.scan(lambda c, r: (c, 1 / r), 0., rows[i])[1][2:].sum()
    """).find_nans()
    assert report.first.iterations == (2, 3)


def test_only_the_branch_that_is_taken_counts(nb):
    nb.setup("x = jnp.zeros(2); flag = jnp.array(True)")
    trace = nb.trace("y = jax.lax.cond(flag, lambda x: x + 1, lambda x: jnp.log(x), x)")
    assert trace.find_nans().ok
    assert text(trace.find_nans({"flag": np.array(False)}).first) == "jnp.log(x)"


def test_numpy_loop_with_writes(nb):
    nb.setup("u = np.ones(8); d = np.arange(40.)")
    trace = nb.trace("""
        out = np.empty((40, 8))
        for t in range(40):
            inner = u[1:-1]
            inner /= d[t] - 27
            out[t] = u
    """)
    first = trace.find_nans().first
    assert (first.statement.span.line, first.iteration, first.cause) == (5, 27, "division by zero")
    assert {"u", "out"} <= set(first.reaches)
    assert trace.find_nans({"d": np.arange(40.0) + 0.5, "u": np.ones(8)}).ok


@pytest.mark.parametrize("use", ["print(np.log(x))", "v = [float(np.log(x).sum())]"])
def test_leaving_for_python_counts(nb, use):
    nb.setup("x = np.zeros(2)")
    first = nb.trace(use).find_nans().first
    assert text(first) == "np.log(x)"
    assert "line 2" in first.reaches[0]


@pytest.mark.parametrize(
    "code",
    [
        "assert np.isfinite(np.sqrt(x - 1)).all()",
        "np.asarray_chkfinite(np.sqrt(x - 1))",
        "with np.errstate(all='raise'):\n    np.sqrt(x - 1)",
        "with jax.debug_nans(True):\n    jnp.sqrt(x - 1)",
    ],
)
def test_a_cell_that_raised(nb, code):
    nb.setup("x = np.zeros(2)")
    assert nb.run_traced(code).error is not None
    report = inspector.last().find_nans()
    assert text(report.first).endswith("np.sqrt(x - 1)")
    assert report.first.cause == "square root of a negative number"
    assert "incomplete" in str(report)


def test_a_guard_that_fails_on_other_inputs(nb):
    nb.setup("x = np.ones(2)")
    trace = nb.trace("y = np.log(x)\nif y.sum() > -1:\n    y = y + 1")
    report = trace.find_nans({"x": np.zeros(2)})
    assert text(report.first) == "np.log(x)"
    assert "takes another way" in str(report)
    with pytest.raises(inspector.GuardError):
        trace.find_nans({"x": np.full(2, 0.1)})


@pytest.mark.sweep
@pytest.mark.parametrize("wrap", ["", "jax.jit"])
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("jnp.linalg.cholesky(-jnp.diag(x + 1))", "not positive definite"),
        ("jnp.take(x, jnp.array([7]))", "out of range"),
        ("jax.scipy.special.xlogy(x + 1, x)", "log of zero"),
    ],
)
def test_library_functions(nb, wrap, call, cause):
    nb.setup("x = jnp.zeros(2)")
    first = nb.trace(f"y = {wrap}(lambda x: {call})(x)").find_nans().first
    assert text(first) == call
    assert cause in first.cause


def test_what_only_the_compiled_program_has(nb):
    nb.setup("x = jnp.linspace(1, 2, 64)\nf = jax.jit(lambda a, b: jnp.sqrt(a * a - b * b))")
    report = nb.trace("y = f(x, x + 0)").find_nans()
    assert report.ok == bool(np.isfinite(nb["y"]).all())
    assert report.ok or text(report.first).startswith("jnp.sqrt")


def test_the_search_changes_nothing(nb, capsys):
    nb.setup("""
        rng, u = np.random.default_rng(0), np.zeros(3)
        @jax.jit
        def f(x):
            jax.debug.print("seen {}", x)
            return jnp.log(x)
    """)
    trace = nb.trace("u += rng.normal(size=3); y = f(u - 9)")
    jax.effects_barrier()
    before, state = nb["u"].copy(), nb["rng"].bit_generator.state
    capsys.readouterr()
    assert not trace.find_nans().ok
    jax.effects_barrier()
    assert "seen" not in capsys.readouterr().out
    assert (nb["u"] == before).all()
    assert nb["rng"].bit_generator.state == state


@pytest.mark.parametrize("options", ["--nans", "--nans --dims x=N", "--nans --device cpu"])
def test_flag_draws_the_answer(nb, options):
    nb.setup("x = np.zeros(2)")
    (shown,) = nb.run_traced("y = np.log(x) + 1", options).displayed
    assert shown["text/plain"].startswith("-inf starts in `np.log(x)`")
    assert shown[MIME]["answer"]["tone"] == "bad"


def test_flags_together_and_in_a_function(nb, capsys):
    nb.setup("x = np.ones(2)")
    first, second = nb.run_traced("y = np.log(x)", "--nans --profile").displayed
    assert first["text/plain"] == "No NaN or infinity reaches an output."
    assert "np.log(x)" in second["text/plain"]
    inspector.trace(lambda x: np.sqrt(x) * np.inf, nans=True)(np.ones(2))
    assert capsys.readouterr().out.startswith("inf starts in")


def test_abstract_trace_needs_inputs(nb):
    nb.setup("x = jnp.ones(2)")
    trace = nb.trace("y = jnp.log(x)", "--abstract")
    with pytest.raises(inspector.InspectorError, match=r"needs values.*abstract"):
        trace.find_nans()
    assert not trace.find_nans({"x": nb["x"] * 0}).ok
    assert "needs values" in nb.run("%%trace --abstract --nans\nx").stderr


def test_repeated_statements_round_as_they_did_in_the_cell(nb):
    nb.setup("a = jnp.linspace(1, 2, 64); b = a + 0")
    trace = nb.trace("""
        total = a
        for _ in range(6):
            total = total + jnp.sqrt(a * a - b * b) + jnp.sqrt(b * a - a * a + 0)
    """)
    report = trace.find_nans()
    assert (report.ok, report.harmless) == (True, [])
    assert trace.find_nans({"b": nb["a"] + 1}).first.iteration == 0


def test_a_nan_that_was_dropped_before_an_error(nb):
    nb.setup("x = np.zeros(2)")
    nb.run_traced("y = np.where(x > 0, x / x, 0)\nmisspelt")
    assert inspector.last().find_nans().ok


def test_memory_does_not_grow_with_depth(nb, monkeypatch):
    def peak(depth):
        nb.setup(f"""
            x = jnp.ones((128, 128))
            @jax.jit
            def deep(x):
                for _ in range({depth}):
                    x = jnp.tanh(x @ x) + 1
                return jnp.log(-x)
        """)
        trace, sizes = nb.trace("y = deep(x)"), []

        def sample(*_):
            sizes.append(sum(array.nbytes for array in jax.live_arrays()))

        with monkeypatch.context() as patch:
            patch.setattr("inspector.runtime.progress.Work.reach", sample)
            assert not trace.find_nans().ok
        return max(sizes) - min(sizes)

    assert 0 < peak(200) <= 2 * peak(4)


def test_an_interrupt_leaves_the_trace_usable(nb):
    def interrupt(*_):
        raise KeyboardInterrupt

    nb.setup("x = jnp.ones(2)")
    trace = nb.trace("y = jax.lax.fori_loop(0, 50, lambda i, c: c / (i - 40), x)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("inspector.runtime.progress.Work.advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            trace.find_nans()
    assert trace.find_nans().first.iteration == 40


def test_what_cannot_be_run_again_is_not_called_ok(nb):
    nb.setup("import io; x = np.ones(2)")
    trace = nb.trace("""
        text = io.StringIO()
        np.savetxt(text, np.log(x))
        y = x * float(text.getvalue().split()[0])
    """)
    with pytest.raises(inspector.InspectorError, match="cannot be run again, so y went unchecked"):
        trace.find_nans()
    report = trace.find_nans({"x": np.zeros(2)})
    assert text(report.first) == "np.log(x)"
    assert "unchecked" in str(report)


def test_a_pullback(nb):
    nb.setup("x = jnp.zeros(2)")
    code = "g = jax.jit(lambda x: jax.vjp(lambda x: jnp.sqrt(x), x)[1](x + 1))(x)"
    first = nb.trace(code).find_nans().first
    assert (text(first), first.backward) == ("jnp.sqrt(x)", True)


def test_an_unstable_scheme_has_one_finding(nb):
    nb.setup("u = np.random.default_rng(0).random(20).astype('float32')")
    trace = nb.trace("for t in range(120):\n    u[1:-1] += 0.9 * (u[2:] - 2 * u[1:-1] + u[:-2])")
    report = trace.find_nans()
    assert {finding.cause for finding in report.harmful} == {"overflow in float32"}
    assert report.harmless == []


def test_a_cell_that_only_builds_a_mask(nb):
    trace = nb.trace("mask = np.triu(np.full((3, 3), -np.inf), 1)[None]\nmask[0, 0] = 0")
    assert trace.find_nans().ok


def test_the_gradient_of_a_library_function(nb):
    first = nb.trace("g = jax.grad(jnp.linalg.norm)(jnp.zeros(3))").find_nans().first
    assert (first.backward, first.cause) == (True, "the norm has no derivative at zero")


def test_a_step_compiles_once_however_often_prints_split_its_loop(nb, caplog):
    nb.setup("step = jax.jit(lambda x, t: x + jnp.log(t))\nx = jnp.zeros(3)")

    def search(steps):
        nb.setup(f"x, T = jnp.zeros(3), np.ones(({steps}, 3), 'f4')\nT[-2] = -1")
        trace = nb.trace(f"""
            for i in range({steps}):
                x = step(x, T[i])
                if i % 3 == 0:
                    print(x)
        """)
        caplog.clear()
        with jax.log_compiles():
            first = trace.find_nans().first
        assert (first.statement.indices, first.statement.span.text) == ((steps - 2,), "jnp.log(t)")
        assert "t: -1" in str(first)
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    few = search(9)
    assert 0 < search(90) <= few
