"""Which statement's result is a symbol's value, and which its gradient."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator

from inspector.analysis.partitioning.owners import recipe_of
from inspector.analysis.values.recomputing import Source
from inspector.capture.recovery.backward import cotangent_name
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, data_symbols, passed_in, select, walk

_PRODUCTS = ("matmul", "mul", "multiply", "dot", "dot_general", "einsum")


def outermost(ir: StatementIR, symbol: Symbol) -> Symbol:
    """For the argument of a transform's function, what was passed to the transform."""
    while (producer := ir.producer(symbol)) is not None:
        outer = dict(passed_in(producer._node)).get(symbol)
        if outer is None:
            break
        symbol = outer
    return symbol


def stand_ins(
    ir: StatementIR, symbol: Symbol, gradients_in: Callable[[Statement], Gradients]
) -> Iterator[Source]:
    """Inside a transform, other results with the same value, for one that has no array."""
    producer = ir.producer(symbol)
    if producer is None or not any(group.kind == "transform" for group in producer._chain()[:-1]):
        return
    if (primal := _differentiated_by(producer, symbol)) is not None:
        yield from gradients_in(producer).sources(primal)
    elif "value_and_grad(" in producer.name and symbol == producer.outputs[0]:
        ends = _unread_scalars(producer)
        yield from [Source(ends[0], 0)] if len(ends) == 1 else ()
    elif not producer._node.body and not producer.backward and not recipe_of(producer):
        alike = [own for own in producer.inputs if own.meta.text == symbol.meta.text]
        is_sole = len(alike) == len(producer.outputs) == 1 and producer._node.place == "device"
        if is_sole and (source := of_value(ir, alike[0])) and source.statement.kind != "call":
            yield source
            yield from stand_ins(ir, alike[0], gradients_in)


def _unread_scalars(transform: Statement) -> list[Statement]:
    inside = list(walk(transform.body[:1], unroll=True))
    read = {symbol for statement in inside for symbol in data_symbols(statement._node)}
    own = (s for s in inside if s._node.operation.style != "group" and len(s.outputs) == 1)
    return [
        statement
        for statement in own
        if (result := statement.outputs[0]) not in read
        and result.meta.text == transform.outputs[0].meta.text
        and _is_active(result)
        and not any(
            group.kind == "transform" for group in statement._chain()[len(transform._chain()) : -1]
        )
    ]


def _differentiated_by(transform: Statement, result: Symbol) -> Symbol | None:
    """For a result of `grad` or `value_and_grad`, the argument that it is the gradient of."""
    node, name = transform._node, transform.name.partition("(")[0]
    if not (node.body and name.endswith("grad")):
        return None
    arguments = [symbol for symbol in node.body[0].outputs if symbol.meta.is_floating]
    count = len(arguments)
    gradients = node.outputs[-count:] if "value_and" in name else node.outputs[:count]
    if [s.meta.text for s in arguments] != [s.meta.text for s in gradients]:
        return None
    return dict(zip(gradients, arguments, strict=True)).get(result)


def of_value(ir: StatementIR, symbol: Symbol) -> Source | None:
    """None for an input."""
    producer = ir.producer(symbol)
    return Source(producer, producer._node.outputs.index(symbol)) if producer else None


class Gradients:
    """With `within`, those of that transform alone."""

    def __init__(self, ir: StatementIR, within: Statement | None = None) -> None:
        self._ir = ir
        self._readers: dict[Symbol, list[Statement]] = collections.defaultdict(list)
        self._backward: dict[Statement, Statement] = {}
        self._outer: dict[Symbol, Symbol] = {}
        has_backward = next(select(ir, lambda node: node.backward), None) is not None
        for statement in (
            walk([within] if within else ir._top(), unroll=True) if has_backward else ()
        ):
            self._add(statement)

    def _add(self, statement: Statement) -> None:
        node = statement._node
        self._outer.update((own, self._outer.get(x, x)) for own, x in passed_in(node))
        if node.body or node.runs:
            return
        if not node.backward:
            for symbol in data_symbols(node):
                self._readers[self._outer.get(symbol, symbol)].append(statement)
        elif statement.name != "recompute" and (forward := statement.forward) is not None:
            self._backward.setdefault(forward, statement)

    def sources(self, symbol: Symbol) -> Iterator[Source]:
        """Each of them is its gradient, but not all can be had."""
        symbol = self._outer.get(symbol, symbol)
        source = of_value(self._ir, symbol)
        if source is not None and source.statement in self._backward:
            yield source._replace(is_gradient=True)
        elif source is not None and source.statement.name.endswith("add"):
            # A sum hands its gradient on unchanged, and so has no backward statement.
            for term in data_symbols(source.statement._node):
                if term.meta.shape == symbol.meta.shape and len(self._readers[term]) == 1:
                    own = of_value(self._ir, term)
                    yield from [own._replace(is_gradient=True)] if own else ()
        yield from self._after_first_reader(symbol)

    def _after_first_reader(self, symbol: Symbol) -> Iterator[Source]:
        """Its backward statement comes last, and adds up what the other readers sent back."""
        readers = [reader for reader in self._readers[symbol] if _is_differentiated(reader)]
        readers = [r for r in readers if any(x.meta.is_floating for x in r._node.outputs)]
        if not readers:
            return
        reader, backward = readers[0], self._backward.get(readers[0])
        read = list(dict.fromkeys(data_symbols(reader._node)))
        own = next(x for x in read if self._outer.get(x, x) == symbol)
        is_alike = functools.partial(_is_alike, own)
        if backward is None:
            is_sum = reader.name.endswith("add") and len(readers) == 1
            if is_sum and is_alike(reader._node.outputs[0]) and _is_active(own):
                yield from self.sources(reader._node.outputs[0])
            return
        rivals = [x for x in read if is_alike(x) and _is_active(x)]
        positions = [p for p, x in enumerate(backward._node.outputs) if is_alike(x)]
        if len(positions) == 1 < len(rivals) and _has_sure_names(backward):
            rivals = [x for x in rivals if cotangent_name(x) == backward.outputs[positions[0]].name]
        if own in rivals and len(rivals) == len(positions):
            yield Source(backward, positions[rivals.index(own)])


def _has_sure_names(backward: Statement) -> bool:
    """If one factor of a product is differentiated, the other tells which, but not in a scan."""
    is_nested = any(group.backward and group.kind == "transform" for group in backward._chain())
    return backward.name.rpartition(".")[2] in _PRODUCTS and not is_nested


def _is_active(symbol: Symbol) -> bool:
    return not symbol.meta.stop_gradient


def _is_alike(one: Symbol, other: Symbol) -> bool:
    return other.meta.is_floating and one.meta.shape == other.meta.shape


def _is_differentiated(statement: Statement) -> bool:
    return any(
        child.backward for group in statement._chain()[:-1] for child in group._node.body[-1:]
    )
