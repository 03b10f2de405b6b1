"""Run a script, and record it as a cell is recorded."""

from __future__ import annotations
import __future__

import ast
import keyword
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inspector.capture.recording import Recording
from inspector.capture.rewrite.syntax import Source
from inspector.cli import process, script
from inspector.errors import OptionError
from inspector.ir.source import Span
from inspector.runtime.sharding import requests
from inspector.tracing import options as option_parsing
from inspector.tracing import session
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace

# Looking at these starts a backend, which the script may first want to set up.
_OF_DEVICES = ("device", "shard", "narrow", "fast")


class Run:
    """`status` is the script's exit status, once it has ended."""

    def __init__(self, argv: Sequence[str], keywords: dict[str, Any], line: int | None) -> None:
        self.status = 0
        self._keywords, self._line = keywords, line
        self._source, self._filename = script.read(argv[0]), str(Path(argv[0]).absolute())
        self._file = session.describe_file(self._filename)
        self._namespace = process.become(argv, self._filename)
        self._pid, self._flags = os.getpid(), 0

    def traced(self) -> tuple[Trace, Options]:
        early = {key: value for key, value in self._keywords.items() if key not in _OF_DEVICES}
        options = option_parsing.from_keywords(early)
        needed = _variables(options, self._keywords.get("shard"))
        try:
            parts = script.parse(self._source, self._filename, self._line, needed)
        except OptionError:
            raise
        except (SyntaxError, ValueError) as error:
            return self._finish(self._recording(options), options, error.with_traceback(None))
        with process.late_jax_settings():
            goes_on, failure = self._execute(parts.untraced)
            if not goes_on:
                return self._finish(self._recording(options), options, failure)
            options = option_parsing.from_keywords(self._keywords)
            _check_variables(options, needed, self._namespace)
            return self._record(parts, options)

    def _recording(self, options: Options) -> Recording:
        name = re.sub(r"\W|^(?=\d)", "_", Path(self._filename).stem)
        name += "_" * keyword.iskeyword(name)
        span = Span(self._file, 1, 0, 1, 0, self._file)
        return session.new_recording(name, self._namespace, span, options)

    def _record(self, parts: script.Script, options: Options) -> tuple[Trace, Options]:
        recording = self._recording(options)
        module = recording.rewrite(parts.traced, Source(self._file, parts.lines))
        if not options.abstract:
            recording.take_inputs(self._namespace)
            recording.start()
            return self._finish(recording, options, self._execute(module)[1])

        def code() -> None:
            if (error := self._execute(module)[1]) is not None:
                raise error

        trace = session.run_abstractly(recording, options, code)
        self.status = process.report(trace.error.exception) if trace.error else 0
        return trace, options

    def _execute(self, module: ast.Module) -> tuple[bool, BaseException | None]:
        """Whether it ran to its end, and how it failed. `sys.exit(0)` does neither."""
        try:
            code = compile(module, self._filename, "exec", self._flags, dont_inherit=True)
            self._flags = code.co_flags & __future__.annotations.compiler_flag
            exec(code, self._namespace)
        except BaseException as error:
            return False, None if process.is_success(error) else error
        return True, None

    def _finish(
        self, recording: Recording, options: Options, error: BaseException | None
    ) -> tuple[Trace, Options]:
        if os.getpid() != self._pid:
            # The script has forked, and the files are the parent's to write.
            sys.exit(0 if error is None else process.report(error))
        trace = session.finish(recording, options, error)
        self.status = 0 if error is None else process.report(error)
        return trace, options


def _variables(options: Options, shard: str | None) -> dict[str, str]:
    """Those that have to exist before tracing begins, each with the flag that names it."""
    paths = {
        "--dims": list(options.dims or ()),
        "--params": options.params or (),
        "--shard": [request.path for request in requests.parse(shard)] if shard else (),
    }
    return {re.split(r"[.\[]", path)[0]: flag for flag, own in paths.items() for path in own}


def _check_variables(options: Options, needed: dict[str, str], namespace: dict[str, Any]) -> None:
    for name, flag in needed.items():
        if name not in namespace:
            raise OptionError(f"{flag} names {name}, which does not exist where tracing begins.")
    option_parsing.check_variables(options, namespace)
