import base64
import json
import xml.etree.ElementTree as ET

import nbconvert
import nbformat

import inspector
from notebook_driver import MIME


def view_of(nb, code):
    (bundle,) = nb.run_traced(code).displayed
    view = json.loads(json.dumps(bundle[MIME], allow_nan=False))
    seen = {None}
    for node in view["nodes"]:
        assert node["parent"] in seen
        assert node["id"] not in seen
        seen.add(node["id"])
    assert all({edge["from"], edge["to"]} <= seen for edge in view["edges"])
    return view


def wiring(view):
    names = {node["id"]: node["label"] or node["expr"] for node in view["nodes"]}
    return {
        (names[e["from"]], names[e["to"]], *["carried"] * ("carried" in e)) for e in view["edges"]
    }


def test_repeated_block_folds_and_holds_its_parameters(nb):
    nb.setup(
        "def block(w, v): return v @ w\nws, x = [np.eye(2) * i for i in range(12)], np.ones(2)"
    )
    view = view_of(nb, "h = x\nfor w in ws:\n    h = block(w, h)\ny = -h")
    loop = next(node for node in view["nodes"] if node["kind"] == "loop")
    product = next(node for node in view["nodes"] if node["op"] == "matmul")
    assert (loop["label"], loop["count"], loop["meta"]) == ("block", 12, "f64[2]")
    assert product["params"] == [{"name": "ws[0]", "meta": "f64[2,2]"}]
    assert wiring(view) == {("x", "h"), ("h", "y")}


def test_edges_look_through_numbers_and_views(nb):
    nb.setup("a, k = np.ones(3), 0.5")
    view = view_of(nb, "v = a[1:]\nv *= k + 1\ntotal = a.sum()")
    assert {("k", "v"), ("v", "total")} <= wiring(view)


def test_value_carried_between_iterations(nb):
    view = view_of(nb, "a = np.ones(2)\nfor _ in range(5):\n    b = a + 1\n    a = b * 2")
    assert wiring(view) == {("a", "b"), ("b", "a"), ("a", "b", "carried")}


def test_unlike_iterations_are_separate_runs(nb):
    view = view_of(nb, "a = np.ones(2)\nfor i in range(5):\n    a = a + 1 if i else -a")
    loops = [(node["label"], node["count"]) for node in view["nodes"] if node["kind"] == "loop"]
    assert loops == [("for i in range(5)", 5), ("iteration 0", 1), ("iterations 1–4", 4)]


def test_view_holds_no_array_values(nb):
    nb.setup("a = np.full(3, 1234.5)")
    assert "1234" not in json.dumps(nb.run_traced("b = a * 1\ns = float(b[0]) * a").displayed)


def test_users_text_stays_text_in_dot_and_svg(nb):
    nb.setup(r"""d = {'<b>"&lt;\\N\x01}': np.arange(2)}""")
    (bundle,) = nb.run_traced(r"""y = d['<b>"&lt;\\N\x01}'] + len("</text><script>")""").displayed
    svg = ET.fromstring(bundle["image/svg+xml"])
    assert not [element for element in svg.iter() if element.tag.endswith(("script", "}b"))]
    assert r"""d['<b>"&lt;\\N\x01}']""" in "".join(svg.itertext())
    assert inspector.last().to_graphviz().source.startswith("digraph")


def test_widget_shows_the_same_view(nb):
    view = view_of(nb, "a = np.ones(2) * 2")
    shown = inspector.last().widget().view
    assert (shown["id"], shown["nodes"], shown["edges"]) == (
        view["id"],
        view["nodes"],
        view["edges"],
    )


def test_edges_and_parameters_reach_into_a_cached_function(nb):
    nb.setup("""
        params, x = {"w": jnp.ones((2, 2))}, jnp.ones(2)
        f = jax.jit(jax.grad(lambda p, row: jnp.sin(row @ p["w"]).sum()))
        f(params, x)
    """)
    view = nb.trace("h = x * 2\ng = f(params, h)")._view()
    nodes = {node["expr"] if node["op"] else node["label"]: node for node in view["nodes"]}
    names = {node["id"]: name for name, node in nodes.items()}
    product, derivative = nodes['row @ p["w"]'], nodes['vjp(row @ p["w"])']
    assert product["params"] == [{"name": "params['w']", "meta": "f32[2,2]"}]
    assert (derivative["flags"], derivative["forward"]) == (["backward"], product["id"])
    assert nodes["backward"]["forward"] == nodes["lambda"]["id"]
    assert {(names[edge["from"]], names[edge["to"]]) for edge in view["edges"]} == {
        ("x", "x * 2"),
        ("x * 2", 'row @ p["w"]'),
        ('row @ p["w"]', 'jnp.sin(row @ p["w"])'),
        ('jnp.sin(row @ p["w"])', 'jnp.sin(row @ p["w"]).sum()'),
        ('jnp.sin(row @ p["w"]).sum()', 'vjp(jnp.sin(row @ p["w"]).sum())'),
        ('vjp(jnp.sin(row @ p["w"]).sum())', 'vjp(jnp.sin(row @ p["w"]))'),
        ('vjp(jnp.sin(row @ p["w"]))', 'vjp(row @ p["w"])'),
        ("f(params, h)", "g"),
    }


def test_a_models_state_is_one_input(nb):
    nb.setup("from flax import nnx\nmodel = nnx.Dropout(0.5, rngs=nnx.Rngs(0))\nx = jnp.ones(3)")
    nodes = nb.trace("y = model(x)")._view()["nodes"]
    assert [node["label"] for node in nodes if node["kind"] == "input"] == ["model", "x"]


def test_view_says_where_no_gradient_flows(nb):
    nb.setup("x = jnp.ones(3)")
    view = view_of(nb, "mask = x > 0\ny = x * mask")
    names = {node["id"]: node["label"] for node in view["nodes"]}
    assert [n["label"] for n in view["nodes"] if n.get("stop_gradient")] == ["mask"]
    assert [names[e["from"]] for e in view["edges"] if e.get("stop_gradient")] == ["mask"]
    assert [value.get("stop_gradient") for value in view["nodes"][-1]["operands"]] == [None, True]


def loops_of(view):
    return [node for node in view["nodes"] if node["kind"] == "loop"]


def test_a_loop_tells_the_names_of_its_iterations(nb):
    nb.setup("ws, x = [np.eye(2) * i for i in range(9)], np.ones(2)")
    view = view_of(nb, "h = x\nfor w in ws[1::2]:\n    h = h @ w")
    (loop,), product = loops_of(view), view["nodes"][-1]["id"]
    assert (loop["first"], loop["count"]) == (0, 4)
    assert loop["varying"] == [
        {"node": product, "names": ["x", "h"]},
        {"node": product, "before": "ws[", "start": 1, "step": 2, "after": "]"},
    ]


def test_a_backward_loop_counts_down(nb):
    nb.setup("""
        def f(x):
            for _ in range(5):
                x = jnp.sin(x)
            return x.sum()
    """)
    forward, backward = loops_of(view_of(nb, "g = jax.grad(f)(jnp.ones(2))"))
    assert "counts_down_from" not in forward
    assert backward["counts_down_from"] == 4


def test_each_line_of_the_text_names_its_node(nb):
    nb.setup("a, k = np.ones(2), 2.0")
    view = view_of(nb, "for i in range(5):\n    a = a * (k + 1) if i else -a\nb = np.exp(a)")
    nodes, rows = {node["id"]: node for node in view["nodes"]}, view["text"]["rows"]
    assert [line for _, line in rows] == str(inspector.last().ir).splitlines()
    assert view["text"]["count"] == len(rows)
    linked = [(nodes[i]["op"] or nodes[i]["label"], line) for i, line in rows if i is not None]
    assert [name for name, _ in linked] == [
        "iteration 0",
        "neg",
        "iterations 1–4",
        "mul",
        "numpy.exp",
    ]
    assert "numpy.exp(" in linked[-1][1]


def test_nbconvert_shows_the_svg(nb):
    (bundle,) = nb.run_traced("shown = np.ones(2) * 2").displayed
    output = nbformat.v4.new_output("display_data", bundle)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    page, _ = nbconvert.HTMLExporter(template_name="basic").from_notebook_node(notebook)
    assert base64.b64encode(bundle["image/svg+xml"].encode()).decode() in page or "<svg" in page
    assert "StatementIR" not in page
