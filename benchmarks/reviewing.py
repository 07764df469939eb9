"""What a routine request costs its reviewer, counted in a real browser. Exits with 1 if the target is missed."""

import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from tests.browser.chromium import find_chromium
from tests.support.installation import Installation, pending
from tests.support.waiting import until

WAITING, DECISIONS, TARGET = 200, 20, 2
REVIEWER = "sample-timekeeper"
WORKFLOW = str(Path(__file__).with_name("stopwatch.py"))
# The browser counts what it receives, across pages.
COUNTING = """
for (const kind of ["keydown", "pointerdown"])
  addEventListener(kind, () => (sessionStorage.inputs = Number(sessionStorage.inputs ?? 0) + 1), true);
"""


def by_keyboard(page: Page) -> None:
    page.keyboard.press("a")
    page.keyboard.press("Enter")


def by_pointer(page: Page) -> None:
    page.locator("#decision-form [value=approve]").click()


def work_through(page: Page, approve: Callable[[Page], None]) -> tuple[float, float]:
    """Inputs for each request, and the median of milliseconds from the first of them until the next has loaded."""
    page.evaluate("sessionStorage.inputs = 0")
    delays = []
    for _ in range(DECISIONS):
        expect(page.locator("#decision-form [value=approve]")).to_be_enabled()
        page.evaluate("Promise.all(document.getAnimations().map((each) => each.finished))")
        began = time.monotonic()
        with page.expect_navigation():
            approve(page)
        delays.append(1000 * (time.monotonic() - began))
    return page.evaluate("Number(sessionStorage.inputs)") / DECISIONS, statistics.median(delays)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site, sync_playwright() as playwright:
        site.launch("demo", "--workflows", WORKFLOW)
        password, role = secrets.token_urlsafe(), ("--role", "reviewer", "--group", "stopwatch")
        site.run("user", "add", REVIEWER, *role, "--password-stdin", stdin=password).check_returncode()
        reviewer, starter = site.api(REVIEWER), site.api("sample-operator")
        for _ in range(WAITING):
            run = starter.post("/runs", json={"workflow": "stopwatch", "input": {"with_call": True}}).json()
        until(lambda: pending(reviewer, run), "the last request")
        with playwright.chromium.launch(executable_path=find_chromium()) as browser:
            page = browser.new_page(base_url=site.url)
            page.add_init_script(COUNTING)
            page.goto("/")
            page.get_by_label("Username").fill(REVIEWER)
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Sign in").click()
            with page.expect_navigation(url="**/*from=inbox"):
                page.locator(".row-link").first.click()
            rows = {"By keyboard": work_through(page, by_keyboard), "By pointer": work_through(page, by_pointer)}
            page.goto("about:blank")
        approved = len(reviewer.get("/obligations", params={"status": "approved", "limit": 100}).json()["items"])
    for name, (inputs, delay) in rows.items():
        print(f"{name:<14}{inputs:4.1f} inputs a request (target: at most {TARGET}); the next in {delay:.0f} ms")
    print(f"{approved} requests were approved, of {len(rows) * DECISIONS} that should have been")
    return approved != len(rows) * DECISIONS or any(inputs > TARGET for inputs, _ in rows.values())


if __name__ == "__main__":
    sys.exit(main())
