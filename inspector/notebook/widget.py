"""The viewer as an ipywidgets widget."""

from pathlib import Path
from typing import Any

import anywidget
import traitlets

from inspector.notebook import questions


class GraphWidget(anywidget.AnyWidget):
    """An interactive graph whose selection Python can read, set and observe.

    `view` is the view model to draw. `selected` is the id of one of its nodes, or None; setting it
    opens the groups around that node.
    """

    _esm = Path(__file__).with_name("static") / "widget.js"

    view = traitlets.Dict().tag(sync=True)
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self.on_msg(_reply)

    def __repr__(self) -> str:
        # The default lists every trait, and would save the whole view model as the output's text.
        return f"GraphWidget({self.view.get('name')!r}, selected={self.selected})"


def _reply(widget: GraphWidget, question: Any, _buffers: Any) -> None:
    widget.send({"question": question, "answer": questions.answer(question)})
