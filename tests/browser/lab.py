"""JupyterLab and the viewer, as a user handles them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import FloatRect, Locator, Page, expect, sync_playwright

from browser.chromium import MISSING, find_chromium
from browser.server import jupyter_server

MIME_TYPE = "application/vnd.graph-inspector+json"
_TIMEOUT_MS = 60_000


class Viewer:
    """One `.gi-viewer` on the page."""

    def __init__(self, root: Locator) -> None:
        self.root = root
        self.stage = root.locator(".gi-stage")
        self.details = root.get_by_role("region", name="Details")
        self.selected = root.get_by_role("treeitem", selected=True)

    def painted(self) -> "Viewer":
        expect(self.root).to_have_attribute("aria-busy", "false")
        return self

    @property
    def node_count(self) -> int:
        return int(self.painted().root.get_attribute("data-visible-nodes") or "")

    @property
    def scale(self) -> float:
        layer = self.painted().root.locator(".gi-outline-layer")
        return layer.evaluate("layer => new DOMMatrix(layer.style.transform).a")

    def node(self, start: str) -> Locator:
        """The first node whose description starts with this text."""
        pattern = re.compile("^" + re.escape(start))
        return self.root.get_by_role("treeitem").filter(has_text=pattern).first

    def toggle(self, start: str) -> None:
        """Click the arrow of a group, and wait until it has opened or closed."""
        group = self.node(start)
        was_open = group.get_attribute("aria-expanded") == "true"
        group.click(position={"x": 12, "y": 11})
        expect(group).to_have_attribute("aria-expanded", str(not was_open).lower())

    def press(self, button: str) -> None:
        self.root.get_by_role("button", name=button).click()
        settle(self.root.page)

    def shows(self, node: Locator) -> bool:
        """Whether the whole of a node is inside the picture."""
        settle(self.root.page)
        inner, outer = rect(node), rect(self.stage)
        return all(
            outer[start] - 1 <= inner[start] <= outer[start] + outer[size] - inner[size] + 1
            for start, size in (("x", "width"), ("y", "height"))
        )


class Editor:
    """The code of one cell. Lines count from 1."""

    def __init__(self, root: Locator) -> None:
        self.root = root
        self.hints = root.locator(".gi-shape-hint")
        self.marks = root.locator(".gi-source-mark")

    def line(self, number: int) -> Locator:
        return self.root.locator(".cm-line").nth(number - 1)

    def click(self, line: int, token: str) -> None:
        """Put the cursor inside a token."""
        position = self.line(line).evaluate(
            """(line, token) => {
                const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
                while (texts.nextNode() && !texts.currentNode.data.includes(token));
                const range = new Range();
                range.setStart(texts.currentNode, texts.currentNode.data.indexOf(token));
                const left = range.getBoundingClientRect().left;
                return { x: left - line.getBoundingClientRect().left + 6, y: 6 };
            }""",
            token,
        )
        self.line(line).click(position=position)

    def type_at(self, line: int, key: str, text: str) -> None:
        """`key` is Home or End."""
        self.line(line).click(position={"x": 6, "y": 6})
        self.root.page.keyboard.press(key)
        self.root.page.keyboard.type(text)

    def expect_mark(self, line: int, text: str) -> None:
        """Syntax colours may cut a mark into pieces."""
        pieces = self.line(line).locator(".gi-source-mark")
        self.root.page.wait_for_function(
            """([line, text]) =>
                [...line.querySelectorAll('.gi-source-mark')].map(m => m.textContent).join('')
                    === text""",
            arg=[self.line(line).element_handle(), text],
        )
        expect(self.root.page.locator(".gi-source-mark")).to_have_count(pieces.count())


class Lab:
    """A JupyterLab page."""

    def __init__(self, page: Page, url: str, folder: Path) -> None:
        self.page = page
        self.url = url
        self.folder = folder
        self.errors: list[str] = []
        self.sidebar = page.locator("#graph-inspector-sidebar")
        self.traces = self.sidebar.get_by_role("listbox", name="Traces")
        self.notebook = page.locator(".jp-NotebookPanel").last
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.goto(url)
        self._wait_until_restored()

    def open(self, *cells: str | dict[str, Any], name: str | None = None) -> str:
        """Open a new notebook and return its name.

        A string is a cell's source. A dict is a saved cell, or a view model in a saved output;
        both are untrusted. Only a notebook with a string gets a kernel.
        """
        name = name or f"notebook{len(list(self.folder.glob('*.ipynb')))}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[_cell(cell) for cell in cells])
        nbformat.write(notebook, self.folder / name)
        self.page.evaluate(
            """async ([path, live]) => {
                const panel = await jupyterapp.commands.execute('docmanager:open', {
                    path,
                    kernel: live ? { name: 'python3' } : undefined,
                    kernelPreference: live ? undefined : { shouldStart: false, canStart: false },
                });
                await panel.context.ready;
                await panel.revealed;
                if (!live) return;
                await panel.sessionContext.ready;
                await panel.sessionContext.session.kernel.info;
            }""",
            [name, any(isinstance(cell, str) for cell in cells)],
        )
        return name

    def command(self, name: str, **arguments: Any) -> None:
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
        self.page.evaluate(script, [name, arguments])

    def run_from_palette(self, label: str) -> None:
        self.command("apputils:activate-command-palette")
        self.page.locator(".lm-CommandPalette-input").fill(label)
        self.page.locator(".lm-CommandPalette-item", has_text=label).first.click()

    def cell(self, cell: int) -> Locator:
        return self.notebook.locator(".jp-Cell").nth(cell)

    def sources(self) -> list[str]:
        return self.page.evaluate(
            """() => [...jupyterapp.shell.currentWidget.model.cells]
                .map(cell => cell.sharedModel.getSource())"""
        )

    def activate(self, cell: int) -> None:
        self.cell(cell).locator(".jp-InputPrompt").click()

    def start(self, cell: int) -> None:
        """Run a cell, and do not wait for its end."""
        self.activate(cell)
        self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell'); }")

    def restart_kernel(self) -> None:
        self.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")

    def run(self, *cells: int) -> None:
        for cell in cells:
            self.activate(cell)
            self.command("notebook:run-cell")

    def output(self, cell: int) -> Locator:
        return self.cell(cell).locator(".jp-OutputArea")

    def viewer(self, cell: int) -> Viewer:
        return Viewer(self.output(cell).locator(".gi-viewer")).painted()

    def editor(self, cell: int) -> Editor:
        return Editor(self.cell(cell).locator(".jp-InputArea .cm-content"))

    def show_sidebar(self) -> Viewer:
        if not self.sidebar.is_visible():
            self.page.locator('.jp-SideBar [data-id="graph-inspector-sidebar"]').click()
        return Viewer(self.sidebar.locator(".gi-viewer"))

    def set_theme(self, name: str) -> None:
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def wait_until_layout_has(self, text: str) -> None:
        """JupyterLab saves its layout a while after a change."""
        self.page.evaluate(
            """async text => {
                for (let tries = 0; tries < 600; tries++) {
                    const { data } = await jupyterapp.serviceManager.workspaces.fetch('default');
                    if (JSON.stringify(data['layout-restorer:data'] ?? '').includes(text)) return;
                    await new Promise(resolve => setTimeout(resolve, 100));
                }
                throw new Error(`The layout never had ${text}`);
            }""",
            text,
        )

    def reload(self) -> None:
        self.page.reload()
        self._wait_until_restored()

    def close_notebooks(self) -> None:
        self.page.evaluate(
            """async () => {
                for (const widget of [...jupyterapp.shell.widgets('main')]) {
                    if (widget.context) widget.dispose();
                }
                jupyterapp.shell.collapseRight();
                await jupyterapp.serviceManager.sessions.shutdownAll();
            }"""
        )

    def _wait_until_restored(self) -> None:
        self.page.wait_for_function("() => window.jupyterapp")
        self.page.evaluate("() => jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


@contextmanager
def running_lab(home: Path, **server_options: Any) -> Iterator[Lab]:
    """Start a server and a browser with a HiDPI screen."""
    expect.set_options(timeout=_TIMEOUT_MS)
    with jupyter_server(home, **server_options) as url, sync_playwright() as playwright:
        chromium = find_chromium(playwright)
        if chromium is None:
            raise RuntimeError(MISSING)
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1000}, device_scale_factor=2)
        page.set_default_timeout(_TIMEOUT_MS)
        yield Lab(page, url, home / "notebooks")


def rect(locator: Locator) -> FloatRect:
    box = locator.bounding_box()
    assert box is not None
    return box


def settle(page: Page) -> None:
    """Wait until what has been asked for is painted."""
    page.evaluate("() => new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")


def _cell(content: str | dict[str, Any]) -> nbformat.NotebookNode:
    if isinstance(content, str):
        return nbformat.v4.new_code_cell(content)
    if "cell_type" in content:
        return nbformat.from_dict(content)
    fallbacks = {"image/svg+xml": '<svg xmlns="http://www.w3.org/2000/svg"/>', "text/plain": "text"}
    output = nbformat.v4.new_output("display_data", {MIME_TYPE: content, **fallbacks})
    return nbformat.v4.new_code_cell("# a traced cell", outputs=[output])
