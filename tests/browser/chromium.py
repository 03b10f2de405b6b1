"""Finds a Chromium for the browser tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Playwright, sync_playwright

_COMMANDS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MISSING = "No Chromium was found. Run `make browser`, or set CHROMIUM to a browser's path."


def find_chromium(playwright: Playwright) -> str | None:
    if chosen := os.environ.get("CHROMIUM"):
        return shutil.which(chosen)
    candidates = (*_COMMANDS, playwright.chromium.executable_path)
    return next(filter(None, map(shutil.which, candidates)), None)


def _installers() -> list[list[list[str]]]:
    """Ways to get a Chromium, best first, each a list of commands."""
    download = [[sys.executable, "-m", "playwright", "install", "chromium"]]
    release = Path("/etc/os-release")
    # Ubuntu's package is only a pointer to a snap.
    is_debian = release.exists() and "ID=debian" in release.read_text().splitlines()
    if not is_debian or os.geteuid() != 0:
        return [download]
    packages = ["--no-install-recommends", "chromium", "fonts-dejavu-core"]
    return [[["apt-get", "update", "-qq"], ["apt-get", "install", "-qq", *packages]], download]


def main() -> None:
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    with sync_playwright() as playwright:
        for commands in _installers():
            if find_chromium(playwright):
                break
            for command in commands:
                subprocess.run(command, env=environment, check=False)
        print(find_chromium(playwright) or sys.exit(MISSING))


if __name__ == "__main__":
    main()
