import collections
import gc
import sys
import textwrap

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import inspector
from notebook_driver import Notebook

QUICK_SHARE = 12


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a sweep, `make test` runs every twelfth case, and `make test-slow` the others."""
    seen = collections.Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[item.function] % QUICK_SHARE:
                item.add_marker("slow")
            seen[item.function] += 1


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """JAX's caches grow to millions of objects, which each full collection would walk again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shell():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_line_magic("load_ext", "inspector")
    return shell


@pytest.fixture
def nb(shell):
    """An IPython session with the extension loaded, and NumPy and JAX imported."""
    notebook = Notebook(shell)
    notebook.reset()
    yield notebook
    inspector.traces.clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a module where it counts as an installed library."""
    packages, names = tmp_path / "site-packages", []
    packages.mkdir()
    monkeypatch.syspath_prepend(packages)

    def install(name, source):
        names.append(name)
        (packages / f"{name}.py").write_text(textwrap.dedent(source))

    yield install
    for name in names:
        sys.modules.pop(name, None)
