"""Shape errors, hazards, totals and gradient flow, from a live kernel to the page."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab
from browser.pixels import colour_in
from browser.workloads import workload

pytestmark = pytest.mark.browser

HAZARDS = """
%load_ext inspector
import jax.numpy as jnp
x, w, y = jnp.ones((32, 8)), jnp.ones(8, jnp.bfloat16), jnp.ones((32, 1))
def error(pred, y):
    return ((pred - y) ** 2).mean()
"""


@pytest.mark.slow
def test_totals_as_formulas_and_a_shape_error_beside_its_traceback(lab: Lab):
    setup, cell = workload("jax-transformer")
    symbolic = cell.replace("%%trace", '%%trace --dims "tokens=B,T"')
    damage = "params['blocks'][7]['down'] = params['blocks'][7]['down'][:250]"
    lab.open(setup, symbolic, damage, cell)
    lab.run(0, 1)
    blocks = lab.viewer(1).node("block ×12")
    expect(blocks).to_contain_text("f32[B,T,64]")
    expect(blocks).to_contain_text("589.8K params · 2.4 MB, computes B*T**2 × 768 bytes + B*T × ")

    lab.run(2, 3)
    viewer = lab.viewer(3)
    expect(lab.output(3).locator(".jp-RenderedText")).to_contain_text("Traceback")
    explanation = viewer.root.get_by_role("note")
    for fact in ("In gpt/block[7]", 'axis 0 of p["down"] has size 250', "f32[2,16,256]"):
        expect(explanation).to_contain_text(fact)
    failing = viewer.root.locator('[data-kind="method"]').filter(has_text="error")
    expect(failing).to_contain_text('@ p["down"]')
    assert viewer.shows(failing)


def test_hazards_are_marked_and_gradient_flow_dims(lab: Lab):
    lab.open(
        HAZARDS.strip(), "%%trace\npred = x @ w\nkeep = pred > 0\nloss = error(pred * keep, y)"
    )
    lab.run(0, 1)
    viewer = lab.viewer(1)
    expect(viewer.node("pred = ")).to_contain_text("promotion")
    expect(viewer.node("error")).to_contain_text("broadcast")

    names = ("pred = ", "keep = ")
    before = [colour_in(viewer, name) for name in names]
    viewer.press("Gradients")
    flowing, stopped = (colour_in(viewer, name) for name in names)
    assert flowing == before[0]
    assert sum(stopped) > sum(before[1])
    expect(viewer.root.locator(".gi-legend")).to_contain_text("no gradient")

    viewer.root.get_by_text("2 hazards").click()
    viewer.press("broadcast to [32,32]")
    expect(viewer.selected).to_contain_text("pred - y")
    expect(viewer.details).to_contain_text("squeeze y")
