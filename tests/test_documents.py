"""The tour and the examples in the docs run."""

import pathlib
import re

import nbclient
import nbformat
import pytest

from notebook_driver import MIME

ROOT = pathlib.Path(__file__).parent.parent


def test_tour_runs():
    notebook = nbformat.read(ROOT / "notebooks" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    views = [output.data[MIME] for output in outputs if MIME in output.get("data", ())]
    assert [view["name"] for view in views] == ["cell_3", "cell_6", "cell_12", "cell_17"]
    assert any(n["label"] == "block" and n.get("count") == 12 for n in views[0]["nodes"])
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{page}.md" for page in ("tracing", "replay", "models", "shapes", "precision")),
        *(f"docs/{page}.md" for page in ("verify", "loops", "function", "export")),
        *(f"docs/{page}.md" for page in ("devices", "platforms")),
    ],
)
def test_examples_run(nb, page):
    cells = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert cells
    for cell in cells:
        nb.setup(cell)
