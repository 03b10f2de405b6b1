"""A progress bar for a program that compiles in many parts."""

from __future__ import annotations

from typing import Any


class Progress:
    """It shows only while parts are being compiled, and never for fewer than two."""

    def __init__(self, name: str, parts: int) -> None:
        self._name, self._parts = name, parts
        self._bar: Any = None

    def advance(self) -> None:
        """A part begins to compile, and so the one before it is done."""
        if self._bar is not None:
            self._bar.update()
        elif self._parts > 1:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._parts, desc=f"Compiling {self._name}", unit="part")

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.update(kind is None)
            self._bar.close()
            self._bar = None
