import re

import numpy as np
import pytest
from IPython.core.error import UsageError

import inspector
from notebook_driver import MIME


def without_colours_or_numbers(text):
    return re.sub(r"\x1b\[[\d;]*m|In\[\d+\]", "", text)


def test_output_has_the_view_an_svg_and_text(nb):
    nb.setup("x = np.ones((2, 3))")
    (bundle,) = nb.run_traced("y = x.sum(0)").displayed
    assert bundle[MIME]["version"] == 1
    assert bundle["image/svg+xml"].startswith("<svg")
    assert "f64[3]" in bundle["image/svg+xml"]
    assert "y: f64[3] = x.sum(0)" in bundle["text/plain"]


def test_name_is_bound_and_nothing_else(nb):
    before = set(nb.variables())
    trace = nb.trace("y = np.ones(2)", "first")
    assert set(nb.variables()) - before == {"y", "first"}
    assert nb["first"] is trace is inspector.traces["first"]
    assert trace.ir.name == "first"


def test_quiet_draws_nothing(nb):
    assert nb.run_traced("y = np.ones(2)", "--quiet").displayed == []
    assert list(inspector.last().outputs) == ["y"]


@pytest.mark.parametrize("code", ["total = sum(range(n))", "pass", "# nothing", "print(n + 1)"])
def test_cell_without_arrays_says_so_in_one_line(nb, code):
    nb.setup("n = 3")
    (bundle,) = nb.run_traced(code).displayed
    assert list(bundle) == ["text/plain"]
    assert re.fullmatch(r"cell_\d+: no array operations were traced\.", bundle["text/plain"])
    assert inspector.last().run() == {}


def test_last_value_and_semicolon(nb):
    shown = nb.run_traced("np.arange(2) + 1")
    assert shown.value.tolist() == [1, 2]
    assert inspector.last().run()["result"].tolist() == [1, 2]
    assert "array" not in nb.run_traced("np.arange(2) + 1;").stdout
    assert nb.run_traced("y = np.arange(2)").value is None


@pytest.mark.parametrize(
    "line",
    [
        "--nope",
        "--stric",
        "-q",
        "--params",
        "--params --quiet",
        "--quiet=1",
        "a b",
        "1st",
        "for",
        "--follow 'x",
        "--params a+b",
        "--params nosuch",
        "--follow nosuch",
    ],
)
@pytest.mark.parametrize(
    "magic", ["%%trace {}\nran = True", "get_ipython().run_cell_magic('trace', {!r}, 'ran = 1')"]
)
def test_bad_option_is_a_usage_error_before_the_cell_runs(nb, magic, line):
    error = nb.run(magic.format(line)).error
    assert isinstance(error, UsageError)
    assert all(flag in str(error) for flag in ("--params", "--follow", "--strict", "--quiet"))
    assert "ran" not in nb.variables()


@pytest.mark.parametrize("code", ["x = (1,", "y = 1 +* 2", "if True:\nx = 1", "x = 1\nreturn x"])
def test_syntax_error_reads_as_without_the_magic(nb, code):
    plain, traced = nb.run(f"pass\n{code}"), nb.run_traced(code)
    assert type(traced.error) is type(plain.error)
    assert without_colours_or_numbers(traced.stdout) == without_colours_or_numbers(plain.stdout)
    assert traced.displayed == []


@pytest.mark.parametrize(
    "failing",
    [
        "b = head(a)",
        "a[7] = 1",
        "a[0, 0] += 1",
        "a.real.nope = 1",
        "if a: pass",
        "b, c = a",
        "max(*3)",
    ],
)
def test_traceback_is_the_ordinary_one(nb, failing):
    nb.setup("w = np.ones((4, 2))\ndef head(h): return h @ w")
    code = f"a = np.ones(3)\n{failing}\nnever = 1"
    plain, traced = nb.run(f"# %%nothing\n{code}"), nb.run_traced(code)
    text = without_colours_or_numbers(traced.stdout).replace("%%trace", "%%nothing")
    assert text == without_colours_or_numbers(plain.stdout)
    trace = inspector.last()
    assert trace.error.exception is traced.error
    assert trace.error.statement.failed
    assert not trace.complete


def test_failing_cell_leaves_a_partial_graph(nb):
    nb.setup("x, w = np.ones((2, 3)), np.ones((4, 5))\ndef head(h): return np.abs(h) @ w")
    (bundle,) = nb.run_traced("h = x * 2\ny = head(h)").displayed
    trace, view = inspector.last(), bundle[MIME]
    failed = trace.error.statement
    assert (failed.name, failed.path, failed.span.text) == ("matmul", "head", "np.abs(h) @ w")
    assert [span.line for span in failed.stack] == [3, 2]
    assert "w: f64[4,5]" in str(trace.error)
    assert [n["id"] for n in view["nodes"] if "error" in n.get("flags", ())] == [
        view["error"]["node"]
    ]
    assert [s.name for s in trace.ir.walk()] == ["mul", "head", "numpy.absolute", "matmul"]
    assert trace.breaks == []
    with pytest.raises(inspector.ReplayError, match="incomplete"):
        trace.run()


def test_lines_count_from_the_magic(nb):
    trace = nb.trace("a = np.ones(2)\n\nπ = 'é'; b = (a +\n   1)")
    first, second = trace.ir.statements
    assert (first.span.line, first.span.column, first.span.text) == (2, 4, "np.ones(2)")
    assert (second.span.line, second.span.column, second.span.end_line) == (4, 14, 5)
    assert first.span.file == f"In[{nb.shell.execution_count - 1}]"
    nb.run("%%trace\n\n\na = np.ones(2)")
    assert inspector.last().ir.statements[0].span.line == 4


def test_line_magic(nb):
    nb.setup("x = np.arange(3.0)")
    assert nb.run("%trace --quiet y = x * {'a': 2}['a']").displayed == []
    assert nb["y"].tolist() == [0, 2, 4]
    assert inspector.last().run({"x": np.ones(3)})["y"].tolist() == [2, 2, 2]
    assert nb.run("%trace -x").value.tolist() == [0, -1, -2]
    assert isinstance(nb.run("%trace x @ np.ones(2)").error, ValueError)
    assert inspector.last().error.statement.name == "matmul"
    assert isinstance(nb.run("%trace").error, UsageError)


def test_run_cell_magic(nb):
    result = nb.shell.run_cell_magic("trace", "t --quiet", "a = np.ones(2)\na + 1")
    assert result.tolist() == [2, 2]
    assert [s.span.line for s in nb["t"].ir.statements] == [2, 3]


@pytest.mark.parametrize("outer", ["%%time", "%%capture"])
def test_inside_another_cell_magic(nb, outer):
    assert nb.run(f"{outer}\n%%trace t\ny = np.ones(2) * 3").error is None
    assert nb["t"].run()["y"].tolist() == [3, 3]


def test_params_option_overrides_what_a_parameter_is(nb):
    nb.setup("w, batch = np.ones(2), {'x': np.ones(2), 'ids': np.arange(2)}")
    code = "y = w * batch['x'] + batch['ids']"
    assert [s.name for s in nb.trace(code).ir.params] == ["batch['x']"]
    assert [s.name for s in nb.trace(code, "--params w").ir.params] == ["w"]


def test_strict_raises_at_the_first_break(nb):
    error = nb.run_traced("a = np.ones(2)\nb = float(a[0])\nc = 1", "--strict").error
    assert isinstance(error, inspector.GraphBreakError)
    assert "line 3" in str(error)
    assert "c" not in nb.variables()
    assert [s.name for s in inspector.last().ir.statements][:2] == ["numpy.ones", "getitem"]


def test_follow_traces_into_an_installed_module(nb):
    nb.setup("from scipy.special import softmax\nimport optax\nx = jnp.arange(3.0)")
    code = "y = optax.squared_error(x, x * 2)"
    assert nb.trace(code).ir.statements[-1].kind == "api"
    followed = nb.trace(code, "--follow optax")
    assert followed.ir.statements[-1].kind == "call"
    np.testing.assert_allclose(followed.run({"x": np.ones(3, "f4")})["y"], 1)


def test_extension_reloads_and_unloads(nb):
    nb.shell.run_line_magic("unload_ext", "inspector")
    assert isinstance(nb.run("%%trace\npass").error, UsageError)
    nb.shell.run_line_magic("load_ext", "inspector")
    inspector.load_ipython_extension(nb.shell)
    assert len(nb.run_traced("np.ones(2);").displayed) == 1


def test_a_caught_error_is_not_taken_for_the_failure(nb):
    nb.run_traced("a = np.ones(2)\ntry: a[5]\nexcept IndexError: pass\n[][0]")
    assert inspector.last().error.statement.span.text == "[][0]"
    assert [found.span.line for found in inspector.last().breaks] == [3]


def test_caught_strict_break_leaves_an_incomplete_trace(nb):
    nb.run_traced("a = np.ones(2)\ntry: float(a[0])\nexcept Exception: pass\nb = a + 1", "--strict")
    assert not inspector.last().complete


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("%%time\n\ny = f(x)\nz = y + 1", [4, 2, 5]),
        ("%time y = f(x)\nz = %time y + 1", [2, 2, 3]),
        ("%%capture said\ny = f(x)\n%time z = y + 1", [3, 2, 4]),
    ],
)
def test_code_under_another_magic_is_traced(nb, code, lines):
    nb.setup("x = np.ones(2)\ndef f(a): return a * 2")
    trace = nb.trace(code)
    assert [statement.span.line for statement in trace.ir.walk()] == lines
    assert trace.ir.statements[-1].span.text == "y + 1"
    assert trace.run({"x": np.arange(2.0)})["z"].tolist() == [1, 3]


def test_timeit_measures_the_plain_code(nb):
    nb.setup("x = np.ones(2)\ndef f(a): return a * 2\ncodes = {f.__code__}")
    trace = nb.trace("y = f(x)\n%timeit -n 5 -r 1 codes.add(f.__code__); f(x)\nz = f(y)")
    assert len(nb["codes"]) == 1
    assert [statement.name for statement in trace.ir.statements] == ["f", "%timeit", "f"]
