"""Bind inputs quickly if they are JAX arrays, arranged and typed as in the run before."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from inspector.ir import tree as trees
from inspector.ir.nodes import Symbol
from inspector.runtime.binding.inputs import Inputs


@dataclasses.dataclass
class Shortcut:
    """JAX's own flattening stands in for the checks that those inputs passed."""

    structure: Any
    types: list[Any]
    ids: list[int | None]
    """Of the symbol that each leaf was bound to."""
    recorded: list[tuple[Symbol, Any]]
    """The inputs that were not given, each with its `Kept`."""

    @classmethod
    def learn(
        cls, inputs: Inputs, given: Mapping[str, Any], values: dict[int, Any]
    ) -> Shortcut | None:
        """`values` is what a `Binder` made of `given`."""
        if type(given) is not dict or not all(_jax_sees_all(inputs, name) for name in given):
            return None
        symbols = [s for variable in inputs.variables.values() for s in variable.symbols()]
        passed = {s.id for name in given for s in inputs.variables[name].symbols()}
        leaves, structure = jax.tree.flatten(given)
        ids = {id(values[number]): number for number in passed & values.keys()}
        is_distinct = len(set(symbols)) == len(symbols) and len(passed) == len(set(map(id, leaves)))
        if not is_distinct or len(leaves) != len(passed) or not ids.keys() <= set(map(id, leaves)):
            return None
        recorded = [(s, inputs.kept[s]) for s in symbols if s.id in values and s.id not in passed]
        if not all(isinstance(leaf, jax.Array) or type(leaf) in (int, float) for leaf in leaves):
            return None
        return cls(structure, _types(leaves), [ids.get(id(leaf)) for leaf in leaves], recorded)

    def bind(self, given: Mapping[str, Any]) -> dict[int, Any] | None:
        try:
            leaves, structure = jax.tree.flatten(given)
            if structure != self.structure or _types(leaves) != self.types:
                return None
        except (TypeError, ValueError):
            return None
        values: dict[Any, Any] = dict(zip(self.ids, leaves, strict=True))
        values.pop(None, None)
        values.update((symbol.id, kept.get(symbol.name)) for symbol, kept in self.recorded)
        return values


def _types(leaves: list[Any]) -> list[Any]:
    return [getattr(leaf, "aval", None) or type(leaf) for leaf in leaves]


def _jax_sees_all(inputs: Inputs, name: str) -> bool:
    variable = inputs.variables[name]
    return all(
        symbol.meta.holder == "jax" or symbol.meta.dtype in ("int", "float")
        for symbol in variable.symbols()
    ) and not any(
        (branch.kind == "object" and not dataclasses.is_dataclass(branch.maker))
        or (branch.kind == "mapping" and branch.keys in inputs.iterated_keys)
        for _, branch in trees.branches(variable.tree)
    )
