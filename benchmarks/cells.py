"""Run cells in IPython, with their output hidden."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))


def run(cell: str, *, store_history: bool = False) -> Any:
    """Returns the variable `y`."""
    with capture_output():
        shell.run_cell(cell, store_history).raise_error()
    return shell.user_ns.get("y")
