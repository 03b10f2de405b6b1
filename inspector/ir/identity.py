"""A key for any object."""

from __future__ import annotations

from typing import Any


class Same:
    """Compares by identity, and so runs none of the user's code."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value
