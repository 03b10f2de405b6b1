"""A fault in any hook costs the graph, and never the cell."""

import itertools
import sys

import pytest

import inspector
from inspector.capture import hooks
from inspector.capture.library import hooks as library_hooks
from inspector.capture.library.listener import Listener
from inspector.capture.observe.entries import Entries
from inspector.capture.observe.expressions import Expressions
from inspector.capture.observe.iteration import Iteration
from inspector.capture.observe.observer import Observer
from inspector.capture.observe.stores import Store
from inspector.capture.state.graph import Graph
from notebook_driver import assert_same

SETUP = """
import faulty_library
from flax import nnx
model = nnx.Sequential(nnx.Linear(2, 2, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(1)))
x, log = np.zeros(2), []
def f(a):
    log.append("f")
    return a + 1
"""
CELL = """
for i in range(3):
    x[i % 2] += f(x).sum()
rows = [row * 2 for row in x]
y = jax.grad(lambda a: f(a).sum())(model(faulty_library.mix(jnp.asarray(x))))
z = faulty_library.mix(y)
x.tolist()
"""
LIBRARY = """
import jax
def mix(x):
    first, second = x
    if first > second or -1 < first < 1:
        x = x[::-1]
    return jax.tree.map(lambda a: a * first, x)
"""
# What each hook calls.
BEHIND_HOOKS = {
    hooks.Hooks: {
        "see": (Expressions, "see"),
        "ask": (Observer, "ask"),
        "hold": (Observer, "ask_ahead"),
        "mark": (Observer, "mark"),
        "target": (Observer, "target"),
        "enter": (Entries, "enter"),
        "leave": (Observer, "leave"),
    },
    library_hooks.LibraryHooks: {
        "call": (Listener, "callee"),
        "operate": (Listener, "operator"),
        "update": (Listener, "item"),
        "enter": (Entries, "enter_library"),
        "returns": (Entries, "note_result"),
        "leave": (Entries, "leave_library"),
        **{
            name: (Listener, name)
            for name in ["item", "rows", "test", "read", "meet", "begin", "end", "name"]
        },
    },
}
DEEPER = [
    *((owner, name) for owner in (Store, Listener) for name in ("_begin", "_finish")),
    (Iteration, "_record_row"),
    (Graph, "emit"),
    (Graph, "finish"),
]
PLACES = list(dict.fromkeys([*(p for c in BEHIND_HOOKS.values() for p in c.values()), *DEEPER]))


def test_each_hook_is_listed():
    # These only look at a type, or hand back what another hook left for them.
    without_work = {"plain", "held", "stand_in", "is_ndarray"}
    tested_apart = {"release"}
    for owner, listed in BEHIND_HOOKS.items():
        names = {name for name in vars(owner) if name[0] != "_"}
        assert names - without_work - tested_apart == set(listed)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="older Pythons do not get this hook")
def test_a_fault_before_a_resize_costs_only_the_graph(nb, monkeypatch):
    monkeypatch.setattr(Observer, "release", lambda *args: 1 / 0)
    # The size stays, since NumPy would refuse to grow an array that we failed to let go of.
    nb.setup("def grow():\n    a = np.ones(2)\n    a.resize(1, 2)\n    return a.tolist()")
    outcome = nb.run("%%trace\ngrow()")
    assert outcome.value == [[1, 1]]
    assert [w.category for w in outcome.warnings] == [inspector.InspectorWarning]


@pytest.fixture
def plain(nb, install):
    install("faulty_library", LIBRARY)
    nb.setup(SETUP)
    value = nb.run(CELL).value
    result = value, nb["log"], nb["z"], nb["model"]
    nb.setup(SETUP)
    return result


@pytest.mark.sweep
@pytest.mark.parametrize("when", ["first", "last"])
@pytest.mark.parametrize("place", PLACES, ids=lambda place: f"{place[0].__name__}.{place[1]}")
def test_a_fault_of_ours_costs_only_the_graph(nb, plain, monkeypatch, place, when):
    original, calls, failing = getattr(*place), itertools.count(), None

    def faulty(*args, **kwargs):
        if next(calls) == failing:
            raise ZeroDivisionError
        return original(*args, **kwargs)

    monkeypatch.setattr(*place, faulty)
    # The first trace of a library looks closer at its calls than later ones.
    for _ in range(2):
        calls = itertools.count()
        nb.trace(CELL)
        nb.setup(SETUP)
    code = nb["f"].__code__
    failing, calls = 0 if when == "first" else next(calls) - 1, itertools.count()
    outcome = nb.run(f"%%trace{CELL}")

    assert (outcome.value, nb["log"]) == plain[:2]
    assert_same((nb["z"], nb["model"]), plain[2:], exact=True)
    assert [w.category for w in outcome.warnings] == [inspector.InspectorWarning]
    assert nb["f"].__code__ is code
    with pytest.raises(inspector.ReplayError):
        inspector.last().run()
