from collections.abc import Iterator

import pytest

from browser.lab import Lab, running_lab


# Not the session: Playwright holds an event loop open, which other tests must not find running.
@pytest.fixture(scope="package")
def shared_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    with running_lab(tmp_path_factory.mktemp("jupyter")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab: Lab, request: pytest.FixtureRequest) -> Iterator[Lab]:
    """JupyterLab with no notebook open. The test leaves a screenshot in build/screenshots."""
    shared_lab.errors.clear()
    yield shared_lab
    picture = request.config.rootpath / "build/screenshots" / f"{request.node.name}.png"
    shared_lab.page.screenshot(path=picture)
    shared_lab.close_notebooks()
    # JupyterLab and ipywidgets raise errors of their own in notebooks without a kernel.
    ours = [error for error in shared_lab.errors if "graph-inspector" in error or "blob:" in error]
    assert ours == []
