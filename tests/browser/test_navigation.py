"""Search, the stepper, overlays, the text, the minimap and downloads, with no kernel."""

import struct
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser.lab import Lab, Viewer, rect, settle
from browser.models import chain, model, network, node
from browser.pixels import colour_in

pytestmark = pytest.mark.browser

TIMES = [[2, 0.001], [6, 0.002], [7, 0.5, [3]], [8, "NaN", [7]]]
ROWS = [[None, "StatementIR: network"], [2, "  api    | mask = tril(ones)"], [7, "  api | gated"]]


@pytest.fixture
def viewer(lab: Lab) -> Viewer:
    overlays = [{"name": "Time", "unit": "s", "entries": TIMES}]
    lab.open({**network(), "overlays": overlays, "text": {"count": 3, "rows": ROWS}})
    return lab.viewer(0)


def choose(viewer: Viewer, menu: str, entry: str) -> None:
    viewer.root.get_by_role("button", name=menu, exact=True).click()
    viewer.root.get_by_role("menu").get_by_text(entry).click()
    viewer.painted()


def download(viewer: Viewer, kind: str) -> Path:
    with viewer.root.page.expect_download() as started:
        choose(viewer, "More", f"Download {kind}")
    return started.value.path()


def test_search_lists_hits_by_group_and_steps_through_them(lab: Lab, viewer: Viewer):
    hits = viewer.root.get_by_role("region", name="Search results")
    viewer.root.get_by_role("tree").press("/")
    lab.page.keyboard.type("mask")
    expect(hits.get_by_role("status")).to_have_text("3 hits")
    expect(hits).to_contain_text("net / block")
    lab.page.keyboard.press("Shift+Enter")
    expect(viewer.selected).to_contain_text("gated")
    field = viewer.root.get_by_role("searchbox")
    expect(field).to_be_focused()
    for query in ("op:matmul", "(64, 256)", "int32", "line 9"):
        field.fill(query)
        expect(hits.get_by_role("status")).to_have_text("1 hit")
    field.press("Escape")
    expect(hits).to_be_hidden()
    expect(viewer.root.get_by_role("tree")).to_be_focused()


def test_a_hit_opens_its_ancestors_and_is_centred(lab: Lab):
    lab.open(chain(600))
    viewer = lab.viewer(0)
    viewer.root.get_by_role("searchbox").fill("name:v330")
    viewer.press("v330 = ")
    expect(viewer.painted().selected).to_contain_text("v330")
    settle(lab.page)
    hit, stage = rect(viewer.selected), rect(viewer.stage)
    assert hit["y"] + hit["height"] / 2 == pytest.approx(stage["y"] + stage["height"] / 2, abs=2)


def test_the_stepper_shows_any_iteration(lab: Lab, viewer: Viewer):
    viewer.toggle("block ×12")
    viewer.node("block ×12").locator('[data-step="-1"]').click()
    expect(viewer.node("block ×12")).to_contain_text("iteration 11")
    viewer.node("hidden").click()
    expect(viewer.details).to_contain_text("blocks[11]['up']")
    lab.page.keyboard.press("[")
    expect(viewer.details).to_contain_text("net/block[10]")
    field = viewer.details.get_by_role("textbox", name="Iteration")
    field.fill("7")
    field.press("Enter")
    expect(viewer.details).to_contain_text("blocks[7]['up']")
    expect(field).to_be_focused()


def test_an_overlay_colours_sums_and_ranks(viewer: Viewer):
    choose(viewer, "Overlay", "Time")
    expect(viewer.node("block ×12")).to_contain_text("524 ms · 100%, NaN")
    expect(viewer.root.locator(".gi-scale")).to_have_text("0524 ms")
    red, _, blue = colour_in(viewer, "block ×12")
    assert red - blue > 80
    assert colour_in(viewer, "x = table") == [255, 255, 255]

    table = viewer.root.get_by_role("table")
    values = table.locator(".gi-value")
    expect(values).to_have_text(["NaN", "500 ms", "24 ms", "1 ms"])
    table.get_by_role("button", name="Line").click()
    expect(values).to_have_text(["1 ms", "24 ms", "500 ms", "NaN"])
    values.last.click()
    expect(viewer.selected).to_contain_text("x += gated")
    expect(viewer.node("block ×12")).to_contain_text("iteration 7")
    expect(values).to_have_text(["1 ms", "2 ms", "NaN"])


def test_the_text_and_the_graph_share_their_selection(viewer: Viewer):
    viewer.node("mask").click()
    viewer.press("Text")
    text = viewer.root.get_by_role("listbox")
    expect(text.get_by_role("option", selected=True)).to_contain_text("mask = tril(ones)")
    text.press("ArrowDown")
    expect(viewer.details).to_contain_text("jnp.where(mask, hidden, 0)")
    text.press("t")
    expect(viewer.selected).to_contain_text("gated")
    assert viewer.painted().shows(viewer.selected)


def test_the_minimap_shows_for_a_graph_that_is_cut_off_and_goes_there(lab: Lab):
    lab.open(chain(28))
    viewer = lab.viewer(0)
    minimap = viewer.root.locator(".gi-minimap")
    assert not viewer.shows(viewer.node("v28"))
    minimap.click(position={"x": 10, "y": rect(minimap)["height"] - 4})
    assert viewer.shows(viewer.node("v28"))
    expect(viewer.selected).to_have_count(0)
    viewer.press("Fit the graph")
    expect(minimap).to_be_hidden()


def test_the_menus_and_buttons_work_from_the_keyboard(lab: Lab, viewer: Viewer):
    viewer.root.get_by_role("button", name="More").press("Enter")
    expect(viewer.root.get_by_role("menuitem", name="Open all groups")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(viewer.root).to_have_attribute("data-visible-nodes", "12")
    viewer.root.get_by_role("tree").press("c")
    expect(viewer.root).to_have_attribute("data-visible-nodes", "3")


def test_downloads_hold_the_whole_graph_and_keep_text_as_text(lab: Lab):
    text = '</text><script>"&\x01'
    lab.open({**chain(28), "nodes": [node(0, None, "input", text), *chain(28)["nodes"][1:]]})
    viewer = lab.viewer(0)
    svg = ET.parse(download(viewer, "SVG")).getroot()
    assert {child.tag.rpartition("}")[2] for child in svg.iter()} == {"svg", "rect", "path", "text"}
    assert {text[:-1] + "\ufffd", "v28"} <= set(svg.itertext())
    png = download(viewer, "PNG").read_bytes()
    size = [2 * int(svg.attrib[side]) for side in ("width", "height")]
    assert list(struct.unpack(">II", png[16:24])) == size


def test_nested_groups_fit_the_sidebar(lab: Lab):
    groups = [node(i, i - 1 or None, "call", f"level{i}", "f(x)") for i in range(1, 5)]
    steps = [
        node(i, 4, "api", f"v{i}", "jnp.concatenate([left, right], axis=-1)") for i in (5, 6, 7)
    ]
    edges = [(0, 5), (5, 6), (6, 7), (0, 7)]
    lab.open(model("nested", [node(0, None, "input", "x"), *groups, *steps], edges))
    sidebar = lab.show_sidebar().painted()
    assert sidebar.scale == 1
    assert sidebar.shows(sidebar.node("level1"))


def test_a_big_graph_keeps_few_entries_for_screen_readers_and_always_the_selection(lab: Lab):
    lab.open(chain(1000))
    viewer = lab.viewer(0)
    tree = viewer.root.get_by_role("tree")
    tree.press("*")
    assert viewer.node_count > 1000
    tree.press("End")
    expect(viewer.selected).to_contain_text("v1000")
    expect(viewer.node("v999 ")).to_be_attached()
    assert viewer.root.get_by_role("treeitem").count() < 100


def test_a_closed_output_can_be_collected(lab: Lab, viewer: Viewer):
    # Playwright's own handles would keep the elements alive, so the page is driven by script.
    lab.page.evaluate(
        """() => {
            const tree = document.querySelector('.gi-viewer [role=tree]');
            for (const key of ['ArrowDown', 'o']) {
                tree.dispatchEvent(new KeyboardEvent('keydown', { key }));
            }
            window.canvas = new WeakRef(document.querySelector('.gi-canvas'));
        }"""
    )
    lab.command("notebook:clear-all-cell-outputs")

    def is_collected() -> bool:
        settle(lab.page)
        lab.page.request_gc()
        return lab.page.evaluate("canvas.deref() === undefined")

    assert any(is_collected() for _ in range(20))
