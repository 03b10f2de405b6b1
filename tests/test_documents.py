"""The notebooks and the examples in the docs run."""

import pathlib
import re

import nbclient
import nbformat
import pytest

from notebook_driver import MIME

ROOT = pathlib.Path(__file__).parent.parent


def run_notebook(name):
    """Its outputs, and the views among them."""
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    nbclient.NotebookClient(notebook, timeout=900).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return outputs, [output.data[MIME] for output in outputs if MIME in output.get("data", ())]


@pytest.mark.slow
def test_debugging_notebook_finds_its_faults():
    outputs, _ = run_notebook("debugging.ipynb")
    text = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    for finding in (
        "starts in the backward pass of `jnp.linalg.norm(",
        "in iteration 5: the norm has no derivative at zero",
        "No NaN or infinity reaches an output.",
        "tokens changed shape from i32[8,16] to i32[5,16]",
    ):
        assert finding in text


@pytest.mark.slow
def test_custom_ops_notebook():
    outputs, views = run_notebook("custom_ops.ipynb")
    operations = {node.get("op") for node in views[0]["nodes"]}
    assert {"mylib::swish", "mylib::dawson", "native::scale"} <= operations
    text = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    for finding in (
        "The replay agrees: True",
        "native::scale has a handler only for cpu",
        "Breaks: 1 before and 0 after",
        "mylib::differences returned f64[99], but its meta declares f64[100]",
        "Did you mean mylib::swish?",
    ):
        assert finding in text


@pytest.mark.slow
def test_quantization_notebook_loses_accuracy_and_wins_it_back():
    outputs, views = run_notebook("quantization.ipynb")
    text = "\n".join(output.get("text", "") for output in outputs)
    floats, int8, int3, mixed, tuned = map(float, re.findall(r"Accuracy.*: ([\d.]+)%", text))
    assert min(floats, int8, tuned) > 98
    assert int3 < min(mixed, tuned)
    assert any(node.get("op") == "quantize" for node in views[-1]["nodes"])


@pytest.mark.download
def test_gpt2_notebook_finds_the_sites_that_int8_spoils():
    outputs, views = run_notebook("gpt2.ipynb")
    text = "\n".join(output.get("text", "") for output in outputs)
    assert "Next word: Saturday" in text
    assert any(n["label"] == "block" and n.get("count") == 12 for n in views[0]["nodes"])
    floats, int8, careful = map(float, re.findall(r"Perplexity.*: ([\d.]+)", text))
    assert careful < 1.1 * floats < int8 / 2


def test_tour_runs():
    outputs, views = run_notebook("tour.ipynb")
    assert [view["name"] for view in views] == ["cell_3", "cell_6", "cell_12", "cell_17"]
    assert any(n["label"] == "block" and n.get("count") == 12 for n in views[0]["nodes"])
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


# The page on sharding runs with eight devices, in tests/sharded.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.stem != "sharding"], ids=lambda page: page.name
)
def test_examples_run(nb, page):
    for cell in examples(page):
        nb.setup(cell)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    listed = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in listed] == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.name)
def test_a_notebook_is_committed_with_outputs_that_show_anywhere(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    graphs = [o.data for cell in cells for o in cell.outputs if MIME in o.get("data", ())]
    assert graphs
    assert all(graph["image/svg+xml"].startswith("<svg") for graph in graphs)
