"""The viewer under a cell, in untrusted notebooks with no kernel."""

import pytest
from playwright.sync_api import Locator, expect

from browser.lab import Lab, Viewer, rect, settle
from browser.models import chain, model, network, node
from browser.pixels import border_colour

pytestmark = pytest.mark.browser


@pytest.fixture
def viewer(lab: Lab) -> Viewer:
    lab.open(network())
    return lab.viewer(0)


def corner(locator: Locator) -> tuple[float, float]:
    settle(locator.page)
    box = rect(locator)
    return box["x"], box["y"]


def test_first_screen_opens_the_wrapper_and_folds_the_loop(lab: Lab, viewer: Viewer):
    assert viewer.node_count == 8
    assert viewer.scale == 1
    expect(viewer.node("net")).to_have_attribute("aria-expanded", "true")
    expect(viewer.node("block ×12")).to_have_attribute("aria-expanded", "false")
    assert viewer.shows(viewer.node("tokens"))
    assert viewer.shows(viewer.node("score"))
    expect(viewer.root.locator(".gi-legend")).to_contain_text("host call")
    expect(lab.output(0).locator("img")).to_have_count(0)


def test_canvas_has_a_pixel_for_each_of_a_hidpi_screen(viewer: Viewer):
    canvas = viewer.root.locator(".gi-canvas")
    assert canvas.evaluate("canvas => canvas.width / canvas.clientWidth") == 2


def test_a_group_opens_and_closes_in_place(viewer: Viewer):
    before = corner(viewer.node("block ×12"))
    viewer.toggle("block ×12")
    assert viewer.node_count == 12
    assert corner(viewer.node("block ×12")) == pytest.approx(before, abs=1)
    viewer.toggle("block ×12")
    assert viewer.node_count == 8
    assert corner(viewer.node("block ×12")) == pytest.approx(before, abs=1)


def test_a_double_click_opens_a_group(viewer: Viewer):
    viewer.node("block ×12").dblclick()
    expect(viewer.node("hidden")).to_be_attached()


def test_details_tell_about_the_selected_node(viewer: Viewer):
    viewer.toggle("block ×12")
    viewer.node("hidden").click()
    for fact in ("x @ p['up']", "In[1], line 6", "f32[64,256]", "net/block[0]", "named_scope"):
        expect(viewer.details).to_contain_text(fact)
    viewer.details.get_by_role("button", name="net In[1], line 1").click()
    expect(viewer.selected).to_contain_text("net")
    viewer.press("Close details")
    expect(viewer.details).to_be_hidden()


def test_selecting_lights_up_a_feed(viewer: Viewer):
    plain = border_colour(viewer, "x = table")
    viewer.node("block ×12").click()
    red, _, blue = border_colour(viewer, "x = table")
    assert blue - red > 100 > plain[2] - plain[0]


def test_the_list_of_breaks_leads_to_the_node(viewer: Viewer):
    viewer.root.get_by_text("1 graph break").click()
    viewer.press("JAX has no savgol_filter")
    expect(viewer.selected).to_contain_text("smooth")
    expect(viewer.details).to_contain_text("Register an operator.")


def test_pan_zoom_and_fit(lab: Lab, viewer: Viewer):
    start = corner(viewer.node("mask"))
    x, y = corner(viewer.stage)
    lab.page.mouse.move(x + 20, y + 20)
    lab.page.mouse.down()
    lab.page.mouse.move(x + 120, y + 70, steps=3)
    lab.page.mouse.up()
    assert corner(viewer.node("mask")) == pytest.approx((start[0] + 100, start[1] + 50), abs=1)

    lab.page.keyboard.down("Control")
    lab.page.mouse.wheel(0, -100)
    lab.page.keyboard.up("Control")
    settle(lab.page)
    zoomed = viewer.scale
    assert zoomed > 1
    viewer.press("Zoom out")
    assert viewer.scale < zoomed
    viewer.press("Fit the graph")
    assert corner(viewer.node("mask")) == pytest.approx(start, abs=1)


def test_the_wheel_scrolls_the_notebook_until_the_graph_is_clicked(lab: Lab):
    lab.open(chain(25), chain(25))
    viewer = lab.viewer(0)
    lab.viewer(1)
    scroller = lab.notebook.locator(".jp-WindowedPanel-outer")
    margin = {"x": 20, "y": 300}

    def offset() -> float:
        return corner(viewer.node("v1 "))[1] - corner(viewer.stage)[1]

    before = offset()
    viewer.stage.hover(position=margin)
    lab.page.mouse.wheel(0, 60)
    expect(scroller).to_have_js_property("scrollTop", 60)
    assert offset() == before

    viewer.stage.click(position=margin)
    lab.page.mouse.wheel(0, 60)
    settle(lab.page)
    assert offset() < before
    expect(scroller).to_have_js_property("scrollTop", 60)


def test_the_keyboard_walks_opens_and_leaves(lab: Lab):
    lab.open(network(), network())
    viewer = lab.viewer(0)
    tree = viewer.root.get_by_role("tree")
    tree.focus()
    for _ in range(5):
        lab.page.keyboard.press("ArrowDown")
    expect(viewer.selected).to_contain_text("block ×12")
    expect(tree).to_have_attribute("aria-activedescendant", viewer.selected.get_attribute("id"))
    lab.page.keyboard.press("Enter")
    expect(viewer.selected).to_have_attribute("aria-expanded", "true")
    lab.page.keyboard.press("ArrowLeft")
    expect(viewer.selected).to_have_attribute("aria-expanded", "false")
    lab.page.keyboard.press("Escape")
    expect(viewer.selected).to_have_count(0)
    expect(tree).to_be_focused()


def test_thousands_of_statements_open_in_readable_chunks(lab: Lab):
    lab.open(chain(5000))
    viewer = lab.viewer(0)
    assert viewer.node_count <= 30
    assert viewer.scale >= 0.85
    for chunk in ("lines 1–500", "lines 1–50,", "lines 1–17,"):
        viewer.toggle(chunk)
    assert viewer.shows(viewer.node("v1 = v0 * v0"))


def test_a_failure_far_down_is_in_view_and_red(lab: Lab):
    lab.open({**chain(28), "error": {"node": 27, "text": "ValueError: shapes differ"}})
    viewer = lab.viewer(0)
    assert viewer.shows(viewer.node("v27"))
    red, green, blue = border_colour(viewer, "v27")
    assert red > 2 * max(green, blue)
    viewer.press("ValueError: shapes differ")
    expect(viewer.details).to_contain_text("ValueError: shapes differ")


def test_the_picture_follows_the_theme(lab: Lab, viewer: Viewer):
    light = border_colour(viewer, "mask")
    lab.set_theme("JupyterLab Dark")
    try:
        assert border_colour(viewer, "mask") != light
        expect(viewer.root).to_have_css("background-color", "rgb(17, 17, 17)")
    finally:
        lab.set_theme("JupyterLab Light")


def test_hostile_text_stays_text(lab: Lab):
    text = '<img src=x onerror="window.injected=1">"]; a -> b } \\N'
    values = [{"name": text, "meta": text}]
    fields = {"op": text, "meta": text, "path": text, "contexts": [text], "params": values}
    nodes = [node(1, None, "call", text, text), node(2, 1, "api", "y", text, **fields)]
    found = {"node": 2, "reason": text, "hint": text, "span": nodes[1]["span"], "count": 2}
    error = {"node": 2, "text": text}
    lab.open(model(text, nodes, [], summary=text, notes=[text], breaks=[found], error=error))
    viewer = lab.viewer(0)
    viewer.node(f"y = {text}").click()
    for shown in (viewer, lab.show_sidebar().painted()):
        assert shown.node_count == 2
        expect(shown.details).to_contain_text(text)
    expect(lab.page.locator('img[src="x"]')).to_have_count(0)
    assert lab.page.evaluate("window.injected") is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer graph-inspector"),
        ({"nodes": "none"}, "This graph is damaged"),
        ({"nodes": [], "edges": []}, "no statements to draw"),
    ],
    ids=["newer", "damaged", "empty"],
)
def test_a_payload_that_cannot_be_drawn_gives_a_message(lab: Lab, change: dict, message: str):
    lab.open({**network(), **change})
    expect(lab.viewer(0).root).to_contain_text(message)
    expect(lab.show_sidebar().root).to_contain_text(message)


def test_viewers_share_a_worker_that_ends_with_the_last(lab: Lab):
    lab.open(network(), network())
    lab.viewer(0)
    lab.viewer(1)
    (worker,) = lab.page.workers
    with worker.expect_event("close"):
        lab.command("notebook:clear-all-cell-outputs")
    assert lab.page.workers == []


def test_using_the_graph_makes_no_request(lab: Lab, viewer: Viewer):
    urls = []

    def record(request):
        urls.append(request.url)

    lab.page.on("request", record)
    viewer.toggle("block ×12")
    viewer.node("hidden").click()
    lab.page.remove_listener("request", record)
    # JupyterLab polls its own API all the time.
    assert [url for url in urls if "/api/" not in url] == []
