"""`Trace.verify` names the statement at which a replay leaves the original libraries."""

import dataclasses
import math

import jax
import numpy as np
import pytest

import inspector
from inspector.analysis import single
from inspector.rules import registry
from inspector.runtime.loops.lowering import BlockLowering


@pytest.fixture
def spoil(monkeypatch):
    """Give a rule a fault."""

    def spoil(name, fault):
        rule = registry.lookup(name)

        def lower(target, *args, **kwargs):
            return fault(rule.lower(target, *args, **kwargs))

        monkeypatch.setitem(registry._rules, name, dataclasses.replace(rule, lower=lower))

    return spoil


@pytest.mark.sweep
@pytest.mark.parametrize(
    "cell",
    [
        "r = (a - a.mean()).sum()",
        "r = np.abs(a @ np.linalg.solve(a, a[0]) - a[0]).max()",
        "i = np.arange(1, 8)\nr = np.linalg.inv(1 / (i + i[:, None] + a[0, 0] ** 2))[0] > 0",
        "r = np.fft.ifft(np.fft.fft(a)).imag",
        "s = a.astype(np.float32)\nr = np.tanh(s @ s).std(axis=0)",
        "r = np.exp(-(30 * a) ** 2)",
        "r = np.logaddexp(np.log(a * a / 99), np.log1p(-a * a / 99))",
        "print(a.sum())\nr = {'x': [a * np.random.default_rng(0).normal(), np.unique(a > 0)]}",
        "x = jnp.asarray(a)\nr = jax.grad(lambda x: jax.nn.softmax(x @ x)[0, 0])(x) * 2.5",
    ],
)
def test_rounding_is_no_difference(nb, cell):
    nb.setup("a = np.random.default_rng(0).normal(size=(40, 40))")
    report = nb.trace(cell).verify({"a": np.random.default_rng(1).normal(size=(40, 40))})
    assert (report.ok, report.first, report.outputs) == (True, None, {})
    assert report.compared


def test_names_path_iteration_and_line(nb, spoil):
    spoil("numpy.sqrt", lambda x: jax.numpy.where(x > 2, x * (1 + 1e-5), x))
    nb.setup("a = np.ones(3)\ndef root(x):\n    return np.sqrt(x)")
    report = nb.trace("for i in range(9):\n    b = root(a * i) + 1\nc = a * 2").verify()

    first = report.first
    assert (first.statement.path, first.statement.span.line) == ("root[5]", 3)
    assert "line 3 in root[5]" in str(first)
    assert first.error == pytest.approx(math.sqrt(5) * 1e-5)
    assert first.relative_error == pytest.approx(1e-5)
    assert report.differences == [first]
    assert [d.statement.span.text for d in report.inherited] == ["root(a * i) + 1"]
    assert list(report.outputs) == ["b"]


def test_a_jump_excuses_nothing(nb, spoil):
    spoil("numpy.floor", lambda x: x - 1)
    nb.setup("a = np.array([1.0, 2.0])")
    assert nb.trace("r = np.floor(a)").verify().first.error == 1


def test_flushed_result_is_blamed_once_it_shows(nb):
    nb.setup("a = np.array([-1, -2], np.float32)")
    trace = nb.trace("e = np.exp(a)\nr = e / e.sum()")
    assert trace.verify().ok
    report = trace.verify({"a": np.array([-95, -96], np.float32)})
    assert report.first.statement.span.text == "np.exp(a)"


def test_chaos_is_inherited(nb, spoil):
    spoil("numpy.sin", lambda x: x * (1 + 2**-52))
    nb.setup("x = np.linspace(0.1, 0.4, 4)")
    report = nb.trace("for _ in range(80):\n    x = np.sin(np.pi * x)").verify()
    assert not report.ok
    assert not report.differences
    assert report.first.inherited
    assert 15 < report.first.statement.indices[0] < 40
    assert report.first.error < 1e-6 < report.outputs["x"].error


def test_judges_the_program_as_it_was_compiled(nb, monkeypatch):
    """As a fusion can, this fault shows in the whole program and in no statement alone."""
    apply = BlockLowering.apply

    def faulty(self, statement):
        return [x + (statement.name == "sub") for x in apply(self, statement)]

    monkeypatch.setattr(BlockLowering, "apply", faulty)
    nb.setup("a = jnp.array([0.3])")
    first = nb.trace("b = a * 2\nr = (b - 1) * 3").verify().first
    assert (first.statement.span.text, first.inherited) == ("b - 1", True)


def test_guard_that_only_the_replay_passes(nb, spoil):
    spoil("numpy.sin", lambda x: x * (1 + 2**-51))
    nb.setup("a = np.array(1.0)\nlimit = np.array(0.0)")
    trace = nb.trace("if np.sin(a) > limit:\n    r = a + 1")
    report = trace.verify({"limit": np.array(np.sin(1.0))})
    assert "The trace holds only if" in str(report.first)


def test_long_loops_take_few_compilations(nb, monkeypatch):
    compiled, compile_ = [], single._compile
    monkeypatch.setattr(single, "_compile", lambda *args: compiled.append(1) or compile_(*args))
    nb.setup("a = np.arange(60.0)")
    report = nb.trace("for i in range(1, 60):\n    a[i] = a[i - 1] * (1 / i) + 1").verify()
    assert (report.ok, report.compared, report.passed_over) == (True, 4 * 59, 0)
    assert len(compiled) <= 8

    report = nb.trace("for i in range(1, 20):\n    b = a[:i]").verify()
    assert (report.ok, report.compared, report.passed_over) == (True, 8, 11)


def test_refuses_as_run_does(nb):
    nb.setup("a, i = np.ones(3), np.array([1])")
    trace = nb.trace("r = a[i] if a.sum() > 0 else a")
    assert trace.verify({"a": np.ones(7)}, device="cpu").ok
    with pytest.raises(inspector.GuardError):
        trace.verify({"a": -np.ones(3)})
    with pytest.raises(IndexError):
        trace.verify({"i": np.array([3])})
    with pytest.raises(inspector.InputError):
        trace.verify({"b": 1})
    with pytest.raises(inspector.DeviceError):
        trace.verify(device="abacus")
