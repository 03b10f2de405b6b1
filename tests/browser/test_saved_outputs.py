"""The outputs that earlier releases left in notebooks paint without a kernel."""

import pathlib

import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import Lab

SAMPLES = sorted((pathlib.Path(__file__).parents[1] / "samples").glob("output-*.ipynb"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_paints(lab: Lab, path: pathlib.Path):
    lab.open(*nbformat.read(path, as_version=4).cells)
    viewer = lab.viewer(1)
    assert viewer.node_count > 5
    viewer.node("wide = ").click()
    expect(viewer.details).to_contain_text("f64[3,5]")
