"""Tracing changes nothing."""

import inspect
import pickle
import warnings

import cloudpickle
import numpy as np
import pytest

import inspector
from inspector.capture.observe import observer, stores
from inspector.capture.state import graph


@pytest.mark.parametrize("line", ["y = x / 0", "x[0] = np.complex128(1j)", "x[:] /= 0", "f()"])
def test_warnings_point_at_the_users_line(nb, line):
    nb.setup("import warnings\nx = np.ones(2)\ndef f(): warnings.warn('hi', stacklevel=2)")
    (warning,) = nb.run_traced(f"pass\n{line}").warnings
    assert warning.lineno == 3
    assert nb.shell.compile.format_code_name(warning.filename)


@pytest.mark.parametrize("ending", ["", "1 / 0", "raise KeyboardInterrupt"])
def test_no_function_stays_hooked(nb, ending):
    nb.setup("def f(a): return lambda: a + 1\nclass A:\n    def m(self): return np.ones(2)")
    codes = nb["f"].__code__, nb["A"].m.__code__
    nb.run_traced(f"g = f(A().m()); g()\ndef h(a): return a\nh(g)\n{ending}")
    assert (nb["f"].__code__, nb["A"].m.__code__) == codes
    for name in "fgh":
        assert not any(type(c).__name__ == "Hooks" for c in nb[name].__code__.co_consts)
    assert inspect.getsource(nb["h"]) == "def h(a): return a\n"


def test_functions_pickle_inside_the_cell(nb):
    nb.shell.user_ns["cloudpickle"] = cloudpickle
    nb.trace("def f(a): return a + 1\nf(np.ones(1))\nblob = cloudpickle.dumps(f)")
    assert pickle.loads(nb["blob"])(1) == 2


def test_generator_outlives_its_trace(nb):
    nb.trace("""
        def g(a):
            while True:
                a[0] += 1
                yield a * 1
        it = g(np.zeros(1))
        next(it);
    """)
    assert nb.run("next(it)").value.tolist() == [2]
    trace = nb.trace("y = next(it) + 1")
    assert nb["y"].tolist() == [4]
    with pytest.raises(inspector.ReplayError):
        trace.run()


def test_edited_source_is_not_run(nb, tmp_path, monkeypatch):
    module = tmp_path / "edited_module.py"
    module.write_text("def f(a):\n    return a + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    nb.setup("import edited_module")
    module.write_text("def f(a):\n    return a - 1\n")
    trace = nb.trace("y = edited_module.f(np.ones(1))")
    assert nb["y"].tolist() == [2]
    assert [s.kind for s in trace.ir.statements] == ["api", "host"]
    assert "has changed" in trace.breaks[0].reason


def test_trace_inside_a_trace(nb):
    outer = nb.trace("x = np.ones(2)\ninner = inspector.trace(lambda a: a * 2)(x)\ny = x + 1")
    assert nb["inner"].run({"a": np.zeros(2)})["result"].tolist() == [0, 0]
    assert outer.ir.statements[-1].name == "add"


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        *((observer.Observer, name) for name in ("see", "mark", "target", "enter", "leave")),
        (stores.Store, "_begin"),
        (stores.Store, "_finish"),
        (graph.Graph, "emit"),
        (graph.Graph, "finish"),
    ],
)
def test_a_fault_of_ours_costs_only_the_graph(nb, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
    nb.setup("x = np.zeros(2)\ndef f(a): return a + 1")
    outcome = nb.run("%%trace\nfor i in range(2):\n    x[i] += f(x).sum()\nx.tolist()")
    assert outcome.value == [2, 4]
    assert [w.category for w in outcome.warnings] == [inspector.InspectorWarning]
    assert not inspector.last().complete
    with pytest.raises(inspector.ReplayError):
        inspector.last().run()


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
    assert ["Recording stopped after" in str(w.message) for w in caught] == [True]
    assert trace.ir.statements[0].kind == "call"


@pytest.mark.parametrize(
    "code",
    [
        "s = 0\nfor i, c in enumerate('ab' * 10000):\n    s += abs(i) % n",
        "s = 0\nwhile s < 20000:\n    s += fib(2)",
        "def f(d):\n    for i in range(20000): d[i % n] = i\n    return len(d)\ns = f({})",
        "s = fib(20)",
    ],
)
def test_plain_python_runs_without_hooks(nb, monkeypatch, code):
    nb.setup(f"n = 7\ndef fib(k): return k if k < 2 else fib(k - 1) + fib(k - 2)\n{code}")
    want, calls, see = nb["s"], [], observer.Observer.see
    monkeypatch.setattr(observer.Observer, "see", lambda *args: calls.append(1) or see(*args))
    assert nb.trace(f"{code}\ny = np.ones(1) * s").run()["y"].tolist() == [want]
    assert len(calls) < 2000
