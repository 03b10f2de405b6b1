"""A viewer's questions that run the trace again."""

import itertools
import json
import threading
import types

import pytest
from IPython.core.interactiveshell import ExecutionResult

from inspector.notebook import jobs, questions
from inspector.runtime import progress

SETUP = """
    def block(x, w):
        return x * w
    weights = [np.full((2, 3, 4), i + 1.0) for i in range(5)]
    start = np.arange(24.0).reshape(2, 3, 4)
"""
CELL = "x = start\nfor w in weights:\n    x = block(x, w)\ny = np.log(x - 1)"

_ids = itertools.count()


def ask(trace, what, node=0, **details):
    answers = []
    question = {"trace": trace._id, "job": f"job {next(_ids)}", "ask": what, "node": node}
    questions.reply(question | details, lambda _: None, answers.append)
    [answer] = answers
    return json.loads(json.dumps(answer, allow_nan=False))


def values(trace, label, indices=(), array=0, index=None):
    node = next(n for n in trace._view()["nodes"] if label in (n["label"], n["expr"]))
    return ask(trace, "values", node["id"], indices=[*indices], array=array, index=index)


@pytest.fixture
def trace(nb):
    nb.setup(SETUP)
    return nb.trace(CELL)


@pytest.mark.parametrize("name", ["nans", "profile", "scales"])
def test_an_analysis_gives_a_view_of_the_same_trace(trace, name):
    view = ask(trace, "analysis", analysis=name)
    assert view["id"] == trace._id
    assert view["answer"]["headline"]
    assert view["cells"]


@pytest.mark.parametrize("name", ["diff", "drift"])
def test_a_diff_needs_a_previous_run(nb, trace, name):
    trace._previous = None
    assert "no previous run" in ask(trace, "analysis", analysis=name)["refusal"]
    later = nb.trace(CELL.replace("log", "exp"))
    later._previous = trace
    assert ask(later, "analysis", analysis=name)["id"] == later._id


def test_refusals(nb, trace):
    assert ask(trace, "analysis", analysis="unknown") == {}
    assert ask(types.SimpleNamespace(_id="gone"), "analysis", analysis="nans") == {}
    assert "iteration 9" in values(trace, "x * w", [9])["refusal"]
    abstract = nb.trace("z = start * 2", "--abstract")
    assert "abstract" in ask(abstract, "analysis", analysis="nans")["refusal"]
    assert "abstract" in values(abstract, "z")["refusal"]


def test_values_are_those_of_the_iteration_and_the_slice(trace):
    answer = values(trace, "x * w", [2], index=[1])
    assert (answer["value"]["max"], answer["gradient"]) == (23 * 6, None)
    assert answer["value"]["slice"]["cells"][0] == [72, 78, 84, 90]
    assert answer["names"][1] == "weights[2]: f64[2,3,4]"
    assert values(trace, "x * w", [2], array=1)["value"]["mean"] == 3
    assert values(trace, "start")["value"]["max"] == 23
    assert values(trace, "y")["value"]["slice"]["cells"][0][0] == "nan"


def test_a_gradient_comes_with_its_value(nb):
    nb.setup("def loss(v):\n    h = v * 2\n    return (h * 5).sum()\nv = jnp.ones(3)")
    answer = values(nb.trace("g = jax.grad(loss)(v)"), "h")
    assert (answer["value"]["mean"], answer["gradient"]["mean"]) == (2, 5)


def test_a_job_tells_its_progress_until_it_is_stopped(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    told = []

    def work():
        with progress.Work("Counting", 4) as steps:
            steps.advance()
            jobs.stop("counting")
            steps.advance()
        return {}

    jobs.start("counting", work, told.append, told.append)
    assert told[1:] == [{"progress": {"title": "Counting", "share": 0.25}}, {"stopped": True}]


def test_a_job_waits_for_the_main_thread_and_for_the_cell_to_end(shell, monkeypatch):
    waiting, answers = [], []
    loop = types.SimpleNamespace(add_callback=lambda *call: waiting.append(call[-1]), call_later=0)
    monkeypatch.setattr(shell, "kernel", types.SimpleNamespace(io_loop=loop), raising=False)
    arguments = ("waiting", lambda: {"done": True}, lambda _: None, answers.append)
    subshell = threading.Thread(target=jobs.start, args=arguments)
    subshell.start()
    subshell.join()
    with monkeypatch.context() as running:
        running.setattr(shell.displayhook, "exec_result", ExecutionResult(None))
        waiting.pop()()
    assert not answers
    waiting.pop()()
    assert answers == [{"done": True}]
