"""The sidebar: which trace it shows, and the selection that it shares."""

import pytest
from playwright.sync_api import Locator, expect

from browser.lab import Lab, Viewer, rect
from browser.models import chain, network
from inspector.notebook.sidebar import publish

pytestmark = pytest.mark.browser

SETUP = "%load_ext inspector\nimport numpy as np\nx = np.ones((4, 3))"


def chosen(lab: Lab) -> Locator:
    return lab.traces.get_by_role("option", selected=True).locator(".gi-trace-name")


def names(lab: Lab) -> Locator:
    return lab.traces.locator(".gi-trace-name")


def test_the_empty_state_says_how_to_begin(lab: Lab):
    lab.show_sidebar()
    expect(lab.sidebar.get_by_text("%load_ext inspector")).to_be_visible()


def test_it_lists_the_traces_and_follows_the_active_cell(lab: Lab):
    lab.open(network("first"), network("second"), network("third"))
    sidebar = lab.show_sidebar()
    expect(names(lab)).to_have_text(["first", "second", "third"])
    expect(chosen(lab)).to_have_text("first")
    lab.activate(1)
    expect(chosen(lab)).to_have_text("second")
    lab.command("notebook:clear-cell-output")
    expect(chosen(lab)).to_have_text("third")
    names(lab).first.click()
    expect(sidebar.root.get_by_role("tree")).to_have_accessible_name("Graph of first")
    lab.page.keyboard.press("ArrowDown")
    expect(sidebar.root.get_by_role("tree")).to_have_accessible_name("Graph of third")


def test_the_list_tells_errors_and_breaks_and_keeps_text_as_text(lab: Lab):
    text = '<img src=x onerror="window.injected=1">'
    lab.open(network(text), {**chain(2), "error": {"node": 2, "text": "ValueError"}})
    lab.show_sidebar()
    expect(names(lab)).to_have_text([text, "chain"])
    expect(lab.traces.locator(".gi-trace-badge")).to_have_text(["1 break", "error"])
    lab.sidebar.get_by_role("button", name="Open in the main area").click()
    expect(lab.page.get_by_role("tab", name=text)).to_be_visible()
    expect(lab.page.locator('img[src="x"]')).to_have_count(0)


def test_it_follows_the_active_notebook(lab: Lab):
    first = lab.open(network("first"))
    lab.show_sidebar()
    lab.open(network("second"))
    expect(names(lab)).to_have_text(["second"])
    lab.page.get_by_role("tab", name=first).click()
    expect(names(lab)).to_have_text(["first"])
    lab.close_notebooks()
    lab.show_sidebar()
    expect(lab.sidebar.get_by_text("No traces yet")).to_be_visible()


def test_the_graph_is_readable_at_its_first_width(lab: Lab):
    lab.open(network())
    sidebar = lab.show_sidebar().painted()
    assert rect(lab.sidebar)["width"] <= 260
    assert sidebar.scale >= 0.85
    assert all(sidebar.shows(node) for node in sidebar.root.get_by_role("treeitem").all())


def test_the_selection_is_shared_both_ways(lab: Lab):
    lab.open(network())
    output = lab.viewer(0)
    output.toggle("block ×12")
    output.node("gated").click()
    sidebar = lab.show_sidebar()
    expect(sidebar.selected).to_contain_text("gated")
    assert sidebar.shows(sidebar.selected)
    sidebar.node("hidden").click()
    expect(output.selected).to_contain_text("hidden")


@pytest.mark.slow
def test_a_graph_in_the_main_area_follows_its_cell_and_outlasts_a_reload(lab: Lab):
    lab.open(SETUP, "%%trace\ny = np.tanh(x)")
    lab.run(0, 1)
    lab.show_sidebar()
    lab.sidebar.get_by_role("button", name="Open in the main area").click()
    panel = Viewer(lab.page.locator(".gi-graph-panel .gi-viewer"))
    panel.node("y = np.tanh(x)").click()
    lab.editor(1).expect_mark(2, "np.tanh(x)")
    expect(lab.sidebar).to_be_hidden()

    lab.editor(1).type_at(2, "End", " * 2")
    lab.run(1)
    expect(panel.node("y = np.tanh(x) * 2")).to_be_attached()
    lab.command("docmanager:save")
    lab.wait_until_layout_has("graph-inspector:")
    lab.reload()
    expect(panel.node("y = np.tanh(x) * 2")).to_be_attached()
    lab.close_notebooks()
    expect(lab.page.locator(".gi-graph-panel")).to_have_count(0)


@pytest.mark.slow
def test_quiet_traces_outlast_a_reload_and_a_restart(lab: Lab):
    lab.open(SETUP, "%%trace kept --quiet\ny = np.tanh(x)", "%%trace dropped --quiet\nz = -x")
    lab.run(0, 1, 2)
    lab.show_sidebar()
    expect(names(lab)).to_have_text(["kept", "dropped"])
    lab.editor(2).type_at(1, "Home", "# ")
    lab.run(2)
    expect(names(lab)).to_have_text(["kept"])
    lab.command("docmanager:save")
    lab.reload()
    sidebar = lab.show_sidebar()
    expect(names(lab)).to_have_text(["kept"])
    expect(lab.editor(1).hints).to_have_text(["f64[4,3]"])

    lab.restart_kernel()
    sidebar.node("y = ").click()
    lab.editor(1).expect_mark(2, "np.tanh(x)")
    lab.run(0, 1)
    expect(lab.editor(1).marks).to_have_count(0)
    expect(names(lab)).to_have_text(["kept"])


def test_it_answers_while_the_kernel_is_busy(lab: Lab):
    lab.open(
        f"{SETUP}\nimport os, time\nwaits = False",
        "%%trace first\ny = np.tanh(x)",
        "%%trace second\nz = x.T\nwhile waits and not os.path.exists('go'): time.sleep(0.05)",
        "waits = True",
    )
    lab.run(0, 1, 2, 3)
    sidebar = lab.show_sidebar()
    lab.start(2)
    expect(lab.traces.locator(".gi-trace-badge")).to_have_text(["running"])
    expect(sidebar.node("z = x.T")).to_be_attached()
    names(lab).first.click()
    sidebar.node("y = ").click()
    lab.editor(1).expect_mark(2, "np.tanh(x)")
    expect(sidebar.details).to_contain_text("= tanh(x)")
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_have_text("[*]:")
    (lab.folder / "go").touch()
    expect(chosen(lab)).to_have_text("second")
    expect(lab.traces.get_by_text("running")).to_have_count(0)


def test_closing_a_notebook_frees_its_viewers_and_their_worker(lab: Lab):
    lab.open(network())
    lab.viewer(0).node("mask").click()
    lab.command("graph-inspector:open-in-main-area")
    Viewer(lab.page.locator(".gi-graph-panel .gi-viewer")).painted()
    lab.show_sidebar().painted()
    watch = "all => { window.watched = all.map(canvas => new WeakRef(canvas)); return all.length; }"
    assert lab.page.locator(".gi-viewer .gi-canvas").evaluate_all(watch) == 3
    (worker,) = lab.page.workers
    with worker.expect_event("close"):
        lab.close_notebooks()
    # JupyterLab holds on to the last notebook until there is another.
    lab.open({"cell_type": "markdown", "source": "", "metadata": {}, "id": "other"})
    lab.activate(0)
    lab.page.request_gc()
    assert lab.page.evaluate("watched.filter(canvas => canvas.deref()).length") == 0


def test_publishing_outside_a_kernel_opens_no_comm(monkeypatch: pytest.MonkeyPatch):
    opened = []
    monkeypatch.setattr("comm.create_comm", lambda **message: opened.append(message))
    publish(network())
    assert opened == []
