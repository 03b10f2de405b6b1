"""A transform's jaxpr as sequences of primitives, each with the statement that it belongs to."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend import core

from inspector.analysis.partitioning.owners import Owners, Trail
from inspector.ir.statement import Statement
from inspector.rules import jax_internals
from inspector.rules.jax_interpreters import parts_of

CONTROL_FLOW = ("scan", "while", "cond")


@dataclasses.dataclass(eq=False, slots=True)
class Claim:
    """The slots that hold a statement's results, or their gradients. None if it is not known."""

    statement: Statement
    slots: Sequence[int | None]
    is_gradient: bool = False


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    equation: Any
    statement: Statement
    is_backward: bool
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    bodies: tuple[Body, ...] = ()
    """A scan's body; a while's test and body; a cond's branches by index."""
    claims: list[Claim] = dataclasses.field(default_factory=list)
    """Those that are complete after it."""
    operands: tuple[int, ...] = ()
    """What its statement as a whole reads."""
    frees: tuple[int, ...] = ()
    """The slots that nothing needs after it."""

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)


@dataclasses.dataclass(eq=False)
class Body:
    """Values live in numbered slots, which are unique within the transform."""

    parameters: list[int]
    results: list[int] = dataclasses.field(default_factory=list)
    steps: list[Step] = dataclasses.field(default_factory=list)
    constants: dict[int, Any] = dataclasses.field(default_factory=dict)
    types: dict[int, Any] = dataclasses.field(default_factory=dict)
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    """The user's names for slots, as far as they are known."""

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            for body in step.bodies:
                yield from body.all_steps()
            yield step


def flatten(transform: Statement, closed: Any) -> Body:
    """Calls are inlined. Control flow is opened if it holds statements, and else is one step."""
    return _Flattener(Owners(transform, closed.jaxpr)).body(closed, Trail())


class _Flattener:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._numbers = itertools.count()

    def body(self, closed: Any, trail: Trail) -> Body:
        body = Body([])
        body.parameters = [self._slot(body, variable) for variable in closed.jaxpr.invars]
        body.results = self._inline(body, closed, body.parameters, trail)
        return body

    def _slot(self, body: Body, atom: Any) -> int:
        slot = next(self._numbers)
        body.types[slot] = atom.aval
        return slot

    def _constant(self, body: Body, atom: Any, value: Any) -> int:
        slot = self._slot(body, atom)
        body.constants[slot] = value
        return slot

    def _inline(self, body: Body, closed: Any, arguments: list[int], around: Trail) -> list[int]:
        jaxpr = getattr(closed, "jaxpr", closed)
        slots = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            slots[variable] = self._constant(body, variable, value)

        def read(atom: Any) -> int:
            is_literal = isinstance(atom, core.Literal)
            return self._constant(body, atom, atom.val) if is_literal else slots[atom]

        for equation in jaxpr.eqns:
            # A print is not repeated.
            if equation.outvars or not equation.effects:
                reads = list(map(read, equation.invars))
                writes = self._add(body, equation, reads, around.then(equation))
                slots.update(zip(equation.outvars, writes, strict=True))
        return list(map(read, jaxpr.outvars))

    def _add(self, body: Body, equation: Any, reads: list[int], trail: Trail) -> list[int]:
        owner = self._owners.of(equation, trail)
        if jax_internals.only_calls(equation):
            return self._inline(body, parts_of(equation)[0], reads, trail)
        bodies = self._opened(equation, trail)
        inside = [step.statement for inner in bodies for step in inner.all_steps()]
        if all(statement == owner for statement in inside) and not equation.effects:
            bodies = ()
        elif inside:
            owner = _transform_around(inside)
        writes = [self._slot(body, variable) for variable in equation.outvars]
        is_backward = trail.is_backward and not trail.is_recomputed
        body.steps.append(Step(equation, owner, is_backward, tuple(reads), tuple(writes), bodies))
        return writes

    def _opened(self, equation: Any, trail: Trail) -> tuple[Body, ...]:
        if equation.primitive.name not in CONTROL_FLOW:
            return ()
        parts = parts_of(equation)
        bodies = {n: self.body(parts[n], trail) for n in in_statement_order(equation, trail)}
        return tuple(bodies[index] for index in range(len(parts)))


def in_statement_order(equation: Any, trail: Trail) -> list[int]:
    """The indices of control flow's parts, in the order in which the owners are to be asked."""
    written = [inner.jaxpr for inner in jax_internals.inner_jaxprs(equation)]
    ranks = [written.index(part.jaxpr) for part in parts_of(equation)]
    return sorted(range(len(ranks)), key=ranks.__getitem__, reverse=trail.is_backward)


def _transform_around(statements: list[Statement]) -> Statement:
    """The innermost that holds them all, but for equations whose owner is not known."""
    chains = [statement._chain() for statement in dict.fromkeys(statements)]
    deepest = max(chains, key=len)
    known = [chain for chain in chains if not chain[-1]._node.body] or [deepest]
    shared: list[Statement] = [
        groups[0] for groups in zip(*known, strict=False) if len(set(groups)) == 1
    ]
    return next((group for group in reversed(shared) if group.kind == "transform"), shared[-1])
