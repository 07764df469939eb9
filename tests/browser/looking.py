"""Checking a page with axe, and for width. AGENTFLOW_TEST_SCREENSHOTS names a folder to keep pictures in."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

SCREENSHOTS = os.environ.get("AGENTFLOW_TEST_SCREENSHOTS")
LOOKS = [(390, "dark"), (390, "light"), (1280, "dark"), (1280, "light")]
# axe reads a page over many turns of the event loop, and misjudges an element that is swapped out meanwhile.
_HOLD_UPDATES = """() => {
  window.holding = new AbortController();
  const hold = (event) => { event.preventDefault(); holding.missed = true; };
  document.addEventListener("htmx:beforeSwap", hold, { signal: holding.signal });
}"""
_RESUME_UPDATES = """() => { holding.abort(); if (holding.missed) htmx.trigger("#live", "changed"); }"""


def keep_picture(page, name):
    if SCREENSHOTS:
        scheme = "dark" if page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches") else "light"
        page.screenshot(path=Path(SCREENSHOTS) / f"{page.viewport_size['width']}-{scheme}-{name}.png", full_page=True)


def sticks_out(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def problems(page):
    """Of the page as it is shown now."""
    page.evaluate(_HOLD_UPDATES)
    found = [(each["id"], each["nodes"][0]["html"][:200]) for each in Axe().run(page).response["violations"]]
    page.evaluate(_RESUME_UPDATES)
    if sticks_out(page):
        found.append(("width", "The page is wider than the window."))
    return found


def check(page, name):
    """Narrow and dark, then wide and light, as which it is left."""
    page.wait_for_load_state()
    for width, scheme in LOOKS if SCREENSHOTS else LOOKS[::3]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        keep_picture(page, name)
        assert (found := problems(page)) == [], (name, width, scheme, found)
