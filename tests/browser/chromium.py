"""Finds a browser for the tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge")
USUAL_PLACES = (
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "~/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/opt/google/chrome/chrome",
    "/snap/bin/chromium",
)
ASK_PLAYWRIGHT = """
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    print(playwright.chromium.executable_path)
"""


class NoBrowser(Exception):
    """There is no browser that starts. The message says what to do."""


def find_chromium() -> str:
    """The path of a Chromium, or of a browser built on it."""
    if chosen := os.environ.get("AGENTFLOW_TEST_BROWSER"):
        if browser := _working(chosen):
            return browser
        raise NoBrowser(f"AGENTFLOW_TEST_BROWSER names {chosen}, which does not start: correct it, or unset it.")
    for candidate in (*NAMES, *USUAL_PLACES):
        if browser := _working(candidate):
            return browser
    # Asked in a process of its own, since Playwright cannot be started twice on one thread.
    answer = subprocess.run([sys.executable, "-c", ASK_PLAYWRIGHT], capture_output=True, text=True, timeout=60)
    if answer.returncode == 0 and (browser := _working(answer.stdout.strip())):
        return browser
    raise NoBrowser("The tests need Chromium or Chrome: install one, or set AGENTFLOW_TEST_BROWSER to its path.")


def launch(playwright):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    return playwright.chromium.launch(executable_path=find_chromium(), args=quiet)


def _working(candidate: str) -> str | None:
    """Its path, if it starts: Ubuntu's may be a stub for a missing snap, and Playwright's may lack libraries."""
    browser = shutil.which(str(Path(candidate).expanduser()))
    if not browser:
        return None
    try:
        started = subprocess.run([browser, "--version"], capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return None
    return browser if started else None


def _ways_to_install() -> list[list[list[str]]]:
    """Each way is a list of commands."""
    playwright = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
    if os.geteuid() == 0 and shutil.which("apt-get"):
        apt = [["apt-get", "update", "-qq"], ["apt-get", "install", "-qq", "--no-install-recommends", "chromium"]]
        return [apt, [[*playwright, "--with-deps"]]]
    return [[playwright]]


def find_or_install_chromium() -> str:
    if not os.environ.get("AGENTFLOW_TEST_BROWSER"):
        for commands in _ways_to_install():
            try:
                return find_chromium()
            except NoBrowser:
                print(f"Installing a browser for the tests: {' '.join(commands[-1])}", flush=True)
            for command in commands:
                subprocess.run(command, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, check=False)
    return find_chromium()


if __name__ == "__main__":
    try:
        print(f"Browser tests use {find_or_install_chromium()}")
    except NoBrowser as error:
        sys.exit(str(error))
