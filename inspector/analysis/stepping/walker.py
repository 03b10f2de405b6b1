"""Run a program one statement at a time, and a transform one primitive at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from inspector.analysis import single
from inspector.analysis.calls import LikeCalls
from inspector.analysis.original import Lifetimes
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.transforms import body_of
from inspector.errors import InspectorError, also_inspector_error
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, walk
from inspector.rules import jax_internals
from inspector.rules.jax_interpreters import scan_carry
from inspector.runtime.progress import Work
from inspector.runtime.running.evaluation import Native, as_recorded, uses_x64

Round = tuple[Statement, int]
"""A scan or a while loop, and the number of one of its iterations."""


class Event(NamedTuple):
    """A statement's results in one execution, or their gradients. None for one not to be had."""

    statement: Statement
    arrays: list[Any]
    rounds: tuple[Round, ...] = ()
    is_gradient: bool = False


Numbered = list[tuple[int, Statement]]
"""Statements outside any transform, each with its position in the program, from 1."""
Result = TypeVar("Result")
Walk = Generator[Event, None, Result]


@dataclasses.dataclass
class _Plan:
    """What is worked out once for a program."""

    lifetimes: Lifetimes
    bodies: LikeCalls[tuple[Statement, Body]] = dataclasses.field(default_factory=LikeCalls)
    blocks: dict[Body, Any] = dataclasses.field(default_factory=dict)
    stretches: Any = None
    """With `blocks`, what the search for NaNs has compiled."""


class _Sharing(Native):
    """Copies no array for a statement that is known to change none."""

    def __init__(self, values: dict[int, Any], node: Node) -> None:
        super().__init__(values)
        self._only_reads = node.kind != "host" and not node.writes

    def _private(self, symbol: Symbol, *, shared: bool = False) -> Any:
        return super()._private(symbol, shared=self._only_reads and symbol.meta.is_array)


class Walker:
    """Holds only the values that are still needed, and those that are `kept`.

    With a `device`, NumPy's statements go through JAX on it. On the recorded inputs the guards
    need no check, and another rounding could fail one.
    """

    def __init__(
        self,
        ir: StatementIR,
        values: dict[int, Any],
        *,
        kept: Collection[int] = (),
        device: Any = None,
        checks_guards: bool = True,
    ) -> None:
        self.ir, self.values = ir, dict(values)
        self.failure: tuple[Statement, InspectorError] | None = None
        """The statement that raised, or the guard that failed. Nothing runs after it."""
        self.blockers: dict[int, Statement] = {}
        """For each symbol that has no value, the statement that cannot be run again."""
        self.rounds: tuple[Round, ...] = ()
        self._kept, self._device, self._checks_guards = kept, device, checks_guards
        self._compiler = None if device is None else single.Compiler(device)
        self._transform: Statement | None = None
        self._first: Statement | None = None
        self._rebased: dict[Statement, Statement] = {}
        self._work = Work("", 0)
        self._share = 1.0
        """Of the present statement's progress, what one of its steps stands for."""
        if ir._plan is None:
            lifetimes = Lifetimes()
            lifetimes.run(ir._top())
            ir._plan = _Plan(lifetimes)
        self._plan: _Plan = ir._plan

    def events(self, title: str) -> Iterator[Event]:
        with Work(title, self._plan.lifetimes.steps) as self._work:
            yield from self.program()

    def program(self) -> Walk[None]:
        return self.statements(self.numbered())

    def numbered(self) -> Iterator[tuple[int, Statement]]:
        return enumerate(_leaves(self.ir._top()), 1)

    def statements(self, numbered: Iterable[tuple[int, Statement]]) -> Walk[None]:
        last_steps = self._plan.lifetimes.values
        for number, statement in numbered:
            node = statement._node
            is_pin = node.is_guard and node.operation.name == "unchanged"
            has_operands = all(symbol.id in self.values for symbol in node.symbols())
            self._share = 1.0
            if node.place == "nowhere" or is_pin or not has_operands:
                if node.place == "nowhere":
                    self.blockers.update((symbol.id, statement) for symbol in node.outputs)
                elif missing := [s.id for s in node.symbols() if s.id in self.blockers]:
                    self.blockers.update((s.id, self.blockers[missing[0]]) for s in node.outputs)
                self.skip(statement)
            else:
                try:
                    yield from self._statement(statement)
                except InspectorError as error:
                    self.failure = statement, error
                    return
            self._work.reach(number)
            for symbol in (*node.symbols(), *node.outputs):
                if last_steps[symbol.id] == number and symbol.id not in self._kept:
                    self.values.pop(symbol.id, None)

    def skip(self, statement: Statement) -> None:
        """Sees each statement that cannot run."""

    def _statement(self, statement: Statement) -> Walk[None]:
        node = statement._node
        operands = {symbol.id: self.values[symbol.id] for symbol in node.symbols()}
        is_staged = node.body or (node.kind == "transform" and node.operation.rule == "jax")
        if is_staged and not node.raised and self.opens(statement):
            results = yield from self._open(statement, operands)
        else:
            results = list(self.leaf(statement, operands))
        self.values.update(zip((symbol.id for symbol in node.outputs), results, strict=True))
        if results:
            yield Event(statement, list(results))

    def opens(self, transform: Statement) -> bool:
        return bool(transform._node.body)

    def leaf(self, statement: Statement, operands: dict[int, Any]) -> Sequence[Any]:
        node = statement._node
        if node.is_guard and not self._checks_guards:
            return ()
        is_fixed = not any(s.meta.is_sized_by_data for s in (*node.symbols(), *node.outputs))
        if self._compiler and node.place == "device" and node.outputs and is_fixed:
            with jax.debug_nans(False), jax.debug_infs(False):
                results = self._compiler.compute(statement, operands)
            if results is not None:
                return [as_recorded(s.meta, x) for s, x in zip(node.outputs, results, strict=True)]
        with jax.debug_nans(False), jax.debug_infs(False):
            results = list(_Sharing(operands, node).apply(statement))
        # What was left in that memory would differ from run to run.
        is_unset = node.operation.rule in ("numpy.empty", "numpy.empty_like")
        return list(map(np.zeros_like, results)) if is_unset else results

    def _open(self, transform: Statement, operands: dict[int, Any]) -> Walk[list[Any]]:
        node = transform._node
        arguments = [operands[o.id] if type(o) is Symbol else o for o in node.operands[1:]]
        first, body = self._plan.bodies.get(
            node, lambda: (transform, body_of(transform, list(map(self.plain, arguments))))
        )
        self._transform, self._first, self._rebased = transform, first, {}
        with self.settings():
            arguments = [self.rearranged(self._on_device, [value]) for value in arguments]
        return (yield from self.body(body, arguments))

    def _on_device(self, value: Any) -> Any:
        return jnp.asarray(value) if self._device is None else jax.device_put(value, self._device)

    def plain(self, value: Any) -> Any:
        """A subclass may wrap values."""
        return value

    def rearranged(self, move: Callable[..., Any], values: Sequence[Any]) -> Any:
        """The array that `move` makes of the elements of others."""
        return move(*values)

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """Those of the open transform. They must end before an event goes out."""
        assert self._transform is not None
        is_wide = uses_x64(self._transform._node)
        with jax.enable_x64(is_wide), jax.debug_nans(False), jax.debug_infs(False):
            yield

    def here(self, statement: Statement) -> Statement:
        """A body names the statements of the call for which it was first opened."""
        if self._first and self._transform and self._first != self._transform and not self._rebased:
            walks = (walk([own], unroll=True) for own in (self._first, self._transform))
            self._rebased = dict(zip(*walks, strict=True))
        # A pullback's forward statements are in another transform.
        return self._rebased.get(statement, statement)

    def body(self, body: Body, arguments: Sequence[Any]) -> Walk[list[Any]]:
        values = body.constants | dict(zip(body.parameters, arguments, strict=True))
        share = self._share
        self._share /= len(body.steps) or 1
        yield from self.steps(body, body.steps, values)
        self._share = share
        with self.settings():
            return [self.rearranged(_as_array, [values[slot]]) for slot in body.results]

    def steps(self, body: Body, steps: Sequence[Step], values: dict[int, Any]) -> Walk[None]:
        for step in steps:
            if step.bodies:
                flow = {"scan": self._scan, "while": self._while, "cond": self._cond}[step.name]
                results = yield from flow(step, [values[slot] for slot in step.reads])
            else:
                with self.settings():
                    results = list(self.primitive(body, step, values))
                self.advance(1)
            values.update(zip(step.writes, results, strict=True))
            for claim in step.claims:
                arrays = [None if slot is None else values[slot] for slot in claim.slots]
                yield Event(self.here(claim.statement), arrays, self.rounds, claim.is_gradient)
            for slot in step.frees:
                values.pop(slot, None)

    def advance(self, steps: int) -> None:
        self._work.advance(steps * self._share)

    def primitive(self, body: Body, step: Step, values: dict[int, Any]) -> Sequence[Any]:
        return bind(step, [values[slot] for slot in step.reads])

    def _cond(self, step: Step, operands: list[Any]) -> Walk[list[Any]]:
        index = min(max(int(self.plain(operands[0])), 0), len(step.bodies) - 1)
        return (yield from self.body(step.bodies[index], operands[1:]))

    def _while(self, step: Step, operands: list[Any]) -> Walk[list[Any]]:
        tested, read = (step.equation.params[key] for key in ("cond_nconsts", "body_nconsts"))
        carry, outer, share = operands[tested + read :], self.rounds, self._share
        for index in itertools.count():
            self.rounds = (*outer, (self.here(step.statement), index))
            # The number of iterations is not known, so progress slows down.
            self._share = share * 50 / (index + 100) ** 2
            (holds,) = yield from self.body(step.bodies[0], [*operands[:tested], *carry])
            if not holds.any():
                break
            after = yield from self.body(step.bodies[1], [*operands[tested:][:read], *carry])
            # Under `vmap` each row stops for itself.
            keep = functools.partial(where_rows, holds)
            with self.settings():
                pairs = zip(after, carry, strict=True)
                carry = [self.rearranged(keep, pair) for pair in pairs] if holds.shape else after
        self.rounds, self._share = outer, share
        return carry

    def _scan(self, step: Step, operands: list[Any]) -> Walk[list[Any]]:
        options, (body,) = step.equation.params, step.bodies
        first, count = scan_carry(options).start, len(scan_carry(options))
        carry, scanned = operands[first : first + count], operands[first + count :]
        if not options["length"]:
            with self.settings():
                return [*carry, *bind(step, list(map(self.plain, operands)))[count:]]
        order = range(options["length"])[:: -1 if options["reverse"] else 1]
        rows, outer, share = {}, self.rounds, self._share
        self._share /= len(order)
        for index in order:
            self.rounds = (*outer, (self.here(step.statement), index))
            with self.settings():
                taken = [self.rearranged(functools.partial(_row, index), [x]) for x in scanned]
            results = yield from self.body(body, [*operands[:first], *carry, *taken])
            carry, rows[index] = results[:count], results[count:]
        self.rounds, self._share = outer, share
        with self.settings():
            columns = zip(*(rows[index] for index in sorted(rows)), strict=True)
            return [*carry, *(self.rearranged(stacked, column) for column in columns)]


def bind(step: Step, operands: list[Any]) -> list[Any]:
    try:
        return jax_internals.bind_equation(step.equation, operands)
    except Exception as error:
        raise also_inspector_error(error, f"{error} (at {step.statement._where()})") from error


def stacked(*rows: Any) -> Any:
    """In batches, since XLA compiles anew, and slowly, for each number of operands."""
    batches = [jnp.stack(rows[start : start + 64]) for start in range(0, len(rows), 64)]
    while len(batches) > 1:
        batches = [jnp.concatenate(batches[i : i + 64]) for i in range(0, len(batches), 64)]
    return batches[0]


def _as_array(value: Any) -> Any:
    return value if isinstance(value, jax.Array) else jnp.asarray(value)


@jax.jit
def _row(index: int, array: Any) -> Any:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False)


def where_rows(holds: Any, new: Any, old: Any) -> Any:
    rows = jax.lax.broadcast_in_dim(holds, jnp.shape(new), range(holds.ndim))
    return jax.lax.select(rows, new, old)


def _leaves(statements: Iterator[Statement]) -> Iterator[Statement]:
    """What the interpreter calls `step` for."""
    pending = [statements]
    while pending:
        statement = next(pending[-1], None)
        if statement is None:
            pending.pop()
        elif statement.kind in ("call", "layer", "loop"):
            pending.append(statement._children(unroll=True))
        else:
            yield statement
