"""What 100 graphs in one notebook cost the browser. Run `make setup browser` first."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browser.lab import Lab, running_lab, settle

GRAPHS = 100
SETUP = """%load_ext inspector
import numpy as np
x, w = np.ones((4, 8)), np.ones((8, 8))
def layer(h, w):
    return np.tanh(h @ w + 1)"""
CELL = "%%trace\nh = layer(x * {n}, w)\nfor _ in range(3):\n    h = h + layer(h, w)\ny = h.sum(0)"

# JupyterLab takes cells out of the document, so a query would miss their canvases.
_WATCH_CANVASES = """() => {
    window.canvases = [];
    const { getContext } = HTMLCanvasElement.prototype;
    HTMLCanvasElement.prototype.getContext = function (...args) {
        canvases.push(new WeakRef(this));
        return getContext.apply(this, args);
    };
}"""
_CANVAS_BYTES = """() => [...new Set(canvases.map(reference => reference.deref()))]
    .reduce((sum, canvas) => sum + (canvas ? 4 * canvas.width * canvas.height : 0), 0)"""
_SHOW_CELL = """async index => {
    const { content } = jupyterapp.shell.currentWidget;
    const deadline = performance.now() + 20000;
    for (let frame = 0; performance.now() < deadline; frame++) {
        // Outputs that arrive above it move the cell away again.
        if (frame % 30 === 0) void content.scrollToItem(index, 'center').catch(() => {});
        await new Promise(requestAnimationFrame);
        const { node, inViewport } = content.widgets[index];
        // JupyterLab drops some requests to scroll far, so the scroll bar helps.
        if (frame % 30 === 15 && !inViewport) {
            const outer = content.outerNode;
            outer.scrollTop = (outer.scrollHeight * index) / content.widgets.length;
        }
        const canvas = node.querySelector('.gi-viewer[aria-busy=false] .gi-canvas');
        if (!canvas?.width) continue;
        const probe = new OffscreenCanvas(64, 64).getContext('2d');
        probe.drawImage(canvas, 0, 0, 64, 64);
        if (probe.getImageData(0, 0, 64, 64).data.some(Boolean)) return true;
    }
    return false;
}"""


def report(lab: Lab, label: str) -> None:
    lab.page.wait_for_timeout(1500)
    tools = lab.page.context.new_cdp_session(lab.page)
    for _ in range(2):
        tools.send("HeapProfiler.collectGarbage")
    heap = tools.send("Runtime.getHeapUsage")["usedSize"] / 1e6
    nodes = tools.send("Memory.getDOMCounters")["nodes"]
    tools.detach()
    canvases = lab.page.evaluate(_CANVAS_BYTES) / 1e6
    figures = f"{heap:8.1f} {canvases:10.1f} {len(lab.page.workers):8} {nodes:10}"
    print(f"{label:32} {figures}", flush=True)


def scroll_through(lab: Lab, cells: range) -> None:
    blank = [cell for cell in cells if not lab.page.evaluate(_SHOW_CELL, cell)]
    assert not blank, f"These cells were not painted: {blank}"


def main() -> None:
    print(f"{'':32} {'heap, MB':>8} {'canvas, MB':>10} {'workers':>8} {'DOM nodes':>10}")
    with tempfile.TemporaryDirectory() as home, running_lab(Path(home)) as lab:
        lab.page.evaluate(_WATCH_CANVASES)
        report(lab, "no notebook")
        for visit in (1, 2):
            lab.open(SETUP, *(CELL.format(n=n) for n in range(GRAPHS)))
            report(lab, f"notebook {visit}, opened")
            for run in range(1, 4 if visit == 1 else 2):
                lab.command("notebook:run-all-cells")
                scroll_through(lab, range(GRAPHS, 0, -1 if run == visit == 1 else -10))
                report(lab, f"run {run}, and scrolled through")
            scroll_through(lab, range(GRAPHS // 2, GRAPHS // 2 + 1))
            settle(lab.page)
            lab.page.screenshot(path=Path(__file__).parents[1] / "build/screenshots/stress.png")
            if visit == 1:
                lab.command("notebook:clear-all-cell-outputs")
                report(lab, "outputs cleared")
            lab.close_notebooks()
            report(lab, "closed")


if __name__ == "__main__":
    main()
