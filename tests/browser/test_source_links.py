"""From nodes to the code in the editors and back, and the shape hints."""

import nbclient
import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from browser.lab import Lab, rect

pytestmark = pytest.mark.browser

SETUP = "%load_ext inspector\nimport numpy as np\nx, w = np.ones((4, 3)), np.ones((3, 5))"
LAYER = """
def layer(x):
    étiquette = "🙂🙂"; h = x @ w
    return np.tanh(h).sum(axis=0)"""
TRACED = "%%trace\ny = layer(x)\ntotal = np.max(\n    y * 2)"


@pytest.fixture(scope="module")
def saved() -> nbformat.NotebookNode:
    """A notebook that was run elsewhere."""
    cells = [nbformat.v4.new_code_cell(source) for source in (SETUP, LAYER, TRACED)]
    return nbclient.execute(nbformat.v4.new_notebook(cells=cells), kernel_name="python3")


def test_nbconvert_shows_the_picture(saved: nbformat.NotebookNode):
    page, _ = HTMLExporter().from_notebook_node(saved)
    assert 'data-mime-type="image/svg+xml"' in page


def test_a_node_marks_its_range_in_an_untrusted_notebook_without_a_kernel(lab: Lab, saved):
    lab.open(*saved.cells)
    sidebar = lab.show_sidebar()
    sidebar.node("y * 2").click()
    lab.editor(2).expect_mark(4, "y * 2")
    sidebar.node("h = ").click()
    lab.editor(1).expect_mark(3, "x @ w")
    expect(sidebar.details).to_contain_text("none is running")
    sidebar.press("Close details")
    expect(lab.editor(1).marks).to_have_count(0)


def test_the_cursor_selects_the_innermost_node(lab: Lab, saved):
    lab.open(*saved.cells)
    sidebar = lab.show_sidebar()
    editor = lab.editor(1)
    editor.click(4, "tanh")
    expect(sidebar.selected).to_contain_text("np.tanh(h)")
    editor.expect_mark(4, "np.tanh(h)")
    editor.click(4, "sum")
    editor.expect_mark(4, "np.tanh(h).sum(axis=0)")
    expect(lab.viewer(2).selected).to_contain_text("sum")
    expect(editor.root).to_be_focused()
    editor.hints.first.click()
    expect(sidebar.selected).to_contain_text("h = x @ w")


def test_an_edit_takes_the_hint_and_the_mark_from_its_own_line_only(lab: Lab, saved):
    lab.open(*saved.cells)
    sidebar = lab.show_sidebar()
    editor = lab.editor(1)
    expect(editor.hints).to_have_text(["f64[4,5]", "f64[5]"])
    expect(lab.editor(2).hints).to_have_text(["f64[5]", "f64[]"])

    editor.type_at(1, "End", "# moved\n")
    sidebar.node("h = ").click()
    editor.expect_mark(4, "x @ w")
    editor.type_at(4, "End", ".T")
    expect(editor.hints).to_have_text(["f64[5]"])
    sidebar.node("h = ").click()
    expect(lab.sidebar.get_by_text("Its code was edited")).to_be_visible()
    expect(editor.marks).to_have_count(0)
    expect(lab.traces).to_contain_text("edited")
    assert lab.sources()[1] == "# moved\n" + LAYER.replace("@ w", "@ w.T")


def test_a_setting_turns_the_hints_off(lab: Lab, saved):
    lab.open(*saved.cells)
    lab.show_sidebar()
    switch = lab.sidebar.get_by_role("button", name="Show shape hints")
    expect(lab.editor(1).hints).to_have_count(2)
    height = rect(lab.editor(1).root)["height"]
    switch.click()
    try:
        expect(lab.editor(1).hints).to_have_count(0)
        expect(switch).to_have_attribute("aria-pressed", "false")
        assert rect(lab.editor(1).root)["height"] == height
    finally:
        lab.run_from_palette("Show shape hints")
    expect(lab.editor(1).hints).to_have_count(2)


def test_a_second_view_of_the_notebook_has_hints_too(lab: Lab, saved):
    lab.open(*saved.cells)
    hints = lab.page.locator(".gi-shape-hint")
    expect(hints).to_have_count(4)
    lab.command("docmanager:clone")
    expect(hints).to_have_count(8)


def test_the_sidebar_scrolls_to_the_source_and_the_output_does_not(lab: Lab, saved):
    filler = [nbformat.v4.new_code_cell("pass\n" * 30) for _ in range(4)]
    lab.open(*saved.cells[:2], *filler, saved.cells[2])
    sidebar = lab.show_sidebar()
    lab.traces.get_by_role("option").click()
    output = lab.viewer(6)
    output.node("h = ").click()
    expect(sidebar.selected).to_contain_text("h = ")
    expect(output.selected).to_be_in_viewport()
    lab.sidebar.get_by_role("button", name="Show in the notebook").click()
    expect(lab.editor(1).marks.first).to_be_in_viewport()
    sidebar.node("y * 2").click()
    expect(lab.editor(6).marks.first).to_be_in_viewport()
    expect(sidebar.root.get_by_role("tree")).to_be_focused()


@pytest.mark.slow
def test_links_hold_when_cells_are_run_again_and_counts_are_reused(lab: Lab):
    twin = LAYER.replace("def layer", "def other")
    lab.open(SETUP, LAYER, twin, TRACED, "z = x.T\n%trace --quiet z = w.T @ z")
    lab.run(0, 1, 2, 3, 1, 4)
    expect(lab.editor(4).line(2).locator(".gi-shape-hint")).to_have_text("f64[5,4]")
    lab.restart_kernel()
    lab.run(0, 2)
    lab.editor(1).type_at(1, "End", "# moved\n")
    lab.command("docmanager:save")
    lab.reload()
    lab.activate(3)
    lab.show_sidebar().node("h = ").click()
    lab.editor(1).expect_mark(4, "x @ w")
    expect(lab.editor(2).hints).to_have_count(0)


@pytest.mark.slow
def test_nodes_that_the_output_leaves_to_the_kernel_are_linked(lab: Lab):
    small = f"{SETUP}\nfrom inspector.view import model\nmodel.MOST_BYTES = 100"
    lab.open(small, LAYER, "%%trace\na = layer(x)\nb = layer(-x)")
    lab.run(0, 1, 2)
    editor, output = lab.editor(1), lab.viewer(2)
    expect(editor.hints).to_have_text(["f64[4,5]", "f64[5]"])
    expect(output.node("h = ")).to_have_count(0)
    editor.click(4, "tanh")
    expect(output.selected).to_contain_text("np.tanh(h)")

    output.root.get_by_role("treeitem", expanded=False).dblclick()
    second = output.root.get_by_role("treeitem").filter(has_text="h = ").nth(1)
    second.click()
    editor.expect_mark(3, "x @ w")
