"""The command `graph-inspector`. docs/command.md is its manual."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Sequence

from inspector.cli import arguments, commands, console
from inspector.errors import InspectorError


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    try:
        asked = arguments.parse(sys.argv[1:] if argv is None else argv)
        return commands.BY_NAME[asked.command](asked)
    except KeyboardInterrupt:
        return console.INTERRUPTED
    except (InspectorError, OSError) as error:
        console.complain(error)
    # Python's own status would be 1, which says that two traces differ.
    except Exception as fault:
        if sys.flags.dev_mode:
            traceback.print_exc()
        console.complain(f"A fault of the inspector's: {fault!r}. PYTHONDEVMODE=1 shows where.")
    return console.TROUBLE
