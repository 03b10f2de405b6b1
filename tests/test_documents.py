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
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return outputs, [output.data[MIME] for output in outputs if MIME in output.get("data", ())]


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


def test_quantization_notebook_loses_accuracy_and_wins_it_back():
    outputs, views = run_notebook("quantization.ipynb")
    text = "\n".join(output.get("text", "") for output in outputs)
    floats, int8, int3, mixed, tuned = map(float, re.findall(r"Accuracy.*: ([\d.]+)%", text))
    assert min(floats, int8, tuned) > 98
    assert int3 < min(mixed, tuned)
    assert any(node.get("op") == "quantize" for node in views[-1]["nodes"])


def test_tour_runs():
    outputs, views = run_notebook("tour.ipynb")
    assert [view["name"] for view in views] == ["cell_3", "cell_6", "cell_12", "cell_17"]
    assert any(n["label"] == "block" and n.get("count") == 12 for n in views[0]["nodes"])
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{page}.md" for page in ("tracing", "replay", "models", "shapes", "precision")),
        *(f"docs/{page}.md" for page in ("verify", "loops", "function", "export", "command")),
        *(f"docs/{page}.md" for page in ("devices", "platforms", "ops", "file-format")),
        *(f"docs/{page}.md" for page in ("nans", "values", "profile", "diff", "quantization")),
    ],
)
def test_examples_run(nb, page):
    cells = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert cells
    for cell in cells:
        nb.setup(cell)
