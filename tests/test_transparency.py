"""Tracing changes nothing."""

import inspect
import pickle
import threading

import cloudpickle
import numpy as np
import pytest

import inspector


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


def test_traces_in_two_threads_share_a_function():
    barrier, results = threading.Barrier(2), {}

    def scaled(a):
        return a * 2

    def work(a, wait):
        b = scaled(a)
        wait()
        return scaled(b)

    def slow():
        results["slow"] = inspector.trace(work)(
            np.ones(2), lambda: (barrier.wait(), barrier.wait())
        )

    code, thread = scaled.__code__, threading.Thread(target=slow)
    thread.start()
    barrier.wait()
    quick = inspector.trace(work)(np.ones(2), lambda: None)
    barrier.wait()
    thread.join()
    for trace in (quick, results["slow"]):
        assert trace.run({"a": np.arange(2.0)})["result"].tolist() == [0, 4]
    assert scaled.__code__ is code


def test_numpys_iterator_stays_its_own(nb):
    nb.setup("import copy\nx = np.arange(6.0).reshape(3, 2)")
    trace = nb.trace("it = iter(x)\na = next(it) + 1\nb = sum(row for row in it)")
    assert type(nb["it"]) is type(iter(nb["x"]))
    assert trace.run({"x": np.ones((3, 2))})["b"].tolist() == [2, 2]


def test_jit_caches_are_as_they_would_have_been(nb):
    setup = """
        traced = []
        @jax.jit
        def f(a):
            traced.append(a.shape)
            return jax.lax.scan(lambda c, v: (c + v, c), 0.0, a)[0]
        f(jnp.ones(2))
    """
    cell = "f(jnp.ones(2)); f(np.ones(3)); jax.grad(f)(jnp.ones(4)); jax.vmap(f)(jnp.ones((2, 5)))"
    found = []
    for run in (nb.setup, nb.trace):
        nb.setup(setup)
        run(cell)
        nb.setup("[f(jnp.ones(n)) for n in range(1, 7)]")
        found.append((nb["traced"], nb["f"]._cache_size()))
    assert found[0] == found[1]


def test_logger_tells_what_capture_did(nb, caplog):
    nb.setup("def noisy(a): return float(a.sum())")
    with caplog.at_level("DEBUG", "inspector"):
        nb.trace("noisy(np.ones(2))")
    for words in ("recording begins", "following noisy", "graph break at", "recording ends"):
        assert words in caplog.text
