"""An exported file computes what the plain cell does, on fresh inputs and without this package."""

import ast
import copy
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from notebook_driver import assert_same
from test_cases import CASES
from test_folding import LOOPS, SETUP

CASES_BY_ID = {case["id"]: case for case in CASES}
SAMPLED_LOOPS = [
    "a stencil in place",
    "rows that move",
    "windows that move, also strided and backwards",
    "three buffers",
    "a triangular nest",
    "results appended in an inner loop",
    "scalars that change each round",
    "random draws",
    "rows of an array and of a list",
    "a window that warms up",
    "back substitution",
    "NumPy beside JAX",
]
SAMPLED_CASES = """
    x64-float promote-i32-f32 i32-truediv weak-chain nan-times-mask jit-div-const eigh-triangle
    jax-mlp scan-rnn-under-vmap numpy-option-prices numpy-masked-escape numpy-random-draws
"""


@pytest.fixture
def export(tmp_path):
    """Gives a trace's `run`, which has the file's text as `source`."""

    def export(trace):
        trace.export(path := tmp_path / "exported.py")
        names = {}
        exec(compile(source := path.read_text(encoding="utf-8"), path, "exec"), names)
        names["run"].source = source
        return names["run"]

    return export


def assert_close(got, want):
    assert_same(jax.tree.map(np.asarray, got), jax.tree.map(np.asarray, want))


def assert_exports(nb, export, setup, cell):
    nb.setup(f"SEED = 0\n{setup}")
    run = export(trace := nb.trace(cell, "--quiet"))
    nb.reset()
    nb.setup(f"SEED = 1\n{setup}")
    results = run(**{name: nb[name] for name in trace.inputs if name in nb.variables()})
    nb.setup(cell)
    assert results.keys() == trace.outputs.keys() != set()
    assert_close(results, {name: nb[name] for name in results})
    return run


def raises(message):
    return pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=message)


@pytest.mark.sweep
@pytest.mark.parametrize("name", SAMPLED_LOOPS)
def test_loop(nb, export, name):
    run = assert_exports(nb, export, SETUP.format(size=14, seed="SEED"), LOOPS[name])
    assert "_loop(" in run.source


@pytest.mark.sweep
@pytest.mark.parametrize("name", SAMPLED_CASES.split())
def test_case(nb, export, name):
    case = CASES_BY_ID[name]
    assert_exports(nb, export, case["setup"], case["cell"].replace("logits.shape", ""))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "cell",
    [
        "a[[0, 0, 2]] = a[1:4]",
        "a[k] = np.arange(6.0)",
        "np.add.at(a, k, 1.0)",
        "r = (k.astype('u1') - 3).astype('i1') * np.float32(0.1) + k / 7",
        "v = a.reshape(2, 3).T; v[0] += 1",
        "r = np.unique(k).sum() + a",
        "r = np.array([np.hypot.reduce(a) * rate, rate, k.var()])",
    ],
)
def test_statement(nb, export, cell):
    setup = "a, k, rate = np.arange(6.0) - SEED, np.array([1, 1, 0, 4, -1, 1]) - SEED, SEED + 0.5"
    assert_exports(nb, export, setup, cell)


@pytest.mark.slow
def test_a_flax_model_and_a_gradient_step(nb, export):
    setup = """
import flax.linen as nn
model = nn.Sequential([nn.Dense(4), nn.LayerNorm(), nn.relu, nn.Dense(2)])
x = jax.random.normal(jax.random.key(SEED), (5, 3))
params = model.init(jax.random.key(SEED), x)
"""
    cell = """
y = model.apply(params, x)
grads = jax.grad(lambda p: jax.nn.logsumexp(model.apply(p, x)))(params)
"""
    assert "\ndef layers(" in assert_exports(nb, export, setup, cell).source


def test_it_runs_without_the_package(nb, tmp_path):
    nb.setup("u = np.linspace(0, 1, 9)")
    trace = nb.trace("for i in range(20):\n    u[1:] += np.sin(u[:-1]) / 3")
    trace.export(str(tmp_path / "steps.py"))
    script = """
        import sys
        sys.modules["inspector"] = None
        import jax, numpy as np, steps
        u = np.arange(9.0)
        got = np.asarray(steps.run(u)["u"])
        for i in range(20):
            u[1:] += np.sin(u[:-1]) / 3
        np.testing.assert_allclose(got, u, rtol=1e-12)
        assert not jax.config.jax_enable_x64
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=tmp_path, check=True)


def test_it_reads_as_the_user_wrote_it(nb, export):
    nb.setup("u, params = np.full((6, 6), 0.123456), {'w': np.ones((6, 6))}")
    run = export(
        nb.trace("""
        def mix(h, w):
            return np.tanh(h @ w)
        for step in range(1, 50):
            u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1])
        y = mix(mix(u, params['w']), params['w'])
        """)
    )
    assert "u.at[1:-1, 1:-1].add(0.1 * (u[2:, 1:-1] + u[:-2, 1:-1]))" in run.source
    assert "u = lax.fori_loop(1, 50, body, u)" in run.source
    assert "y = mix(mix(u, params_w), params_w)" in run.source
    assert run.source.count("def mix") == 1
    assert "123456" not in run.source


@pytest.mark.parametrize("name", ["appended results", "rows of an array and of a list"])
def test_its_length_does_not_follow_the_trip_count(nb, export, name):
    lengths = []
    for size in (14, 70):
        nb.setup(SETUP.format(size=size, seed=0))
        lengths.append(len(export(nb.trace(LOOPS[name], "--quiet")).source))
    assert lengths[0] == lengths[1]


def test_jit_grad_and_vmap(export):
    def energy(a, rate):
        for i in range(6):
            for j in range(i):
                a[i] += rate * np.sin(a[j])
        return (a**2).sum()

    run, a = export(inspector.trace(energy)(np.ones(6), 0.1)), np.linspace(0, 1, 6)
    with jax.enable_x64(True):
        assert_close(jax.jit(run)(a, 0.3)["result"], energy(a.copy(), 0.3))
        assert_close(jax.vmap(run)(a[None])["result"][0], energy(a.copy(), 0.1))
        slope = jax.grad(lambda rate: run(a, rate)["result"])(0.3)
    step = (energy(a.copy(), 0.3 + 1e-6) - energy(a.copy(), 0.3 - 1e-6)) / 2e-6
    assert float(slope) == pytest.approx(step, rel=1e-6)
    with raises("turn on jax_enable_x64"):
        jax.jit(run)(a)


def test_custom_derivatives_and_control_flow_survive(export):
    rounded = jax.custom_jvp(lambda x: jnp.round(x))  # noqa: PLW0108
    rounded.defjvp(lambda primals, tangents: (rounded(*primals), 3 * tangents[0]))
    clipped = jax.custom_vjp(lambda x: x * 2)
    clipped.defvjp(lambda x: (x * 2, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))

    @jax.jit
    def f(x):
        n = jax.lax.while_loop(lambda n: n < 5, lambda n: n + 2, 0)
        y = jax.lax.cond(x[0] > 0, jnp.sin, jnp.cos, x)
        return (rounded(y) + n * clipped(x)).sum()

    run, x = export(inspector.trace(lambda x: f(x) + 1)(jnp.ones(3))), jnp.array([-1.0, 0.3, 2.0])
    assert_close(run(x)["result"], f(x) + 1)
    assert_close(jax.grad(lambda x: run(x)["result"])(x), jax.grad(f)(x))


def test_guards_indices_and_shapes_are_checked(nb, export):
    nb.setup("a, k, n = np.ones(4), np.arange(4), 5")
    cell = """
        if a.sum() > 0:
            for i in range(n):
                a = a[k] + 1
    """
    run, a, k = export(nb.trace(cell)), np.ones(4), np.arange(4)
    assert_close(run(a=a, k=k - 4)["a"], a + 5)
    for message, given in [
        (r"holds only if `a.sum\(\) > 0` is true \(line 2\)", {"a": -a}),
        (r"out of range in `a\[k\]` \(line 4\)", {"k": k + 1}),
        ("holds only if n is 5", {"n": 6}),
        (r"a must be float64\[4\], but it is float64\[5\]", {"a": np.ones(5)}),
        (r"but it is float32\[4\]", {"a": a.astype("f4")}),
    ]:
        for function in (run, jax.jit(run)):
            with jax.enable_x64(True), raises(message):
                jax.block_until_ready(function(**{"a": a, "k": k} | given))


def test_it_changes_no_argument(nb, export):
    nb.setup("a, rng = np.ones(3), np.random.default_rng(0)")
    run = export(nb.trace("rng.shuffle(a); a += rng.random(3)"))
    a, rng = np.arange(3.0), np.random.default_rng(1)
    got = run(a=a, rng=rng)["a"]
    assert a.tolist() == [0, 1, 2]
    rng.shuffle(a)
    assert_close(got, a + rng.random(3))


def test_the_users_text_stays_text(nb, export):
    key = "'''\"\"\"]); raise SystemExit # \\\n{__v0}"
    nb.shell.user_ns["table"] = {key: np.ones(2), "lambda": np.ones(2)}
    nb.setup("lax, _check, run = np.ones(2), np.ones(2), np.ones(2)")
    cell = f"""
        def jnp(x):
            return np.sin(x)
        jnp.__name__ = jnp.__qualname__ = {key!r}
        for _array in range(5):
            lax = jnp(lax) + _check * run
        if table[{key!r}][0] > 0:
            out = {{{key!r}: table[{key!r}] + table['lambda'] + lax}}
    """
    run = export(nb.trace(cell))
    given = {"table": {key: np.arange(1.0, 3), "lambda": np.ones(2)}, "run": np.full(2, 0.5)}
    got = run(lax_2=np.zeros(2), _check_2=np.ones(2), **copy.deepcopy(given))
    nb.shell.user_ns.update(given, lax=np.zeros(2))
    nb.setup(cell)
    assert_close(got["out"][key], nb["out"][key])
    assert not any(
        isinstance(node, ast.Name) and node.id == "SystemExit"
        for node in ast.walk(ast.parse(run.source))
    )


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (
            "def blur(x):\n    return scipy.ndimage.median_filter(x, 3)\nr = blur(a)",
            r"`scipy.ndimage.median_filter\(x, 3\)` \(.*line 3 in blur\)",
        ),
        ("try:\n    r = a[k]\nexcept IndexError:\n    r = -a", r"`a\[k\]` .*line 3.*IndexError"),
        ("b += 1; r = a * 2", "shares memory"),
    ],
)
def test_a_refusal_names_the_statement_and_keeps_the_file(nb, tmp_path, cell, message):
    nb.setup("import scipy.ndimage; a, k = np.ones(4), np.array([9]); b = a[1:]")
    (path := tmp_path / "f.py").write_text("earlier")
    with pytest.raises(inspector.ExportError, match=message):
        nb.trace(cell).export(path)
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "earlier")]


def test_paths(nb, tmp_path):
    trace = inspector.trace(np.sin)(np.ones(2))
    trace.export(tmp_path / "F.PY")
    for name in ("f.onnx", "py"):
        with pytest.raises(inspector.ExportError, match=r"supported extensions: .*\.py"):
            trace.export(tmp_path / name)
    (tmp_path / "folder.py").mkdir()
    for name in ("missing/f.py", "folder.py"):
        with pytest.raises(inspector.InspectorError, match="Cannot write") as caught:
            trace.export(tmp_path / name)
        assert isinstance(caught.value, OSError)
    nb.run_traced("np.ones(2) + np.ones(3)")
    with pytest.raises(inspector.ReplayError, match="incomplete"):
        inspector.last().export(tmp_path / "f.py")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["F.PY", "folder.py"]
