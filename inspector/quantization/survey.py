"""Find a program's products, and follow its weights to them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import jax

from inspector.interpreter import Interpreter
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.quantization.equations import Equations
from inspector.quantization.products import Found
from inspector.quantization.sources import Source, Sources
from inspector.rules import selections
from inspector.rules.casting import words
from inspector.rules.composites import Composite
from inspector.rules.programs import Program
from inspector.runtime.evaluation import Lowering, LoweringError

_MULTIPLYING = words("""
    matmul imatmul dot dot_general einsum tensordot inner vdot vecdot matvec vecmat multi_dot
    batch_matmul conv conv_general_dilated conv_with_general_padding conv_transpose convolve
    correlate convolve2d correlate2d dot_product_attention
""")
_REORDERING = words("T mT transpose swapaxes moveaxis matrix_transpose astype asarray")
_PLAIN_CONSTANTS = (int, float, str, slice, type(None), type(Ellipsis))


def find(ir: StatementIR, data: Collection[int]) -> Found:
    survey = _Survey(ir, Sources(ir, data))
    survey.run(ir._top())
    return survey.found


def is_library_call(node: Node) -> bool:
    return bool(node.operands) and isinstance(node.operands[0], (Program, Composite))


class _Survey(Interpreter):
    """Its values are sources."""

    def __init__(self, ir: StatementIR, sources: Sources) -> None:
        super().__init__(dict(sources.of_inputs))
        self.found, self._sources = Found(ir, input_bits=sources.input_bits), sources
        self._staged: dict[Hashable, tuple[Node, Any]] = {}

    def read(self, symbol: Symbol) -> Source:
        return self.values.get(symbol.id) or self._sources.fresh()

    def apply(self, statement: Statement) -> Sequence[Source]:
        node, sources = statement._node, self._sources
        if (closed := self._jaxpr(statement)) is None:
            results = self._unopened(node)
        else:
            symbols = [(at, o) for at, o in enumerate(node.operands) if type(o) is Symbol]
            arguments = [
                self.read(symbol)._replace(argument=(at, tuple(range(len(symbol.meta.shape)))))
                for at, symbol in symbols
            ]
            results = Equations(statement, closed, sources, self.found).all(arguments)
        return list(map(sources.of_result, node.outputs, results))

    def _unopened(self, node: Node) -> list[Source]:
        read = [self.read(symbol) for symbol in node.symbols()]
        constants = tuple(o for o in node.operands if type(o) is not Symbol)
        results = [self._sources.joined(read) for _ in node.outputs]
        if len(read) != 1 or not all(type(o) in _PLAIN_CONSTANTS for o in constants):
            return results
        is_row = node.operation.name == "getitem" and [*map(type, constants)] == [int]
        if is_row and read[0].order == tuple(range(len(node.operands[0].meta.shape))):
            name, order = f"{read[0].name}[{constants[0]}]", read[0].order[:-1]
            results = [result._replace(name=name, order=order) for result in results]
        work = hash((node.operation.name, repr(constants), read[0].identity))
        return [result._replace(identity=(work, n)) for n, result in enumerate(results)]

    def _jaxpr(self, statement: Statement) -> Any:
        """None unless it may multiply or transpose."""
        node, name = statement._node, statement._node.operation.name.rpartition(".")[2]
        multiplies = name in _MULTIPLYING and any(s.meta.is_floating for s in node.outputs)
        if not (multiplies or name in _REORDERING or is_library_call(node)) or node.raised:
            return None
        closed = None
        if node.place == "device" and not selections.involves(node):
            operands = (o.meta if type(o) is Symbol else _key_of(o) for o in node.operands)
            # One jitted function may be called by many statements.
            is_plain = is_library_call(node) and not node.contexts
            key = (node.settings, node.picks) if is_plain else node.id, *operands
            if key not in self._staged:
                self._staged[key] = node, _staged(statement)
            closed = self._staged[key][1]
        if closed is None and multiplies:
            self.found.left.setdefault("it runs on the host or has no fixed size", statement)
        return closed


def _key_of(constant: Any) -> Hashable:
    return repr(constant) if type(constant) in _PLAIN_CONSTANTS else id(constant)


def _staged(statement: Statement) -> Any:
    """Each operand is an argument of its own, also in `x @ x`."""
    old = statement._node
    node = old.bare_copy(
        tuple(
            Symbol(at, o.name, o.meta) if type(o) is Symbol else o
            for at, o in enumerate(old.operands)
        )
    )
    node.outputs, symbols = old.outputs, list(node.symbols())

    def run(*arguments: Any) -> Sequence[Any]:
        pairs = zip(symbols, arguments, strict=True)
        values = {s.id: x if s.meta.is_array else (x, x) for s, x in pairs}
        return Lowering(values).apply(Statement(node))

    try:
        with jax.enable_x64(bool(dict(old.settings.jax).get("enable_x64", True))):
            return jax.make_jaxpr(run)(*(_abstract(symbol.meta) for symbol in symbols))
    except LoweringError:
        return None


def _abstract(meta: MetaInfo) -> Any:
    if meta.is_array:
        return MetaInfo(meta.shape, meta.dtype, weak_type=meta.weak_type).to_struct()
    return {"bool": False, "int": 0, "complex": 0j}.get(meta.dtype, 0.0)
