"""The nodes recorded so far, and the guards on values that Python used."""

from __future__ import annotations

import functools
import itertools
import logging
import operator
from collections.abc import Callable, Iterable
from typing import Any

from inspector.capture.state.hoisting import Hoisting, can_stay
from inspector.capture.state.sizes import SIZE_ID, Sizes
from inspector.errors import GraphBreakError
from inspector.ir.assembly import Assembly
from inspector.ir.columns import read_by
from inspector.ir.findings import explain
from inspector.ir.guards import guard_node, python_value, untraced_node
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import UNKNOWN_EXCEPTION, Context, Node, Operation, Symbol, walk_nodes
from inspector.ir.source import Span
from inspector.ir.tree import plain_form

logger = logging.getLogger("inspector")

# After this many statements on Python numbers alone, their inputs are guarded instead of followed.
MOST_NUMBER_STATEMENTS = 500
# Deeper calls and loops, as in a long recursion, get no group of their own.
MOST_NESTING = 64


class TooManyStatementsError(Exception):
    pass


def exception_key(error: BaseException | None) -> object:
    """Tells exceptions apart without keeping their frames alive, where an id could be reused."""
    return error and (type(error), [arg for arg in error.args if type(arg) in (str, int)])


class Graph:
    def __init__(self, *, strict: bool, most_statements: int) -> None:
        self.nodes: list[Node] = []
        self.contexts: tuple[Context, ...] = ()
        self.bound: set[int] = set()
        """Symbols that exist only inside a transform."""
        self.hoisting: Hoisting | None = None
        """Set while a transform runs."""
        self.numbers: dict[int, Any] = {}
        """The recorded value of each Python number that has a symbol."""
        self.roots: dict[int, frozenset[Symbol]] = {}
        """For a number computed from input numbers alone, those inputs."""
        self.settled: set[int] = {SIZE_ID}
        """Numbers that are guarded, and so are constants from now on."""
        self.unverified: set[int] = set()
        """Symbols that a replay cannot compute, and whose shapes it therefore cannot check."""
        self.measured: dict[int, tuple[Symbol, Span]] = {}
        """Inputs whose shape or dtype Python read."""
        self.sizes = Sizes()
        self.equal_to_operand: dict[int, Symbol | None] = {}
        """Results that were the very object of an operand, each with that operand if known."""
        self.number_streak = 0
        self.hooks_since_array = 0
        self.newest = -1
        self.stored = 0
        """How many statements did not fold."""
        self.reads_layout = False
        self.failures: list[tuple[Node, Operation, object]] = []
        """Statements that raised, each with its own operation and its exception's key."""
        self.before_reading: Callable[[Any, Span], None] | None = None
        """Under `--device`, fills in a scalar whose value a guard is to hold."""
        self.is_strict = strict
        self._most_statements = most_statements
        self._open = [self.nodes]
        self._input_guards: list[Node] = []
        self._input_ids = itertools.count(-1, -1)

    def symbol(self, meta: MetaInfo, name: str = "") -> Symbol:
        self.newest += 1
        return Symbol(self.newest, name, meta)

    def input_symbol(self, meta: MetaInfo, name: str) -> Symbol:
        return Symbol(next(self._input_ids), name, meta)

    @property
    def is_tired_of_numbers(self) -> bool:
        return self.number_streak > MOST_NUMBER_STATEMENTS

    @property
    def current(self) -> list[Node]:
        return self._open[-1]

    @property
    def is_too_deep(self) -> bool:
        return len(self._open) > MOST_NESTING

    def open(self, nodes: list[Node]) -> None:
        self._open.append(nodes)

    def close(self) -> list[Node]:
        return self._open.pop()

    def drop_if_empty(self, group: Node) -> None:
        nodes = self._open[-1]
        if not (group.body or group.runs or group.outputs) and nodes and nodes[-1] is group:
            nodes.pop()

    def emit(self, node: Node, *, made_tracers: bool = False) -> Node:
        node.contexts = self.contexts
        hoisting = self.hoisting
        if node.writes and self._open[-1] and _repeats(node, before := self._open[-1][-1]):
            node.operands = (before.operands[0], *node.operands[1:])
        if hoisting is None:
            self._open[-1].append(node)
        elif made_tracers or any(symbol.id in self.bound for symbol in node.symbols()):
            self.bound.update(symbol.id for symbol in node.outputs)
            self._open[-1].append(node)
        elif can_stay(node):
            hoisting.note(node)
            self._open[-1].append(node)
        else:
            hoisting.put_outside(node)
        unverified = self.unverified
        if node.place == "nowhere" or (
            unverified and any(s.id in unverified for s in node.symbols())
        ):
            unverified.update(symbol.id for symbol in node.outputs)
        self.number_streak += 1
        if not node.implicit:
            self.number_streak = self.hooks_since_array = 0
        self.stored += 1
        if self.stored > self._most_statements:
            raise TooManyStatementsError(f"{self._most_statements:,}")
        if node.cause and not node.implicit and not node.raised:
            self._report_break(node)
        return node

    def _report_break(self, node: Node) -> None:
        reason, hint = explain(node)
        logger.debug("graph break at %s: %s", node.span, reason)
        if self.is_strict:
            raise GraphBreakError(f"{node.span}: `{node.span.one_line(60)}`: {reason} {hint}")

    def group(self, kind: Any, name: str, span: Span) -> Node:
        node = Node(kind, Operation(name, "group"), span, contexts=self.contexts)
        self._open[-1].append(node)
        return node

    def note_number(self, symbol: Symbol, value: Any, node: Node) -> None:
        roots = [self.roots.get(operand.id) for operand in node.symbols()]
        if node.place == "host" and roots and None not in roots:
            found = functools.reduce(_union, filter(None, roots))
            self.numbers[symbol.id], self.roots[symbol.id] = value, found

    def untraced(self, meta: MetaInfo, span: Span, name: str = "") -> Symbol:
        """A symbol for a value whose origin the hooks did not see."""
        symbol = self.symbol(meta, name)
        self.emit(untraced_node(symbol, span))
        return symbol

    def emit_failed(self, node: Node, error: BaseException | None) -> None:
        """Record it as caught. If the exception ends the trace instead, that is undone later."""
        self.failures.append((node, node.operation, exception_key(error)))
        node.operation, node.cause = node.operation._replace(style="guard"), "caught"
        node.raised = type(error).__name__ if error else UNKNOWN_EXCEPTION
        self.emit(node)

    def refuse(self, name: str, span: Span, cause: str = "unseen") -> None:
        """Forbid any replay, because `name` may have done anything."""
        operation = Operation(name, "guard")
        self.emit(Node("host", operation, span, plain_form(0), place="nowhere", cause=cause))

    def guard(self, symbol: Symbol, value: Any, span: Span) -> None:
        """Demand that `symbol` has its recorded value at replay."""
        if (formula := self.sizes.formula(symbol)) is not None:
            self.sizes.guard(formula, span)
        self.fix(symbol, value, span)

    def fix(self, symbol: Symbol, value: Any, span: Span) -> None:
        """Like `guard`, for a caller that follows the sizes in it."""
        if symbol.id in self.settled:
            return
        if symbol.id in self.equal_to_operand:
            self.sizes.guard_same_shape(symbol, self.equal_to_operand[symbol.id], span)
        elif symbol.id in self.roots:
            self._settle_inputs(symbol, span)
        elif symbol.id in self.sizes.formulas:
            return
        elif is_exact(symbol.meta):
            if self.before_reading is not None:
                self.before_reading(value, span)
            self.check("value", symbol, python_value(value), span)
        else:
            self.pin(symbol, span, is_break=symbol.meta.is_array)

    def pin(self, symbol: Symbol, span: Span, *, is_break: bool = False) -> None:
        """Demand that the inputs behind `symbol` are the recorded ones: its own value would
        differ by rounding, or is too big to keep."""
        self.emit(guard_node("unchanged", symbol, None, span, is_break=is_break))

    def pin_all(self, symbols: Iterable[Symbol | None], span: Span) -> None:
        for symbol in dict.fromkeys(filter(None, symbols)):
            self.pin(symbol, span)

    def check(self, measure: str, symbol: Symbol, expected: Any, span: Span) -> None:
        if (formula := self.sizes.formula(symbol)) is not None:
            self.sizes.guard(formula, span, "truth" if measure == "truth" else "value")
        if symbol.id in self.roots and self.is_tired_of_numbers:
            self._settle_inputs(symbol, span)
        elif symbol.id not in self.settled:
            self.emit(guard_node(measure, symbol, expected, span))

    def _settle_inputs(self, symbol: Symbol, span: Span) -> None:
        # These go ahead of the program, or a loop's first iteration would be unlike the rest.
        for root in sorted(self.roots[symbol.id], key=lambda root: -root.id):
            if root.id not in self.settled:
                self._input_guards.append(guard_node("value", root, self.numbers[root.id], span))
                self.settled.add(root.id)
        self.settled.add(symbol.id)

    def shape_guards(self, used: set[int]) -> list[Node]:
        """Keep as inputs the arrays of which only the shape was used. Adds them to `used`."""
        nodes = []
        for symbol, span in self.measured.values():
            if symbol.id not in used:
                used.add(symbol.id)
                nodes.append(guard_node("shape", symbol, symbol.meta.shape, span, is_break=False))
        return nodes

    def constant_or(self, operand: Any) -> Any:
        is_settled = type(operand) is Symbol and operand.id in self.settled
        return self.numbers[operand.id] if is_settled else operand

    def finish(self) -> Assembly:
        """Replace guarded numbers by their values, also where they were used before the guard."""
        assembly = Assembly([*self._input_guards, *self.nodes])

        def settle(operand: Any) -> Any:
            # One that a folded body defines has another value in each iteration.
            value = self.constant_or(operand)
            return operand if value is operand or assembly.is_folded(operand) else value

        for node in walk_nodes(self.nodes) if self.settled != {SIZE_ID} else ():
            node.operands = tuple(map(settle, node.operands))
            if node.implicit and not node.raised and not any(read_by(node)):
                if node.is_guard:
                    node.operation = node.operation._replace(style="function")
                self.settled.update(s.id for s in node.outputs if s.id in self.roots)
        return assembly


def _repeats(store: Node, before: Node) -> bool:
    """Whether it ends an `a[i] += v` whose view has just been written back, which is then idle."""
    return (
        before.implicit
        and store.operation.name == before.operation.name == "setitem"
        and store.span == before.span
        and store.operands[0] is before.outputs[0]
        and store.form == before.form
        and all(map(operator.is_, store.operands[1:], before.operands[1:]))
    )


def _union(a: frozenset[Symbol], b: frozenset[Symbol]) -> frozenset[Symbol]:
    return a if b <= a else b if a <= b else a | b


def is_exact(meta: MetaInfo) -> bool:
    if meta.is_array:
        return not meta.shape and getattr(meta.dtype, "kind", "") in ("b", "i", "u")
    return meta.dtype in ("bool", "int")
