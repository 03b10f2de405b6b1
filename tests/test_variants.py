"""`run` at other sizes and precisions is right, or refuses and names the line."""

import contextlib
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
import resizing
from inspector.tracing.variants import MOST_VARIANTS
from notebook_driver import assert_same


def test_each_variant_compiles_once_and_says_why():
    trace = inspector.trace(lambda x: x.sum(0) / len(x))(jnp.ones((4, 3)))
    for rows in (4, 2, 4, 2):
        x = jnp.arange(rows * 3.0).reshape(rows, 3)
        assert_same(trace.run({"x": x})["result"], x.mean(0))
    trace.run({"x": x}, autocast="bfloat16")
    assert trace.compilations == [
        "the first run",
        "x is f32[2,3], and was f32[4,3]",
        "autocast is bfloat16, and was off",
    ]


def test_old_variants_are_dropped():
    trace = inspector.trace(lambda a: a + 1)(np.ones(1))
    for size in (*range(1, MOST_VARIANTS + 2), 1):
        assert trace.run({"a": np.ones(size)})["result"].shape == (size,)
    assert "variants are kept" in trace.compilations[-1]


@pytest.mark.parametrize(
    "cell",
    [
        "y = x.reshape(4, 3)",
        "y = sum(x[i] for i in range(len(x)))",
        "y = x * 2 if len(x) > 3 else x * 3",
        "p, q, r, s = x * 2",
        "y = x * len(str(list(range(len(x)))))",
        "y = jnp.ones(3) * {4: 1.0, 2: 5.0}[x.shape[0]]",
        "y = x * jax.eval_shape(jnp.ravel, x).size",
        "y = x * len(f'{x.size}')",
        "y = x.astype(int) * 2 ** (len(x) - 3)",
        "y = jax.jit(lambda x: x + jnp.ones((4, 3)))(x)",
    ],
)
def test_a_size_that_the_code_fixes_is_a_guard(nb, cell):
    nb.setup("x = jnp.arange(12.0).reshape(4, 3)")
    trace = nb.trace(f"z = x + 1\n{cell}")
    with pytest.raises(inspector.GuardError, match=r"x as f32\[2,3\](.|\n)*line 3"):
        trace.run({"x": jnp.ones((2, 3))})
    assert_same(trace.run()["z"], nb["z"])


def test_a_branch_on_a_size_holds_on_its_side(nb):
    nb.setup("x = jnp.ones(4)")
    trace = nb.trace("y = x * 2 if len(x) > 3 else x * 3")
    assert str(trace.guards).endswith("line 2: `x.shape[0] > 3` is true")
    assert trace.run({"x": jnp.ones(5)})["y"].tolist() == [2] * 5


def test_a_branch_in_a_jitted_function_is_taken_anew(nb):
    nb.setup("""
        calls = []
        @jax.jit
        def f(x):
            calls.append(1); print("tracing")
            return x * 2 if len(x) > 3 else x * 3
        x = jnp.ones(4); f(x)
    """)
    nb.trace("y = f(x)", "t")
    outcome = nb.run("t.run({'x': jnp.ones(2)})['y'].tolist()")
    assert outcome.value == [3, 3]
    assert (nb["calls"], "tracing" in outcome.stdout, nb["f"]._cache_size()) == ([1], False, 1)


def test_other_sizes_use_the_globals_of_the_recording(nb):
    nb.setup("scale, w, x = 2.0, jnp.ones(3), jnp.ones((4, 3))\ndef f(x): return x * w * scale")
    trace = nb.trace("y = jax.jit(f)(x)")
    nb.setup("scale, w = 5.0, -w")
    assert trace.run({"x": jnp.ones((1, 3))})["y"].tolist() == [[2, 2, 2]]
    assert trace.run({"x": jnp.ones((1, 3)), "w": nb["w"]})["y"].tolist() == [[-2, -2, -2]]
    with pytest.raises(inspector.GuardError, match="scale"):
        trace.run({"x": jnp.ones((1, 3)), "scale": 3.0})


def test_a_stale_jit_cache_is_refused(nb):
    nb.setup("k, x = 2, jnp.ones(4)\nf = jax.jit(lambda x: x * k)\nf(x)\nk = 3")
    trace = nb.trace("y = f(x)")
    with pytest.raises(inspector.GuardError, match="no longer gives the recorded program"):
        trace.run({"x": jnp.ones(2)})


def test_a_reshape_that_may_stop_being_a_view_is_refused(nb):
    nb.setup("a = np.ones((1, 3))")
    trace = nb.trace("flat = a.T.reshape(-1)\nflat[0] = 5\ny = a + 0")
    with pytest.raises(inspector.GuardError, match=r"line 2.*memory order"):
        trace.run({"a": np.ones((2, 3))})


def test_a_result_that_was_its_operand_is_not_mistaken_for_it(nb):
    nb.setup("x = jnp.ones((2, 4))")
    trace = nb.trace("(y,) = map(lambda t: t.reshape(-1, 4), [x])\nz = y * 2")
    assert trace.run({"x": jnp.ones((3, 4))})["z"].shape == (3, 4)
    with pytest.raises(inspector.GuardError):
        trace.run({"x": jnp.ones((2, 8))})


def test_sizes_among_the_outputs_and_numbers_among_the_inputs(nb):
    nb.setup("a, rate, rng = np.ones((4, 2)), 0.5, np.random.default_rng(0)")
    trace = nb.trace("out = {'n': len(a), 'y': a * rate / a.size + rng.normal(size=a.shape)}")
    got = trace.run({"a": np.ones((5, 2)), "rate": 3.0})["out"]
    assert got["n"] == 5
    assert_same(got["y"], 0.3 + np.random.default_rng(0).normal(size=(5, 2)))


@pytest.mark.parametrize("form", ["model", "jax.jit(model)"])
def test_autocast_is_an_option_of_infer_and_run(nb, form):
    nb.setup(f"""
        w = jnp.cos(jnp.arange(64.0)).reshape(8, 8)
        x = w[:3]
        def model(x):
            h = jnp.tanh(x @ w)
            total = h.sum(1)
            return h, total
        f = {form}; f(x)
    """)
    trace = nb.trace("h, total = f(x)")
    low = trace.infer({"x": "B, _"}, autocast="bfloat16")
    low.ir.lint()
    assert [str(low.outputs[name]) for name in ("h", "total")] == ["bf16[B,8]", "f32[B]"]
    (product,) = (s for s in low.ir.walk() if s.span.text == "x @ w")
    assert str(product.outputs[0].meta) == "bf16[B,8]"

    x, w = nb["w"][3:] / 3, nb["w"]
    want = jnp.tanh(x.astype("bfloat16") @ w.astype("bfloat16"))
    for got in (trace.run({"x": x}, autocast="bfloat16"), low.run({"x": x})):
        assert_same(got, {"h": want, "total": want.astype("f4").sum(1)})
    assert trace.run({"x": x})["h"].dtype == np.float32


def test_autocast_of_numpy_code(nb):
    nb.setup("a = np.cos(np.arange(16, dtype='f4')).reshape(4, 4)")
    trace = nb.trace("h = np.tanh(a @ a) * 2\nmean = h.mean(0)\nq = np.linalg.qr(h)[0]\nb = h + a")
    outputs = trace.infer(autocast="bfloat16").outputs
    assert {name: str(meta) for name, meta in outputs.items()} == {
        "h": "bf16[4,4]", "mean": "f32[4]", "q": "f32[4,4]", "b": "f32[4,4]",
    }  # fmt: skip
    got = trace.run(autocast="bfloat16")
    assert {name: array.dtype for name, array in got.items()} == {
        name: meta.dtype for name, meta in outputs.items()
    }
    assert 0 < np.abs(got["b"] - nb["b"]).max() < 0.1


def test_autocast_of_a_training_step():
    def step(w, x):
        return w - 0.1 * jax.grad(lambda w: (jnp.tanh(x @ w) ** 2).mean())(w)

    w, x = jnp.cos(jnp.arange(16.0)).reshape(4, 4), jnp.sin(jnp.arange(24.0)).reshape(6, 4)
    got = inspector.trace(step)(w, x[:2]).run({"x": x}, autocast="bfloat16")["result"]
    assert got.dtype == np.float32
    assert 0 < np.abs(got - step(w, x)).max() < 1e-2


def test_a_bad_autocast_is_an_error():
    with pytest.raises(inspector.InspectorError, match='"bfloat16" or "float16"'):
        inspector.trace(jnp.sin)(jnp.ones(2)).run(autocast="int8")


@pytest.mark.parametrize(
    ("function", "same", "other"),
    [
        (lambda a, n: a.squeeze() + 1, ((5, 3), 0), ((1, 2), 0)),
        (lambda a, n: np.squeeze(a), ((5, 3), 0), ((2, 1), 0)),
        (lambda a, n: np.broadcast_arrays(a, np.ones((2, 2)))[0] + 1, ((2, 2), 0), ((1, 2), 0)),
        (lambda a, n: np.broadcast_arrays(a, np.ones((2, 1)))[0] + 1, ((2, 5), 0), ((1, 2), 0)),
        (lambda a, n: np.diff(a, n) + 1, ((2, 2), 0), ((2, 2), 1)),
        (lambda a, n: np.linalg.matrix_power(a, n + 1) + 1, ((2, 2), 0), ((2, 2), 1)),
        (lambda a, n: np.linalg.matrix_power(a, len(a) - 1) + 1, ((2, 2), 0), ((3, 3), 0)),
    ],
)
def test_a_function_that_handed_back_its_argument_is_guarded(function, same, other):
    trace = inspector.trace(function)(np.ones((2, 2)), 0)

    def replay(shape, n):
        given = {"a": np.arange(float(np.prod(shape))).reshape(shape), "n": n}
        found = trace.run({name: given[name] for name in trace.inputs})["result"]
        np.testing.assert_array_equal(found, function(**given), strict=True)

    replay(*same)
    with pytest.raises(inspector.GuardError):
        replay(*other)


TRAPS = (
    (pathlib.Path(__file__).parent / "cases/size-traps.txt").read_text().strip().split("\n\n")[1:]
)
TRAP_SETUP = """
import collections, copy, dataclasses, fractions, functools, json, math, operator, sys
import flax.linen as nn, jax.flatten_util, optax, pandas as pd
from flax import nnx
a = np.cos(np.arange({0} * 3.0)).reshape({0}, 3)
x = jnp.asarray(a, "f4")
"""


@pytest.mark.sweep
@pytest.mark.parametrize("cell", TRAPS, ids=lambda cell: " ".join(cell.split())[:50])
def test_a_size_that_takes_a_side_door(nb, cell):
    nb.setup(TRAP_SETUP.format(4))
    trace = nb.trace(cell)
    nb.setup(TRAP_SETUP.format(7))
    inputs = {name: nb[name].copy() for name in "ax" if name in trace.inputs}
    nb.setup(cell)
    with contextlib.suppress(inspector.GuardError, inspector.ReplayError):
        assert_same(jnp.asarray(trace.run(inputs)["y"], "f4"), jnp.asarray(nb["y"], "f4"))
    with contextlib.suppress(inspector.ShapeError):
        inferred = trace.infer(dict.fromkeys(inputs, "N, _"))
        if not inferred.guards and "y" in inferred.outputs:
            resizing.assert_outputs_agree(inferred, {"y": nb["y"]}, {"N": 7})
