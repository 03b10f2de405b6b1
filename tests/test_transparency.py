"""Tracing changes nothing."""

import inspect
import pickle
import re
import warnings

import cloudpickle
import numpy as np
import pytest

import inspector
from inspector.capture import graph, observer, stores

CELLS = {
    "locals": "def f(a):\n    b = a + 1\n    return sorted(locals())\nprint(f(x), [v for v in dir() if 'insp' in v])",
    "super": "class A:\n    def f(self, v): return v + 1\nclass B(A):\n    def f(self, v): return super().f(v) * 2\nprint(B().f(x))",
    "truth is tested once": "class T:\n    def __bool__(self): print('asked'); return False\nif T() and x: pass\nv = (T() and 1) or 2\nw = not (T() or T())",
    "order of evaluation": "def p(v): print(v); return v\nd = {}\nd[p(1)], d[p(2)] = p(3), p(4)\nd[p(1)] += p(5)\nmax(*map(p, (6, 7)), key=p(None))",
    "descriptors": "class A:\n    def __getattr__(s, n): print('get', n); return x\n    def __setattr__(s, n, v): print('set', n)\n    def __getitem__(s, i): print('item', i); return x\n    def __setitem__(s, i, v): print('store', i)\na = A(); a.u += 1; a[1:2] += 1; a.w = a.z",
    "generators": "def g(a):\n    try:\n        got = yield a + 1\n        yield from [got, a * 2]\n    finally: print('closed')\nit = g(x); print(next(it), it.send(3)); del it; print('after')",
    "exceptions": "def f():\n    for i in range(3):\n        try:\n            if i == 1: continue\n            x[5 * i]\n        except IndexError as e: return str(e)\n        finally: print(i)\nprint(f())",
    "exception groups": "try: raise ExceptionGroup('g', [ValueError(x)])\nexcept* ValueError as e: print(e.exceptions)",
    "match": "match {'a': x, 'b': [1, 2]}:\n    case {'b': [one, *rest], **kw} if one > 0: print(one, rest, kw)",
    "async": "import asyncio\nasync def f(a):\n    await asyncio.sleep(0)\n    return a * 2\nasync def g():\n    for i in range(2): yield x + i\nprint(await asyncio.gather(f(x), f(-x)), [v async for v in g()])",
    "deep recursion": "def f(a, n): return a if n == 0 else f(a + 1, n - 1)\nprint(f(x, 700))",
    "resize": "a = x * 2\na.resize(5)\nprint(a)",
    "destructors": "class A:\n    def __del__(self): print('gone')\ndef f(o): return x + 1\nf(A()); print('one')\na = [A(), 1]; del a; print('two')",
    "arrays are freed": "import weakref\na = x + 1; r = weakref.ref(a); b = a.sum() + a; a = None\nprint(r())",
    "docstrings": "def f(a):\n    'Doc.'\n    return a\nf(x); print(f.__doc__, f.__name__, f.__defaults__)",
    "lambdas on one line": "f, g = lambda a: a + 1, lambda a: (lambda b: b * a)(a)\nprint(f(x), g(x))",
    "nonlocal": "def f():\n    n = 1\n    def g():\n        nonlocal n\n        n += 1\n        return x * n\n    return g() + g(), n\nprint(f())",
    "annotations": "a: np.ndarray = x + 1\nb: int\nprint(sorted(__annotations__) if '__annotations__' in globals() else '')",
    "shell and magics": "files = !echo hi\n%env GI_TEST=1\nprint(files)",
    "stateful repr": "class A:\n    def __repr__(self): print('repr'); return 'A'\n    def __eq__(self, o): print('eq'); return False\n    def __hash__(self): print('hash'); return 1\nd = {A(): x}\ny = np.array([A()]); z = [x + 1 for _ in d]",
    "jit runs once": "@jax.jit\ndef f(a): print('traced'); return a * 2\nf(x); f(x); print(f._cache_size())",
    "transforms run once": "def f(a): print('ran'); return (a * a).sum()\njax.grad(f)(x); jax.vmap(f)(x); jax.lax.scan(lambda c, v: (c + f(v), c), jnp.zeros(()), x);",
    "global random state": "np.random.seed(1); np.random.normal(size=2); print(np.random.random())",
}


@pytest.mark.parametrize("name", CELLS)
def test_same_output(nb, name):
    def outcome(run):
        nb.reset()
        nb.setup("x = np.arange(3.0)")
        result = run(CELLS[name])
        assert result.error is None
        return re.sub(r"0x[0-9a-f]+", "", result.stdout)

    assert outcome(nb.run_traced) == outcome(nb.run)
    inspector.last().ir.lint()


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
    nb.trace(
        "def g(a):\n    while True:\n        a[0] += 1\n        yield a * 1\nit = g(np.zeros(1))\nnext(it);"
    )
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
    monkeypatch.setattr(graph, "MOST_STATEMENTS", 10)

    def count(a):
        for _ in range(50):
            a = a + 1
        return a

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        trace = inspector.trace(count)(np.zeros(1))
    assert trace.result.tolist() == [50]
    assert ["Recording stopped after" in str(w.message) for w in caught] == [True]
    assert trace.ir.statements[0].kind == "call"
