"""Make an environment with the newest Python that JAX installs on, and the newest packages.

Interpreters come from conda-forge if micromamba is installed, from pyenv, and from PATH. If a
library that the tests use does not import with the newest JAX, JAX steps back until all do.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

# Counted down from, so that a new Python needs no change here.
FIRST_MINOR_TRIED = sys.version_info.minor + 10
PROJECT = Path(__file__).resolve().parents[1]
# Nothing of ours is among them, so no fault of ours can make JAX step back.
BUILT_ON_JAX = ("flax.linen", "flax.nnx", "equinox", "haiku", "optax")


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


def pip_install(python: Path, *arguments: str) -> bool:
    command = [python, "-m", "pip", "install", "--quiet", *arguments]
    environment = os.environ | {"GRAPH_INSPECTOR_SKIP_VIEWER": "1"}
    return not subprocess.run(command, env=environment, check=False).returncode


def jax_version(python: Path) -> str:
    code = "import importlib.metadata as m; print(m.version('jax'))"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def import_failure(python: Path) -> str | None:
    """The last line of the error, if a library that is built on JAX does not import."""
    command = [python, "-c", f"import {', '.join(BUILT_ON_JAX)}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.returncode:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"


def step_back(python: Path) -> bool:
    """Install the JAX before the present one, and the newest libraries that allow it.

    The project's own requirements are part of the request, so this ends at its oldest JAX.
    """
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    return pip_install(python, f"jax<{jax_version(python)}", *requirements)


def settle_jax(python: Path) -> bool:
    """Whether there is a JAX with which the libraries import. The newest such stays installed."""
    while failure := import_failure(python):
        print(f"With JAX {jax_version(python)} a library of the tests does not import: {failure}")
        print("Stepping back to the JAX before it.", flush=True)
        if not step_back(python):
            return False
    return True


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    python = folder / "venv" / "bin" / "python"
    for base in pythons(folder / "conda"):
        made = subprocess.run([base, "-m", "venv", "--clear", folder / "venv"], check=False)
        if made.returncode or not pip_install(python, "--editable", f"{PROJECT}[test]"):
            continue
        if settle_jax(python):
            print(f"Python 3.{minor_version(python)}, JAX {jax_version(python)}")
            return
    sys.exit("The package and its test libraries work on none of the Pythons that were found.")


if __name__ == "__main__":
    main()
