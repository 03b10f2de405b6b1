"""An interrupt at any moment reaches the user, and leaves nothing changed.

`INTERRUPTS=100 pytest tests/test_interrupts.py` tries that many moments of each kind.
"""

import os
import random
import signal
import time

import numpy as np
import pygraphviz
import pytest

import inspector
from inspector.quantization import AbsMax, QuantConfig
from inspector.runtime import interrupts
from interrupting import Interrupter, is_at_the_edge_of_a_block, is_in_our_work, process_state
from notebook_driver import MIME, assert_same

MOMENTS = int(os.environ.get("INTERRUPTS", "3"))
PLACES = (is_in_our_work, is_at_the_edge_of_a_block)
SETUP = """
    import flax.linen as nn
    a, x, w = np.arange(4.0), jnp.ones((2, 3)), jnp.eye(3)
    def smooth(a):
        for _ in range(3):
            a = np.sin(a) + 1
        return a
    def layer(w, x):
        return jnp.tanh(x @ w)
    jitted, model = jax.jit(layer), nn.Dense(2)
    variables = model.init(jax.random.key(0), x)
"""
CELLS = {
    "plain": ("%%trace\n", "y = smooth(a)"),
    "line": ("%trace ", "y = smooth(a)"),
    "jit": ("%%trace --quiet\n", "y = jax.vmap(layer, (None, 0))(w, jitted(w, x))"),
    "flax": ("%%trace --quiet\n", "y = model.apply(variables, x)"),
    "device": ("%%trace --device cpu --quiet\n", "y = smooth(a)"),
    "abstract": ("%%trace --abstract --quiet\n", "y = jitted(w, layer(w, x))"),
    "flags": ("%%trace --dims x=B,3 --nans --quiet\n", "y = layer(w, x)"),
}
QUESTIONS = {
    "run": lambda trace: trace.run()["result"],
    "infer": lambda trace: str(trace.infer({"x": "B, 3"}).outputs["result"]),
    "find_nans": lambda trace: trace.find_nans().ok,
    "profile": lambda trace: len(trace.profile().rows),
    "quantize": lambda trace: trace.quantize(QuantConfig(weight=AbsMax())).error,
}


@pytest.fixture(autouse=True)
def _short_tracebacks(shell):
    """IPython takes a second to show a deep one."""
    mode = shell.InteractiveTB.mode
    shell.InteractiveTB.set_mode("Minimal")
    yield
    shell.InteractiveTB.set_mode(mode)


def interrupters(attempt, moments=MOMENTS):
    """`attempt` does the work under the interrupter that it gets."""
    for where in PLACES:
        attempt(counter := Interrupter(where=where))
        chosen = random.Random(0).sample(range(1, counter.count), min(moments, counter.count - 1))
        yield from (Interrupter(moment, where) for moment in chosen)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", CELLS)
def test_in_a_traced_cell(nb, kind):
    magic, code = CELLS[kind]
    nb.setup(SETUP)
    nb.setup(magic + code)
    nb.setup(code)
    wanted, before, came = nb["y"], process_state(nb.shell), 0

    def attempt(interrupter):
        with interrupter:
            return nb.run(magic + code)

    for interrupter in interrupters(attempt):
        outcome = attempt(interrupter)
        came += bool(place := interrupter.place)
        assert type(outcome.error) is (KeyboardInterrupt if place else type(None)), place
        assert "Error in callback" not in outcome.stdout, place
        assert process_state(nb.shell) == before, place
        assert_same(nb["y"], wanted)
        assert_same(nb.trace(code, "--quiet").run()["y"], wanted)
    assert came >= MOMENTS


def test_in_a_traced_call(nb):
    nb.setup(SETUP)
    traced, before = inspector.trace(nb["smooth"], device="cpu"), process_state(nb.shell)
    wanted = traced(nb["a"]).result

    def attempt(interrupter):
        with interrupter:
            traced(nb["a"])

    for interrupter in interrupters(attempt):
        with pytest.raises(KeyboardInterrupt):
            attempt(interrupter)
        assert process_state(nb.shell) == before, interrupter.place
        assert_same(traced(nb["a"]).run()["result"], wanted)


@pytest.mark.sweep
@pytest.mark.parametrize("name", QUESTIONS)
def test_in_a_question(nb, name):
    nb.setup(f"{SETUP}\n    def f(p, x): return jitted(p[0], x) * smooth(a)[0]")
    ask, came = QUESTIONS[name], 0

    def new_trace():
        return inspector.trace(nb["f"])([nb["w"]], nb["x"])

    def attempt(interrupter, trace=None):
        trace = trace or new_trace()
        try:
            with interrupter:
                ask(trace)
        except KeyboardInterrupt:
            return True
        return False

    wanted, before = ask(new_trace()), process_state(nb.shell)
    for interrupter in interrupters(
        attempt, max(MOMENTS - 2, 1) if name == "quantize" else MOMENTS
    ):
        has_raised = attempt(interrupter, trace := new_trace())
        came += has_raised
        assert has_raised == bool(interrupter.place), interrupter.place
        assert process_state(nb.shell) == before, interrupter.place
        np.testing.assert_equal(np.asarray(ask(trace)), np.asarray(wanted))
    assert came


def test_a_trace_whose_code_caught_it_is_right_or_refuses(nb):
    nb.setup(SETUP)
    cell = "%%trace --quiet\ny = a.copy()\ntry:\n    y += 1\n    y = smooth(y)\n"
    cell += "except KeyboardInterrupt:\n    pass\nz = y * 2"
    caught = 0

    def attempt(interrupter):
        interrupter.where = lambda frame: (
            frame.f_globals.get("__name__")
            in (
                "inspector.capture.hooks",
                "inspector.capture.observe.stores",
            )
        )
        with interrupter:
            return nb.run(cell)

    for interrupter in interrupters(attempt, MOMENTS * 4):
        if attempt(interrupter).error is None and interrupter.place:
            caught += 1
            try:
                replayed = inspector.last().run({"a": nb["a"].copy()})
            except inspector.InspectorError:
                continue
            assert_same(replayed["z"], nb["z"])
    assert caught


def test_one_in_a_flags_analysis_stops_the_notebook_and_keeps_the_graph(nb, monkeypatch):
    monkeypatch.setattr(inspector.Trace, "find_nans", lambda _: signal.raise_signal(signal.SIGINT))
    outcome = nb.run("%%trace --nans\ny = np.ones(2) + 1")
    assert type(outcome.error) is KeyboardInterrupt
    assert [MIME in shown for shown in outcome.displayed] == [True]


@pytest.mark.parametrize("reading", [1, 2])
def test_one_while_the_options_are_read_ends_that_cell_and_no_other(nb, reading):
    def is_the_check(frame):
        return frame.f_code.co_name == "check_variables" and frame.f_lasti <= 4

    with Interrupter(reading, is_the_check):
        outcome = nb.run("%%trace --quiet\ny = 1")
    assert type(outcome.error) is KeyboardInterrupt
    assert "y" not in nb.variables()
    assert nb.run("1 + 1").value == 2


def test_graphviz_finishes_the_graph_that_it_has_begun():
    def is_building(frame):
        return frame.f_code.co_qualname == "AGraph.__init__"

    graph = pygraphviz.AGraph.__new__(pygraphviz.AGraph)
    with pytest.raises(KeyboardInterrupt), interrupts.Shield(), Interrupter(1, is_building):
        graph.__init__()
    assert vars(graph).get("handle") is not None


def test_one_that_waited_comes_while_the_code_runs_on(nb):
    def sleep():
        with Interrupter(1, lambda frame: frame.f_code.co_name == "_forget"):
            np.ones(2) + 1
        time.sleep(60)
        reached.append("the end")

    reached = []
    with pytest.raises(KeyboardInterrupt):
        inspector.trace(sleep)()
    assert not reached


def test_the_users_own_blocks_are_interrupted_at_once():
    class Block:
        def __enter__(self):
            signal.raise_signal(signal.SIGINT)
            reached.append("the next line")

    reached = []
    with pytest.raises(KeyboardInterrupt):
        inspector.trace(lambda: Block().__enter__())()
    assert not reached


def test_a_handler_that_the_code_installs_stays():
    before = signal.getsignal(signal.SIGINT)
    try:
        inspector.trace(lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))()
        assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("replacement", [None, ValueError])
def test_one_that_a_library_swallows_still_ends_our_work(replacement):
    @interrupts.shielded
    def work():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if replacement:
                raise replacement from None

    with pytest.raises(KeyboardInterrupt):
        work()


def test_a_trace_that_never_began_leaves_later_ones_able_to_unhook(nb):
    nb.setup(SETUP)
    before = process_state(nb.shell)
    with pytest.raises(inspector.InspectorError) as kept_with_its_frames:
        inspector.trace(nb["smooth"], shard="missing=0")(nb["a"])
    nb.trace("y = smooth(a)", "--quiet")
    assert process_state(nb.shell) == before
    assert "missing" in str(kept_with_its_frames.value)
