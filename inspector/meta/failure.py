"""The exception that ended the traced code, explained."""

from __future__ import annotations

import dataclasses

from inspector.ir.statement import Statement


@dataclasses.dataclass(frozen=True)
class Failure:
    """The exception that ended the traced code, and the array statement that raised it, if any."""

    exception: BaseException
    statement: Statement | None
    message: str

    def __str__(self) -> str:
        headline = f"{type(self.exception).__name__}: {self.message}"
        if self.statement is None:
            return headline
        operands = [f"  {symbol}" for symbol in dict.fromkeys(self.statement.inputs)]
        return "\n".join([headline, f"at {self.statement._where()}", *operands[:12]])
