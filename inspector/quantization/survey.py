"""Find a program's products, and follow its weights to them."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from inspector.analysis.alone import Alone, data_positions
from inspector.interpreter import Interpreter
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.quantization.equations import Equations
from inspector.quantization.products import Found
from inspector.quantization.sources import Source, Sources
from inspector.rules.arrays import selections
from inspector.rules.mixed.casting import words
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import Program
from inspector.runtime.running.evaluation import LoweringError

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
            arguments = [self._argument(at, node.operands[at]) for at in data_positions(node)]
            results = Equations(statement, closed, sources, self.found).all(arguments)
        return list(map(sources.of_result, node.outputs, results))

    def _argument(self, at: int, operand: Any) -> Source:
        if type(operand) is not Symbol:
            return self._sources.fresh()
        return self.read(operand)._replace(argument=(at, tuple(range(len(operand.meta.shape)))))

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
        node, name = statement._node, statement._node.operation.last_name
        multiplies = name in _MULTIPLYING and any(s.meta.is_floating for s in node.outputs)
        if not (multiplies or name in _REORDERING or is_library_call(node)) or node.raised:
            return None
        closed = None
        if node.place == "device" and not selections.involves(node):
            data = set(data_positions(node))
            operands = (
                _meta(o) if at in data else _key_of(o) for at, o in enumerate(node.operands)
            )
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


def _meta(operand: Any) -> MetaInfo:
    return operand.meta if type(operand) is Symbol else MetaInfo.of(operand)


def _staged(statement: Statement) -> Any:
    try:
        return Alone(statement).jaxpr()
    except LoweringError:
        return None
