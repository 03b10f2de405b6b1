"""Hatch hook that compiles the browser code into the wheel."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ViewerBuildHook(BuildHookInterface):
    """Builds the widget's bundle and the JupyterLab extension."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The Makefile builds and links the browser code itself, whenever it changes.
        if version == "editable" and os.environ.get("GRAPH_INSPECTOR_SKIP_VIEWER"):
            return
        if not Path(self.root, "node_modules").exists():
            self._npm("ci", "--omit=dev")
        self._npm("run", "build")
        build_data["shared_data"]["build/labextension"] = (
            "share/jupyter/labextensions/graph-inspector"
        )

    def _npm(self, *arguments: str) -> None:
        subprocess.run([shutil.which("npm") or "npm", *arguments], cwd=self.root, check=True)
