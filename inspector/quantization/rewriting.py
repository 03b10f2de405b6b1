"""The quantized program: the same statements, with `quantize` statements before the products."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import jax

from inspector.analysis.alone import data_positions
from inspector.analysis.partitioning.owners import INSERTED
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, data_symbols, walk
from inspector.ir.tree import plain_form
from inspector.meta.inference.rewriting import Rewriter, copies, new_symbol
from inspector.quantization import hooks
from inspector.quantization.products import Found, Operand, Product
from inspector.quantization.rounding import Rounding, for_numpy, quantize
from inspector.quantization.sites import Placement
from inspector.quantization.survey import is_library_call
from inspector.rules.staged.programs import Program, call_program
from inspector.runtime.running.evaluation import uses_x64

Placed = Mapping[Product, Placement]
Marks = dict[Statement, list[tuple[int, Rounding]]]
"""For a statement, the positions of the operands that are rounded."""


def by_holder(placed: Placed) -> dict[Statement, dict[Product, Placement]]:
    """Without the products that nothing is done to."""
    held: dict[Statement, dict[Product, Placement]] = collections.defaultdict(dict)
    for product, placement in placed.items():
        if any(any(site.schemes) for site in placement.sites):
            held[product.holder][product] = placement
    return dict(held)


def likeness(held: Placed) -> Hashable:
    """Iterations that share this share their function, so that their loop compiles as one."""
    return tuple((id(product.closed), product.address, id(own)) for product, own in held.items())


def call_instead(node: Node, function: Any, *further: Symbol) -> None:
    """Make a statement call `function` on its data. The IR is pure, so a write is a result."""
    call = call_program if node.settings.jax else for_numpy(call_program)
    node.operation = Operation(node.operation.name, "function", call, "jax")
    node.operands = (function, *further, *(node.operands[at] for at in data_positions(node)))
    node.form, node.writes, node.data = plain_form(len(node.operands)), (), ()
    node.picks, node.returned = tuple(range(len(node.outputs))), len(node.outputs)
    # The function's jaxpr was made within them.
    node.contexts = ()


def rewrite(found: Found, placed: Placed) -> StatementIR:
    held = by_holder(placed)
    inside = {holder: own for holder, own in held.items() if not _is_direct(holder, own)}
    return _Quantizing(found.ir, marks_of(placed), inside).rewrite(found.ir)


def show(ir: StatementIR, like: StatementIR, marks: Marks) -> StatementIR:
    """Only to look at: `ir` is `like` at sizes that may be symbolic."""
    theirs = {key: statement for key, statement in _by_source(like) if statement in marks}
    own = {statement: marks[theirs[key]] for key, statement in _by_source(ir) if key in theirs}
    return _Quantizing(ir, own, {}).rewrite(ir)


def _by_source(ir: StatementIR) -> Iterator[tuple[Hashable, Statement]]:
    seen = collections.Counter[Hashable]()
    for statement in walk(ir._top(), unroll=True):
        if not statement.backward and statement._node.operation.style != "group":
            seen[statement.span] += 1
            yield (statement.span, seen[statement.span]), statement


def _is_direct(holder: Statement, held: Placed) -> bool:
    """Whether to round the statement's own operands does the same as to round the product's."""
    node = holder._node
    rounded = [
        product.operands[side]
        for product, placement in held.items()
        for side, _ in placement.sites[0].roundings()
    ]
    positions = {
        argument[0]
        for operand in rounded
        if (argument := operand.source.argument)
        if _as_read(node.operands[argument[0]].meta, node).dtype == operand.meta.dtype
    }
    return len(positions) == len(rounded) and not is_library_call(node)


def marks_of(placed: Placed) -> Marks:
    marks: Marks = collections.defaultdict(list)
    for product, placement in placed.items():
        statement = product.statement
        if product.forward is not None or statement._node.body:
            continue
        sites = (dict(site.roundings(product)) for site in reversed(placement.sites))
        roundings = {side: rounding for own in sites for side, rounding in own.items()}
        for side, rounding in sorted(roundings.items()):
            operand, taken = product.operands[side], [at for at, _ in marks[statement]]
            if statement == product.holder and operand.source.argument:
                at, order = operand.source.argument
                axes = tuple(order[axis] for axis in rounding.axes)
                marks[statement].append((at, Rounding(rounding.scheme, axes)))
            elif (found := _position(statement._node, operand, side, taken)) is not None:
                marks[statement].append((found, rounding))
    return dict(marks)


def _position(node: Node, operand: Operand, side: int, taken: list[int]) -> int | None:
    """Where only the jaxpr knows the operand, its symbol is told by its sizes and its name."""
    sizes, name = collections.Counter(operand.meta.shape), operand.source.name
    symbols = set(data_symbols(node))
    fitting = [
        at
        for at, symbol in enumerate(node.operands)
        if type(symbol) is Symbol and symbol in symbols and symbol.meta.is_floating
        if at not in taken and symbol.meta.shape
        if collections.Counter(size for size in symbol.meta.shape if size != 1) <= sizes
    ]

    def rank(at: int) -> tuple[bool, bool, int]:
        symbol = node.operands[at]
        return symbol.name == name, symbol.meta.shape == operand.meta.shape, at if side else -at

    return max(fitting, key=rank, default=None)


class _Quantizing(Rewriter):
    """The statements in `inside` round within their jaxprs. Their bodies show that, as ever."""

    def __init__(self, ir: StatementIR, marks: Marks, inside: Mapping[Statement, Placed]) -> None:
        super().__init__(dict(copies((*ir.inputs, *ir.params))))
        self._marks, self._inside = marks, inside
        self._programs: dict[Hashable, Program] = {}

    def step(self, statement: Statement) -> None:
        old, held = statement._node, self._inside.get(statement)
        if held is None:
            is_in_transform = any(s.kind == "transform" for s in statement._chain()[:-1])
            self._marked(statement, only_describes=is_in_transform)
            return
        body: list[Node] = []
        if not old.body:
            outer, self.current = self.current, body
            self._marked(statement, only_describes=True)
            self.current = outer
        super().step(statement)
        node = self.current[-1]
        call_instead(node, self._program(old, held))
        if len(body) > 1:
            node.kind, node.body = "transform", body

    def _marked(self, statement: Statement, *, only_describes: bool) -> None:
        old = statement._node
        operands = list(self.operands(old))
        for at, rounding in self._marks.get(statement, ()):
            if at < len(operands) and type(operands[at]) is Symbol:
                operands[at] = self._quantize(old, operands[at], rounding)
                if only_describes:
                    node = self.current[-1]
                    node.place, node.operation = (
                        "nowhere",
                        Operation("quantize", "function", rule=INSERTED),
                    )
        self.define(self.add(old, tuple(operands)), old, [s.meta for s in old.outputs])

    def _quantize(self, product: Node, symbol: Symbol, rounding: Rounding) -> Symbol:
        function = (
            for_numpy(quantize) if symbol.meta.is_numpy and not product.settings.jax else quantize
        )
        operation = Operation("quantize", "function", function, "jax")
        node = Node("api", operation, product.span, plain_form(2), (symbol, rounding), picks=(0,))
        node.settings = product.settings
        node.outputs = (new_symbol("", _as_read(symbol.meta, product)),)
        self.current.append(node)
        return node.outputs[0]

    def _program(self, old: Node, held: Placed) -> Program:
        key = likeness(held)
        if key not in self._programs:
            hooked = hooks.Hooked(held, hooks.quantized)
            with jax.enable_x64(uses_x64(old)):
                closed = jax.make_jaxpr(hooked.__call__)(*next(iter(held)).closed.in_avals)
            self._programs[key] = Program(closed, lambda _: False)
        return self._programs[key]


def _as_read(meta: MetaInfo, product: Node) -> MetaInfo:
    """JAX narrows NumPy's 64 bits as it takes an array in."""
    if not (meta.is_numpy and product.settings.jax):
        return meta
    with jax.enable_x64(uses_x64(product)):
        return MetaInfo(meta.shape, jax.dtypes.canonicalize_dtype(meta.dtype), meta.stop_gradient)
