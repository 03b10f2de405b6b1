"""The script that builds the newest environment steps JAX back only for other libraries' sake."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "newest_environment.py"


@pytest.fixture
def script():
    return runpy.run_path(str(SCRIPT))["main"].__globals__


@pytest.mark.parametrize(
    ("working", "left", "is_settled"), [("3", "3", True), ("2", "2", True), (None, "1", False)]
)
def test_jax_steps_back_until_the_libraries_import(script, capsys, working, left, is_settled):
    releases = ["1", "2", "3"]

    def pip_install(python, bound, *requirements):
        assert bound == f"jax<{releases[-1]}"
        assert any(requirement.startswith("jax>=") for requirement in requirements)
        return len(releases) > 1 and bool(releases.pop())

    script.update(
        pip_install=pip_install,
        jax_version=lambda _: releases[-1],
        import_failure=lambda _: None if releases[-1] == working else "ImportError: gone",
    )
    assert script["settle_jax"](None) is is_settled
    assert releases[-1] == left
    assert ("ImportError: gone" in capsys.readouterr().out) == (working != "3")


def test_a_failed_import_is_quoted(script):
    assert not any(name.startswith("inspector") for name in script["BUILT_ON_JAX"])
    script["BUILT_ON_JAX"] = ("json", "no_such_library")
    assert "no_such_library" in script["import_failure"](sys.executable)
