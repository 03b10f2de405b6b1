"""`Trace.as_function()` under JAX's transforms, against the original code on other inputs."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

import inspector
from notebook_driver import assert_same

pytestmark = pytest.mark.filterwarnings("error:Explicitly requested dtype")


def diffuse(u, rate):
    u, energies = u.copy(), []
    for step in range(12):
        u[1:-1, 1:-1] += rate * math.exp(-rate * step) * (u[2:, 1:-1] - u[1:-1, :-2])
        energies.append((u[step] ** 2).sum())
    return np.array(energies).mean()


def factorize(a, rate):
    a = a @ a.T + 40 * np.eye(len(a))
    for j in range(len(a)):
        a[j:, j] -= rate * a[j:, :j] @ a[j, :j]
        a[j:, j] /= np.sqrt(a[j, j])
    return np.tril(a).sum()


def triangle(a, rate):
    a = a.copy()
    for i in range(1, 8):
        for j in range(i):
            a[i, j] += rate * np.log(1 + np.abs(a[j, : j + 1])).sum() / (1 + a[i, i] ** 2)
    return a.sum()


def jitter(a, rate):
    rng = np.random.default_rng(0)
    for _ in range(6):
        a = np.tanh(a + rate * rng.normal(size=a.shape))
        a[a < 0] *= rate
    return np.median(a[0]) + a.sum()


def arrays(seed, count=()):
    return np.random.default_rng(seed).normal(size=(*count, 36, 36))


@pytest.mark.sweep
@pytest.mark.parametrize("code", [diffuse, factorize, triangle, jitter])
def test_numpy_code_gets_jit_vmap_and_grad(code):
    trace = inspector.trace(code)(arrays(0), 0.1)
    name, replay = next(iter(trace.inputs)), trace.as_function()

    def f(a, rate):
        return replay({name: a, "rate": rate})["result"]

    batch, direction, h = arrays(1, [2]), arrays(2), 1e-6
    with jax.enable_x64(True):
        values = jax.jit(jax.vmap(f, (0, None)))(batch, 0.2)
        by_array, by_rate = jax.grad(f, (0, 1))(batch[0], 0.2)
    np.testing.assert_allclose(values, [code(a, 0.2) for a in batch], rtol=1e-10)
    slope = (
        (code(batch[0] + h * direction, 0.2 + h) - code(batch[0] - h * direction, 0.2 - h)) / 2 / h
    )
    assert np.vdot(np.asarray(by_array), direction) + float(by_rate) == pytest.approx(slope, 1e-5)


def test_narrowed_inputs_are_refused_unless_allowed():
    trace = inspector.trace(diffuse)(arrays(0), 0.1)
    u = arrays(1)
    assert trace.as_function()({"u": u})["result"].dtype == np.float64
    with pytest.raises(inspector.InputError, match=r"u was recorded as float64.*narrow=True"):
        jax.jit(trace.as_function())({"u": u})
    narrow = trace.as_function(narrow=True)
    value, gradient = jax.jit(jax.value_and_grad(lambda u: narrow({"u": u})["result"]))(u)
    assert value.dtype == gradient.dtype == np.float32
    with jax.enable_x64(True):
        exact = jax.grad(lambda u: trace.as_function()({"u": u})["result"])(u)
    np.testing.assert_allclose(gradient, exact, atol=1e-5)
    assert float(value) == pytest.approx(diffuse(u, 0.1), 1e-5)
    assert not jax.config.jax_enable_x64


def test_a_jitted_gradient_is_batched_with_64_bits_off():
    replay = inspector.trace(factorize)(arrays(0)[:6, :6], 0.1).as_function(narrow=True)
    f = jax.jit(jax.value_and_grad(lambda a: replay({"a": a})["result"]))
    batch = arrays(1, [2])[:, :6, :6]
    values, gradients = jax.vmap(f)(batch)
    np.testing.assert_allclose(values, [factorize(a, 0.1) for a in batch], rtol=1e-6)
    np.testing.assert_allclose(gradients[1], f(batch[1])[1], rtol=1e-6)


def test_float32_numpy_code_needs_no_setting():
    def code(a):
        for i in range(1, 9):
            a[i] += np.sin(a[i - 1]) * 0.5 + a[:i].mean()
        return a[np.argmax(a)] + a.sum()

    replay = inspector.trace(code)(np.ones(9, "f")).as_function()
    a = np.linspace(0, 1, 9, dtype="f")
    value, gradient = jax.jit(jax.value_and_grad(lambda a: replay({"a": a})["result"]))(a)
    assert float(value) == pytest.approx(code(a.copy()), 1e-5)
    assert float(gradient[-1]) == pytest.approx(2)


def test_a_jax_model_at_other_sizes():
    def model(params, x, scale):
        return jnp.tanh(x @ params["w"]).mean() * scale

    replay = inspector.trace(model)({"w": jnp.ones((3, 2))}, jnp.ones((4, 3)), 1.0).as_function()
    inputs = {"params": {"w": jnp.arange(6.0).reshape(3, 2) / 9}, "x": jnp.eye(5, 3), "scale": 3.0}
    gradient = jax.jit(jax.grad(lambda inputs: replay(inputs)["result"]))(inputs)
    assert_same(gradient, jax.grad(lambda inputs: model(**inputs))(inputs))


def branching(x, k, n):
    return (x[k] * 2 if x.sum() > 0 else x[k]) + x[:n].sum()


@pytest.mark.sweep
@pytest.mark.parametrize(
    "transform", [lambda f: f, jax.jit, jax.grad, lambda f: jax.jit(jax.grad(f))]
)
@pytest.mark.parametrize(
    ("sign", "k", "n", "message"),
    [(-1, 1, 2, r"x.sum\(\) > 0"), (1, 7, 2, r"x\[k\]"), (1, 1, 3, r"x\[:n\]|n is 2")],
)
def test_guards_and_errors_are_checked_when_it_runs(transform, sign, k, n, message):
    replay = inspector.trace(branching)(np.ones(3, "f"), np.int32(0), 2).as_function()
    f = transform(lambda x, k, n: replay({"x": x, "k": k, "n": n})["result"])
    assert np.sum(f(jnp.arange(3.0), jnp.int32(1), 2)) in (3, 4)
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(f(sign * jnp.arange(3.0), jnp.int32(k), n))


def test_one_bad_example_fails_a_batch():
    replay = inspector.trace(branching)(np.ones(3, "f"), np.int32(0), 2).as_function()
    f = jax.vmap(lambda x: replay({"x": x})["result"])
    assert f(jnp.ones((2, 3))).tolist() == [4, 4]
    with pytest.raises(Exception, match="does not go as it was recorded"):
        jax.block_until_ready(f(jnp.ones((2, 3)).at[1].set(-1)))


def test_a_host_statement_is_named():
    trace = inspector.trace(lambda x: scipy.ndimage.median_filter(x * 2, 3))(np.ones(4, "f"))
    assert trace.as_function()({"x": jnp.arange(4.0)})["result"].tolist() == [0, 2, 4, 6]
    with pytest.raises(inspector.ReplayError, match=r"host statement `scipy.ndimage.median_filter"):
        jax.jit(trace.as_function())({"x": jnp.ones(4)})


def test_the_callers_simplifier_changes_no_result():
    def code(a, b):
        return np.floor(a / 49), b * (a < 0), np.log(np.exp(a * 100))

    replay = inspector.trace(code)(np.ones(2), np.ones(2)).as_function()
    inputs = {"a": np.array([49.0, 98.0]), "b": np.array([np.nan, np.inf])}
    with jax.enable_x64(True), np.errstate(all="ignore"):
        np.testing.assert_array_equal(jax.jit(replay)(inputs)["result"], code(**inputs))
