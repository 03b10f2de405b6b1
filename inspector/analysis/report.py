"""What the answers to the debugging questions have in common."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass(repr=False, eq=False)
class Report:
    """Plain data that prints as a short text. A notebook shows it on the trace's graph."""

    _presentation: Any = dataclasses.field(default=None, init=False)
    """The trace sets it, since only the layers above know how to draw."""

    def __str__(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        shown = self._presentation.bundle(self) if self._presentation else {}
        return shown | {"text/plain": str(self)}
