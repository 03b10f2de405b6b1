"""Code that a magic runs in the middle of a traced cell."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from inspector.capture.observe.activation import Activation
from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Pending
from inspector.capture.rewrite.sites import Scope, Site, Use
from inspector.capture.rewrite.statements import rewrite_cell
from inspector.capture.rewrite.syntax import Source
from inspector.ir.nodes import Symbol
from inspector.rules.names import qualified_name

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_RUN_MAGIC = "IPython.core.interactiveshell.InteractiveShell.run_{}_magic"
_KINDS = {_RUN_MAGIC.format(kind): kind for kind in ("line", "cell")}
# These pass their code through the syntax transformers, and run it once.
_FOLLOWED = ("time", "capture")
_MEASURING = ("timeit", "prun", "lprun", "mprun", "memit")


def magic_name(call: Call) -> str | None:
    is_magic = call.method.endswith("_magic") and qualified_name(call.callee.value) in _KINDS
    are_texts = len(call.args) > 1 and all(type(arg.value) is str for arg in call.args)
    return call.first.value if is_magic and are_texts else None


def begin(observer: Observer, activation: Activation, site: Site, call: Call) -> Pending | None:
    """For a call of a magic that needs more than the table of effects says."""
    name = magic_name(call)
    if name in _FOLLOWED and activation is observer.cell:
        return NestedCode(observer, call)
    if name in _MEASURING:
        observer.graph.refuse(f"%{name}", site.span)
        observer.bypass.suspend(site)
        return Pending()
    return None


class NestedCode(Pending):
    """Its statements are recorded as if they stood in the magic's place."""

    def __init__(self, observer: Observer, call: Call) -> None:
        self._observer, self._call = observer, call
        self._outer: Activation | None = None

    def rewrite(
        self, module: ast.Module, transform: Callable[[str], str]
    ) -> tuple[ast.Module, list[Site]]:
        observer, call, span = self._observer, self._call, self._call.span
        name, text = call.first.value, call.args[-1].value
        if len(call.args) > 2:
            blank = len(text[: len(text) - len(text.lstrip())].split("\n")) - 1
            origin = (span.line + blank, 0)
        else:
            origin = (span.line - 1, span.column + len(f"%{name} "))
        source = Source(span.file, transform(text).split("\n"), origin)
        self._outer = self._outer or observer.cell
        observer.cell = Activation(Scope("cell"), older_symbols=observer.graph.newest)
        observer.stack.append(observer.cell)
        observer.graph.open(observer.graph.current)
        return rewrite_cell(module, source, Use.RETURN)

    def finish(self, result: Any) -> Symbol | None:
        inner = self._observer.cell.result if self._outer else None
        self.fail(None)
        return inner.shadow if inner is not None and inner.value is result else None

    def fail(self, error: BaseException | None) -> None:
        self._observer.cell = self._outer or self._observer.cell
