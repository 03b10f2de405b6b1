"""The options `narrow` and `fast`, and that nothing is lost without them."""

import logging
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.analysis.lowering.rehearsal import Rehearsal
from inspector.runtime.hardware.speed import EXACT, Speed

RNG = np.random.default_rng(0)
A, V = RNG.normal(size=(6, 6)) + 3 * np.eye(6), RNG.normal(size=6)
WHOLE = RNG.integers(1, 9, (6, 6))


def program_text(trace, speed):
    (staged,) = Rehearsal(trace.ir, trace._inputs, speed).staged("gpu", set())
    with jax.enable_x64(True):
        return staged.function.lower(*staged.arguments).as_text()


def relax(a, v, i):
    u, before, history = a.copy(), a.copy(), []
    for k in range(12):
        before[1:-1] = u[1:-1] + 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1]) / (k + 1)
        u, before = before, u
        history.append(u[k % 6] @ v)
    return u, history


def eliminate(a, v, i):
    a = a.copy()
    for k in range(5):
        a[k + 1 :, k:] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k:])
    return a


PROGRAMS = {
    "arithmetic": lambda a, v, i: (np.tanh(a @ v) / 3, a.std(), np.signbit(a), a.argmax()),
    "factorisations": lambda a, v, i: (np.linalg.solve(a, v), np.linalg.pinv(np.outer(v, v))),
    "complex": lambda a, v, i: np.fft.ifft(np.fft.fft(a) * (1 + 2j)),
    "from integers": lambda a, v, i: (i / 7, i.mean(), i.astype(np.float64), np.sqrt(i)),
    "selections": lambda a, v, i: a[a > 0].mean(),
    "control flow in a rule": lambda a, v, i: (np.polyval(v, a), np.searchsorted(np.sort(v), a)),
    "a loop": relax,
    "growing slices": eliminate,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_narrow_computes_in_32_bits_and_returns_numpys_types(name, caplog):
    function = PROGRAMS[name]
    trace, fresh = (
        inspector.trace(function)(A, V, WHOLE),
        {"a": A + 0.1, "v": V / 3, "i": WHOLE + 1},
    )
    with caplog.at_level(logging.INFO, logger="inspector"):
        got = trace.run({name: fresh[name] for name in trace.inputs}, narrow=True)["result"]

    assert not re.search("host|original", caplog.text)
    assert "xf64" in program_text(trace, EXACT)
    computed = re.findall(r"stablehlo\.(\w+).*x(?:complex<)?f64", program_text(trace, Speed(True)))
    # A loop looks up its Python numbers in a table.
    assert set(computed) <= {"constant", "dynamic_slice", "reshape", "while"}
    for ours, numpys in zip(*map(jax.tree.leaves, (got, function(**fresh))), strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(numpys), numpys.dtype, numpys.shape)
        np.testing.assert_allclose(ours, numpys, rtol=1e-3, atol=1e-4)
        np.testing.assert_array_equal(ours.real, ours.real.astype(np.float32))


def test_narrow_is_asked_for_in_each_run():
    trace = inspector.trace(lambda a: a + 1e-12)(np.ones(2))
    assert [trace.run(narrow=n)["result"][0] > 1 for n in (False, True, False)] == [1, 0, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda i: (i * 6364136223846793005 + 1, i.sum(), i << 20, i.cumsum()),
        lambda i: i @ i,
        lambda i: np.einsum("ij,ij", i, -i),
        lambda i: np.convolve(i[0], i[1]),
        lambda i: np.round(i, -1),
    ],
)
def test_narrow_leaves_integers_exact(function):
    trace = inspector.trace(function)(WHOLE)
    for i in (WHOLE, WHOLE * 10_007, WHOLE + 2**32):
        got = trace.run({"i": i}, narrow=True)["result"]
        for ours, numpys in zip(*map(jax.tree.leaves, (got, function(i))), strict=True):
            np.testing.assert_array_equal(ours, numpys, strict=True)


def test_an_input_too_large_for_32_bits_is_left_to_numpy():
    trace = inspector.trace(lambda a: np.log10(a))(np.ones(2))  # noqa: PLW0108
    assert trace.run({"a": np.array([1e300, 10])}, narrow=True)["result"].tolist() == [300, 1]


def test_the_host_gets_numpys_dtypes_under_narrow():
    def function(a):
        rows = [a[k] * 2 for k in range(6)]
        return np.unique(a * 2), np.unique(rows[3]), a

    got = inspector.trace(function)(A).run(narrow=True)["result"]
    assert [got[0].dtype, got[1].dtype] == [np.float64] * 2
    np.testing.assert_allclose(got[0], np.unique(A * 2), rtol=1e-6)
    np.testing.assert_array_equal(got[2], A)


def test_narrow_keeps_lapacks_signs(caplog):
    a = A + 1j * A.T
    got = inspector.trace(lambda a: np.linalg.eigh(a, "U"))(a).run(narrow=True)["result"]
    np.testing.assert_array_equal(got[1], np.linalg.eigh(a, "U")[1])
    assert 'np.linalg.eigh(a, "U")' in caplog.text


def test_narrow_leaves_jaxs_own_statements_alone():
    with jax.enable_x64(True):
        trace = inspector.trace(lambda x, a: (x + 1e-12, jnp.sin(a * 2)))(jnp.ones(2), np.ones(2))
    wide, mixed = trace.run(narrow=True)["result"]
    assert (np.asarray(wide) > 1).all()
    assert np.asarray(mixed) == pytest.approx(np.sin(2), abs=1e-14)


def test_a_narrow_cell_has_numpys_dtypes(nb):
    nb.setup("a = np.arange(3.0)")
    cell = "b = a + 1e-12\ns = b.sum() / 7\nprint(repr(s), b.dtype, repr(b[1]))\nc = b * 2"
    outcome = nb.run_traced(cell, "--device cpu --narrow --quiet")
    rounded = np.float64(np.float32(3) / np.float32(7))
    assert outcome.stdout.strip() == f"{rounded!r} float64 np.float64(1.0)"
    assert (nb["c"].dtype, nb["c"][1], type(nb["s"])) == (np.float64, 2, np.float64)


@pytest.mark.parametrize(
    "function",
    [lambda a: a @ a, lambda a: np.convolve(a[0], a[1]), lambda a: (a[a[0] > 0] @ a).sum()],
)
def test_only_fast_lowers_the_precision_of_products(function):
    trace = inspector.trace(function)(A.astype(np.float32))
    speeds = (EXACT, Speed(narrow=True), Speed(fast=True))
    assert ["HIGHEST" in program_text(trace, speed) for speed in speeds] == [True, True, False]
    np.testing.assert_allclose(trace.run(fast=True)["result"], trace.result, rtol=1e-2, atol=1e-2)
