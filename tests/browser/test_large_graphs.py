"""What the viewer asks a live kernel for, and what it says when there is none."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab

pytestmark = pytest.mark.browser

SETUP = """
%load_ext inspector
import pathlib, time
import numpy as np
def grow(x):
    for i in range(1000):
        x = np.sin(np.pad(x[:1], (0, i % 900 + 1)))
    return x
x = np.ones(3)
"""
BUSY = "while not pathlib.Path('served.done').exists():\n    time.sleep(0.05)"


@pytest.mark.slow
def test_the_kernel_serves_what_the_output_withholds_until_it_is_gone(lab: Lab):
    lab.open(SETUP.strip(), "%%trace\ny = grow(x)", BUSY)
    lab.run(0, 1)
    viewer = lab.viewer(1)
    field = viewer.root.get_by_role("searchbox")
    hits = viewer.root.get_by_role("region", name="Search results")
    field.fill("op:sin f64[851]")
    expect(hits.get_by_role("status")).to_have_text("1 hit")
    field.press("Enter")
    expect(viewer.details).to_contain_text("grow/loop[849]")
    assert viewer.painted().shows(viewer.selected)
    field.press("Escape")

    viewer.press("Text")
    expect(viewer.root.get_by_role("option", selected=True)).to_contain_text("f64[851] = numpy.sin")
    viewer.press("Text")

    lab.start(2)
    viewer.details.get_by_text("Optimized HLO").click()
    expect(viewer.details.locator(".gi-hlo pre")).to_contain_text("sine(")
    (lab.folder / "served.done").touch()

    lab.command("kernelmenu:shutdown")
    viewer.press("Back to the first view")
    assert viewer.node_count <= 30
    viewer.root.get_by_role("tree").press("*")
    expect(viewer.root.locator(".gi-status")).to_contain_text("and none is running")
    viewer.press("Text")
    text = viewer.root.get_by_role("listbox")
    text.evaluate("text => { text.scrollTop = text.scrollHeight / 2; }")
    expect(text).to_contain_text("The rest of the text did not fit in the output")
