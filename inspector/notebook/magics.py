"""`%%trace` and `%trace`.

A `%%trace` cell does not run inside the magic. Its first line becomes a marker and IPython runs the
rest as any other cell, with hooks added on the way. So its errors, line numbers, last value and
top-level `await` are those of the plain cell.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import linecache
import re
import sys
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from IPython.core.error import UsageError
from IPython.core.events import EventManager
from IPython.core.magic import no_var_expand

from inspector.capture.garbage import without_collections
from inspector.capture.recording import Recording
from inspector.capture.rewrite.syntax import Source
from inspector.errors import DeviceError, OptionError
from inspector.ir.source import Span
from inspector.notebook import output, questions, sidebar
from inspector.runtime.interrupts import Shield, brittle
from inspector.tracing import options as option_parsing
from inspector.tracing import session
from inspector.tracing.options import Options
from inspector.tracing.trace import Trace

_FIRST_LINE = re.compile(r"%%trace(?:\s+(.*?))?\s*")

# An interrupt between two events would skip the one that ends a recording.
brittle(EventManager.trigger)


@dataclasses.dataclass
class _Cell:
    """A cell that IPython is running."""

    info: Any
    traced: tuple[Recording, Options] | None = None
    is_parsed: bool = False
    traces: int = 0
    exits: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack)


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cells: list[_Cell] = []
        self._recordings: list[Recording] = []
        self._latest: MutableMapping[tuple[str, int], Trace] = weakref.WeakValueDictionary()
        self._is_interrupted = False

    def mark_cell(self, lines: list[str]) -> list[str]:
        try:
            return self._marked(lines)
        except KeyboardInterrupt:
            if self._cells:
                raise
            # Starting a device takes seconds, and a kernel would send no reply if this raised.
            self._is_interrupted = True
            return lines

    def _marked(self, lines: list[str]) -> list[str]:
        """Turn the first line into a `u"..."` statement, which the syntax tree still shows."""
        match = _FIRST_LINE.fullmatch(lines[0]) if lines else None
        if match is None:
            return lines
        try:
            options = option_parsing.parse_cell_line(match[1] or "")
            option_parsing.check_variables(options, self._shell.user_ns)
        except (OptionError, DeviceError):
            # The magic itself will report it.
            return lines
        if options.abstract:
            return lines
        blank = next((i for i, line in enumerate(lines[1:]) if line.strip()), 0)
        body = self._shell.input_transformer_manager.transform_cell("".join(lines[1:]))
        return [f"u{lines[0].strip()!r}\n", *["\n"] * blank, *body.splitlines(keepends=True)]

    def before_cell(self, info: Any) -> None:
        self._cells.append(_Cell(info))

    def visit(self, module: ast.Module) -> ast.Module:
        if self._is_interrupted:
            self._is_interrupted = False
            raise KeyboardInterrupt
        cell = self._cells[-1] if self._cells and not self._cells[-1].is_parsed else None
        if cell is not None:
            cell.is_parsed = True
        line = _marked_options(module)
        if line is None:
            running = self._recordings[-1:]
            return (
                running[0].rewrite_nested(module, self._shell.transform_cell) if running else module
            )
        while _marked_options(module) is not None:
            module.body.pop(0)
        if cell is None:
            # Inside another magic, such as `%%time`, or run silently: no event will tell the end.
            body = ast.unparse(module) + "\n"
            return ast.parse(f"get_ipython().run_cell_magic('trace', {line!r}, {body!r})")
        cell.exits.enter_context(Shield())
        options = option_parsing.parse_cell_line(line)
        self._show_last_assignment(module)
        text = self._shell.transform_cell(cell.info.raw_cell)
        self._hide_marker(cell.info.raw_cell, text)
        recording = cell.exits.enter_context(self._record(options))
        module = self._rewrite(recording, module, text)
        self._start(recording)
        cell.traced = recording, options
        return module

    def _hide_marker(self, raw: str, text: str) -> None:
        """Tracebacks quote the cached source, which must stay Python that parses."""
        filename = self._shell.compile.get_code_name(raw, text, self._cell_number())
        lines = linecache.getlines(filename)
        if lines and lines[0].startswith(("u'%%trace", 'u"%%trace')):
            lines[0] = f"# {ast.literal_eval(lines[0])}\n"

    def _cell_number(self) -> int:
        shell = self._shell
        is_stored = self._cells and self._cells[-1].info.store_history
        return int(
            len(shell.history_manager.input_hist_raw) - 1 if is_stored else shell.execution_count
        )

    def _show_last_assignment(self, module: ast.Module) -> None:
        last = module.body[-1] if module.body else None
        if last is None or self._shell.ast_node_interactivity != "last_expr_or_assign":
            return
        targets = last.targets if isinstance(last, ast.Assign) else [getattr(last, "target", None)]
        if not isinstance(last, ast.For) and len(targets) == 1 and isinstance(targets[0], ast.Name):
            name = ast.copy_location(ast.Name(targets[0].id, ast.Load()), targets[0])
            module.body.append(ast.copy_location(ast.Expr(name), name))

    @brittle
    def after_cell(self, result: Any) -> None:
        # IPython sends this event for a blank cell too, without the one before it.
        # After an interrupt in IPython's own code, the result has a new `info`.
        cell = self._cells[-1] if self._cells else None
        if cell is None or (result is not None and result.info.raw_cell is not cell.info.raw_cell):
            return
        error = result.error_before_exec or result.error_in_exec if result else KeyboardInterrupt()
        try:
            with cell.exits:
                if cell.traced:
                    self._finish(*cell.traced, error)
        except KeyboardInterrupt as interrupt:
            # IPython would call it an error in a callback, and go on with the next cell.
            if result is not None and not isinstance(error, KeyboardInterrupt):
                result.error_in_exec = interrupt.with_traceback(None)
                self._shell.last_execution_succeeded = False
                self._shell.showtraceback(exception_only=True)
        finally:
            self._cells.pop()

    @contextlib.contextmanager
    def _record(self, options: Options) -> Iterator[Recording]:
        shell, number = self._shell, self._cell_number()
        span = Span(f"In[{number}]", 1, 0, 1, 0, "%%trace")
        recording = session.new_recording(f"cell_{number}", shell.user_global_ns, span, options)
        with recording, contextlib.ExitStack() as exits:
            if options.target is not None:
                exits.callback(_before_tracebacks(shell, recording.fill))
            self._recordings.append(recording)
            exits.callback(self._recordings.remove, recording)
            yield recording

    def _rewrite(self, recording: Recording, module: ast.Module, text: str) -> ast.Module:
        return recording.rewrite(module, Source(f"In[{self._cell_number()}]", text.split("\n")))

    def _start(self, recording: Recording) -> None:
        recording.take_inputs(self._shell.user_global_ns)
        recording.start()

    def _finish(self, recording: Recording, options: Options, error: BaseException | None) -> None:
        previous = self._previous()
        with without_collections():
            trace = session.finish(recording, options, error)
        self._show(trace, options, previous)

    def _site(self) -> tuple[str, int] | None:
        """The running cell, and how many traces it has made."""
        cell = self._cells[-1] if self._cells else None
        return (cell.info.cell_id, cell.traces) if cell and cell.info.cell_id else None

    def _previous(self) -> Trace | None:
        """Ask before a new trace takes its name, and so its place in the history."""
        site = self._site()
        return site and self._latest.get(site)

    def _show(self, trace: Trace, options: Options, previous: Trace | None) -> None:
        trace = output.with_dims(trace, options)
        if (site := self._site()) is not None:
            trace._previous, self._latest[site] = previous, trace
            self._cells[-1].traces += 1
        if previous is not None:
            previous._previous = None
        if options.name:
            self._shell.user_ns[options.name] = trace
        output.show(trace, options)

    def magic(self, line: str, cell: str | None = None) -> Any:
        __tracebackhide__ = True
        try:
            if cell is None:
                options, code = option_parsing.parse_statement_line(line)
            else:
                options, code = option_parsing.parse_cell_line(line), cell
            option_parsing.check_variables(options, self._shell.user_ns)
        except OptionError as error:
            raise UsageError(str(error)) from None
        except DeviceError as error:
            # IPython shows this in place of a traceback, which would have only our own frames.
            message = [f"DeviceError: {error}"]
            vars(error)["_render_traceback_"] = lambda: message
            raise
        return self._run(
            self._shell.transform_cell(code), options, first_line=1 if cell is None else 2
        )

    def _run(self, code: str, options: Options, first_line: int) -> Any:
        """Run code inside the magic, as `%time` does."""
        __tracebackhide__ = True
        shell = self._shell
        code = "\n" * (first_line - 1) + code
        filename = shell.compile.cache(code, self._cell_number())
        module = shell.transform_ast(shell.compile.ast_parse(code, filename=filename))

        def execute() -> Any:
            __tracebackhide__ = True
            exec(shell.compile(module, filename, "exec"), shell.user_global_ns, shell.user_ns)
            if not isinstance(last, ast.Expr):
                return None
            expression = shell.compile(ast.Expression(last.value), filename, "eval")
            return eval(expression, shell.user_global_ns, shell.user_ns)

        run = self._run_abstractly if options.abstract else self._run_as_usual
        with Shield(), self._record(options) as recording:
            module = self._rewrite(recording, module, code)
            body = module.body
            last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
            result = run(recording, options, execute)
        return None if code.rstrip().endswith(";") else result

    def _run_as_usual(self, recording: Recording, options: Options, code: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        self._start(recording)
        try:
            result = code()
        except BaseException:
            self._finish(recording, options, sys.exception())
            raise
        self._finish(recording, options, None)
        return result

    def _run_abstractly(
        self, recording: Recording, options: Options, code: Callable[[], Any]
    ) -> Any:
        __tracebackhide__ = True
        previous = self._previous()
        trace = session.run_abstractly(recording, options, code)
        self._show(trace, options, previous)
        if trace.error is not None:
            raise trace.error.exception
        return trace.result


def _before_tracebacks(shell: Any, action: Callable[[], None]) -> Callable[[], None]:
    """IPython shows an error, its locals and the debugger before it tells of the cell's end.

    Returns what undoes this.
    """
    show, own = shell.showtraceback, vars(shell).get("showtraceback")

    def showtraceback(*args: Any, **kwargs: Any) -> Any:
        action()
        return show(*args, **kwargs)

    def undo() -> None:
        if vars(shell).get("showtraceback") is showtraceback:
            del shell.showtraceback
            vars(shell).update({} if own is None else {"showtraceback": own})

    shell.showtraceback = showtraceback
    return undo


def _marked_options(module: ast.Module) -> str | None:
    match getattr(module, "body", None):
        case [ast.Expr(value=ast.Constant(value=str(text), kind="u")), *_]:
            found = _FIRST_LINE.fullmatch(text)
            return found and (found[1] or "")
    return None


_extensions: dict[Any, _Extension] = {}


def load(shell: Any) -> None:
    unload(shell)
    extension = _extensions[shell] = _Extension(shell)

    @no_var_expand
    def trace(line: str, cell: str | None = None) -> Any:
        __tracebackhide__ = True
        return extension.magic(line, cell)

    trace.__doc__ = (
        f"Run code as usual, and show the graph of its array statements.\n\n{option_parsing.USAGE}"
    )
    shell.register_magic_function(trace, "line_cell")
    shell.input_transformers_cleanup.append(extension.mark_cell)
    shell.ast_transformers.append(extension)
    shell.events.register("pre_run_cell", extension.before_cell)
    shell.events.register("post_run_cell", extension.after_cell)
    questions.listen(shell)
    sidebar.load(shell)


def unload(shell: Any) -> None:
    extension = _extensions.pop(shell, None)
    if extension is None:
        return
    shell.input_transformers_cleanup.remove(extension.mark_cell)
    shell.ast_transformers.remove(extension)
    shell.events.unregister("pre_run_cell", extension.before_cell)
    shell.events.unregister("post_run_cell", extension.after_cell)
    sidebar.unload(shell)
    for table in shell.magics_manager.magics.values():
        table.pop("trace", None)
