"""Masked idioms are one compiled program, and give NumPy's answer whatever the mask selects."""

import logging

import jax
import numpy as np
import pytest

from inspector.runtime.running.evaluation import Lowering
from notebook_driver import assert_same

SETUP = """
rng, n = np.random.default_rng({seed}), {size}
a, b, x = rng.normal(size=n) + {shift}, rng.normal(size=n), rng.normal(size=(n, 3))
labels, k = np.arange(n) % (3 + {seed}), 1
m = a > 0
def damp(v, where):
    v[where] = np.tanh(v[where]) / 2
"""
# A shift of 99 selects everything, and one of -99 nothing.
OTHERS = [(1, 6, 0), (2, 6, 99), (3, 6, -99)]

COMPILED = [
    "a[m] = np.sqrt(a[m]) + 1; b[m] += 2; x[m] *= x[m]",
    "b[m] = np.log(a[m]) * b[m]; a[a < 0] = -a[a < 0]; x[x > 0] **= 2",
    "labels[~m] //= labels[~m] + 1",
    "r = [a[m].mean(), a[m].sum(), a[m].std(), np.var(a[m], ddof=1), np.median(b[m]), b[m].prod()]",
    "r = [(b[m] > 0).any(), (b[m] > 0).all(), np.count_nonzero(labels[m]), labels[m].mean()]",
    "r = [b[m].max(), np.min(x[m], axis=0), np.ptp(b[m]), b[m].argmax(), x[m].argmin(axis=0)]",
    "r = [x[m, 0].sum(), x[m, k].sum(), x.T[:, m].mean(1), x.T[..., m].sum(), x[m, 1:].var(0)]",
    "r = [(x[m] ** 2).sum(axis=1).mean(), x[m].T @ x[m], (x[m] @ x[0]).sum(), a[m] @ b[m]]",
    "x[m] = (x[m] - x[m].mean(axis=0, keepdims=True)) / a[m][:, None]; b[m] = x[m][:, 1]",
    "x[m, 0] = a[m]; x.T[1:, m] = 7; x[~m] = x[0]; labels[m] = np.where(b[m] > 0, 9 * a[m], k)",
    "r = [a[m].sum() / len(a[m]), b.astype('f4') * x[m].size, (a[m] / np.size(a[m])).sum()]",
    "for j in range(9):\n    b[b > 0] -= b[b > 0].sum() / len(x[b > 0]) / (j + 2)",
    "r = np.stack([x[labels == j].mean(axis=0) for j in range(4)])",
    "for j in range(3):\n    damp(a, a > j / 4)\n    x[m, j] += b[m]",
    "r = b[m][b[m] > 0].sum() + np.linalg.norm(x[m]) + np.clip(a[m], 0, 1).astype('f4').sum()",
]
ON_THE_HOST = [
    "r = a[m]",
    "r = a[m][1:].sum() + np.cumsum(a[m]).sum()",
    "r = a[m].sum() / max(len(a[m]), 1)",
    "r = a + 1 if len(a[m]) < 99 else a",
    "b[m[::-1]] = a[m]",
    "def f(s):\n    for j in range(3):\n        s = s * 2\n    return s.sum()\nr = f(a[m])",
    "r = (a[m][:, None] * a[m]).sum()",
    "with np.errstate(divide='raise'):\n    r = (1 / a[m]).sum()",
]


def check(nb, trace, code, seed, size, shift):
    nb.setup(SETUP.format(seed=seed, size=size, shift=shift))
    inputs = {name: jax.tree.map(np.copy, nb[name]) for name in trace.inputs if name != "k"}
    if (error := nb.run(code).error) is not None:
        with pytest.raises(type(error)):
            trace.run(inputs)
        return False
    got = trace.run(inputs)
    assert got
    assert_same(got, {name: nb[name] for name in got})
    return True


@pytest.mark.sweep
@pytest.mark.parametrize("code", COMPILED)
def test_compiles(nb, code, caplog):
    nb.setup(SETUP.format(seed=0, size=6, shift=0))
    trace = nb.trace(code)
    assert not trace.breaks
    assert all(statement.kind != "host" for statement in trace.ir.walk())
    with caplog.at_level(logging.INFO, logger="inspector"):
        for other in OTHERS:
            caplog.clear()
            if check(nb, trace, code, *other):
                assert not caplog.records, "a statement fell back to the host"
    assert len(trace.compilations) == 1


@pytest.mark.parametrize("code", ON_THE_HOST)
def test_stays_right_on_the_host(nb, code):
    nb.setup(SETUP.format(seed=0, size=6, shift=0))
    trace = nb.trace(code)
    assert trace.breaks
    for other in OTHERS:
        check(nb, trace, code, *other)


def test_other_sizes_compile_too(nb, caplog):
    code = "a[m] = np.log(a[m])\nr = x[m].sum(axis=0) / len(x[m])"
    nb.setup(SETUP.format(seed=0, size=6, shift=0))
    trace = nb.trace(code)
    assert check(nb, trace, code, 1, 11, 0)
    assert len(trace.compilations) == 1
    assert not caplog.records

    inferred = trace.infer({"a": "N", "m": "N", "x": "N, D"})
    inferred.ir.lint()
    assert (str(inferred.outputs["r"]), inferred.breaks) == ("f64[D]", [])
    assert [s.body for s in inferred.ir.statements if s.name in ("getitem", "len")] == [()] * 4
    assert trace.verify().ok


def test_an_unused_maximum_of_nothing_raises(nb):
    nb.setup("a = np.ones(3)")
    trace = nb.trace("def f():\n    a[a > 0].max()\nf()\nr = a + 1")
    assert not trace.breaks
    with pytest.raises(ValueError, match="zero-size"):
        trace.run({"a": -np.ones(3)})


def test_masks_that_are_equal_only_at_first(nb):
    nb.setup("a, b = np.array([-1.0, 0.2, 2.0]), np.zeros(3)")
    trace = nb.trace("for j in range(2):\n    b[a > 0.5 * j] = a[a > 0.75 * j]")
    assert not trace.breaks
    assert trace.run({"a": np.array([0.6, -1.0, 2.0])})["b"].tolist() == [2, 0, 2]


def test_what_is_not_selected_gives_no_gradient(nb):
    nb.setup("a = np.array([4.0, 0.0, -1.0])")
    ir = nb.trace("r = np.sqrt(a[a > 0]).mean() + np.log(a[a > 0]).max()").ir

    def replay(a):
        lowering = Lowering({ir.inputs[0].id: a})
        lowering.run(ir._top())
        return lowering.read(ir.outputs[0])

    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.grad(replay)(nb["a"]), [0.5, 0, 0])


def test_verify_compares_selections(nb):
    nb.setup("a = np.array([1.0, -1.0, 2.0])")
    trace = nb.trace("a[a > -1] = np.log(a[a > -1])")
    assert (trace.verify().ok, trace.verify().compared) == (True, 5)
    report = trace.verify({"a": np.array([-2, 1e-310, 1])})
    assert report.first.statement.name == "numpy.log"
    assert [found.statement.name for found in report.inherited] == ["setitem"]
