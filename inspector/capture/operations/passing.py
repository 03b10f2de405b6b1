"""A NumPy function that hands back its very argument makes no statement, and so needs guards.

`np.squeeze` does that only at some sizes, and `np.diff` only for `n=0`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inspector.capture.operations import measures
from inspector.capture.operations.arguments import Arguments
from inspector.ir.nodes import Symbol
from inspector.rules.mixed.casting import words

_AT_ANY_SIZE = words("""
    array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite require astype
    atleast_1d atleast_2d atleast_3d real real_if_close conj conjugate float64 float32 float16
    complex128 complex64 int64 int32 getitem item
""")


def guard(name: str, arguments: Arguments, passed: Sequence[Any], made: Sequence[Symbol]) -> None:
    """`passed` are the arguments among its results, and `made` the symbols of the others."""
    module, last = name.partition(".")[0], name.rpartition(".")[2]
    if module not in ("numpy", "ndarray", "scipy"):
        return
    graph, span = arguments.provenance.graph, arguments.span
    arrays: list[tuple[Any, Symbol]] = []
    for _, value, symbol in arguments.tracked():
        if symbol.meta.is_array and symbol.meta.shape:
            arrays.append((value, symbol))
        elif last not in _AT_ANY_SIZE or not symbol.meta.is_array:
            graph.guard(symbol, value, span)
    if last in _AT_ANY_SIZE:
        return
    measures.guard_sizes(arguments)
    for value, symbol in arrays:
        if last == "squeeze":
            graph.sizes.guard_no_ones(symbol, span)
        elif last != "broadcast_arrays":
            graph.sizes.guard_shape(symbol, span)
        elif any(value is own for own in passed):
            graph.sizes.guard_same_shape(symbol, made[0] if made else arrays[0][1], span)
