"""From `%%trace` in a live kernel to the graph on the page."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab
from browser.workloads import workload

pytestmark = pytest.mark.browser


def test_trace_expand_select_and_find_in_the_sidebar(lab: Lab):
    lab.open(*workload("jax-transformer"))
    sidebar = lab.show_sidebar()
    lab.run(0, 1)
    output = lab.viewer(1)
    assert 5 <= output.node_count <= 30
    expect(output.node("tokens")).to_contain_text("i32[2,16]")
    assert sidebar.node_count == output.node_count

    output.toggle("block ×12")
    output.node("attention").click()
    expect(output.details).to_contain_text("attention(p, norm(x), mask)")
    expect(sidebar.selected).to_contain_text("attention")
    assert sidebar.shows(sidebar.selected)


@pytest.mark.parametrize(
    ("name", "landmark"),
    [("numpy-option-prices", "d1 = "), ("numpy-n-body", "×50"), ("jitted-train-step", "step")],
    ids=["option-prices", "n-body", "train-step"],
)
def test_the_first_screen_is_legible(lab: Lab, name: str, landmark: str):
    lab.open(*workload(name))
    lab.run(0, 1)
    for viewer in (lab.show_sidebar(), lab.viewer(1)):
        assert 5 <= viewer.node_count <= 30
        assert viewer.scale >= 0.85
        expect(viewer.root.get_by_role("tree")).to_contain_text(landmark)


def test_a_failing_cell_opens_at_the_failing_statement(lab: Lab):
    lab.open(*workload("shape-error"))
    lab.run(0, 1)
    viewer = lab.viewer(1)
    expect(viewer.node("head")).to_contain_text("error")
    failing = viewer.node("np.maximum(h, 0) @ w2")
    assert viewer.shows(failing)
    failing.click()
    expect(viewer.details).to_contain_text("ValueError")


def test_a_quiet_trace_is_in_the_sidebar_only(lab: Lab):
    lab.open(*workload("numpy-option-prices", "%%trace prices --quiet"))
    lab.run(0, 1, 1)
    sidebar = lab.show_sidebar()
    expect(sidebar.node("d1 = ")).to_be_attached()
    expect(lab.sidebar.get_by_role("option")).to_have_count(1)
    expect(lab.output(1).locator(".gi-viewer")).to_have_count(0)


@pytest.mark.slow
def test_the_graph_survives_a_reload_without_its_kernel(lab: Lab):
    lab.open(*workload("numpy-n-body"))
    lab.run(0, 1)
    count = lab.viewer(1).node_count
    lab.command("docmanager:save")
    lab.command("kernelmenu:shutdown")
    lab.reload()
    assert lab.viewer(1).node_count == count
    assert lab.show_sidebar().node_count == count


def test_the_widget_syncs_its_selection(lab: Lab):
    lab.open(
        *workload("jax-transformer", "%%trace --quiet"),
        "widget = inspector.last().widget()\nwidget",
        "print([node['label'] for node in widget.view['nodes'] if node['id'] == widget.selected])",
        "widget.selected = next(n['id'] for n in widget.view['nodes'] if n['label'] == 'scores')",
    )
    lab.run(0, 1, 2)
    widget = lab.viewer(2)
    widget.node("mask").click()
    lab.run(3)
    expect(lab.output(3)).to_contain_text("['mask']")
    lab.run(4)
    expect(widget.selected).to_contain_text("scores")
    expect(lab.show_sidebar().selected).to_contain_text("scores")
