"""Sizes decide whether a strided NumPy array is contiguous, and so whether `reshape` copies it."""

from __future__ import annotations

from inspector.ir.nodes import Node
from inspector.meta.inference.measuring import MisfitError
from inspector.rules import effects

_STRIDING_NAMES = """
    getitem T mT transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis flip fliplr
    flipud rot90 diagonal broadcast_to broadcast_arrays sliding_window_view split array_split hsplit
    vsplit dsplit unstack rearrange real imag einsum asfortranarray
"""
_STRIDING = frozenset(_STRIDING_NAMES.split())


class Layouts:
    def __init__(self, *, has_writes: bool) -> None:
        self._has_writes = has_writes
        self._strided: set[int] = set()

    def check(self, node: Node, *, is_resized: bool) -> None:
        """Call it for each recorded leaf, in order."""
        if node.settings.jax:
            return
        name = node.operation.last_name
        is_strided = any(symbol.id in self._strided for symbol in node.symbols())
        is_view = name in effects.VIEWS_BY_LAYOUT and self._has_writes
        if is_strided and is_resized and (is_view or effects.reads_layout(name, node.operands)):
            raise MisfitError(node.span, "depends on a memory order that other sizes may change")
        is_fortran = any(type(o) is str and o.upper() == "F" for o in node.operands)
        if name in _STRIDING or is_fortran or (is_strided and name not in ("copy", "flatten")):
            self._strided.update(symbol.id for symbol in node.outputs)
