"""The command that traces a cell, from each place that offers it."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab
from browser.models import network

pytestmark = pytest.mark.browser

SETUP = "import numpy as np\nx = np.ones(3)\ndef twice(a):\n    return a * 2"
WITHOUT_PACKAGE = """import sys
class Hider:
    def find_spec(name, *_):
        if name == "inspector":
            raise ModuleNotFoundError(f"No module named {name!r}")
sys.meta_path.insert(0, Hider)"""


def test_it_loads_the_extension_and_leaves_a_notebook_that_runs(lab: Lab):
    lab.open(SETUP, "y = twice(x)", "z = y.sum()")
    lab.run(0)
    lab.activate(1)
    lab.show_sidebar()
    lab.sidebar.get_by_role("button", name="Trace the active cell").click()
    expect(lab.viewer(2).root).to_contain_text("a * 2")
    # This cell ran before the extension was loaded.
    expect(lab.editor(0).hints).to_have_text(["f64[3]"])

    lab.activate(3)
    lab.cell(3).get_by_role("button", name="Trace this cell").click()
    expect(lab.viewer(3).node("z = y.sum()")).to_be_attached()

    lab.restart_kernel()
    lab.run(0)
    lab.activate(2)
    lab.run_from_palette("Trace this cell")
    expect(lab.cell(2).locator(".jp-InputPrompt")).to_have_text("[2]:")
    expect(lab.viewer(2).root).to_contain_text("a * 2")
    traced = ["%%trace\ny = twice(x)", "%%trace\nz = y.sum()"]
    assert lab.sources() == [SETUP, "%load_ext inspector", *traced]


def test_it_says_so_if_the_kernel_lacks_the_package(lab: Lab):
    cells = [WITHOUT_PACKAGE, "y = 1"]
    lab.open(*cells)
    lab.run(0)
    lab.activate(1)
    lab.command("graph-inspector:trace-cell")
    expect(lab.page.get_by_text("graph-inspector is not installed")).to_be_visible()
    assert lab.sources() == cells
    lab.command("apputils:dismiss-notification")


def test_it_says_so_if_there_is_no_kernel(lab: Lab):
    lab.open(network())
    lab.command("graph-inspector:trace-cell")
    expect(lab.page.get_by_text("Tracing needs a kernel")).to_be_visible()
    assert lab.sources() == ["# a traced cell"]
    lab.command("apputils:dismiss-notification")
