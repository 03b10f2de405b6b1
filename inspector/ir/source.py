"""Places in the user's source."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    """A range of source. Lines count from 1, columns from 0 and in characters.

    `file` is a path, or `In[3]` for a notebook cell.
    """

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str

    def one_line(self, limit: int = 120) -> str:
        text = " ".join(self.text.split())
        return text if len(text) <= limit else text[: limit - 1] + "…"

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"
