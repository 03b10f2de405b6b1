"""The report of `--device`, on the page."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab

pytestmark = pytest.mark.browser

SETUP = """
%load_ext inspector
import numpy as np
u = np.linspace(0, 1, 1000) ** 2
"""
CELL = """
%%trace --device cpu
for step in range(200):
    u[1:-1] += 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1])
rounded = u.round(1)
levels = np.unique(rounded)
print(len(levels))
"""


def test_the_output_says_where_each_part_ran(lab: Lab):
    lab.open(SETUP.strip(), CELL.strip())
    lab.run(0, 1)
    viewer = lab.viewer(1)
    expect(lab.output(1)).to_contain_text("1,001 NumPy statements ran on cpu:0 in 1 launch")
    expect(lab.output(1)).to_contain_text("the arrays are tiny")
    expect(viewer.node("rounded =")).not_to_contain_text("on host")
    viewer.node("levels =").scroll_into_view_if_needed()
    expect(viewer.node("levels =")).to_contain_text("on host")
