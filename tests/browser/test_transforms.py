"""Cached functions, the backward pass and primitives, on the page."""

import pytest
from playwright.sync_api import expect

from browser.lab import Lab
from browser.workloads import workload

pytestmark = pytest.mark.browser

LAYERS = """
%load_ext inspector
import flax.linen as nn, jax, jax.numpy as jnp
class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x + nn.Dense(8)(nn.gelu(nn.Dense(16)(nn.LayerNorm()(x))))
class Model(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(12):
            x = Block()(x)
        return nn.Dense(1, name="head")(x)
model, x = Model(), jnp.ones((4, 8))
variables = model.init(jax.random.key(0), x)
slope = jax.jit(jax.grad(lambda v, x: model.apply(v, x).mean()))
_ = slope(variables, x)
"""


def test_a_backward_statement_leads_to_its_forward_one_and_back(lab: Lab):
    lab.open(*workload("jitted-train-step"))
    lab.run(0, 1)
    viewer = lab.viewer(1)
    viewer.press("Fit")
    viewer.toggle("backward")
    backward = viewer.node("∂w1")
    expect(backward).to_contain_text("backward")
    viewer.press("Fit")
    backward.click()
    viewer.details.get_by_role("button", name='x @ params["w1"]').click()
    expect(viewer.selected).to_have_text('x @ params["w1"], f32[32,16], operator or method')
    assert viewer.painted().shows(viewer.selected)
    expect(viewer.details).to_contain_text("params['w1']")
    viewer.details.get_by_role("button", name="∂w1").click()
    expect(viewer.selected).to_contain_text("∂w1")


def test_primitives_come_from_the_kernel(lab: Lab):
    lab.open(*workload("numpy-option-prices"), "inspector.last().widget()")
    lab.run(0, 1, 2)
    viewers = lab.viewer(2), lab.viewer(1), lab.show_sidebar()
    viewers[2].painted().node("np.sqrt").click()
    for viewer in viewers:
        expect(viewer.details.locator(".gi-primitives")).to_contain_text("= sqrt(")


@pytest.mark.slow
def test_primitives_without_their_trace_or_kernel_give_a_notice(lab: Lab):
    lab.open(*workload("numpy-option-prices"), "import gc; inspector.traces.clear(); gc.collect()")
    lab.run(0, 1, 2)
    viewer = lab.viewer(1)
    viewer.node("np.sqrt").click()
    expect(viewer.details).to_contain_text("no longer has this trace")
    lab.command("kernelmenu:shutdown")
    viewer.press("Close details")
    viewer.node("np.sqrt").click()
    expect(viewer.details).to_contain_text("none is running")


@pytest.mark.slow
def test_layers_of_a_cached_function_show_their_names_and_parameters(lab: Lab):
    lab.open(LAYERS.strip(), "%%trace\ngrads = slope(variables, x)")
    lab.run(0, 1)
    viewer = lab.viewer(1)
    expect(viewer.node("Block ×12")).to_be_attached()
    viewer.node("head: Dense").click()
    expect(viewer.details).to_contain_text("variables['params']['head']['kernel']")
