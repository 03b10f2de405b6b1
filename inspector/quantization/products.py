"""A program's matmuls, einsums and convolutions, as plain data."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from inspector.ir.meta import MetaInfo
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.quantization.base import Axes
from inspector.quantization.sources import Address, Role, Source


class Operand(NamedTuple):
    source: Source
    meta: MetaInfo
    axes: Axes
    """Those that the product sums over, the input channels last."""
    role: Role


class Scan(NamedTuple):
    address: Address
    length: int


@dataclasses.dataclass(eq=False)
class Product:
    """One equation, in one execution of the statement that a replay runs: its `holder`."""

    holder: Statement
    closed: Any
    """The holder's jaxpr, which takes its data."""
    address: Address
    statement: Statement
    """Where the graph shows it."""
    op: str
    operands: tuple[Operand, Operand]
    scans: tuple[Scan, ...]
    forward: Product | None = None
    """For part of a derivative, the product that it belongs to."""
    sides: tuple[int | None, int | None] = (0, 1)
    """For each of its operands, which of that product's it is."""


@dataclasses.dataclass
class Found:
    ir: StatementIR
    products: list[Product] = dataclasses.field(default_factory=list)
    derivatives: list[Product] = dataclasses.field(default_factory=list)
    left: dict[str, Statement] = dataclasses.field(default_factory=dict)
    """For each reason to leave a product as it is, the first statement with one."""
    input_bits: int = 0
