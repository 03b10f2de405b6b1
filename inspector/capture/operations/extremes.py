"""`max(x, 0)` hands back one of its operands, so the type of its result depends on the values.

It is recorded as two values: the number in NumPy's dtype, and which type it has. A store or a sum
needs only the first, so a loop's iterations stay alike. Any other use checks the second.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.recorded import Recorded
from inspector.capture.state.provenance import Operand, Picked, Provenance
from inspector.ir.meta import is_ndarray
from inspector.ir.nodes import Operation, Symbol
from inspector.ir.source import Span
from inspector.rules.effects import Callee, Effect
from inspector.rules.numpy import python

_CALLEES = {
    f"builtins.{name}": Callee(
        Operation(name, "function", functools.partial(python.pick, function)),
        f"builtins.{name}.mixed",
        Effect.COMPUTES,
    )
    for name, function in (("max", max), ("min", min))
}
_TYPED = Callee(
    Operation("as_picked", "function", python.as_picked), "builtins.as_picked", Effect.COMPUTES
)
_ARITHMETIC = ("add", "sub", "mul", "truediv")
_PROMOTING = frozenset(
    [*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), "eq", "ne", "lt", "le", "gt", "ge"]
)


class Picking(Pending):
    def __init__(
        self, provenance: Provenance, callee: Callee, items: Sequence[Operand], span: Span
    ) -> None:
        self._provenance, self._span = provenance, span
        self._args = [_as_number(item) for item in items]
        kinds = [item.shadow.kind if type(item.shadow) is Picked else 0 for item in items]
        self._kwargs = {"kinds": kinds} if any(type(kind) is not int for kind in kinds) else {}
        kwargs = {name: Operand(value) for name, value in self._kwargs.items()}
        self._recorded = Recorded(callee, Arguments(provenance, span, self._args, kwargs))

    def finish(self, result: Any) -> Symbol | None:
        function = self._recorded.callee.operation.function
        assert function is not None
        number, kind = pair = function(*(item.value for item in self._args), **self._kwargs)
        self._recorded.finish(pair)
        symbol = self._provenance.peek(Operand(number))
        assert symbol is not None
        typed = functools.partial(_typed, self._provenance, number, kind)
        return Picked(symbol.id, "", symbol.meta, number, kind, typed)


def _typed(provenance: Provenance, number: Any, kind: Any, span: Span) -> Symbol | None:
    value = python.as_picked(number, kind)
    arguments = Arguments(provenance, span, [Operand(number), Operand(kind)], {})
    return Recorded(_TYPED, arguments).finish(value) or provenance.peek(Operand(value))


def _as_number(operand: Operand) -> Operand:
    return Operand(operand.shadow.number) if type(operand.shadow) is Picked else operand


def for_call(provenance: Provenance, name: str, call: Call) -> Pending | None:
    if name not in _CALLEES or call.kwargs or call.is_collected:
        return None
    items = provenance.items(call.first) if len(call.args) == 1 else call.args
    if not items or all(
        isinstance(o.value, np.generic) and type(o.shadow) is not Picked for o in items
    ):
        return None
    if not python.can_pick([_as_number(item).value for item in items]):
        return None
    provenance.has_picked = True
    return Picking(provenance, _CALLEES[name], items, call.span)


def drop_types(name: str, operands: list[Operand]) -> None:
    """Put the bare number in the place of each picked operand whose type has no say."""
    if name == "setitem":
        container = operands[0].value
        if type(operands[2].shadow) is Picked and type(container) is np.ndarray:
            dtypes = container.dtype, operands[2].shadow.meta.dtype
            if dtypes[0] == dtypes[1] or dtypes[0].kind == "f":
                operands[2] = _as_number(operands[2])
    elif name in _PROMOTING:
        for position, other in enumerate(operands[::-1]):
            shadow = operands[position].shadow
            is_numpys = is_ndarray(other.value) or isinstance(other.value, np.generic)
            is_settled = is_numpys and type(other.shadow) is not Picked
            if type(shadow) is Picked and is_settled and other.value.dtype == shadow.meta.dtype:
                operands[position] = _as_number(operands[position])
