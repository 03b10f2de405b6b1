"""`inspector.trace`: trace one call in any Python program."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from inspector.capture.abstract.recording import AbstractRecording
from inspector.capture.recording import Recording
from inspector.errors import OptionError
from inspector.ir.source import Span
from inspector.runtime.interrupts import Shield
from inspector.tracing import options as option_parsing
from inspector.tracing import session
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace


def trace(fn: Callable[..., Any], /, **options: Any) -> Callable[..., Trace]:
    """Return a function that calls `fn` once, as usual, and returns the `Trace` of that call.

    Inputs take the names of `fn`'s parameters, and `Trace.result` is its return value. If `fn`
    raises, so does the call, and `inspector.last()` holds the partial trace. The options are
    those of `%%trace`: `name`, `device`, `shard`, `narrow`, `fast`, `dims`, `abstract`, `params`,
    `follow`, `strict` and `quiet`, and `nans` and `profile`, which print their reports.
    """
    if not callable(fn):
        raise OptionError(f"inspector.trace needs a function, not a {type(fn).__name__}.")
    parsed = option_parsing.from_keywords(options)
    name = getattr(fn, "__name__", type(fn).__name__).strip("<>")

    @functools.wraps(fn, updated=())
    def traced(*args: Any, **kwargs: Any) -> Trace:
        caller = sys._getframe(1)
        file, line = session.describe_file(caller.f_code.co_filename), caller.f_lineno
        namespace = _globals_of(fn) or caller.f_globals
        del caller
        span = Span(file, line, 0, line, 0, f"{name}(…)")
        with Shield(), session.new_recording(name, namespace, span, parsed) as recording:
            if parsed.abstract:
                return _trace_abstractly(recording, parsed, fn, args, kwargs)
            args, kwargs = recording.take_arguments(fn, args, kwargs)
            recording.start()
            try:
                recording.begin_call(fn, args, kwargs)
                result = fn(*args, **kwargs)
                recording.end_call(result)
            except BaseException as error:
                session.finish(recording, parsed, error)
                raise
            return _reported(session.finish(recording, parsed, None, result), parsed)

    return traced


def _trace_abstractly(recording: Recording, options: Options, *call: Any) -> Trace:
    assert isinstance(recording, AbstractRecording)
    trace = session.run_abstractly(recording, options, functools.partial(recording.call, *call))
    if trace.error is not None:
        raise trace.error.exception
    return _reported(trace, options)


def _reported(trace: Trace, options: Options) -> Trace:
    trace = session.with_dims(trace, options)
    for analysis in () if options.quiet else session.analyses(trace, options).values():
        print(analysis())
    return trace


def _globals_of(function: Any) -> dict[str, Any] | None:
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    if not inspect.isroutine(function) and not isinstance(function, type):
        function = type(function).__call__
    return getattr(function, "__globals__", None)
