"""Make an environment with the newest Python that JAX installs on, and the newest packages.

Interpreters come from conda-forge if micromamba is installed, from pyenv, and from PATH.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Counted down from, so that a new Python needs no change here.
FIRST_MINOR_TRIED = sys.version_info.minor + 10


def minor_version(python: Path) -> int | None:
    command = [python, "-c", "import sys; print(sys.version_info.minor)"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return int(done.stdout) if done.returncode == 0 else None


def local_pythons() -> list[tuple[int, Path]]:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    names = (f"python3.{minor}" for minor in range(sys.version_info.minor, FIRST_MINOR_TRIED))
    paths = [Path(sys.executable), *pyenv.glob("versions/3.*/bin/python")]
    paths += map(Path, filter(None, map(shutil.which, names)))
    found = ((minor_version(path), path) for path in paths)
    return sorted(((minor, path) for minor, path in found if minor), reverse=True)


def pythons(folder: Path) -> Iterator[Path]:
    """Newest first."""
    local, below = local_pythons(), FIRST_MINOR_TRIED
    while shutil.which("micromamba") and below > local[0][0] + 1:
        shutil.rmtree(folder, ignore_errors=True)
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        if subprocess.run([*create, *channel, f"python<3.{below}"], check=False).returncode:
            break
        yield folder / "bin" / "python"
        below = minor_version(folder / "bin" / "python") or 0
    yield from (path for _, path in local)


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    python = folder / "venv" / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet", "--editable", ".[test]"]
    environment = os.environ | {"GRAPH_INSPECTOR_SKIP_VIEWER": "1"}
    for base in pythons(folder / "conda"):
        made = subprocess.run([base, "-m", "venv", "--clear", folder / "venv"], check=False)
        if not (
            made.returncode or subprocess.run(install, env=environment, check=False).returncode
        ):
            report = (
                "import jax, sys; print('Python', sys.version.split()[0], 'JAX', jax.__version__)"
            )
            subprocess.run([python, "-c", report], check=True)
            return
    sys.exit("The package installed on none of the Pythons that were found.")


if __name__ == "__main__":
    main()
