"""The settings of JAX that a file runs under, and those of statements that differ from them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import jax

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node
from inspector.rules import contexts
from inspector.runtime.running.evaluation import uses_x64
from inspector.runtime.source.literals import call

_DEFAULTS = {
    "default_matmul_precision": None,
    "numpy_dtype_promotion": "standard",
    "numpy_rank_promotion": "allow",
    "default_prng_impl": "threefry2x32",
    "threefry_partitionable": True,
}
_WIDE_DTYPES = ("float64", "int64", "uint64", "complex128")
_PRODUCTS = ("mat", "dot", "inner", "einsum", "linalg", "conv", "corr", "cov", "poly")


def is_wide(nodes: Sequence[Node], inputs: Sequence[MetaInfo]) -> bool:
    """Whether the file needs 64 bits."""
    return any(uses_x64(node) and not node.is_guard for node in nodes) or any(
        meta.is_array and str(meta.dtype) in _WIDE_DTYPES for meta in inputs
    )


def of_file(nodes: Sequence[Node], *, is_wide: bool) -> list[str]:
    """GPUs and TPUs would multiply float32 matrices at a lower precision than NumPy."""
    multiplies = any(
        word in node.operation.name
        for node in nodes
        if not node.settings.jax
        and any(s.meta.dtype in ("f4", "c8") for s in node.outputs if s.meta.is_array)
        for word in _PRODUCTS
    )
    return [f"jax.enable_x64({is_wide})", *['jax.default_matmul_precision("highest")'] * multiplies]


@contextlib.contextmanager
def entered(node: Node, *, is_wide: bool) -> Iterator[tuple[str, ...]]:
    """Enter a statement's settings. It gives the `with` items that do so in the file."""
    usual = {**_DEFAULTS, "enable_x64": is_wide}
    own = {name: value for name, value in node.settings.jax if name in usual}
    # So that a natural product has its rule's jaxpr.
    precise = {} if node.settings.jax else {"default_matmul_precision": "highest"}
    with contextlib.ExitStack() as stack:
        for name, value in (usual | own | precise).items():
            if contexts.jax_flag(name) != value:
                stack.enter_context(getattr(jax, name)(value))
        yield tuple(
            call(f"jax.{name}", [getattr(value, "value", value)])
            for name, value in own.items()
            if value != usual[name]
        )
