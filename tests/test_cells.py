"""What the kernel tells JupyterLab of a trace's cells, and what a widget sends."""

import json

import pytest

import inspector
from inspector.notebook.cells import line_hash
from notebook_driver import MIME


def located(nb, code: str) -> tuple[list[str], list[str]]:
    """The text of each span of the last trace, and the text that its origin leads to."""
    nb.shell.run_cell(code, store_history=True, cell_id="cell")
    view = nb.shell.display_formatter.format(inspector.last())[0][MIME]
    (cell,) = view["cells"].values()
    assert (cell["id"], cell["lines"]) == ("cell", [line_hash(line) for line in code.split("\n")])
    down, right = cell["origins"][0]
    spans = [node["span"] for node in view["nodes"] if node.get("span")]
    lines = code.split("\n")[down:]
    found = [lines[s["line"] - 1][s["column"] + right : s["end_column"] + right] for s in spans]
    return [span["text"] for span in spans], found


@pytest.mark.parametrize(
    "code",
    [
        "%%trace\ny = np.tanh(x) + 1",
        "\n\n%%trace\n\né = '🙂'; y = np.tanh(x) + 1",
        "%%trace\n    y = np.tanh(x) + 1",
        "z = np.tanh(x)\n%trace --quiet y = np.tanh(x) + 1",
        "%trace y = np.tanh(x)\nif True:\n    %trace y = np.tanh(x) + 1",
    ],
    ids=["plain", "blank-lines", "indented", "line-magic", "two-line-magics"],
)
def test_an_origin_leads_from_a_span_to_the_cell_as_it_was_typed(nb, code: str):
    nb.setup("x = np.ones(3)")
    texts, found = located(nb, code)
    assert found == texts == ["np.tanh(x)", "np.tanh(x) + 1"]


def test_line_magics_that_cannot_be_told_apart_get_no_origin(nb):
    nb.setup("x = np.ones(3)")
    shown = nb.run("%trace a = x + 1\n%trace b = x + 1").displayed
    origins = [cell["origins"] for data in shown for cell in data[MIME]["cells"].values()]
    assert origins == [[(0, 0)], [(0, 0)]]


def test_an_output_does_not_keep_the_rest_of_a_cell(nb):
    nb.setup("password = 'swordfish'\ndef twice(a): return a * 2")
    (shown,) = nb.run_traced("y = twice(np.ones(2))").displayed
    assert len(shown[MIME]["cells"]) == 2
    assert "swordfish" not in json.dumps(shown)


def test_a_huge_cell_is_left_out(nb):
    (shown,) = nb.run_traced("y = np.ones(2)" + "\npass" * 3000).displayed
    assert shown[MIME]["cells"] == {}


def test_the_hash_is_that_of_the_browser():
    assert [line_hash(line) for line in ("", "a", "é🙂")] == [0x811C9DC5, 0xE40C292C, 0x1AB07772]


def test_a_widget_is_small_and_has_a_picture_for_static_pages(nb):
    widget = nb.trace("y = np.ones(2) + 1").widget()
    assert len(json.dumps(widget.get_state())) < 10_000
    assert "<svg" in widget._repr_mimebundle_()[0]["image/svg+xml"]
