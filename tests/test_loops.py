"""What long loops cost: memory, the limit on statements, and plain Python."""

import gc
import tracemalloc
import warnings

import numpy as np
import pytest

import inspector
from inspector.capture.observe.expressions import Expressions
from notebook_driver import assert_same


def stencil(u, steps):
    u = u.copy()
    for i in range(steps):
        inner = u[1:-1]
        inner += 0.1 * (u[2:] + u[:-2] - 2 * inner) + np.sin(inner) * np.cos(inner) / (i + 9)
    return u


@pytest.mark.slow
def test_like_iterations_add_only_their_bindings():
    def peak(steps):
        gc.collect()
        tracemalloc.start()
        inspector.trace(stencil)(np.ones(5), steps)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    # An iteration's 14 statements would take more than 6,000 bytes.
    assert (peak(2200) - peak(200)) / 2000 < 900


def test_the_limit_counts_only_what_does_not_fold(monkeypatch):
    monkeypatch.setattr(inspector.traces, "statement_limit", 60)
    trace, fresh = inspector.trace(stencil)(np.ones(5), 40), np.arange(5.0)
    assert_same(trace.run({"u": fresh})["result"], stencil(fresh, 40))


def test_recording_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(inspector.traces, "statement_limit", 10)

    def count(a):
        for i in range(50):
            a = a + 1 if i % 2 else 1 + a
        return a

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trace = inspector.trace(count)(np.zeros(1))
    assert trace.result.tolist() == [50]
    assert ["Recording stopped after 10 " in str(w.message) for w in caught] == [True]
    assert trace.ir.statements[0].kind == "call"
    trace.ir.lint()


@pytest.mark.parametrize("limit", [0, 1.5, "9", True])
def test_the_limit_is_a_positive_integer(limit):
    with pytest.raises(ValueError, match="positive integer"):
        inspector.traces.statement_limit = limit


def test_failure_in_a_later_iteration_is_marked(nb):
    nb.run_traced("a = np.ones(3)\nfor i in range(9):\n    b = a[i] + 1")
    trace = inspector.last()
    assert (trace.error.statement.name, trace.error.statement.indices) == ("getitem", (3,))
    trace.ir.lint()


@pytest.mark.sweep
@pytest.mark.parametrize(
    "loop",
    [
        "for k in (1, 2, 2.5, True, 1j, 3):\n    r.append(n * k)",
        "for k in (2, 3, 0.5, 5, -1):\n    r.append((x + 1j) ** k)",
        "for i in range(4):\n    r.append(x[: i + 1].sum() + x[i:])",
        "for axis in (0, 1, 0, -1):\n    r.append(np.outer(x, n).sum(axis))",
        "for copy in (0, 0, 1, 1, 0):\n    r.append(np.nan_to_num(x, copy) + 1); x[0] = np.nan",
        "for b in (x, x, n * 1.0, n * 2.0):\n    x += b\nr.append(x + 0)",
        "for i in (4, 4, 0):\n    w[::2] = w[i : i + 4].copy()\nr.append(w + 0)",
        "for t in 'fdfd':\n    r.append(x.astype(t) / 3)",
        "for wide in (0, 0, 1, 0):\n    with jax.enable_x64(bool(wide)): r.append(jnp.sin(x))",
        "for i in range(3):\n  for j in range(4):\n    x = x * s + j\n    s = s / 2\nr.append(x)",
        "t = 0.0\nfor i in range(6):\n    t = t + s\n    x = x + t\nr.append(x[[0][int(s)]])",
    ],
)
def test_a_site_that_meets_other_values_is_decided_again(nb, loop):
    setup = "r, s, w = [], 0.5, np.arange(8.0) * {0}\nx, n = w[:4] + 1, np.arange(4) * {0}"
    nb.setup(setup.format(1))
    trace = nb.trace(loop)
    nb.setup(setup.format(2))
    got = trace.run({name: nb[name] for name in trace.inputs if name != "r"})["r"]
    nb.setup(loop)
    assert_same(got, nb["r"])


def test_error_modes_that_change_in_a_loop_are_replayed(nb):
    nb.setup("x = np.ones(2)")
    trace = nb.trace("""
        for mode in ("ignore", "ignore", "raise"):
            old = np.seterr(divide=mode)
            y = 1 / x
        np.seterr(divide="warn");
    """)
    with pytest.raises(FloatingPointError):
        trace.run({"x": np.zeros(2)})


PLAIN_SETUP = """
n = 7
def fib(k): return k if k < 2 else fib(k - 1) + fib(k - 2)
class Counter:
    def __init__(self): self.total = 0
    def add(self, k): self.total += k % n
"""


@pytest.mark.parametrize(
    "code",
    [
        "s = 0\nfor i, c in enumerate('ab' * 10000):\n    s += abs(i) % n",
        "s = 0\nwhile s < 20000:\n    s += fib(2) % n",
        "def f(d):\n    for i in range(20000): d[i % n] = i\n    return len(d)\ns = f({})",
        "s = fib(13 + n)",
        "s = sum(i % n for i in range(20000))",
        "s = len({i: j for i, j in zip(range(20000), range(30000)) if j % n})",
        "c = Counter()\nfor i in range(20000):\n    c.add(i)\ns = c.total",
    ],
)
def test_plain_python_runs_without_hooks(nb, monkeypatch, code):
    nb.setup(PLAIN_SETUP + code)
    want, calls, see = nb["s"], [], Expressions.see
    monkeypatch.setattr(Expressions, "see", lambda *args: calls.append(1) or see(*args))
    trace = nb.trace(f"{code}\ny = np.ones(1) * s")
    assert len(calls) < 2000
    assert trace.run()["y"].tolist() == [want]
    with pytest.raises(inspector.GuardError):
        trace.run({"n": 5})


def test_long_comprehension_over_arrays_keeps_its_hooks(nb):
    nb.setup("x = np.ones(2)\nclass Box: pass\nbox = Box()\nbox.x = x")
    trace = nb.trace("y = sum(box.x * i for i in range(300))")
    nb.setup("box.x = x * 2")
    assert trace.run({"box": nb["box"]})["y"].tolist() == [299 * 300] * 2
