"""Silent promotions and accidental broadcasts are pointed out, and deliberate ones are not."""

import tomllib
from pathlib import Path

import pytest

import inspector
from inspector.meta.hazards import collect
from notebook_driver import MIME
from symbolic import with_formulas

WORKLOADS = tomllib.loads((Path(__file__).parent / "cases/workloads.toml").read_text())["case"]
SETUP = """
    a, b, col, points = np.ones(6), np.ones(6), np.ones((6, 1)), np.ones((6, 6))
    single, counts, scale = np.ones(6, "float32"), np.arange(6), np.float64(2)
    low, full = jnp.ones((6, 6), "bfloat16"), jnp.ones((6, 6))
"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("single * a", "`single` is silently promoted from f32 to f64, because `a` is f64[6]"),
        ("single * scale", "`scale` is f64[]"),
        ("single / np.sqrt(2)", "`np.sqrt(2)` is f64[]"),
        ("single / counts", "`counts` is i64[6]"),
        ("single * [1, 2, 3, 4, 5, 6]", "a list's numbers"),
        ("np.concatenate([single, a])", "from f32 to f64"),
        ("np.where(a > 0, single, a)", "`a` is f64[6]"),
        ("low @ full", "`low` is silently promoted from bf16 to f32"),
        ("low * np.float32(2)", "from bf16 to f32"),
        ("low * (full > 0).astype('float32')", "from bf16 to f32"),
        ("full.astype('float16') + full", "from f16 to f32"),
        ("jax.jit(jax.grad(lambda w: (low @ w).sum()))(full)", "because `w` is f32[6,6]"),
        ("a - col", "`a` [6] and `col` [6,1] broadcast to [6,6], 36 elements"),
        ("np.subtract(col * 2, a)", "squeeze `col * 2`"),
        ("(a == col).mean()", "broadcast to [6,6]"),
        ("y = b.reshape(-1, 1)\nerror = a - y", "`y` [6,1]"),
        ("import optax\noptax.huber_loss(full[:, :1], full[0])", "broadcast to [6,6]"),
        ("import optax\noptax.hinge_loss(full[:, :1] * 2, a).mean()", "broadcast to [6,6]"),
        ("jax.scipy.stats.norm.logpdf(full[0], full[:, :1])", "broadcast to [6,6]"),
        ("points[:, :1] - a", "broadcast to [6,6]"),
        ("jax.jit(lambda p, y: p - y)(full @ full[:, :1], full[0])", "`y` [6] and `p` [6,1]"),
    ],
)
def test_hazards(nb, code, words):
    nb.setup(SETUP)
    (hazard,) = collect(nb.trace(code).ir)
    assert words in hazard.reason
    assert f"line {hazard.span.line}" in str(hazard)


@pytest.mark.parametrize(
    "code",
    [
        "single * 2.0 + np.pi",
        "single.astype('float64') * single",
        "np.add(single, a, dtype='float64')",
        "single += a",
        "a * single.sum()",
        "counts / 2 + a",
        "low * 0.5 + jnp.arange(6)",
        "jnp.matmul(low, low, preferred_element_type='float32')",
        "np.asarray(single, 'float64')",
        "a[:, None] - b[None, :]",
        "a[:, None] - b",
        "2 * a[:, np.newaxis] ** 2 - b",
        "a.reshape(-1, 1) - b",
        "points[None] - points[:, None]",
        "points[:, None] - points",
        "points + a",
        "import optax\noptax.huber_loss(full[0][:, None], full[1])",
        "import optax\noptax.softmax_cross_entropy_with_integer_labels(full[:, :1], counts * 0)",
        "jnp.outer(full[:, :1], full[0])",
        "points - col",
        "col * np.ones(4)",
        "col - col.T",
        "norms = points.sum(1, keepdims=True)\nnorms + a",
        "rows = a[:, None]\nrows - a",
        "i = np.arange(6)[:, None]\nmask = i >= counts",
    ],
)
def test_what_is_meant_is_left_alone(nb, code):
    nb.setup(SETUP)
    assert collect(nb.trace(code).ir) == []


@pytest.mark.sweep
@pytest.mark.parametrize("case", WORKLOADS, ids=lambda case: case["id"])
def test_no_false_alarms_on_the_workloads(nb, case):
    nb.setup(f"SEED = 0\n{case['setup']}")
    nb.run_traced(case["cell"], "--quiet")
    assert collect(inspector.last().ir) == []


def test_one_for_each_site_also_in_a_cached_function(nb):
    nb.setup(SETUP)
    nb.setup("f = jax.jit(lambda p, q: p * q)\nf(low, full)")
    (hazard,) = collect(nb.trace("for _ in range(5):\n    f(low, full)\nf(low, full)").ir)
    assert (hazard.count, hazard.span.text) == (6, "p * q")


def test_a_layers_promotion_is_laid_at_the_users_line(nb):
    nb.setup(SETUP)
    nb.setup("from flax import nnx\nlayer = nnx.Linear(6, 2, rngs=nnx.Rngs(0))")
    (hazard,) = collect(nb.trace("y = layer(low)").ir)
    assert hazard.span.text == "layer(low)"
    assert "`low` is silently promoted from bf16 to f32" in hazard.reason


def test_symbolic_sizes(nb):
    nb.setup(SETUP)
    (hazard,) = collect(with_formulas(nb.trace("a - col").ir, {6: "N"}))
    assert "broadcast to [N,N]:" in hazard.reason


def test_every_output_shows_it(nb):
    nb.setup(SETUP + "    def mse(p, y): return ((p - y) ** 2).mean()")
    (bundle,) = nb.run_traced("loss = mse(a, col)\nloss * 2").displayed[-1:]
    (hazard,) = bundle[MIME]["hazards"]
    assert [(n["id"], n["expr"], n["flags"]) for n in bundle[MIME]["nodes"] if "hazards" in n] == [
        (hazard["node"], "p - y", ["broadcast"])
    ]
    assert hazard["reason"] in bundle["text/plain"]
    assert "[hazard: broadcast]" in inspector.last().to_graphviz().source
