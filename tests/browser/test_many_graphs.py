import pytest

from browser.pixels import colour_in

pytestmark = pytest.mark.browser

_HAS_PIXELS = "index => jupyterapp.shell.currentWidget.content.widgets[index].node"
_HAS_PIXELS += ".querySelector('.gi-canvas').width > 0"


def test_a_graph_far_from_the_screen_gives_up_its_canvas_until_it_is_back(lab):
    tall = "\n".join(f"# {line}" for line in range(150))
    lab.open("%load_ext inspector\nimport numpy as np", "%%trace\ny = np.sin(np.ones(3))", tall)
    lab.run(0, 1)
    viewer = lab.viewer(1)
    colour = colour_in(viewer, "y")
    assert any(colour)
    lab.notebook.locator(".jp-WindowedPanel-outer").evaluate("node => node.scrollTo(0, 2500)")
    lab.page.wait_for_function(f"index => !({_HAS_PIXELS})(index)", arg=1)
    lab.page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
    assert lab.page.evaluate(_HAS_PIXELS, 1)
    lab.page.evaluate("() => dispatchEvent(new Event('afterprint'))")
    lab.page.wait_for_function(f"index => !({_HAS_PIXELS})(index)", arg=1)
    lab.notebook.locator(".jp-WindowedPanel-outer").evaluate("node => node.scrollTo(0, 0)")
    lab.page.wait_for_function(_HAS_PIXELS, arg=1)
    assert colour_in(viewer, "y") == colour
