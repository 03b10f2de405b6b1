"""Rules for products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp

from inspector.rules.arrays.numpy_values import cast
from inspector.rules.numpy.rows import FINITE_IF_COMPLEX, PRODUCT, row, rule
from inspector.rules.registry import Target


def _multi_dot(target: Target, arrays: Any) -> Any:
    return jnp.linalg.multi_dot([cast(target, array, target.dtype) for array in arrays])


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return jnp.diagonal(a, offset, axis1, axis2).sum(-1)


def register_rules() -> None:
    product = functools.partial(row, traits=FINITE_IF_COMPLEX | PRODUCT)
    product("numpy ndarray: dot", "&a &b ; out")
    product("numpy: outer", "&a &b out")
    product("numpy: inner vdot kron", "&a &b")
    product("numpy: tensordot", "&a &b axes")
    product("numpy: cross", "&a &b axisa axisb axisc axis")
    product("numpy.linalg: matmul outer", "&x1 &x2")
    product("numpy.linalg: cross vecdot", "&x1 &x2 ; axis")
    product("numpy.linalg: tensordot", "&x1 &x2 ; axes")
    product(
        "numpy: einsum",
        "subscripts &operands... ; out -dtype -optimize",
        when=lambda given: isinstance(given["subscripts"], str),
    )
    rule("numpy.linalg: multi_dot", "%arrays", _multi_dot, FINITE_IF_COMPLEX | PRODUCT)
    row("numpy ndarray: trace", "&a offset axis1 axis2 -dtype out", function=_trace)
    row(
        "numpy.linalg: trace",
        "&x ; offset -dtype",
        function=lambda x, offset=0: _trace(x, offset, -2, -1),
    )
