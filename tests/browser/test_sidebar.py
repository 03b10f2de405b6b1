"""The sidebar: which trace it shows, and the selection that it shares."""

import pytest
from playwright.sync_api import Locator, expect

from browser.lab import Lab, rect
from browser.models import network
from inspector.notebook.sidebar import publish

pytestmark = pytest.mark.browser


def chosen(lab: Lab) -> Locator:
    return lab.sidebar.locator("option:checked")


def test_the_empty_state_says_how_to_begin(lab: Lab):
    lab.show_sidebar()
    expect(lab.sidebar.get_by_text("%load_ext inspector")).to_be_visible()


def test_it_lists_the_traces_and_follows_the_active_cell(lab: Lab):
    lab.open(network("first"), network("second"), network("third"))
    sidebar = lab.show_sidebar()
    expect(lab.sidebar.get_by_role("option")).to_have_text(["first", "second", "third"])
    expect(chosen(lab)).to_have_text("first")
    lab.activate(1)
    expect(chosen(lab)).to_have_text("second")
    lab.command("notebook:clear-cell-output")
    expect(chosen(lab)).to_have_text("third")
    lab.sidebar.get_by_role("combobox").select_option(label="first")
    expect(sidebar.root.get_by_role("tree")).to_have_accessible_name("Graph of first")


def test_it_follows_the_active_notebook(lab: Lab):
    first = lab.open(network("first"))
    lab.show_sidebar()
    lab.open(network("second"))
    expect(lab.sidebar.get_by_role("option")).to_have_text(["second"])
    lab.page.get_by_role("tab", name=first).click()
    expect(lab.sidebar.get_by_role("option")).to_have_text(["first"])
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


def test_publishing_outside_a_kernel_opens_no_comm(monkeypatch: pytest.MonkeyPatch):
    opened = []
    monkeypatch.setattr("comm.create_comm", lambda **message: opened.append(message))
    publish(network())
    assert opened == []
