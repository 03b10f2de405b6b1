"""What inference asks of capture, which alone can run a saved call's Python again."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.sizes import Formula
from inspector.ir.source import Span
from inspector.ir.statement import Statement
from inspector.meta.failure import Failure


class NotRetracedError(Exception):
    """Its message completes the sentence "It cannot be traced at other sizes: ..."."""


class Given(Protocol):
    """The call's operands at the new sizes."""

    def meta(self, symbol: Symbol) -> MetaInfo: ...

    def number(self, formula: Formula) -> Any: ...


@dataclasses.dataclass
class Retraced:
    """`exports` and `numbers` have what the call returned or stored, by the saved call's paths."""

    ir: StatementIR
    inputs: list[Symbol]
    exports: dict[tuple[Any, ...], Any] = dataclasses.field(default_factory=dict)
    numbers: dict[tuple[Any, ...], Any] = dataclasses.field(default_factory=dict)
    failure: Failure | None = None
    unequal: list[tuple[Any, Any, Span]] = dataclasses.field(default_factory=list)
    """Symbolic sizes that its Python compared, and took for unequal."""


class Retracing(Protocol):
    def retrace(self, call: Any, given: Given) -> tuple[Retraced, Sequence[Any]]:
        """Also returns the call's slot for each of the result's inputs."""

    def check(self, call: Any, statements: Sequence[Statement], *, strictly: bool) -> None:
        """Raise unless the call's Python still gives these statements at the recorded sizes."""
