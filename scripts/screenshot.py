"""Takes the README's screenshot in a real JupyterLab. `make screenshot` runs it."""

import sys
import tempfile
from pathlib import Path

from browser.lab import running_lab, settle
from browser.workloads import workload


def main(picture: Path) -> None:
    with tempfile.TemporaryDirectory() as home, running_lab(Path(home)) as lab:
        lab.open(*workload("jax-transformer"), name="transformer.ipynb")
        sidebar = lab.show_sidebar()
        lab.run(0)
        lab.command("notebook:hide-cell-code")
        lab.run(1)
        output = lab.viewer(1)
        output.toggle("block ×12")
        output.node("attention").click()
        iteration = output.details.get_by_role("textbox", name="Iteration")
        iteration.fill("7")
        iteration.blur()
        output.painted()
        sidebar.painted()
        lab.page.mouse.move(0, 0)
        settle(lab.page)
        lab.page.screenshot(path=picture)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
