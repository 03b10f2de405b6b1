"""Shardings and collectives, on the page."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab

pytestmark = pytest.mark.browser

SETUP = """
import jax
jax.config.update("jax_num_cpu_devices", 8)
%load_ext inspector
import numpy as np
x, w = np.random.default_rng(0).normal(size=(32, 20)), np.ones((20, 16))
"""
CELL = """
%%trace --shard "x=0"
y = x @ w
for step in range(10):
    y = y - y.mean(0)
gram = y.T @ y
ranked = np.sort(y, 0)
"""


@pytest.mark.slow
def test_a_sharded_cell_shows_its_splits_and_its_collectives(lab: Lab):
    lab.open(SETUP.strip(), CELL.strip())
    lab.run(0, 1)
    viewer = lab.viewer(1)
    expect(viewer.node("y = x @ w")).to_contain_text("f64[32@devices,16]")
    expect(viewer.node("for step")).to_contain_text("all-reduce ×10 · 1.3 kB")
    viewer.node("for step").click()
    viewer.details.get_by_role("button", name="y.mean(0)").click()
    expect(viewer.selected).to_contain_text("y.mean(0)")
    expect(viewer.details).to_contain_text("all-reduce ×10")
