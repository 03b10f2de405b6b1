"""A trace as a page, a picture or text. tests/browser/test_page.py opens the page."""

import html.parser
import json
import struct
import sys
from xml.etree import ElementTree

import jax
import numpy as np
import pygraphviz
import pytest

import inspector
from inspector.view import model, page

STARTS = {
    "html": b"<!doctype html>",
    "svg": b"<?xml",
    "png": b"\x89PNG",
    "pdf": b"%PDF",
    "dot": b"digraph",
    "txt": b"StatementIR",
    "json": b"{",
}
KEYS = ["</script><b>a", '"b\\', "\\N&lt;{{view}}", "<!--\0\x1b\ud800"]


def network(layers, x):
    for w in layers:
        x = np.tanh(x @ w)
    return x


def traced():
    return inspector.trace(network, name="net")([np.eye(4)] * 3, np.ones((2, 4)))


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.view = [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.view = json.loads(self.view)

    def handle_starttag(self, tag, attributes):
        self.tags.append(dict(attributes).get("id", tag))

    def handle_data(self, data):
        self.view += data if self.tags[-1:] == ["view"] else ""


def words(path):
    return [text.text for text in ElementTree.parse(path).findall(".//{*}text")]


@pytest.mark.parametrize("kind", ["complete", "incomplete", "abstract", "loaded", "empty"])
def test_any_trace_can_be_drawn(tmp_path, kind):
    trace = traced()
    if kind == "incomplete":
        with pytest.raises(ValueError, match="matmul"):
            inspector.trace(network)([np.eye(4), np.eye(3)], np.ones((2, 4)))
        trace = inspector.last()
    elif kind == "abstract":
        trace = inspector.trace(network, abstract=True)([np.eye(4)], np.ones((2, 4)))
    elif kind == "loaded":
        trace.save(tmp_path / "saved.json")
        trace = inspector.load(tmp_path / "saved.json")
    elif kind == "empty":
        trace = inspector.trace(lambda: None)()
    for extension, start in STARTS.items():
        trace.export(path := tmp_path / f"graph.{extension.title()}")
        assert path.read_bytes().startswith(start)
    drawn = " ".join(words(tmp_path / "graph.Svg"))
    assert ("no array operations" if kind == "empty" else "x @ w") in drawn
    assert (tmp_path / "graph.Txt").read_text(encoding="utf-8") == f"{trace.ir}\n"
    assert Page(tmp_path / "graph.Html").view["nodes"] == trace._view()["nodes"]
    assert str(inspector.load(tmp_path / "graph.Json").ir) == str(trace.ir)
    for extension in () if kind in ("complete", "empty") else ("py", "mlir", "jaxexport"):
        with pytest.raises(inspector.InspectorError, match=kind):
            trace.export(path := tmp_path / f"program.{extension}")
        assert not path.exists()


def test_a_png_has_two_pixels_for_each_of_the_screens(tmp_path):
    for name in ("a.png", "a.svg"):
        traced().export(tmp_path / name)
    (width,) = struct.unpack(">I", (tmp_path / "a.png").read_bytes()[16:20])
    points = float(ElementTree.parse(tmp_path / "a.svg").getroot().get("width").removesuffix("pt"))
    assert width == pytest.approx(points / 72 * 96 * 2, rel=0.02)


def test_a_picture_opens_groups_while_it_stays_legible(nb, tmp_path):
    nb.setup("def f(x):\n    return np.tanh(x) + 1\nx = np.ones(2)")
    nb.trace("y = f(x)\nz = y * 2").export(tmp_path / "small.svg")
    assert "np.tanh(x)" in words(tmp_path / "small.svg")
    nb.trace("\n".join(f"y{i} = f(x)" for i in range(60))).export(tmp_path / "large.dot")
    assert len(pygraphviz.AGraph(tmp_path / "large.dot").nodes()) <= 31


def arrows(path):
    """The first line of the box or group at each end, and the arrow's own attributes."""
    graph = pygraphviz.AGraph(path)
    labels = {node: node.attr["label"] for node in graph.nodes()}
    waiting = graph.subgraphs()
    for group in waiting:
        labels[group.name] = group.graph_attr["label"]
        waiting += group.subgraphs()
    ends = (((e.attr["ltail"] or e[0], e.attr["lhead"] or e[1]), e.attr) for e in graph.edges())
    return {tuple(labels[end].split("\\n")[0] for end in pair): own for pair, own in ends}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", ["x = f(x)", "for _ in range(3): x = f(x)"])
def test_a_picture_opens_a_transform_and_keeps_its_results_attached(nb, tmp_path, code):
    nb.setup("@jax.jit\ndef f(x):\n    return jnp.tanh(x) + 1\nx = jnp.ones(2)")
    trace = nb.trace(f"{code}\ny = x * 2")
    trace.export(tmp_path / "a.svg")
    trace.export(tmp_path / "a.dot")
    assert "jnp.tanh(x)" in words(tmp_path / "a.svg")
    assert ("jit(f)", "y") in arrows(tmp_path / "a.dot")


def test_the_calls_of_a_tree_map_share_a_box(nb, tmp_path):
    trace = nb.trace("""
        parts = jnp.split(jnp.arange(21.0), [1, 3, 6, 10, 15])
        halves = jax.tree.map(lambda p: p / 2, parts)
        y = jnp.concatenate(halves)
    """)
    trace.export(tmp_path / "a.dot")
    assert {("parts", "lambda ×6"), ("lambda ×6", "y")} <= arrows(tmp_path / "a.dot").keys()
    assert len(pygraphviz.AGraph(tmp_path / "a.dot").nodes()) <= 5


def test_an_arrow_for_arrays_of_two_shapes_names_neither(nb, tmp_path):
    nb.setup("""
        def make(x):
            return x[:2], x[:3]
        def use(a, b):
            return a.sum() + b.sum()
        x = np.ones(4)
    """)
    nb.trace("y = use(*make(x))").to_graphviz().save(tmp_path / "a.dot")
    assert not arrows(tmp_path / "a.dot")["make", "use"]["label"]


def test_the_users_text_stays_text(nb, tmp_path):
    nb.setup(f"d = {{key: np.ones(2) for key in {KEYS!r}}}\nx = np.ones(2)")
    lines = [f"y{i} = x + d[{key!r}]" for i, key in enumerate(KEYS)]
    nb.run_traced("\n".join([*lines, f"raise ValueError({''.join(KEYS)!r})"]), "--quiet")
    for extension in STARTS:
        inspector.last().export(tmp_path / f"a.{extension}")
    found = Page(tmp_path / "a.html")
    assert found.tags[found.tags.index("body") :] == [
        *("body", "noscript", "view", "script", "licences")
    ]
    assert "".join(KEYS) in found.view["error"]["text"]
    pygraphviz.AGraph(tmp_path / "a.dot").draw(tmp_path / "from_dot.svg", prog="dot")
    for name in ("a.svg", "from_dot.svg"):
        assert {line.partition(" = ")[2] for line in lines} <= set(words(tmp_path / name))


def test_a_page_holds_what_an_output_withholds_up_to_its_own_limit(nb, tmp_path, monkeypatch):
    nb.setup("x = np.ones(2)")
    trace = nb.trace("\n".join(f"x = x + {i}" for i in range(300)), "--quiet")
    monkeypatch.setattr(model, "MOST_BYTES", 20_000)
    assert any("withheld" in node for node in trace._view()["nodes"])
    trace.export(path := tmp_path / "a.html")
    view = Page(path).view
    assert not any("withheld" in node for node in view["nodes"])
    assert len(view["text"]["rows"]) == view["text"]["count"]
    monkeypatch.setattr(page, "MOST_BYTES", 100_000)
    trace.export(path)
    assert any("withheld" in node for node in Page(path).view["nodes"])
    assert model.size_of(Page(path).view) <= 100_000


def test_an_unknown_extension_lists_the_known_ones(tmp_path):
    with pytest.raises(inspector.ExportError) as caught:
        traced().export(tmp_path / "a.jpg")
    assert all(f".{name}" in str(caught.value) for name in (*STARTS, "py", "mlir", "jaxexport"))
    assert list(tmp_path.iterdir()) == []


def test_a_missing_graphviz_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(inspector.ExportError, match="pygraphviz"):
        inspector.trace(jax.nn.relu)(np.ones(2)).export(tmp_path / "a.png")
