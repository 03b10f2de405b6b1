"""The cells of tests/cases/workloads.toml, ready for a notebook."""

import tomllib
from pathlib import Path

_CASES = Path(__file__).parents[1] / "cases/workloads.toml"


def workload(name: str, magic: str = "%%trace") -> tuple[str, str]:
    """A cell that loads the extension and sets the case up, and the traced cell."""
    case = next(case for case in tomllib.loads(_CASES.read_text())["case"] if case["id"] == name)
    setup = f"%load_ext inspector\nimport inspector\nSEED = 0\n{case['setup']}"
    return setup.strip(), f"{magic}\n{case['cell']}".strip()
