"""Run code inside one JAX trace and on private copies, so that it computes and changes nothing."""

from __future__ import annotations

import dataclasses
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax

from inspector.capture.abstract.copies import PrivateCopies, with_structs
from inspector.capture.abstract.expressions import AbstractExpressions
from inspector.capture.abstract.sandbox import Sandbox, sandboxed
from inspector.capture.garbage import with_rare_collections
from inspector.capture.recording import Captured, Recording
from inspector.errors import AbstractValueError
from inspector.ir.meta import is_tracer
from inspector.ir.nodes import walk_nodes
from inspector.ir.origins import is_user_file, is_user_module
from inspector.meta.failure import Failure
from inspector.meta.inference.leaves import NEEDS_VALUES
from inspector.meta.numpy.unfilled import HINT, is_unfilled
from inspector.runtime.binding.kept import Kept


class AbstractRecording(Recording):
    def __init__(self, *args: Any, keep: Callable[[Any], Kept], **options: Any) -> None:
        def keep_values(value: Any) -> Kept:
            is_abstract = is_tracer(value) or is_unfilled(value)
            return Kept.lost("the trace had only its shape") if is_abstract else keep(value)

        super().__init__(*args, keep=keep_values, **options)

    def run(self, code: Callable[[], Any]) -> tuple[Captured, Any]:
        """Also returns the code's result, with a `ShapeDtypeStruct` for each array."""
        outcomes = []
        with with_rare_collections(), sandboxed() as sandbox:
            sandbox.protect(self._variables.home)
            for module in list(sys.modules.values()):
                if type(module) is types.ModuleType and is_user_module(module):
                    sandbox.protect(vars(module))
            jax.make_jaxpr(lambda: outcomes.append(self._run(code, sandbox)))()
        captured, result = outcomes[0]
        captured.is_abstract = True
        return captured, result

    def _run(self, code: Callable[[], Any], sandbox: Sandbox) -> tuple[Captured, Any]:
        __tracebackhide__ = True
        observer, self._copies = self._observer, PrivateCopies(sandbox)
        observer.expressions = hooks = AbstractExpressions(observer, sandbox, self._copies)
        observer.is_abstract, observer.bypass.is_allowed = True, False
        observer.calls.watch.is_on = False
        self.start()
        try:
            result = code()
        except BaseException as error:
            captured = self.finish(error)
            if captured.error is not None and isinstance(error, NEEDS_VALUES):
                captured.error = _explained(captured.error)
            return captured, None
        captured = self.finish(None)
        symbols = (s for node in walk_nodes(captured.ir._nodes) for s in node.symbols())
        if hooks.has_unfilled or any(symbol.meta.holder == "ndarray" for symbol in symbols):
            captured.refusal = "It is abstract and has NumPy arrays. Trace it without --abstract."
        elif hooks.made_structs:
            captured.refusal = "Its code made a ShapeDtypeStruct. Make that in an earlier cell."
        return captured, with_structs(result)

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        function, args, kwargs = self._copies.of((function, args, kwargs))
        self.begin_call(function, args, kwargs)
        result = function(*args, **kwargs)
        self.end_call(result)
        return result


def _to_the_user(entry: types.TracebackType | None) -> types.TracebackType | None:
    """Without the frames of JAX's that follow the user's last."""
    entries = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    users = [e for e in entries if is_user_file(e.tb_frame.f_code.co_filename)]
    if users:
        users[-1].tb_next = None
    return users[0] if users else None


def _explained(failure: Failure) -> Failure:
    """JAX's own message blames a function and a transform that the user never wrote."""
    what = failure.statement._where() if failure.statement else "The code"
    is_branch = isinstance(failure.exception, jax.errors.TracerBoolConversionError)
    message = (
        f"{what} {'branches on' if is_branch else 'needs'} the values of an array, which an "
        "abstract trace does not compute. "
        + (
            "Use `jnp.where` or `jax.lax.cond`, or trace it without --abstract."
            if is_branch
            else HINT
        )
    )
    error = AbstractValueError(message).with_traceback(
        _to_the_user(failure.exception.__traceback__)
    )
    return dataclasses.replace(failure, exception=error, message=message)
