"""Run notebooks, and store their outputs in them. `make notebooks` runs it."""

import json
import sys
from pathlib import Path
from typing import Any

import nbclient
import nbformat

from inspector.view.bundle import MIME_TYPE

_WIDGET = "application/vnd.jupyter.widget-view+json"


def lasts(output: Any) -> bool:
    """Widgets need a kernel, and a warning or a progress bar is about the machine that ran it."""
    return output.get("name") != "stderr" and _WIDGET not in output.get("data", ())


def as_text(notebook: Any) -> str:
    """With each view model on one line, which is a fraction of the size and of a diff."""
    views = {}
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if MIME_TYPE in output.get("data", ()):
            key = f"<view {len(views)}>"
            views[key], output.data[MIME_TYPE] = output.data[MIME_TYPE], key
    text: str = nbformat.writes(notebook)
    for key, view in views.items():
        text = text.replace(json.dumps(key), json.dumps(view, separators=(",", ":")))
    return text


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    metadata = dict(notebook.metadata)
    nbclient.NotebookClient(
        notebook, timeout=900, record_timing=False, coalesce_streams=True
    ).execute()
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(lasts, cell.outputs))
    text = as_text(notebook)
    if any(folder in text for folder in (sys.prefix, str(path.resolve().parents[1]))):
        sys.exit(f"An output of {path} has a path of this machine.")
    path.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run(Path(name))
