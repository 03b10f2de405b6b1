"""A view is capped in size, and the kernel serves what it leaves out."""

import gc
import json
import weakref

import pytest

import inspector
from inspector.notebook import questions
from inspector.view import model, served, source
from inspector.view.overlays import Overlay

SETUP = """
    def grow(x):
        for i in range(150):
            x = np.sin(np.pad(x[:1], (0, i % 7 + 1)))
        return x
    first = np.ones(2)
"""
CELL = "a = grow(first)\n" + "a = a + 1\n" * 250 + "b = a[0] * first"


@pytest.fixture
def capped(monkeypatch):
    monkeypatch.setattr(model, "MOST_BYTES", 30_000)


def ask(view, what, node=0, **details):
    question = {"trace": view["id"], "ask": what, "node": node, **details}
    return json.loads(json.dumps(questions.answer(question), allow_nan=False))


def withheld(nodes):
    return [node["id"] for node in nodes if "withheld" in node]


def contents(view, groups, lacking, **details):
    details = {"reach": None, "deep": False, "overlays": [], **details}
    return ask(view, "contents", groups=groups, withheld=lacking, **details)


def pairs(edges):
    return sorted((edge["from"], edge["to"], edge["meta"]) for edge in edges)


def test_the_served_parts_add_up_to_the_whole_view(nb, monkeypatch):
    nb.setup(SETUP)
    monkeypatch.setattr(model, "MOST_BYTES", 10**8)
    trace = nb.trace(CELL)
    whole = trace._view()
    assert not withheld(whole["nodes"])
    monkeypatch.setattr(model, "MOST_BYTES", 30_000)
    view = trace._view()
    assert source.size_of(view) <= 30_000

    nodes, edges = {node["id"]: node for node in view["nodes"]}, view["edges"]
    assert withheld(nodes.values())
    while lacking := withheld(nodes.values()):
        group = lacking[-1]
        answer = contents(view, [group], lacking)
        del nodes[group]["withheld"]
        nodes |= {node["id"]: node for node in answer["nodes"]}
        edges = [e for e in edges if group not in (e["from"], e["to"])] + answer["edges"]
    assert nodes == {node["id"]: node for node in whole["nodes"]}
    assert pairs(edges) == pairs(whole["edges"])


def test_the_way_to_a_failure_is_in_the_view(nb, monkeypatch):
    monkeypatch.setattr(model, "MOST_BYTES", 80_000)
    nb.run_traced("a = np.ones(2)\n" + "a = a + 1\n" * 600 + "a @ np.ones(3)")
    view = inspector.last()._view()
    assert source.size_of(view) <= 80_000
    assert withheld(view["nodes"])
    assert [n["op"] for n in view["nodes"] if n["id"] == view["error"]["node"]] == ["matmul"]


def test_a_withheld_group_tells_what_it_holds(nb, capped):
    view = nb.trace("a = np.ones(2)\n" + "a = a + 1\n" * 298 + "a += 1")._view()
    assert [n["withheld"] for n in view["nodes"] if "withheld" in n][-1] == {
        "start": 200,
        "stop": 300,
        "size": 100,
        "flags": ["write"],
    }


def test_a_statement_is_found_in_the_index_and_reached(nb, capped):
    nb.setup(SETUP)
    trace = nb.trace(CELL)
    view = trace._view()
    index = ask(view, "index")
    padded = [i for i, row in enumerate(index["row_of"]) if index["rows"][row][2] == "numpy.pad"]
    assert len(padded) == 150
    lacking = withheld(view["nodes"])
    (group,) = (
        node["id"]
        for node in view["nodes"]
        if node["id"] in lacking
        and node["withheld"]["start"] <= padded[-1] < node["withheld"]["stop"]
    )
    nodes = contents(view, [group], lacking, reach=padded[-1])["nodes"]
    assert [n["path"] for n in nodes if n["id"] == padded[-1]] == ["grow/loop[149]"]


def test_the_text_comes_in_pages(nb, capped):
    nb.setup(SETUP)
    trace = nb.trace(CELL)
    view, lines = trace._view(), str(trace.ir).splitlines()
    assert len(view["text"]["rows"]) < view["text"]["count"] == len(lines)
    page = ask(view, "text", row=served.ROWS_IN_A_PAGE + 3)
    assert [line for _, line in page["rows"]] == lines[served.ROWS_IN_A_PAGE :]
    assert ask(view, "text", trace.ir.statements[-1].id, row=None) == page


def test_what_is_kept_for_serving_ends_with_the_trace(nb, capped):
    nb.setup(SETUP)
    trace = nb.trace(CELL)
    kept = weakref.ref(source.kept(trace.ir))
    del trace
    inspector.traces.clear()
    gc.collect()
    assert kept() is None


@pytest.mark.sweep
@pytest.mark.parametrize(
    "details",
    [{"groups": [10**9]}, {"groups": "all"}, {"withheld": [-7]}, {"reach": "far"}],
    ids=str,
)
def test_an_unfit_question_gets_no_answer(nb, capped, details):
    nb.setup(SETUP)
    view = nb.trace(CELL)._view()
    fit = {"groups": withheld(view["nodes"])[:1], "withheld": [], "reach": None}
    assert ask(view, "contents", deep=False, overlays=[], **fit)
    assert ask(view, "contents", deep=False, overlays=[], **(fit | details)) == {}


def overlaid(trace, values):
    view = model.build(trace.ir, trace._id, [], None, None, [Overlay("time", "s", values)])
    assert view["overlay"] == "time"
    return json.loads(json.dumps(view, allow_nan=False))


def test_an_overlay_keeps_its_iterations_and_its_marks(nb):
    trace = nb.trace("a = np.ones(2)\nfor _ in range(3):\n    a = a + 1")
    ones, loop = trace.ir.statements
    (step,) = loop.iteration(2)
    values = {(ones.id, ()): float("nan"), (step.id, step.indices): 2, (step.id, None): "slow"}
    assert overlaid(trace, values)["overlays"][0]["entries"] == [
        [ones.id, "nan"],
        [step.id, 2, [2]],
        [step.id, "slow"],
    ]


def test_too_many_iterations_are_averaged(nb):
    trace = nb.trace("a = np.ones(2)\nfor _ in range(3000):\n    a = a + 1")
    (step,) = trace.ir.statements[1].body
    overlay = overlaid(trace, {(step.id, (i,)): i for i in range(3000)})["overlays"][0]
    assert overlay["averaged"]
    assert overlay["entries"] == [[step.id, pytest.approx(1499.5)]]


def test_a_withheld_group_has_the_sum_of_its_statements(nb, capped):
    nb.setup(SETUP)
    trace = nb.trace(CELL)
    leaves = [s for s in trace.ir.walk(unroll=True) if s.kind in ("api", "method")]
    view = overlaid(trace, {(s.id, s.indices): 1 for s in leaves})
    assert sum(entry[1] for entry in view["overlays"][0]["entries"]) == len(leaves)
    lacking = withheld(view["nodes"])
    answer = contents(view, lacking, lacking, deep=True, overlays=["time"])
    assert {entry[1] for entry in answer["overlays"][0]["entries"]} == {1}


def test_bytes_and_parameters_are_built_in(nb):
    nb.setup("ws, x = [np.eye(2) * i for i in range(3)], np.ones(2)")
    trace = nb.trace("for w in ws:\n    x = x @ w")
    (loop,) = trace.ir.statements
    memory, weights = trace._view()["overlays"]
    assert (memory["total"], memory["entries"]) == (48, [[loop.id, 48], [loop.body[0].id, 16]])
    assert (weights["once"], weights["entries"]) == (True, [[loop.id, 12], [loop.body[0].id, 4]])


def hlo_of(trace, name):
    return ask({"id": trace._id}, "hlo", next(s.id for s in trace.ir.walk() if s.name == name))


def test_hlo_of_a_statement_and_of_a_group(nb):
    nb.setup("def f(a, k): return np.unique(np.exp(a * k) + np.sin(a))\na = np.ones(3)")
    trace = nb.trace("y = f(a, 2.0)")
    alone, group = hlo_of(trace, "numpy.sin"), hlo_of(trace, "f")
    assert "sine(" in alone["text"]
    assert "exponential(" not in alone["text"]
    assert all(part in group["text"] for part in ("sine(", "exponential(", "f64[3]"))
    assert "Without 1 statement" in group["note"]
    assert ".py" not in group["text"]
    assert hlo_of(trace, "numpy.unique") == {"text": "", "note": "XLA compiles nothing for this."}


def test_hlo_inside_a_transform_is_that_of_all_of_it(nb):
    nb.setup("f, x = jax.jit(lambda x: jnp.tanh(jnp.sin(x))), jnp.ones(3)\nf(x)")
    answer = hlo_of(nb.trace("y = f(x)"), "jax.numpy.sin")
    assert "tanh(" in answer["text"]
    assert answer["note"].startswith("All of `f(x)`")


def test_symbolic_sizes_have_no_hlo(nb):
    nb.setup("x = jnp.ones((2, 3))")
    answer = hlo_of(nb.trace("y = jnp.sin(x)", '--dims "x=B,3"'), "jax.numpy.sin")
    assert answer == {"text": "", "note": "XLA compiles for fixed sizes, and these are not."}
