"""Keep the shadows of items while Python slices, joins and changes lists and tuples.

The operation is repeated on lists of the items' operands.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Pending
from inspector.capture.state.provenance import Operand, Provenance, shadow_for
from inspector.ir.nodes import Symbol
from inspector.ir.source import Span

_CONVERSIONS = ("builtins.list", "builtins.tuple", "builtins.list.copy")
_CHANGES = {f"builtins.list.{name}" for name in ("insert", "pop", "extend", "reverse")}


class Rearranging(Pending):
    """`items` are the operands of the result's items, or of `changed`'s."""

    def __init__(
        self, provenance: Provenance, items: list[Operand], changed: Any = None, taken: Any = None
    ) -> None:
        self._provenance, self._items = provenance, items
        self._changed, self._taken = changed, taken

    def finish(self, result: Any) -> Symbol | None:
        sequence = result if self._changed is None else self._changed
        self._provenance.remember_items(sequence, self._items)
        return shadow_for(self._taken, result)


def for_operator(
    provenance: Provenance, name: str, operands: Sequence[Operand], span: Span
) -> Pending | None:
    if len(operands) != 2 or not any(provenance.holds_shadows(o.value) for o in operands):
        return None
    first, second = (provenance.items(operand) for operand in operands)
    other = operands[1].value
    if first is None:
        return None
    if name in ("add", "iadd") and second is not None:
        return Rearranging(provenance, first + second)
    is_cut = name == "getitem" and type(other) is slice and _are_plain(other)
    if is_cut or (name == "mul" and type(other) is int):
        provenance.steer(operands[1], span)
        function: Callable[..., Any] = getattr(operator, name)
        return Rearranging(provenance, function(first, other))
    return None


def for_call(provenance: Provenance, name: str, call: Call) -> Pending | None:
    operands = [*filter(None, [call.receiver]), *call.args]
    if call.kwargs or (name not in _CONVERSIONS and name not in _CHANGES):
        return None
    # Listing the items comes last, or a loop that grows a list would take quadratic time.
    has_shadows = any(o.shadow or provenance.holds_shadows(o.value) for o in operands)
    if not has_shadows or (items := provenance.items(operands[0])) is None:
        return None
    if name in _CONVERSIONS:
        return Rearranging(provenance, items)
    method, args = name.rpartition(".")[2], list[Any](call.args)
    if method == "extend":
        args = [provenance.items(operand) for operand in call.args]
    elif args:
        provenance.steer(call.first, call.span)
        args[0] = call.first.value if type(call.first.value) is int else None
    try:
        taken = getattr(items, method)(*args)
    except (TypeError, IndexError):
        return None
    return Rearranging(provenance, items, call.owner, taken)


def _are_plain(cut: slice) -> bool:
    bounds = (cut.start, cut.stop, cut.step)
    return all(bound is None or type(bound) is int for bound in bounds) and cut.step != 0
