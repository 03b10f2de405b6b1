"""An exported page, opened from its file with no server and no network."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import Page, expect

import inspector
from browser.lab import Lab, Viewer
from browser.pixels import colour_in
from inspector.view import model
from inspector.view import page as pages

pytestmark = pytest.mark.browser


@pytest.fixture
def page(shared_lab: Lab, request: pytest.FixtureRequest) -> Iterator[Page]:
    """Only the lab's browser is used: a process can have one Playwright."""
    browser = shared_lab.page.context.browser
    assert browser is not None
    with browser.new_context(offline=True) as context:
        page, requests, errors = context.new_page(), [], []
        context.on("request", lambda sent: requests.append(sent.url.partition(":")[0]))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda said: said.type == "error" and errors.append(said.text))
        yield page
        folder = request.config.rootpath / "build/screenshots"
        page.screenshot(path=folder / f"{request.node.name}.png")
    assert [scheme for scheme in requests if scheme != "blob"] == ["file"]
    assert errors == []


def opened(page: Page, trace: inspector.Trace, folder: Path) -> Viewer:
    trace.export(path := folder / "graph.html")
    page.goto(path.as_uri())
    return Viewer(page.locator(".gi-viewer")).painted()


def dense(x, params):
    h = np.tanh(x @ params["</script><b>w"])
    return h.sum()


def grow(x):
    for i in range(150):
        x = np.sin(np.pad(x[:1], (0, i + 1)))
    return x


def test_a_page_is_the_viewer_in_light_and_dark(page: Page, tmp_path: Path):
    trace = inspector.trace(dense, name="net")(np.ones((2, 3)), {"</script><b>w": np.eye(3)})
    viewer = opened(page, trace, tmp_path)
    assert page.title() == "net"
    assert min(colour_in(viewer, "h = ")) > 200
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_class("dark")
    assert max(colour_in(viewer, "h = ")) < 80

    viewer.node("x @ ").click()
    expect(viewer.details).to_contain_text('params["</script><b>w"]')
    expect(viewer.root).not_to_contain_text("kernel")
    expect(page.locator("b")).to_have_count(0)
    for name, start in (("SVG", b"<"), ("PNG", b"\x89PNG")):
        viewer.press("More")
        with page.expect_download() as download:
            viewer.root.get_by_text(name).click()
        assert download.value.path().read_bytes().startswith(start)


@pytest.mark.parametrize("fits", [True, False])
def test_a_page_opens_what_an_output_withholds(
    page: Page, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, fits: bool
):
    monkeypatch.setattr(model, "MOST_BYTES", 30_000)
    if not fits:
        monkeypatch.setattr(pages, "MOST_BYTES", 30_000)
    viewer = opened(page, inspector.trace(grow)(np.ones(3)), tmp_path)
    assert viewer.node_count <= 30
    if fits:
        viewer.root.get_by_role("searchbox").fill("op:sin f64[141]")
        viewer.root.get_by_role("searchbox").press("Enter")
        expect(viewer.details).to_contain_text("grow/loop[139]")
    else:
        viewer.root.get_by_role("tree").press("*")
        expect(viewer.root.locator(".gi-status")).to_contain_text("did not fit in the file")
