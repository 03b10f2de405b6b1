"""Tell a definition that runs again, edited or not, from another one that wants its name."""

from __future__ import annotations

import dataclasses
import types
from typing import Any

from inspector.ir.identity import Same
from inspector.rules.names import qualified_name


@dataclasses.dataclass(frozen=True)
class Origin:
    module: str
    file: str
    line: int = 0
    function: str = ""
    run: Any = None
    """The same throughout one execution of a cell or a module."""
    cell: str | None = None
    """The id of the notebook's cell, if the front end sent one."""

    @classmethod
    def of(cls, frame: types.FrameType, function: Any) -> Origin:
        top = frame
        while top.f_back is not None and top.f_code.co_name != "<module>":
            top = top.f_back
        shell = top.f_globals.get("get_ipython", lambda: None)()
        # IPython compiles each statement of a cell apart.
        run = Same(top.f_code) if shell is None else (top.f_code.co_filename, shell.execution_count)
        parent = shell.get_parent() if hasattr(shell, "get_parent") else {}
        return cls(
            str(frame.f_globals.get("__name__")),
            frame.f_code.co_filename,
            frame.f_lineno,
            str(getattr(function, "__qualname__", None) or qualified_name(function)),
            run,
            (parent.get("metadata") or {}).get("cellId"),
        )

    @classmethod
    def of_library(cls, path: str) -> Origin:
        return cls("", path)

    def repeats(self, earlier: Origin) -> bool:
        if self.module != earlier.module:
            return False
        is_same_file = self.file == earlier.file
        if self.run == earlier.run:
            return is_same_file and (self.line, self.function) == (earlier.line, earlier.function)
        if self.cell and earlier.cell and self.module == "__main__":
            is_named = not self.function.endswith("<lambda>")
            return self.cell == earlier.cell or (is_named and self.function == earlier.function)
        return is_same_file or self.function == earlier.function

    def __str__(self) -> str:
        if not self.module:
            return f"the library {self.file}"
        place = "a cell or the main script" if self.module == "__main__" else self.module
        return f"`{self.function}` on line {self.line} of {place}"
