"""One recording, from the first hook to the finished IR."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import inspect
import linecache
import logging
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

from inspector.capture import hooks
from inspector.capture.functions import Follower
from inspector.capture.garbage import without_collections
from inspector.capture.observe.nested import NestedCode
from inspector.capture.observe.observer import Observer
from inspector.capture.operations.call import Call
from inspector.capture.rewrite.sites import Kind, Scope, Site, release_sites
from inspector.capture.rewrite.statements import rewrite_cell
from inspector.capture.rewrite.syntax import Source
from inspector.capture.state.graph import (
    Graph,
    TooManyStatementsError,
    exception_key,
)
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.variables import Variables
from inspector.errors import GraphBreakError, InspectorWarning
from inspector.ir import assembly
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.origins import is_user_file
from inspector.ir.program import StatementIR, Variable
from inspector.ir.source import Span
from inspector.ir.tree import plain_form
from inspector.meta.failure import Failure
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.binding.kept import Kept
from inspector.runtime.hardware.execution import Execution
from inspector.runtime.planning import masks

logger = logging.getLogger("inspector")


@dataclasses.dataclass
class Captured:
    ir: StatementIR
    inputs: Inputs
    error: Failure | None = None
    fault: str | None = None
    """Why recording stopped early, if it did."""
    refusal: str | None = None
    """Why it cannot be replayed, though it is complete."""
    execution: Execution | None = None
    is_abstract: bool = False
    layout: Any = None
    """How the inputs were split over devices, if they were."""


class Recording:
    """Use it in a `with` block, which takes the hooks away even if `finish` is cut short."""

    def __init__(
        self,
        name: str,
        namespace: dict[str, Any],
        span: Span,
        *,
        keep: Callable[[Any], Kept],
        describe_file: Callable[[str], str],
        follow: Sequence[str] = (),
        params: Sequence[str] | None = None,
        strict: bool = False,
        most_statements: int,
    ) -> None:
        self._name = name
        self._span = span
        self._params = params
        self._describe_file = describe_file
        self._graph = Graph(strict=strict, most_statements=most_statements)
        self._provenance = Provenance(self._graph)
        self._follower = Follower(describe_file, follow)
        self._variables = Variables(namespace, self._provenance, self._follower, keep)
        self._observer = self._new_observer(self._provenance, self._follower, self._variables, span)
        self._sites: list[Site] = []
        self._root = Site(-1, Kind.CALL, span, Scope("cell"), 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._let_go()

    def _let_go(self) -> None:
        hooks.deactivate(self._observer)
        self._follower.restore()
        self._provenance.clear()
        self._observer.cell.result = None
        release_sites(self._sites)

    def _new_observer(
        self, provenance: Provenance, follower: Follower, variables: Variables, span: Span
    ) -> Observer:
        return Observer(provenance, follower, variables, span)

    def take_inputs(self, namespace: dict[str, Any]) -> None:
        """Before a cell starts, its inputs may be split over devices."""

    def take_arguments(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Likewise for a call. Returns the arguments to make it with."""
        return args, kwargs

    def fill(self) -> None:
        """Code without hooks is about to run, so no array may wait for a device."""

    def rewrite(self, module: ast.Module, source: Source) -> ast.Module:
        """The cell with hooks. If that fails, the cell as it is."""

        def rewrite() -> ast.Module:
            rewritten, self._sites = rewrite_cell(module, source)
            _check_compiles(rewritten)
            return rewritten

        return self._checked(rewrite, module)

    def rewrite_nested(self, module: ast.Module, transform: Callable[[str], str]) -> ast.Module:
        """Hook the code that a magic such as `%time` is about to run within the traced cell."""
        magic = self._observer.top
        if not (self._observer.is_active and isinstance(magic, NestedCode)):
            return module

        def rewrite() -> ast.Module:
            rewritten, sites = magic.rewrite(module, transform)
            self._sites += sites
            _check_compiles(rewritten)
            return rewritten

        return self._checked(rewrite, module)

    def _checked(self, rewrite: Callable[[], ast.Module], module: ast.Module) -> ast.Module:
        try:
            _check_compiles(module)
        except SyntaxError:
            # Python will report it in its own words.
            return module
        result: ast.Module = self._observer.guarded(rewrite, module)
        return result

    def start(self) -> None:
        logger.info("%s: recording begins", self._name)
        self._follower.begin()
        hooks.activate(self._observer)

    def begin_call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """For a traced call: its arguments are the inputs, named as its parameters are."""
        self._observer.guarded(self._begin_call, None, function, args, kwargs)

    def _begin_call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        def operand(name: str, value: Any) -> Operand:
            return Operand(value, self._variables.add_argument(name, value, self._span))

        names = argument_names(function, len(args))
        call = Call(Operand(function), self._span, self._span.text.partition("(")[0])
        call.args = [operand(name, value) for name, value in zip(names, args, strict=True)]
        call.kwargs = {name: operand(name, value) for name, value in kwargs.items()}
        if type(function) is types.MethodType:
            operand("self", function.__self__)
        else:
            name = getattr(function, "__name__", "self")
            operand(name if name.isidentifier() else "function", function)
        self._observer.push(self._observer.calls.begin(call), self._root)

    def end_call(self, result: Any) -> None:
        def end() -> None:
            shadow = self._observer.pop(self._root, result)
            self._observer.cell.result = Operand(result, shadow)
            tracked = self._provenance.tracked.get(result)
            if tracked is not None and not tracked.symbol.name:
                tracked.symbol.name = "result"

        if self._observer.wake():
            self._observer.guarded(end, None)

    def finish(self, error: BaseException | None) -> Captured:
        hooks.deactivate(self._observer)
        self._observer.wake()
        was_cut_short = error is None and not self._observer.is_listening
        try:
            with without_collections():
                captured = self._assemble(error)
        except Exception as fault:
            self._observer.fault = self._observer.fault or fault
            failure = None if error is None else Failure(error, None, _message(error))
            captured = Captured(StatementIR(self._name, [], (), (), {}), Inputs(), failure)
        finally:
            self._let_go()
        if (fault_ := self._observer.fault) is not None:
            self._observer.fault = None
            captured.fault = _describe_fault(fault_)
            # Even where warnings are errors, a fault of ours must not fail the user's code.
            with contextlib.suppress(InspectorWarning):
                warnings.warn(captured.fault, InspectorWarning, stacklevel=3)
        elif was_cut_short:
            captured.fault = "Recording stopped at an interrupt or a break that the code caught."
        logger.info("%s: recording ends, with %d statements stored", self._name, self._graph.stored)
        return captured

    def _assemble(self, error: BaseException | None) -> Captured:
        observer, graph, variables = self._observer, self._graph, self._variables
        graph.is_strict = False
        results: dict[str, Variable] = {}
        if observer.is_listening:
            observer.unwind(error)
            if observer.ran_in_another_thread:
                observer.lose_sight("code in another thread")
            observer.calls.ops.finish()
            result = observer.cell.result
            results = variables.outputs(result and (result, self._span), self._span)
        whole = graph.finish()
        nodes = whole.nodes
        is_strict_stop = isinstance(error, GraphBreakError)
        failed = self._mark_failure(nodes, error) if error and not is_strict_stop else None
        results = {
            name: dataclasses.replace(result, leaves=tuple(map(graph.constant_or, result.leaves)))
            for name, result in results.items()
        }
        measured = [symbol for symbol in graph.sizes.measured.values() if symbol.id >= 0]
        measured += (symbol for symbol in observer.calls.saver.given if symbol.id >= 0)
        used = whole.prune([*measured, *(s for r in results.values() for s in r.symbols())])
        whole.follow([*measured, *observer.calls.saver.symbols])
        if not results and all(node.implicit for node in assembly.leaves(nodes)):
            nodes[:], used, failed = [], set(), None
        nodes[:0] = graph.shape_guards(used) if nodes else []
        every_input = variables.symbols()
        given = variables.drop_unused(used)
        is_parameter = [self._is_parameter(symbol) for symbol in given]
        whole.finish(every_input)
        inputs = tuple(s for s, flag in zip(given, is_parameter, strict=True) if not flag)
        params = tuple(s for s, flag in zip(given, is_parameter, strict=True) if flag)
        ir = StatementIR(self._name, nodes, inputs, params, results)
        ir._size_guards = graph.sizes.guards if nodes or results else ()
        ir._reads_ranks = graph.sizes.reads_ranks
        masks.place(ir)
        layout_matters = graph.reads_layout or self._provenance.buffers.layout_matters
        statement = next((s for s in ir.walk() if s._node is failed), None) if failed else None
        failure = Failure(error, statement, _message(error)) if error else None
        return Captured(ir, variables.inputs(layout_matters=layout_matters), failure)

    def _is_parameter(self, symbol: Symbol) -> bool:
        if self._params is None:
            return self._variables.is_parameter(symbol)
        return symbol.meta.is_array and any(
            symbol.name == name or symbol.name.startswith((f"{name}[", f"{name}."))
            for name in self._params
        )

    def _mark_failure(self, nodes: list[Node], error: BaseException) -> Node | None:
        """The statements that `error` came through were not caught after all."""
        failures = self._graph.failures
        chain = [exception_key(e) for e in (error, error.__cause__) if e is not None]
        final = []
        while failures and failures[-1][2] in chain:
            node, operation, _ = failures.pop()
            node.operation = operation
            node.cause, node.implicit = None, False
            if node.kind == "host":
                node.kind = "api" if node.operation.style == "function" else "method"
            final.append(node)
        failed = final[-1] if final else self._statement_from_traceback(nodes, error)
        if final and final[-1].body:
            failed = self._line_inside(final[-1], error) or failed
        for group in assembly.ancestors(nodes, failed) if failed else ():
            group.raised = type(error).__name__
        return failed

    def _statement_from_traceback(self, nodes: list[Node], error: BaseException) -> Node | None:
        """Mark the line, where plain Python raised and no array statement did."""
        has_statements = any(not node.implicit for node in assembly.leaves(nodes))
        node = self._raising_line(error) if has_statements else None
        nodes += filter(None, [node])
        return node

    def _line_inside(self, transform: Node, error: BaseException) -> Node | None:
        """Likewise in the function of a transform, unless that had returned."""
        node, outer = self._raising_line(error), transform.span
        if node is None or (
            node.span.file == outer.file and outer.line <= node.span.line <= outer.end_line
        ):
            return None
        last = transform.body[-1]
        (last if last.kind in ("call", "layer") else transform).body.append(node)
        return node

    def _raising_line(self, error: BaseException) -> Node | None:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_user_file(f.filename)]
        if not frames:
            return None
        frame = frames[-1]
        number = frame.lineno or 0
        line = linecache.getline(frame.filename, number).rstrip()
        column = len(line) - len(line.lstrip())
        span = Span(
            self._describe_file(frame.filename), number, column, number, len(line), line.strip()
        )
        node = Node("api", Operation("raise", "function"), span, plain_form(0), place="nowhere")
        node.raised = type(error).__name__
        return node


def _check_compiles(module: ast.Module) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compile(module, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)


def argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return [*names, *(f"{rest}[{i}]" for i in range(count - len(names)))][:count]


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(no message)"


def _describe_fault(fault: BaseException) -> str:
    if isinstance(fault, TooManyStatementsError):
        return (
            f"Recording stopped after {fault} statements that do not fold, and the code ran on as "
            "usual. `inspector.traces.statement_limit` sets that number."
        )
    logger.debug("capture failed", exc_info=fault)
    where = traceback.extract_tb(fault.__traceback__)[-1]
    return (
        f"Recording stopped at a fault of the inspector's ({fault!r}, in {where.name}). "
        "The code ran on as usual, but its graph is incomplete."
    )
