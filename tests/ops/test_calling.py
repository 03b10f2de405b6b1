"""Ops outside a trace."""

import copy
import inspect
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from inspector import InspectorError, MetaInfo, ops
from notebook_driver import assert_same

X = jnp.arange(24.0).reshape(2, 3, 4) / 7 - 1


def swish(x, beta=1.0):
    """A smooth ramp."""
    return x * jax.nn.sigmoid(beta * x)


def norms(a):
    assert type(a) is np.ndarray
    assert a.ndim == 2
    return np.sqrt((a * a).sum(1))


def norms_gradient(g, a):
    return g[:, None] * a / jnp.linalg.norm(a, axis=1, keepdims=True)


def test_import_starts_no_backend_and_needs_no_ipython():
    code = """
import sys, jax.extend.backend, inspector
inspector.ops.register("a::b", abs, meta="()->()")
assert "IPython" not in sys.modules and "scipy" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)
assert jax.device_count() == 3
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.sweep
@pytest.mark.parametrize("cost", [None, lambda x, beta=1.0: 5 * x.size])
def test_jax_function(cost):
    op = ops.register("lib::swish", swish, cost=cost)
    assert op is ops.lib.swish is ops.lib.swish.default is ops.lookup("lib::swish")
    assert op is copy.deepcopy(op)
    assert (op.__doc__, inspect.signature(op)) == (swish.__doc__, inspect.signature(swish))
    for transform in (lambda f: f, jax.jit, lambda f: jax.vmap(f, (1, None)), jax.jacfwd):
        assert_same(transform(op)(X, 2.0), transform(swish)(X, 2.0))
    second = jax.grad(jax.grad(lambda x: op(x, beta=3)))(0.5)
    assert_same(second, jax.grad(jax.grad(swish))(0.5, 3))


@pytest.mark.parametrize("meta", ["(n,k)->(n)", lambda a: MetaInfo(a.shape[:1], a.dtype)])
def test_host_function(meta):
    op = ops.register("lib::norms", norms, meta=meta, gradient=norms_gradient)
    want = jnp.linalg.norm(X, axis=-1)
    assert_same(op(X[0]), want[0])
    assert_same(op(np.asarray(X[0])), np.asarray(want[0]))
    assert_same(jax.jit(op)(X[1]), want[1])
    assert_same(jax.jit(jax.vmap(op, 1))(X), want.T)
    assert_same(jax.vmap(jax.vmap(op))(jnp.stack([X, 2 * X])), jnp.stack([want, 2 * want]))
    gradient = jax.vmap(jax.grad(lambda a: op(a).sum()))(X)
    assert_same(gradient, X / want[..., None])
    with jax.disable_jit():
        assert_same(jax.vmap(op)(X), want)


def test_signature_broadcasts_and_vmap_maps_some_arguments():
    op = ops.register("lib::dot", lambda a, b, s: s * (a @ b), meta="(k),(k),()->()")
    assert_same(op(X, X[0], 2), 2 * (X * X[0]).sum(-1))
    nested = jax.vmap(jax.vmap(op, (0, None, None)), (None, 0, 0))
    assert_same(nested(X[0], X[1], X[1, :, 0]), X[1, :, :1] * (X[1] @ X[0].T))
    assert jax.jit(op)(X[:0], X[0], 2.0).shape == (0, 3)


@pytest.mark.parametrize(
    ("meta", "vectorized", "shapes"),
    [
        ("()->()", None, [(2, 3, 4)]),
        ("(...,n)->(...,n)", None, [(2, 3, 4)]),
        ("(n)->(n)", None, [(4,)] * 6),
        (lambda x: x, None, [(3, 4)] * 2),
        (lambda x: x, True, [(2, 3, 4)]),
    ],
)
def test_how_often_a_batch_calls_the_host(meta, vectorized, shapes):
    seen = []
    op = ops.register(
        "lib::f", lambda x: seen.append(x.shape) or -x, meta=meta, vectorized=vectorized
    )
    assert_same(jax.vmap(op)(X), -X)
    assert seen == shapes


def test_settings_and_several_results():
    def top(a, k, *, order="descending"):
        indices = np.argsort(-a if order == "descending" else a)[:k]
        return a[indices], indices

    def meta(a, k, *, order=None):
        return MetaInfo((k,), a.dtype), MetaInfo((k,), int)

    def gradient(cotangents, a, k, **options):
        return jnp.zeros_like(a).at[op(a, k, **options)[1]].set(cotangents[0])

    op, a = ops.register("lib::top", top, meta=meta, gradient=gradient), jnp.array([3.0, 9, 1, 4])
    assert_same(jax.jit(lambda a: op(a, 2))(a), jax.lax.top_k(a, 2))
    assert op(a, 3, order="ascending")[1].tolist() == [2, 0, 3]
    assert jax.grad(lambda a: op(a, 2)[0].sum())(a).tolist() == [0, 1, 0, 1]
    with pytest.raises(InspectorError, match="lib::top got a set"):
        jax.jit(lambda a: op(a, 2, order=set()))(a)


def test_gradient_may_be_host_code():
    def gradient(g, x, s):
        return g * s * 2 / np.sqrt(np.pi) * np.exp(-x * x), np.sum(g * scipy.special.erf(x))

    def erf(x, s):
        return s * scipy.special.erf(x)

    op = ops.register("lib::erf", erf, meta=lambda x, s: x, gradient=gradient)
    want = jax.grad(lambda x, s: (s * jax.lax.erf(x)).sum(), (0, 1))(X, 3.0)
    assert_same(jax.jit(jax.grad(lambda x, s: op(x, s).sum(), (0, 1)))(X, 3.0), want)


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (None, "lib::f has no gradient"),
        (lambda g, x: g[0], r"gradient of lib::f returned f32\[3,4\]"),
        (lambda g, x: (g, g), "gradient of lib::f returned 2 values"),
    ],
)
def test_bad_gradient(gradient, message):
    op = ops.register("lib::f", np.sin, meta="()->()", gradient=gradient)
    with pytest.raises(InspectorError, match=message):
        jax.grad(lambda x: op(x).sum())(X)
    assert_same(jax.grad(lambda x: (x * op(jax.lax.stop_gradient(x))).sum())(X), jnp.sin(X))


@pytest.mark.parametrize("meta", [None, "()->()"])
@pytest.mark.parametrize("value", [1 + 2.0**-40, 2**40 + 1, 1j + 2.0**-40 + 1])
def test_64_bits_are_kept(meta, value):
    op, a = ops.register("lib::double", lambda x: x + x, meta=meta), np.full((2, 3), value)
    assert_same(op(a), a + a, exact=True)
    assert jax.jit(lambda: (op(a) - a == a).all())()  # noqa: PLW0108
    assert_same(op(a[0, 0]), a[0, 0] * 2, exact=True)
    with jax.enable_x64(True):
        assert np.array_equal(jax.jit(op)(a), a + a)
        assert jax.jit(op)(a[0, 0]) == 2 * value


def test_narrowing_is_never_silent():
    op = ops.register("lib::add", np.add, meta="(),()->()")
    with pytest.warns(UserWarning, match="lib::add got f64"):
        assert op(X, np.ones(4)).dtype == np.float32
    with pytest.raises(InspectorError, match="values beyond int32"):
        op(jnp.arange(1), np.array([2**40]))
    wide = ops.register("lib::wide", np.float64, meta="()->f64()")
    with pytest.raises(InspectorError, match="jax_enable_x64"):
        wide(X)


def test_host_function_cannot_change_or_alias_its_arguments():
    op, a = ops.register("lib::f", lambda x: np.negative(x, out=x), meta="()->()"), np.ones(3)
    assert (op(a).tolist(), a.tolist()) == ([-1] * 3, [1] * 3)
    assert_same(jax.jit(op)(X), -X)


@pytest.mark.parametrize(
    ("function", "meta", "found"),
    [
        (lambda x: x[1:], "(n)->(n)", r"f32\[3\]"),
        (lambda x: x > 0, "(n)->(n)", r"bool\[4\]"),
        (lambda x: x.astype(float), lambda x: x, r"f64\[4\]"),
        (lambda x: (x, x), "(n)->(n)", r"\(f32\[4\], f32\[4\]\)"),
        (lambda x: x, "(n)->(n),(n)", r"f32\[4\]"),
        (lambda x: None, "(n)->(n)", "None"),
    ],
)
def test_result_that_contradicts_its_meta(function, meta, found):
    op, message = ops.register("lib::liar", function, meta=meta), f"lib::liar returned {found}, but"
    for x in (X[0, 0], np.asarray(X[0, 0])):
        with pytest.raises(InspectorError, match=message):
            op(x)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        jax.block_until_ready(jax.jit(op)(X[0, 0]))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X[0], X[0, 0, :3]), "the axis k is both 4 and 3"),
        ((X[0, 0], X[0, 0]), "argument 0 has too few axes"),
        ((X, X[0]), "do not broadcast"),
        ((X,), "first 2 positional arguments"),
        ((X, "text"), "must be arrays or numbers"),
    ],
)
def test_arguments_that_contradict_the_signature(args, message):
    with pytest.raises(InspectorError, match=f"lib::f has the signature.*{message}"):
        ops.register("lib::f", np.dot, meta="(n,k),(k)->(n)")(*args)


@pytest.mark.parametrize(
    ("function", "meta", "message"),
    [
        (np.sin, None, "register it with meta="),
        (lambda x: "text", None, "must return arrays"),
        (np.sin, lambda x: x.shape, "must return a MetaInfo"),
    ],
)
def test_definition_that_fails_when_called(function, meta, message):
    with pytest.raises(InspectorError, match=message):
        ops.register("lib::f", function, meta=meta)(X)


def test_platforms():
    op = ops.register("lib::f", np.sin, meta="()->()", platforms={"gpu": jnp.cos})
    assert_same(op(X), jnp.sin(X))
    text = jax.jit(op).trace(X).lower(lowering_platforms=("cuda",)).as_text()
    assert "cosine" in text
    assert "callback" not in text
    op = ops.register("lib::g", norms, meta="(n,k)->(n)", platforms={"cpu": lambda a: a.sum(1)})
    assert_same(op(X), X.sum(-1))
    op = ops.register("lib::h", jnp.sin, platforms={"tpu": jnp.sum})
    with pytest.raises(InspectorError, match=r"lib::h on tpu returned f32\[\]"):
        op(X)
