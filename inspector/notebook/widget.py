"""The viewer as an ipywidgets widget."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from inspector.notebook import questions

_STATIC = Path(__file__).with_name("static")


class _ViewerScript(anywidget.AnyWidget):
    """Carries the viewer to the browser once, since anywidget sends `_esm` with each instance."""

    _esm = "export default {};"

    source = traitlets.Unicode().tag(sync=True)


class GraphWidget(anywidget.AnyWidget):
    """An interactive graph whose selection Python can read, set and observe.

    `view` is the view model to draw. `selected` is the id of one of its nodes, or None; setting it
    opens the groups around that node.
    """

    _esm = _STATIC / "widget.js"

    view = traitlets.Dict().tag(sync=True)
    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    _script = traitlets.Dict().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(_script=_script_reference(), **traits)
        self.on_msg(_reply)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Where widgets do not run, as on GitHub, the picture stands in."""
        from inspector.view import dot

        bundle = super()._repr_mimebundle_(**options)
        if bundle is not None and self.view.get("nodes"):
            bundle[0]["image/svg+xml"] = dot.to_svg(self.view)
        return bundle

    def __repr__(self) -> str:
        # The default lists every trait, and would save the whole view model as the output's text.
        return f"GraphWidget({self.view.get('name')!r}, selected={self.selected})"


@functools.cache
def _shared_script() -> _ViewerScript:
    return _ViewerScript(source=(_STATIC / "viewer.js").read_text(encoding="utf-8"))


def _script_reference() -> dict[str, str]:
    # `Widget.close_all()` closes the hidden widget too.
    if _shared_script().comm is None:
        _shared_script.cache_clear()
    script = _shared_script()
    return {"model": script.model_id, "digest": hashlib.sha256(script.source.encode()).hexdigest()}


def _reply(widget: GraphWidget, question: Any, _buffers: Any) -> None:
    if question == {"ask": "script"}:
        widget.send({"script": _shared_script().source})
    else:
        questions.reply(
            question,
            lambda news: widget.send({"question": question, "news": news}),
            lambda answer: widget.send({"question": question, "answer": answer}),
        )
