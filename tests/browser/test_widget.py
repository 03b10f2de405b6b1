"""The widget, in JupyterLab and in Notebook 7."""

from collections.abc import Iterator

import nbformat
import pytest
from playwright.sync_api import Page, expect

from browser.lab import Lab, Viewer

pytestmark = pytest.mark.browser

CELLS = (
    "%load_ext inspector\nimport inspector, ipywidgets, numpy as np\nx = np.ones((4, 3))",
    "%%trace --quiet\nh = np.tanh(x)\ny = h.sum(axis=0)",
    """widget = inspector.last().widget()
ids = {node['label']: node['id'] for node in widget.view['nodes']}
widget.selected = ids['y']
widget""",
    "print('chose', *[label for label in ids if ids[label] == widget.selected], 'in Python')",
    "widget.selected = ids['x']",
)


@pytest.fixture
def notebook7(lab: Lab) -> Iterator[Page]:
    """The server of JupyterLab serves Notebook 7 as well."""
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), lab.folder / "7.ipynb")
    with lab.page.context.browser.new_page(viewport={"width": 1400, "height": 1000}) as page:
        page.set_default_timeout(60_000)
        page.goto(lab.url.replace("/lab?", "/notebooks/7.ipynb?"))
        page.wait_for_function(
            "() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        )
        page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.session.kernel.info")
        yield page


@pytest.mark.slow
def test_notebook_7_has_the_widget_the_hints_and_the_sidebar(notebook7: Page):
    cells = notebook7.locator(".jp-Cell")

    def run(index: int) -> None:
        cells.nth(index).locator(".jp-InputPrompt").click()
        notebook7.evaluate(
            "async () => { await jupyterapp.commands.execute('notebook:run-cell'); }"
        )

    assert notebook7.evaluate("jupyterapp.name") == "Jupyter Notebook"
    for index in range(3):
        run(index)
    widget = Viewer(cells.nth(2).locator(".gi-viewer"))
    expect(widget.selected).to_contain_text("y = ")
    widget.node("h = ").click()
    expect(widget.details).to_contain_text("JAX primitives")
    expect(widget.details).not_to_contain_text("Asking")
    run(3)
    expect(cells.nth(3)).to_contain_text("chose h in Python")
    expect(cells.nth(1).locator(".gi-shape-hint")).to_have_text(["f64[4,3]", "f64[3]"])

    notebook7.evaluate("() => jupyterapp.commands.execute('graph-inspector:show-sidebar')")
    sidebar = Viewer(notebook7.locator("#graph-inspector-sidebar .gi-viewer")).painted()
    run(4)
    for viewer in (widget, sidebar):
        expect(viewer.selected).to_contain_text("x")
    expect(notebook7.get_by_role("button", name="Open in the main area")).to_have_count(0)


@pytest.mark.slow
def test_widgets_share_a_script_and_a_worker_and_outlast_a_reload(lab: Lab):
    # A front end that cannot reach the hidden widget asks the kernel for the script.
    alone = "w = inspector.last().widget()\nw._script = {'model': 'none', 'digest': 'other'}\nw"
    lab.open(*CELLS[:3], "widget", alone, "ipywidgets.Widget.close_all()")
    lab.run(0, 1, 2, 3)
    expect(lab.viewer(3).selected).to_contain_text("y = ")
    lab.viewer(2)
    assert len(lab.page.workers) == 1

    lab.command("docmanager:save")
    lab.reload()
    expect(lab.viewer(2).selected).to_contain_text("y = ")
    lab.run(4)
    expect(lab.viewer(4).selected).to_contain_text("y = ")

    first, second = lab.page.workers
    with first.expect_event("close"), second.expect_event("close"):
        lab.run(5)
    lab.run(2)
    expect(lab.viewer(2).selected).to_contain_text("y = ")
    lab.restart_kernel()
    lab.viewer(2).node("h = ").click()
    expect(lab.viewer(2).details).to_contain_text("none is running")
