"""Which operations broadcast or contract their operands, by their `short_name`."""

from __future__ import annotations

import numpy as np

from inspector.ir.nodes import Node
from inspector.ir.text import BINARY_SIGNS
from inspector.meta.operands import short_name

_LIBRARIES = ("numpy.", "jax.", "scipy.special.", "scipy.linalg.")
_SIGNS = frozenset(BINARY_SIGNS) - {"matmul"}
IN_PLACE = frozenset(f"i{name}" for name in _SIGNS)
ELEMENTWISE = frozenset(
    name
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.nin == 2 and function.signature is None
) | {*_SIGNS, *IN_PLACE, "where", "clip", "isclose", "allclose", "xlogy", "xlog1py"}
CONTRACTING = frozenset(
    {"matmul", "imatmul", "dot", "inner", "vdot", "vecdot", "tensordot", "einsum", "outer"}
    | {"dot_general", "conv_general_dilated"}
)
JOINING = frozenset({"concatenate", "concat", "stack", "hstack", "vstack", "append"})


def known_name(node: Node) -> str:
    """Its short name if it is NumPy's or JAX's: another library's `dot` may be anything."""
    operation = node.operation
    if operation.style == "function" and not operation.name.startswith(_LIBRARIES):
        return ""
    if operation.name.startswith("at."):
        return operation.name
    # Such as `numpy.add.outer` and `numpy.char.add`.
    owner = operation.name.rpartition(".")[0].rpartition(".")[2]
    return (
        "" if owner in ELEMENTWISE or owner in ("char", "strings", "random") else short_name(node)
    )
