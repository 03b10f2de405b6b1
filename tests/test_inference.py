"""Inferred metas equal the real ones at other sizes, and so do a replay's values."""

import pathlib
import random
import tomllib

import pytest

import inspector
import resizing
import test_generated
from notebook_driver import assert_same

CASES = pathlib.Path(__file__).with_name("cases")
CELLS = (CASES / "sizes.txt").read_text().strip().split("\n\n")[1:]
MODELS = ["linen-init", "linen-rnn-init-and-grad", "nnx-eager-step", "nnx-warm-steps"]
WORKLOADS = [
    case
    for case in tomllib.loads((CASES / "models.toml").read_text())["case"]
    if case["id"] in MODELS
] + [
    case
    for case in tomllib.loads((CASES / "workloads.toml").read_text())["case"]
    if case["id"] != "shape-error"
]
SETUP = """
import math, einops, optax
rng = np.random.default_rng({B} + {T})
w, table = (jnp.asarray(np.cos(np.arange(n * 8.0)).reshape(n, 8), "f4") for n in (8, 64))
wave = np.arange(8.0)
x = jnp.asarray(rng.normal(size=({B}, {T}, 8)), "f4")
a, v = rng.normal(size=({B}, {T})), rng.normal(size={T})
"""
DIMS = {"x": "B, T, _", "a": "B, T", "v": "T"}


def prepare(nb, **sizes):
    nb.reset()
    nb.setup(SETUP.format(**sizes))


def dims_of(trace):
    return {name: spec for name, spec in DIMS.items() if name in trace.inputs}


def check_sizes(nb, cell, recorded, other):
    prepare(nb, **recorded)
    trace = nb.trace(cell)
    prepare(nb, **other)
    inputs = {name: nb[name].copy() for name in dims_of(trace)}
    real = nb.trace(cell)

    resizing.assert_metas_equal(trace.infer(dims_of(trace)), real, other)
    resizing.assert_metas_equal(trace.infer(inputs), real, {})
    got = trace.run(inputs)
    assert_same(got, {name: nb[name] for name in got})


@pytest.mark.sweep
@pytest.mark.parametrize("cell", CELLS, ids=range(len(CELLS)))
@pytest.mark.parametrize("size", [1, 8], ids=["ones", "equal"])
def test_sizes_follow_along(nb, cell, size):
    check_sizes(nb, cell, {"B": size, "T": size}, {"B": 3, "T": 11})


JAX_STEPS = [
    "t = {xp}.tanh(t) * len(t)",
    "t = t.swapaxes(0, -1)",
    "t = t.reshape(t.shape[0] * t.shape[1], 1, -1)",
    "n, m, k = t.shape; t = t.reshape(m, k, n)",
    "t = {xp}.concatenate([t, t + 1], {axis})",
    "t = t.sum({axis}, keepdims=True) + {xp}.ones(t.shape, 'f4')",
    "t = t @ t.mT / t.size",
    "t = t[:, ::2]",
    "t = {xp}.pad(t, 1)[1:]",
    "t = {xp}.tile(t[:1], (2, 1, 1)).cumsum({axis})",
    "t = {xp}.where(t > 0, t, {xp}.arange(t.shape[-1]))",
    "t = {xp}.stack([t.max({axis}), t.min({axis})])",
    "for _ in range(2): t = t - t.mean(0) / t.shape[1]",
]


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(24))
def test_generated_programs(nb, seed):
    rng = random.Random(seed)
    xp, first = ("jnp", "x") if seed % 3 else ("np", "a[:, :, None] * np.ones(2, 'f4')")
    steps = [s.format(xp=xp, axis=rng.randrange(3)) for s in rng.sample(JAX_STEPS, 5)]
    body = "".join(f"    {step}\n" for step in steps)
    call = "jax.jit(f)" if seed % 3 == 1 else "f"
    sizes = [{"B": rng.randint(1, 4), "T": rng.randint(1, 6)} for _ in range(2)]
    check_sizes(nb, f"def f(t):\n{body}    return t\ny = {call}({first})", *sizes)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(12))
def test_generated_views_and_writes(nb, seed):
    program = test_generated.program(random.Random(seed))
    code = "\n".join([*program, "r = [a + 0, b + 0, c + 0, box['v'] + 0]"])
    setup = test_generated.SETUP.format(seed=0)
    nb.setup(setup)
    trace = nb.trace(code)
    nb.setup(setup.replace("(4, 4)", "(5, 5)"))
    inputs = {name: nb[name] for name in trace.inputs}
    if "for row in" in code:
        with pytest.raises(inspector.GuardError, match=r"for row in|needs `.*shape\[0\]` to be 4"):
            trace.run(inputs)
        return
    inferred = trace.infer({name: "N, N" for name in ("a", "b", "c", "m", "box") if name in inputs})
    got = trace.run(inputs)["r"]
    resizing.assert_metas_equal(inferred, nb.trace(code), {"N": 5})
    assert_same([r.astype("f4") for r in got], [r.astype("f4") for r in nb["r"]])


@pytest.mark.sweep
@pytest.mark.parametrize("case", WORKLOADS, ids=lambda case: case["id"])
def test_workloads_at_another_size(nb, case):
    def start():
        nb.reset()
        nb.setup(f"SEED = 0\n{case['setup']}")

    start()
    inputs = nb.trace(case["cell"]).ir.inputs
    old = next((s.meta.shape[0] for s in inputs if s.meta.shape and s.name.isidentifier()), None)
    refusals = old and resizing.check_other_size(nb, start, case["cell"], old, old + 3)
    assert not refusals, refusals
