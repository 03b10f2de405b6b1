"""A statement or a primitive that has just run, as the search needs to know it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from inspector.analysis.nans import causes
from inspector.analysis.nans.taint import Compute, plain
from inspector.analysis.stepping.bodies import Body, Step
from inspector.analysis.stepping.walker import bind
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement, data_symbols, walk
from inspector.rules.mixed.casting import words

_SELECTIONS = ("where", "select", "select_n")
_ELEMENTWISE = words("""
    add sub mul div rem pow integer_pow square sqrt rsqrt reciprocal exp exp2 expm1 log log2
    log10 log1p tan sinh cosh asin acos atanh acosh arcsin arccos arctanh arccosh lgamma digamma
    erf_inv subtract multiply divide true_divide truediv floordiv floor_divide mod power add_any
    astype convert_element_type where select_n
""")
_MOVES = words("""
    getitem setitem triu tril where reshape transpose T astype copy asarray array broadcast_to tile
    fill_diagonal set stack concatenate expand_dims
""")
_REACH_OF_WHERE = 3
"""How many statements may lie between a value and the `where` that drops it."""


@dataclasses.dataclass(slots=True)
class Site:
    statement: Statement
    name: str
    """Of the function or the primitive."""
    operands: Sequence[Any]
    compute: Compute | None
    """Runs it again on other operands, where that is safe."""
    named: Callable[[], dict[str, Any]]
    """The statement's operands by the user's names."""
    explain: Callable[[Any, int], str | None]
    """The cause, from a result and a flat index in it."""
    is_elementwise: bool
    is_backward: bool = False
    is_inside: bool = False
    """Whether it is a primitive, whose results need not be its statement's."""

    @property
    def only_moves(self) -> bool:
        return self.name in _MOVES

    @property
    def forward(self) -> Statement:
        return self.statement.forward or self.statement


def of_statement(statement: Statement, operands: dict[int, Any], compute: Compute) -> Site:
    node, name = statement._node, causes.short_name(statement)
    values = {number: plain(value) for number, value in operands.items()}

    def explain(result: Any, at: int) -> str | None:
        given = [operands[o.id] if type(o) is Symbol else o for o in node.operands]
        cause = causes.of_operation(name, given, result, at)
        return cause or causes.of_library_call(statement, values, result)

    return Site(
        statement,
        name,
        list(operands.values()),
        None if node.kind == "host" else compute,
        lambda: {_label(statement, s): values[s.id] for s in data_symbols(node)},
        explain,
        name in _ELEMENTWISE or isinstance(node.operation.function, np.ufunc),
    )


def of_step(statement: Statement, step: Step, body: Body, values: dict[int, Any]) -> Site:
    operands = [values[slot] for slot in step.reads if slot in values]

    def named() -> dict[str, Any]:
        labels = {s.name: _label(statement, s) for s in data_symbols(statement._node)}
        slots = (s for s in step.operands or step.reads if s in values and s not in body.constants)
        names = {s: body.names.get(s, f"operand {n}") for n, s in enumerate(slots, 1)}
        return {labels.get(name, name): plain(values[slot]) for slot, name in names.items()}

    def explain(result: Any, at: int) -> str | None:
        cause = causes.of_operation(step.name, operands, result, at)
        is_vague = cause in (None, causes.CONSTANT)
        return (is_vague and causes.by_name(causes.short_name(statement))) or cause

    compute, is_elementwise = functools.partial(bind, step), step.name in _ELEMENTWISE
    return Site(
        statement, step.name, operands, compute, named, explain, is_elementwise, step.is_backward,
        is_inside=True,
    )  # fmt: skip


def _label(reader: Statement, symbol: Symbol) -> str:
    """A temporary goes by its expression."""
    is_temporary = symbol.name.startswith("%") and reader._ir is not None
    producer = reader._ir.producer(symbol) if is_temporary else None  # type: ignore[union-attr]
    if producer is None:
        return symbol.name
    return "the gradient" if producer.backward else f"`{producer.span.one_line(40)}`"


def feeds_a_where(statement: Statement) -> bool:
    distances = dict.fromkeys(statement._node.outputs, 0)
    for later in _after(statement):
        read = [distances[s] for s in data_symbols(later._node) if s in distances]
        if read and causes.short_name(later) in _SELECTIONS:
            return True
        if read and min(read) < _REACH_OF_WHERE:
            distances.update(dict.fromkeys(later._node.outputs, min(read) + 1))
    return False


def _after(statement: Statement) -> Iterator[Statement]:
    """The forward statements that follow it in the two groups around it."""
    around = statement._chain()[-3:][0]
    statements = walk([around], unroll=True)
    next((other for other in statements if other == statement), None)
    return (other for other in statements if not other.backward)
