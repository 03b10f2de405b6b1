"""The arguments and results of an exported function, in containers that JAX can serialize."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import ExportError
from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR, Variable
from inspector.runtime.binding.inputs import Inputs


def arguments(inputs: Inputs, needed: set[int]) -> dict[str, Any]:
    """Their symbols. An array with several paths has only its first, so that they cannot differ."""
    seen: set[int] = set()

    def argument(leaf: Any) -> Symbol | None:
        if type(leaf) is not Symbol or not leaf.meta.is_array or leaf.id in seen:
            return None
        seen.add(leaf.id)
        if leaf.id in needed:
            _check_type(f"the input {leaf.name}", leaf.meta)
        return leaf if _has_jax_type(leaf.meta) else None

    return _plain_variables(inputs.variables, argument)


def struct(symbol: Symbol) -> Any:
    meta = symbol.meta
    return jax.ShapeDtypeStruct(meta.shape, meta.dtype, weak_type=meta.weak_type)  # type: ignore[no-untyped-call]


def results(ir: StatementIR, values: Mapping[int, Any]) -> dict[str, Any]:
    def result(leaf: Any) -> Any:
        value = values[leaf.id] if type(leaf) is Symbol else leaf
        if is_array(value):
            name = f"the output {leaf.name}" if type(leaf) is Symbol else "an output"
            _check_type(name, MetaInfo.of(value))
        elif type(value) not in (*NUMBER_TYPES, JAX_DIMENSION):
            return None
        return jnp.asarray(value)

    return _plain_variables(ir._results, result)


def _has_jax_type(meta: MetaInfo) -> bool:
    if not meta.is_numpy:
        return True
    is_wider = meta.dtype.type in (np.longdouble, np.clongdouble)
    is_number = meta.dtype.kind in "biu" or meta.is_floating
    return is_number and meta.dtype.isnative and not is_wider


def _check_type(name: str, meta: MetaInfo) -> None:
    if not _has_jax_type(meta):
        raise ExportError(f"Cannot export {name}: StableHLO has no dtype {meta.dtype}.")


def _plain_variables(
    variables: Mapping[str, Variable], convert: Callable[[Any], Any]
) -> dict[str, Any]:
    found = {n: _plain(v.tree, map(convert, v.leaves), n) for n, v in variables.items()}
    return {name: value for name, value in found.items() if value is not None}


def _plain(tree: trees.Tree, leaves: Iterator[Any], path: str) -> Any:
    """Lists and tuples stay, and any other container becomes a dict. None stands for nothing."""
    if tree is None:
        return next(leaves)
    pairs = zip(tree.keys, tree.children, strict=True)
    parts = [_plain(child, leaves, path + trees.step_text(tree.kind, key)) for key, child in pairs]
    if all(part is None for part in parts):
        return None
    if tree.kind == "sequence":
        return tuple(parts) if tree.maker is tuple else parts
    named = [
        (key.strip(".[']") if tree.kind == "pytree" else str(key), part)
        for key, part in zip(tree.keys, parts, strict=True)
        if part is not None
    ]
    if len(fields := dict(named)) < len(named):
        raise ExportError(f"Cannot export {path}: two of its keys are the same as text.")
    # A box around one value, such as a parameter.
    return fields[""] if tree.kind == "pytree" and list(fields) == [""] else fields
