"""The arguments of an operation, flattened, each with its symbol."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.ir.sizes import Formula
from inspector.ir.source import Span
from inspector.ir.tree import Branch, Leaf, Tree


class Arguments:
    def __init__(
        self,
        provenance: Provenance,
        span: Span,
        args: Sequence[Operand],
        kwargs: dict[str, Operand],
        opener: trees.Opener | None = None,
    ) -> None:
        self._opener = opener or provenance.open_argument
        self.provenance, self.span = provenance, span
        self._args, self._kwargs = args, kwargs
        self.read()

    @classmethod
    def of_leaves(cls, provenance: Provenance, node: Node, leaves: list[Any]) -> Arguments:
        """Those of a statement that is already made."""
        self = cls.__new__(cls)
        self.provenance, self.span, self.form, self.leaves = (
            provenance,
            node.span,
            node.form,
            leaves,
        )
        self.symbols = [operand if type(operand) is Symbol else None for operand in node.operands]
        self.formulas = {}
        return self

    def read(self) -> None:
        self.form, leaves = self._flatten()
        self.leaves = [leaf.value for leaf in leaves]
        provenance = self.provenance
        self.symbols = [provenance.symbol_unless_size(leaf, self.span) for leaf in leaves]
        found = enumerate(map(provenance.formula, leaves))
        self.formulas: dict[int, Formula] = {i: formula for i, formula in found if formula}
        """By position. Whoever does not follow them has to guard them."""

    @property
    def args(self) -> list[Any]:
        return [operand.value for operand in self._args]

    @property
    def kwargs(self) -> dict[str, Any]:
        return {name: operand.value for name, operand in self._kwargs.items()}

    @property
    def has_arrays(self) -> bool:
        return any(symbol and symbol.meta.is_array for symbol in self.symbols)

    def tracked(self) -> Iterator[tuple[int, Any, Symbol]]:
        """The position, value and symbol of each leaf that is not a constant."""
        for position, symbol in enumerate(self.symbols):
            if symbol is not None:
                yield position, self.leaves[position], symbol

    def replace_text(self, olds: Sequence[str], new: str) -> bool:
        """Record other text than was passed, as a whole argument. Returns whether there was any."""

        def replaced(operand: Operand) -> Operand:
            return Operand(new) if type(operand.value) is str and operand.value in olds else operand

        before = self.leaves
        self._args = list(map(replaced, self._args))
        self._kwargs = {name: replaced(operand) for name, operand in self._kwargs.items()}
        self.read()
        return any(a is not b for a, b in zip(before, self.leaves, strict=True))

    def holds(self, value: Any) -> bool:
        return any(value is leaf for leaf in self.leaves)

    def were_rearranged(self) -> bool:
        form, leaves = self._flatten()
        pairs = zip(leaves, self.leaves, strict=True)
        return form != self.form or any(new.value is not old for new, old in pairs)

    def _flatten(self) -> tuple[Tree, list[Operand]]:
        provenance, operands = self.provenance, list[Operand]()

        def flatten(operand: Operand) -> Tree:
            if operand.shadow is not None or operand.value in provenance.tracked:
                operands.append(operand)
                return None
            leaves: list[Leaf] = []
            tree = trees.flatten(operand.value, leaves, self._opener)
            operands.extend(map(provenance.operand, leaves))
            return tree

        args, kwargs = self._args, self._kwargs
        positional = Branch("sequence", tuple, range(len(args)), tuple(map(flatten, args)))
        named = Branch("mapping", (dict, None), tuple(kwargs), tuple(map(flatten, kwargs.values())))
        return Branch("sequence", tuple, range(2), (positional, named)), operands
