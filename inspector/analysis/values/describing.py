"""A statement's or a symbol's arrays, their gradients, and summaries of both."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.analysis.subject import Subject
from inspector.analysis.values import sources
from inspector.analysis.values.recomputing import Source, gather, own_copy
from inspector.analysis.values.summary import Summary, summarize
from inspector.errors import InputError, ReplayError
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, walk


@dataclasses.dataclass(frozen=True, repr=False)
class Description:
    values: list[Summary]
    gradients: list[Summary]
    """Of those arrays for which the trace has one."""

    def __str__(self) -> str:
        return "\n".join(map(str, (*self.values, *self.gradients)))

    __repr__ = __str__


def value(subject: Subject, target: Any) -> Any:
    symbols = symbols_of(subject.ir, target)
    values, _ = _compute(subject, symbols, with_values=True, with_gradients=False)
    return values[0] if len(values) == 1 else tuple(values)


def gradient(subject: Subject, target: Any) -> Any:
    symbols = symbols_of(subject.ir, target)
    _, gradients = _compute(subject, symbols, with_values=False, with_gradients=True)
    if all(own is None for own in gradients):
        what = target._where() if isinstance(target, Statement) else symbols[0].name
        raise InputError(
            f"The trace has no gradient of {what}. A value has one if a backward pass, such as "
            "that of jax.grad, goes through it and leaves it in an array of its own."
        )
    return gradients[0] if len(gradients) == 1 else tuple(gradients)


def describe(subject: Subject, target: Any, index: Sequence[int] | None) -> Description:
    symbols = symbols_of(subject.ir, target)
    values, gradients = _compute(subject, symbols, with_values=True, with_gradients=True)
    names = ["result" if symbol.name.startswith("%") else symbol.name for symbol in symbols]
    own = [summarize(name, array, index) for name, array in zip(names, values, strict=True)]
    # A gradient is shown at the same slice as its value.
    slices = [summary.slice.index if summary.slice else None for summary in own]
    return Description(
        own,
        [
            summarize(f"∂{name}", array, at if np.shape(array) == np.shape(primal) else None)
            for name, array, primal, at in zip(names, gradients, values, slices, strict=True)
            if array is not None
        ],
    )


def symbols_of(ir: StatementIR, target: Any) -> list[Symbol]:
    if isinstance(target, Symbol):
        made = ir.producer(target) if target.id >= 0 else None
        known = made._node.outputs if made else (*ir.inputs, *ir.params)
        if not any((s.id, s.name) == (target.id, target.name) for s in known):
            raise InputError(f"{target} is no symbol of {ir.name}.")
        return [next(symbol for symbol in known if symbol.id == target.id)]
    if not isinstance(target, Statement):
        kind = type(target).__name__
        raise InputError(f"Pass a statement or a symbol of `trace.ir`, not a {kind}.")
    if target.id < 0:
        raise InputError(f"{target.name} is a primitive. Ask for the statement that holds it.")
    symbols = _results(target)
    if not symbols:
        raise InputError(f"{target._where()} gives no value.")
    makers = [ir.producer(symbol) for symbol in symbols]
    if not all(maker and any(s.span == target.span for s in maker._chain()) for maker in makers):
        raise InputError(f"{target._where()} is no statement of {ir.name}.")
    return [own for symbol in symbols for own in symbols_of(ir, symbol)]


def _results(statement: Statement) -> list[Symbol]:
    """A loop makes a symbol of one name in each iteration, and the last is its result."""
    symbols = list(statement.outputs)
    if statement.kind == "loop":
        return list({symbol.name: symbol for symbol in sorted(symbols, key=hash)}.values())
    if symbols or statement.kind not in ("call", "layer"):
        return symbols
    # What a transform's function returns is known only to the transform.
    *_, last = (
        s for s in walk([statement], unroll=True) if s is statement or _is_own(s, statement)
    )
    return [] if last is statement else list(last._node.outputs)


def _is_own(inner: Statement, group: Statement) -> bool:
    between = inner._chain()[len(group._chain()) : -1]
    has_results = inner._node.outputs and inner._node.operation.style != "group"
    return bool(has_results) and all(other.kind != "transform" for other in between)


def _compute(
    subject: Subject, symbols: list[Symbol], *, with_values: bool, with_gradients: bool
) -> tuple[list[Any], list[Any]]:
    ir, inputs = subject.ir, subject.values("Recomputing an array")
    symbols = [sources.outermost(ir, symbol) for symbol in symbols]
    own = {symbol: sources.of_value(ir, symbol) for symbol in symbols if with_values}
    links = sources.Gradients(ir) if with_gradients else None
    backward = {symbol: list(links.sources(symbol)) if links else [] for symbol in symbols}
    gradients_in = functools.cache(functools.partial(sources.Gradients, ir))
    others = {symbol: list(sources.stand_ins(ir, symbol, gradients_in)) for symbol in own}
    lists = (*backward.values(), *others.values())
    wanted = {*filter(None, own.values()), *(source for each in lists for source in each)}
    found = gather(subject, inputs, wanted)

    def value_of(symbol: Symbol) -> Any:
        source = own[symbol]
        if source is None:
            return own_copy(inputs[symbol.id])
        if source in found:
            return found[source]
        for other in others[symbol]:
            if other in found and _fits(other, found[other], symbol, ir):
                return found[other]
        raise ReplayError(_why_missing(source))

    def gradient_of(symbol: Symbol) -> Any:
        arrays = (
            found[s] for s in backward[symbol] if s in found and _fits(s, found[s], symbol, ir)
        )
        return next(arrays, None)

    return [value_of(s) for s in symbols if with_values], list(map(gradient_of, symbols))


def _fits(source: Source, array: Any, symbol: Symbol, ir: StatementIR) -> bool:
    """A scan's iterations each see a part of the gradient of what comes from outside."""
    producer, reader = ir.producer(symbol), source.statement.forward or source.statement
    around = [group for group in reader._chain() if group.kind == "transform"]
    inside = [group for group in around if producer is None or group not in producer._chain()[:-1]]
    repeats = any(word in group.name for group in inside for word in ("scan", "loop", "lax.map"))
    return not repeats or np.shape(array) == symbol.meta.shape


def _why_missing(source: Source) -> str:
    statement = source.statement
    if statement.failed:
        return f"{statement._where()} raised {statement._node.raised}, and so gave no value."
    if not any(group.kind == "transform" for group in statement._chain()[:-1]):
        return f"{statement._where()} cannot be run again, or needs a statement that cannot."
    return (
        f"{statement._where()} has no array of its own when the program runs. It may be in a "
        "branch that is not taken, in shard_map, or among the parts that JAX leaves out."
    )
