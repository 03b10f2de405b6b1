"""How fast the viewer is, in a real JupyterLab under Chromium. Run `make setup browser` first."""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browser.lab import Lab, Viewer, running_lab
from browser.workloads import workload

REPEATS = 5
_PATIENCE_MS = 600_000

# The kernel and the browser share a clock. The line has no arrays, and so adds no statement.
_STAMP = "\nended = time.time()"
_UNFOLDED = """
%load_ext inspector
import time
import numpy as np
def grow(x, rounds):
    for i in range(rounds):
        x = np.pad(x[:1], (0, i % 97 + 1))  # no two rounds in a row have the same shapes
        x = np.sin(x) + x
    return x
x = np.ones(3)
"""

_WATCH_PAINTS = """() => new MutationObserver(() => {
    requestAnimationFrame(() => { window.paintedAt = Date.now(); });
}).observe(document.body, { subtree: true, attributeFilter: ['data-visible-nodes'] })"""

# Gives the milliseconds until the result is painted, and the longest that the page was blocked.
_TIME_ACTION = """async (root, [action, argument]) => {
    const frame = () => new Promise(requestAnimationFrame);
    let [longest, last] = [0, performance.now()];
    const pulse = setInterval(() => {
        longest = Math.max(longest, performance.now() - last);
        last = performance.now();
    });
    const start = performance.now();
    if (action === 'key') {
        root.querySelector('[role=tree]').dispatchEvent(
            new KeyboardEvent('keydown', { key: argument, bubbles: true }));
    } else {
        const field = Object.assign(root.querySelector('[type=search]'), { value: argument });
        field.dispatchEvent(new Event('input'));
    }
    do await frame(); while (root.ariaBusy === 'true');
    await new Promise((resolve) => setTimeout(resolve));
    clearInterval(pulse);
    return [performance.now() - start, longest];
}"""

# Gives each frame's milliseconds of script and of drawing. Reading a pixel waits for the drawing.
_TIME_FRAMES = """async (root, [zooms, frames]) => {
    const stage = root.querySelector('.gi-stage');
    const probe = new OffscreenCanvas(1, 1).getContext('2d');
    const { x, y, width, height } = stage.getBoundingClientRect();
    const at = { clientX: x + width / 2, clientY: y + height / 2, bubbles: true, cancelable: true };
    stage.dispatchEvent(new Event('focusin'));
    const times = [];
    for (let i = 0; i < frames; i++) {
        let start;
        requestAnimationFrame(() => { start = performance.now(); });
        const deltaY = zooms ? (i < frames / 2 ? 12 : -12) : 150;
        stage.dispatchEvent(new WheelEvent('wheel', { ...at, deltaY, ctrlKey: zooms }));
        await new Promise(requestAnimationFrame);
        probe.drawImage(stage.querySelector('.gi-canvas'), 0, 0, 1, 1, 0, 0, 1, 1);
        probe.getImageData(0, 0, 1, 1);
        times.push(performance.now() - start);
    }
    return times;
}"""


def report(label: str, figure: str, target: str = "") -> None:
    print(f"{label:60} {figure:>26}  {target}", flush=True)


def open_notebook(lab: Lab, setup: str, cell: str) -> Path:
    lab.close_notebooks()
    name = lab.open(setup.strip(), cell + _STAMP, "print(ended * 1000)")
    lab.run(0)
    return lab.folder / name


def time_to_paint(lab: Lab) -> float:
    """From the end of the traced cell's own code, in milliseconds."""
    lab.run(1)
    lab.viewer(1)
    lab.run(2)
    ended = lab.output(2).filter(has_text=".").inner_text()
    return lab.page.evaluate("paintedAt") - float(ended)


def saved_kilobytes(lab: Lab, notebook: Path) -> str:
    lab.command("docmanager:save")
    return f"{notebook.stat().st_size / 1000:.0f} kB"


def act(viewer: Viewer, action: str, argument: str) -> tuple[float, float]:
    elapsed, blocked = viewer.root.evaluate(_TIME_ACTION, [action, argument])
    return elapsed, blocked


def report_opening(viewer: Viewer, label: str, *groups: str) -> None:
    times = []
    for group in groups:
        viewer.press("Fit")
        viewer.node(group).click()
        times.append(act(viewer, "key", "Enter"))
    elapsed, blocked = map(max, zip(*times, strict=True))
    report(label, f"{elapsed:.0f} ms, blocks {blocked:.0f} ms", "200 ms")


def transformer(lab: Lab) -> None:
    setup, cell = workload("jax-transformer")
    deeper = "\nimport time\nparams['blocks'] = jax.tree.map(jnp.copy, params['blocks'] * 4)"
    notebook = open_notebook(lab, setup + deeper, cell)
    first, *later = (time_to_paint(lab) for _ in range(REPEATS + 1))
    report("48 layers: end of the cell to a graph, first on the page", f"{first:.0f} ms", "1 s")
    report("48 layers: the same, median of later runs", f"{statistics.median(later):.0f} ms", "1 s")
    report("48 layers: the saved notebook", saved_kilobytes(lab, notebook), "300 kB")
    report_opening(lab.viewer(1), "48 layers: opening a group, slowest", "block ×48", "attention")


def unfolded(lab: Lab) -> None:
    notebook = open_notebook(lab, _UNFOLDED, "%%trace\ny = grow(x, 25_000)")
    label = "100,000 statements"
    report(f"{label}: end of the cell to a graph", f"{time_to_paint(lab):.0f} ms", "3 s")
    report(f"{label}: the saved notebook", saved_kilobytes(lab, notebook))
    viewer = lab.viewer(1)
    groups = ("iterations 22500–24999", "iterations 22500–22749", "iterations 22500–22582")
    report_opening(viewer, f"{label}: opening a group from the kernel, slowest", *groups)
    viewer.root.get_by_role("searchbox").fill("op:sin")
    viewer.root.get_by_text("25,000 hits").wait_for()
    queries = ("x", "np.pad", "f64[50]", "line 7", "nothing")
    slowest = max(act(viewer, "search", query)[0] for query in queries)
    report(f"{label}: search, slowest of five", f"{slowest:.0f} ms", "100 ms")


def wide_open(lab: Lab) -> None:
    open_notebook(lab, _UNFOLDED, "%%trace\ny = grow(x, 4_000)")
    lab.run(1)
    viewer = lab.viewer(1)
    viewer.root.scroll_into_view_if_needed()
    elapsed, blocked = act(viewer, "key", "*")
    label = f"{viewer.node_count:,} nodes open"
    report(f"{label}: opening them all", f"{elapsed:.0f} ms, blocks {blocked:.0f} ms")
    for motion, zooms in (("pan", False), ("zoom out to all and back", True)):
        times = viewer.root.evaluate(_TIME_FRAMES, [zooms, 140])
        median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        report(f"{label}: {motion}, a frame", f"{median:.1f} ms, 95%: {high:.1f} ms", "16 ms")


def main() -> None:
    jobs = {job.__name__: job for job in (transformer, unfolded, wide_open)}
    with tempfile.TemporaryDirectory() as home, running_lab(Path(home)) as lab:
        lab.page.set_default_timeout(_PATIENCE_MS)
        lab.page.evaluate(_WATCH_PAINTS)
        for name in sys.argv[1:] or jobs:
            jobs[name](lab)


if __name__ == "__main__":
    main()
