"""The viewer as an ipywidgets widget."""

from pathlib import Path

import anywidget
import traitlets


class GraphWidget(anywidget.AnyWidget):
    """An interactive graph whose selection Python can read, set and observe.

    `view` is the view model to draw. `selected` is the id of one of its nodes, or None; setting it
    opens the groups around that node.
    """

    _esm = Path(__file__).with_name("static") / "widget.js"

    view = traitlets.Dict().tag(sync=True)
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __repr__(self) -> str:
        # The default lists every trait, and would save the whole view model as the output's text.
        return f"GraphWidget({self.view.get('name')!r}, selected={self.selected})"
