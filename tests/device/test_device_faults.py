"""No fault and no interrupt leaves an array unfilled."""

import itertools
import signal
import sys

import jax
import numpy as np
import pytest

import inspector
from inspector.capture.deferred import gate, programs, tape
from inspector.capture.operations import memo
from inspector.runtime.running import compiled
from notebook_driver import assert_same

CELL = """
for k in range(6):
    u += 1
    u[1:] *= 2
    seen.append(u.sum())
w = np.outer(u, u)
"""
SETUP = "u, seen = np.arange(4.0), []"


@pytest.fixture(autouse=True)
def interruptible():
    """A shell's background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def failing(error, original=None, *, at=1):
    calls = itertools.count(1)

    def fail(*args, **kwargs):
        if next(calls) == at or original is None:
            raise error
        return original(*args, **kwargs)

    return fail


def run_with_warnings(nb):
    nb.setup(f"{SETUP}{CELL}want = u, seen, w\n{SETUP}")
    outcome = nb.run(f"%%trace --device cpu{CELL}")
    assert outcome.error is None
    assert_same((nb["u"], nb["seen"], nb["w"]), nb["want"])
    return " ".join(str(warning.message) for warning in outcome.warnings)


@pytest.mark.parametrize(
    "error",
    [
        jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 128 bytes"),
        jax.errors.JaxRuntimeError("INTERNAL: the compiler gave up"),
        MemoryError(),
    ],
)
def test_numpy_takes_over_where_the_device_fails(nb, monkeypatch, error):
    with monkeypatch.context() as patch:
        patch.setattr(compiled.Compiled, "run", failing(error))
        message = run_with_warnings(nb)
    assert "NumPy computed the rest" in message
    assert "np.outer(u, u)" in message
    assert "f64[4,4]" in message
    assert inspector.last().execution.statements == 0
    assert not run_with_warnings(nb)


@pytest.mark.parametrize("at", [1, 2, 3, 4, 5, 9])
@pytest.mark.parametrize(
    ("owner", "name"),
    [(memo.Memo, "begin"), (memo._Repeat, "finish"), (tape.Tape, "add"), (gate.Gate, "operator")],
)
def test_a_fault_of_ours_costs_only_the_graph(nb, monkeypatch, owner, name, at):
    monkeypatch.setattr(owner, name, failing(KeyError("ours"), getattr(owner, name), at=at))
    assert "ours" in run_with_warnings(nb)


def states():
    u, found = np.arange(4.0), [list(range(4))]
    for _ in range(6):
        u += 1
        found.append(u.tolist())
        u[1:] *= 2
        found.append(u.tolist())
    return found


def interrupted_at(nb, cell, moment):
    """Returns the outcome, and how many Python functions began while the loop ran."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        if len(nb["seen"]) == 6:
            sys.setprofile(None)
        elif event == "call" and (calls := calls + 1) == moment:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    nb.shell.user_ns["_arm"] = lambda: sys.setprofile(count)
    nb.setup(f"{SETUP}; copied = None")
    try:
        return nb.run(f"%%trace --device cpu --quiet\n_arm()\n{cell}"), calls
    finally:
        sys.setprofile(None)


@pytest.mark.slow
@pytest.mark.parametrize("is_caught", [False, True])
def test_an_interrupt_at_any_moment_leaves_a_state_of_the_plain_cell(nb, is_caught):
    body = CELL.replace("\n", "\n    ")
    cell = f"try:{body}\nexcept KeyboardInterrupt:\n    copied = u.tolist()" if is_caught else CELL
    handler, reached = signal.getsignal(signal.SIGINT), set()
    run_with_warnings(nb)
    _, calls = interrupted_at(nb, cell, None)
    for moment in range(7, calls, calls // 20):
        outcome, _ = interrupted_at(nb, cell, moment)
        assert nb["u"].tolist() in states()
        assert nb["seen"] == [sum(state) for state in states()[2::2]][: len(nb["seen"])]
        assert nb["copied"] in (None, nb["u"].tolist())
        assert outcome.error is None or isinstance(outcome.error, KeyboardInterrupt)
        assert signal.getsignal(signal.SIGINT) is handler
        reached.add(tuple(nb["u"]))
    assert len(reached) > 5


def test_an_interrupt_waits_for_the_launch(nb, monkeypatch):
    launch = programs.Program.launch

    def interrupted(*args):
        signal.raise_signal(signal.SIGINT)
        return launch(*args)

    monkeypatch.setattr(programs.Program, "launch", interrupted)
    nb.setup(SETUP)
    outcome = nb.run_traced("u += 1\nv = u * 2\nprint(u)\nafter = 1", "--device cpu")
    assert isinstance(outcome.error, KeyboardInterrupt)
    assert (nb["v"].tolist(), "after" in nb.variables()) == ([2, 4, 6, 8], False)
