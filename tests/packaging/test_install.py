"""Installs the project as its users do: outside the checkout, with no Node and no Graphviz."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser.lab import Viewer, running_lab

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[2]
# Git fetches `git+file://`, and npm runs scripts in a shell.
SYSTEM_TOOLS = ("git", "git-upload-pack", "sh", "env", "uname")


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def bare_machine(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    """Environment variables whose PATH has a few system tools and nothing else."""
    tools = tmp_path_factory.mktemp("tools")
    for name in SYSTEM_TOOLS:
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    leaks = ("PYTHONPATH", "VIRTUAL_ENV", "JUPYTER_PATH")
    return {**{k: v for k, v in os.environ.items() if k not in leaks}, "PATH": str(tools)}


@pytest.fixture(scope="module")
def repository(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The working tree without what git ignores, as a repository of one commit."""
    copy = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Copy the working tree", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository: Path, bare_machine: dict[str, str]) -> Path:
    """`build` makes the sdist first and the wheel from it, so this tries both."""
    run(sys.executable, "-m", "build", cwd=repository, env=bare_machine)
    return next((repository / "dist").glob("*.whl"))


def test_the_wheel_has_its_type_marker_and_licences(wheel: Path):
    with zipfile.ZipFile(wheel) as archive:
        names = {Path(name).name for name in archive.namelist()}
    assert {"py.typed", "LICENSE", "graphviz.txt", "third-party-licenses.txt"} <= names
    assert "inspector_ops.h" in names


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (CHECKOUT / "package-lock.json").read_text()


@pytest.mark.parametrize("source", ["wheel", "repository"])
def test_an_install_gives_the_magic_the_widget_the_sidebar_and_the_command(
    source: str, bare_machine: dict[str, str], tmp_path: Path, request: pytest.FixtureRequest
):
    path = request.getfixturevalue(source)
    requirement = path if source == "wheel" else f"git+{path.as_uri()}"
    venv.create(tmp_path / "env", with_pip=True, symlinks=True)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=tmp_path, env=bare_machine)

    (tmp_path / "job.py").write_text("import numpy as np\ny = np.tanh(np.ones(3))")
    command = tmp_path / "env/bin/graph-inspector"
    outputs = ("-o", "job.html", "-o", "job.png", "-o", "job.jaxexport")
    run(command, "trace", *outputs, "job.py", cwd=tmp_path, env=bare_machine)

    with running_lab(tmp_path, python=str(python), environment=bare_machine) as lab:
        lab.open(
            "%load_ext inspector\nimport inspector, numpy as np\nx = np.ones(3)\ninspector",
            "%%trace\ny = np.tanh(x) + 1",
            "inspector.last().widget()",
            "'image/svg+xml' in get_ipython().display_formatter.format(inspector.last())[0]",
        )
        lab.run(0, 1, 2, 3)
        expect(lab.output(0)).to_contain_text(str(tmp_path / "env"))
        for viewer in (lab.viewer(1), lab.viewer(2), lab.show_sidebar()):
            expect(viewer.node("y = np.tanh(x) + 1")).to_contain_text("f64[3]")
        expect(lab.output(3)).to_contain_text("True")
        lab.page.goto((tmp_path / "job.html").as_uri())
        expect(Viewer(lab.page.locator(".gi-viewer")).node("y = ")).to_contain_text("f64[3]")
    shutil.rmtree(tmp_path / "env")
