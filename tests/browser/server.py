"""A JupyterLab server on loopback, with settings of its own."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_START_TIMEOUT_S = 120
_NO_NEWS = {"fetchNews": "false", "checkForUpdates": False}
_NO_NOTEBOOK_BUTTON = {"disabledExtensions": {"@jupyter-notebook/lab-extension": True}}


@contextmanager
def jupyter_server(
    home: Path, python: str = sys.executable, environment: Mapping[str, str] = os.environ
) -> Iterator[str]:
    """Serve `home / "notebooks"`, and yield the address of JupyterLab with its token."""
    (home / "notebooks").mkdir(parents=True, exist_ok=True)
    settings = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(_NO_NEWS))
    # Notebook 7 is served too. Its button in JupyterLab's toolbar would show in screenshots.
    (home / "config/labconfig").mkdir()
    (home / "config/labconfig/page_config.json").write_text(json.dumps(_NO_NOTEBOOK_BUTTON))
    token = secrets.token_hex(16)
    command = [
        *(python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    variables = {
        **environment,
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    with (home / "server.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=home / "notebooks", env=variables, stdout=log, stderr=log
        )
    try:
        yield f"http://127.0.0.1:{_wait_for_port(process, home)}/lab?token={token}"
    finally:
        process.terminate()
        try:
            process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            process.kill()


def _wait_for_port(process: subprocess.Popen[bytes], home: Path) -> int:
    deadline = time.monotonic() + _START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        log = (home / "server.log").read_text()
        if "is running at" in log:
            info = next((home / "runtime").glob("jpserver-*.json"))
            return json.loads(info.read_text())["port"]
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'server.log').read_text()}")
