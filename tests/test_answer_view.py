"""An answer in the view model, whatever analysis it came from."""

import json
import math

import pytest

from inspector.notebook import questions
from inspector.view import bundle, model, source
from inspector.view.answers import encoding
from inspector.view.answers.answer import Answer, Chart, Row, Table
from inspector.view.overlays import Overlay

SETUP = """
    def block(x):
        return np.tanh(x) * 2
    x = np.ones(3)
"""
LOOP = "for i in range(6):\n    x = block(x)\ny = x.sum()"
LONG = "for i in range(6):\n    x = block(x)\n" + "x = x + 1\n" * 400


def instances(trace, name):
    return [s for s in trace.ir.walk(unroll=True) if s.name.endswith(name)]


def view_of(trace, answer):
    return json.loads(json.dumps(trace._view(answer), allow_nan=False))


@pytest.fixture
def trace(nb):
    nb.setup(SETUP)
    return nb.trace(LOOP)


def test_the_focus_rows_and_points_name_a_statement_in_its_iteration(trace):
    steps = instances(trace, "tanh")
    table = Table("Slowest", ["what"], [Row(steps[2], ["tanh"]), Row(None, ["the rest"])])
    chart = Chart("Scale", "", [(steps[0], 1.5), (steps[1], math.nan), (steps[2], -math.inf)])
    answer = view_of(trace, Answer("Found", "bad", ["Why"], steps[4], [], [table], [chart]))[
        "answer"
    ]
    assert (answer["headline"], answer["tone"], answer["lines"]) == ("Found", "bad", ["Why"])
    assert answer["focus"] == {"node": steps[4].id, "indices": [4]}
    places = [row["place"] for row in answer["tables"][0]["rows"]]
    assert places == [{"node": steps[2].id, "indices": [2]}, None]
    points = answer["charts"][0]["points"]
    assert [point["value"] for point in points] == [1.5, "nan", "-inf"]
    assert points[1]["label"] == "block[1]: np.tanh(x)"
    assert "answer" not in trace._view()


def test_a_statement_of_another_trace_leads_nowhere(nb, trace):
    other = nb.trace("z = x - 1")
    assert view_of(trace, Answer("", focus=other.ir.statements[0]))["answer"]["focus"] is None


def test_a_thinned_chart_keeps_its_extremes_in_their_places(trace):
    values = [math.sin(i) for i in range(20_000)]
    values[777], values[12_345], values[19_000] = 9.0, -9.0, math.nan
    statement = trace.ir.statements[-1]
    chart = Chart("Memory", "bytes", [(statement, value) for value in values])
    [drawn] = view_of(trace, Answer("", charts=[chart]))["answer"]["charts"]
    points = {point["at"]: point["value"] for point in drawn["points"]}
    assert len(points) <= 256 < drawn["count"]
    assert [points[777], points[12_345], points[19_000]] == [9, -9, "nan"]
    assert {0, 19_999} <= points.keys()


def test_a_huge_answer_is_cut_to_size(trace):
    text, statement = "ß" * 5000, trace.ir.statements[-1]
    table = Table(text, [text] * 20, [Row(statement, [text] * 20)] * 1000)
    chart = Chart(text, text, [(statement, 1.0)] * 1000)
    answer = view_of(trace, Answer(text, "plain", [text] * 99, None, [], [table] * 9, [chart] * 9))
    assert source.size_of(answer["answer"]) <= encoding.MOST_BYTES
    assert answer["answer"]["tables"][0]["count"] == 1000
    assert answer["answer"]["lines"][-1] == "and 84 more lines"


def test_a_capped_view_holds_the_way_to_the_focus(nb, monkeypatch):
    monkeypatch.setattr(model, "MOST_BYTES", 60_000)
    nb.setup(SETUP)
    trace = nb.trace(LONG)
    last = trace.ir.statements[-1]
    assert last.id not in {node["id"] for node in trace._view()["nodes"]}
    assert last.id in {node["id"] for node in trace._view(Answer("", focus=last))["nodes"]}


def test_each_answer_is_served_its_own_overlay_and_a_scale_takes_the_largest(nb, monkeypatch):
    monkeypatch.setattr(model, "MOST_BYTES", 8_000)
    nb.setup(SETUP)
    trace = nb.trace(LONG)
    steps = instances(trace, "tanh")

    def scaled(factor):
        values = {(s.id, s.indices): factor * 10.0 ** s.indices[0] for s in steps}
        return trace._view(Answer("", overlays=[Overlay("Scale", "", values, is_scale=True)]))

    for view, factor in [(scaled(1), 1), (scaled(3), 3)]:
        assert view["overlays"][0]["scale"]
        [[group, largest]] = view["overlays"][0]["entries"]
        assert largest == factor * 1e5
        question = {"trace": view["id"], "node": 0, "ask": "contents", "groups": [group]}
        question |= {"withheld": [group], "reach": steps[0].id, "deep": False}
        served = questions.answer(
            question | {"overlays": ["Scale"], "answer": view["answer"]["id"]}
        )
        assert [steps[0].id, factor, [0]] in served["overlays"][0]["entries"]


def test_the_picture_has_the_headline_and_the_marks(trace):
    culprit = instances(trace, "tanh")[3]
    marks = Overlay("NaNs", "", {(culprit.id, culprit.indices): "first <NaN>"})
    view = trace._view(Answer("A NaN & <b>more</b>", "bad", focus=culprit, overlays=[marks]))
    svg = bundle.mime_bundle(trace.ir, view)["image/svg+xml"]
    assert "A NaN &amp; &lt;b&gt;more&lt;/b&gt;" in svg
    assert "[first &lt;NaN&gt;]" in svg
    assert "np.tanh(x)" in svg


def test_a_retraced_call_says_why_in_the_view_the_text_and_the_picture(nb):
    nb.setup("step = jax.jit(lambda v: v * 2)\na, b = jnp.ones(3), jnp.ones(4)")
    trace = nb.trace("c = step(a)\nd = step(b)")
    [retrace] = trace._view()["retraces"]
    assert retrace["node"] == trace.ir.statements[-1].id
    assert "f32[4]" in retrace["reason"]
    shown = trace._repr_mimebundle_()
    assert f"traced again at line 3: {retrace['reason']}" in shown["text/plain"]
    assert "[retraced]" in shown["image/svg+xml"]
