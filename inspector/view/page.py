"""A view model and the viewer in one HTML file, which needs nothing else."""

from __future__ import annotations

import html
import json
import re
from pathlib import Path

from inspector.errors import ExportError
from inspector.view.model import View

MOST_BYTES = 32_000_000
"""Of the view model in a page. No kernel stands behind it to serve what is left out."""

_TEMPLATE = Path(__file__).with_name("static") / "page.html"


def to_html(view: View) -> bytes:
    try:
        template = _TEMPLATE.read_bytes().decode()
    except FileNotFoundError:
        raise ExportError("The viewer is not built. In a checkout, run `make setup`.") from None
    data = json.dumps(view, separators=(",", ":"), ensure_ascii=False)
    # Without a `<`, nothing in a script element can end it.
    parts = {"title": html.escape(view["name"]), "view": data.replace("<", "\\u003c")}
    page = re.sub(r"\{\{(title|view)\}\}", lambda found: parts[found[1]], template)
    # A lone surrogate becomes JSON's own escape.
    return page.encode(errors="backslashreplace")
