import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import inspector
from notebook_driver import Notebook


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
