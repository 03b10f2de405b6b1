"""The command `graph-inspector`. A script runs in a process of its own, as it does for users."""

import os
import subprocess
import sys
import textwrap

import jax
import numpy as np
import pytest

import inspector
from inspector import cli
from inspector.cli import process

# As in an environment without Jupyter.
ENTRY = """
import runpy, sys
sys.modules.update(dict.fromkeys(["IPython", "ipywidgets", "anywidget"]))
runpy.run_module("inspector", run_name="__main__")
"""
MODEL = """
    import numpy as np
    w = np.eye(4)
    if __name__ == "__main__":
        x = np.ones((8, 4))
        y = np.log(x @ w - 1)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def script(folder):
    def script(source, name="job.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source), encoding="utf-8")
        return name

    return script


def python(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    done = subprocess.run([sys.executable, *arguments], check=False, **options)
    return done.returncode, done.stdout, done.stderr


def command(*arguments, **options):
    return python("-c", ENTRY, *arguments, **options)


@pytest.fixture
def main(capfd, monkeypatch):
    """In this process, for what is quick and leaves it as it was."""
    monkeypatch.setattr(process, "become", lambda argv, filename: {"__name__": "__main__"})

    def main(*arguments):
        return cli.main(arguments), *capfd.readouterr()

    return main


@pytest.mark.slow
def test_a_script_runs_as_under_python(script, folder):
    script("import os\nos.environ['JAX_ENABLE_X64'] = '1'", "src/settings.py")
    name = script(
        '''
        """Its docstring."""
        from __future__ import annotations
        import atexit, os, pickle, sys
        import settings
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"
        import jax, jax.numpy as jnp
        class Own: ...
        def main(x: Undefined):
            print(jnp.tanh(x).dtype, jax.device_count(), input(), pickle.dumps(Own()))
            os.chdir("src")
        print(sys.argv, __name__, __file__, __doc__, __spec__, sys.path[0], sorted(dir()))
        atexit.register(lambda: print("at exit", sys.argv))
        sys.exit(main(jnp.ones(2)))
        ''',
        "src/1st-job.py",
    )
    given = name, "-o", "its own", "--", "--help"
    plain = python(*given, input="typed")
    assert plain[0] == 0
    assert "float64 3 typed" in plain[1]
    assert command("trace", "--quiet", "-o", "t.json", "-ot.HTML", *given, input="typed") == plain
    trace = inspector.load("t.json")
    assert (trace.name, trace.complete) == ("_1st_job", True)
    assert "jax.numpy.tanh" in str(trace.ir)
    assert (folder / "t.HTML").stat().st_size > 500_000


def test_a_failure_has_pythons_traceback_and_leaves_its_trace(script):
    name = script("""
        import numpy as np
        def step(x):
            try:
                x[0] += np.ones(3)
            except ValueError as error:
                raise RuntimeError("no step") from error
        step(np.zeros((2, 2)))
    """)
    plain = python(name)
    assert plain[0] == 1
    assert command("trace", "--quiet", "-o", "t.json", name) == plain
    assert "no step" in str(inspector.load("t.json").error)


@pytest.mark.parametrize(
    ("end", "status", "said"),
    [
        ("raise SystemExit", 0, ""),
        ("raise SystemExit(7)", 7, ""),
        ("raise SystemExit('No data.')", 1, "No data.\n"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt\n"),
        ("return", 1, "SyntaxError: 'return' outside function\n"),
    ],
)
def test_exit_statuses(main, script, end, status, said):
    name = script(f"import numpy as np\nx = np.ones(2)\n{end}")
    got, out, err = main("trace", "--quiet", "-o", "t.json", name)
    assert (got, out) == (status, "")
    assert err.endswith(said)
    assert "cli" not in err
    trace = inspector.load("t.json")
    assert trace.complete == (status == 0)
    assert ("numpy.ones" in str(trace.ir)) == (end != "return")


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_variables_of_dims_are_inputs(main, script, folder):
    assert main("trace", "--dims", "x=B,_", "-o", "f.jaxexport", script(MODEL))[0] == 0
    exported = jax.export.deserialize(bytearray((folder / "f.jaxexport").read_bytes()))
    with jax.enable_x64(True):
        y = exported.call({"x": np.full((3, 4), 2.0), "w": 2 * np.eye(4)})["y"]
    np.testing.assert_allclose(y, np.full((3, 4), np.log(3)))


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(
    ("flags", "inputs"),
    [
        (["--from", "5"], {"w"}),
        (["--params", "w", "--abstract"], {"w"}),
        (["--device", "cpu", "--name", "own"], set()),
    ],
)
def test_where_tracing_begins(main, script, flags, inputs):
    status, _, err = main("trace", *flags, "-o", "t.json", script(MODEL))
    trace = inspector.load("t.json")
    assert (status, set(trace.inputs), trace.complete) == (0, inputs, True)
    assert err.startswith(f"{trace.name}: ")


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_report_is_printed_and_drawn(main, script, folder):
    status, out, err = main("trace", "--nans", "-o", "t.dot", script(MODEL))
    assert (status, out) == (0, "")
    assert "job.py, line 6" in err
    assert "starts]" in (folder / "t.dot").read_text()


def test_a_refused_file_costs_no_other(main, script, folder):
    name = script("import numpy as np\nx = np.random.random(3)")
    status, _, err = main("trace", "--quiet", "-o", "f.mlir", "-o", "t.txt", name)
    assert status == 2
    assert err.startswith("graph-inspector: error: f.mlir was not written.")
    assert {path.name for path in folder.iterdir()} == {name, "t.txt"}


def test_dims_that_do_not_fit_cost_only_the_programs(main, script, folder):
    name = script("import numpy as np\nx = np.ones(4)\ny = x.reshape(2, 2)")
    status, _, err = main("trace", "--dims", "x=B", "-o", "f.mlir", "-o", "t.txt", name)
    assert status == 2
    assert "f.mlir was not written. The code at job.py, line 3 pins the dimension B" in err
    assert {path.name for path in folder.iterdir()} == {name, "t.txt"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("draw", "invalid choice"),
        ("trace -o t.txt", "name a script"),
        ("trace job.py -o t.txt", "before the script"),
        ("trace -o t.txt missing.py", "Cannot read the script missing.py"),
        ("trace -o t.jpg job.py", "supported extensions: .html"),
        ("trace -o no/t.txt job.py", "there is no folder no"),
        ("trace -o ./job.py job.py", "own input"),
        ("trace -o t.txt --device abacus job.py", "Unknown device"),
        ("trace -o t.txt --nans --abstract job.py", "needs values"),
        ("trace -o t.txt --dims z=B job.py", "--dims names z"),
        ("trace -o t.txt --from 2 job.py", "inside the statement at line 1"),
        ("trace -o t.txt --from 9 job.py", "past the script's last"),
        ("export missing.json -o t.txt", "missing.json"),
        ("export job.py -o t.txt", "job.py"),
        ("diff job.py job.py", "job.py"),
        ("diff a.json b.json -o t.txt", "supported extensions"),
    ],
)
def test_trouble_is_one_line_and_runs_nothing(main, script, folder, arguments, message):
    script("print(\n'It ran.')")
    status, out, err = main(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [path.name for path in folder.iterdir()] == ["job.py"]


def save(name, function):
    inspector.trace(function)(np.ones((2, 2))).save(name)


def test_export_and_diff(main, folder):
    save("a.json", lambda x: x.sum(axis=0))
    save("same.json", lambda x: x.sum(axis=0))
    save("b.json", lambda x: x.sum(axis=1))
    assert main("export", "a.json", "-o", "a.svg", "-o", "a.txt") == (0, "", "")
    assert "x.sum(axis=0)" in (folder / "a.svg").read_text()
    assert main("export", "a.json", "-o", "a.mlir")[0] == 2
    assert main("diff", "a.json", "same.json") == (0, "The programs are the same.\n", "")
    status, out, _ = main("diff", "a.json", "b.json", "-o", "changes.svg")
    assert status == 1
    assert "axis: 0 → 1" in out
    assert "1 changed" in (folder / "changes.svg").read_text()


def test_a_closed_pipe_is_quiet_and_keeps_the_status():
    save("a.json", np.sin)
    save("b.json", np.cos)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert command("diff", "a.json", "b.json", stdout=pipe) == (1, None, "")


def test_info(main):
    status, out, _ = main("info")
    rows = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert (status, rows["jax"], rows["numpy"]) == (0, jax.__version__, np.__version__)
    assert rows["cpu"].startswith("cpu:0")


def test_info_when_no_backend_starts():
    status, out, err = command("info", env={**os.environ, "JAX_PLATFORMS": "abacus"})
    assert (status, err) == (0, "")
    assert jax.__version__ in out
    assert "failed: Unable to initialize backend 'abacus'" in out


@pytest.mark.parametrize(
    ("arguments", "text"),
    [("--version", "graph-inspector 0."), ("--help", "diff"), ("trace -h", ".jaxexport")],
)
def test_help(capsys, arguments, text):
    with pytest.raises(SystemExit, match="0"):
        cli.main(arguments.split())
    assert text in capsys.readouterr().out
