"""The charts, fed by a real worker and a real scheduler."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow


@pytest.mark.thorough
def test_a_run_shows_in_the_charts_without_a_reload_and_an_open_table_stays_open(site, sign_in):
    operator = site.api("sample-operator")
    page = sign_in("sample-operator")
    page.goto("/dashboard/flow/?workflow=tour")
    made = len(operator.get("/runs", params={"workflow": "tour"}).json()["items"])
    for count in (made + 1, made + 2):
        run = operator.post("/runs", json={"workflow": "tour", "input": {"seats": 1}}).json()
        expect(page.locator("#tile-started b")).to_have_text(str(count))
        if count == made + 1:
            page.locator("#open-runs").press("Enter")
    expect(page.locator("#table-runs")).to_be_visible()
    expect(page.locator("#tile-step-p95 b")).to_have_text(re.compile(r"\d"))
    follow(page.locator("#tile-started"))
    expect(page.locator(".row-link")).to_have_count(made + 2)
    expect(page.locator(f"#row-{run['id']}-1")).to_be_visible()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "tiles"), [("flow", ["started", "step-p95"]), ("reviews", ["waiting"]), ("spend", ["spent"])]
)
def test_the_charts_and_their_lists_are_accessible(sign_in, name, tiles):
    page = sign_in("sample-operator")
    for tile in tiles:
        page.goto(f"/dashboard/{name}/")
        expect(page.locator(f"#tile-{tile}[href]")).to_be_visible()
        page.evaluate("document.querySelectorAll('main details').forEach(fold => fold.open = true)")
        check(page, f"charts-{name}")
        follow(page.locator(f"#tile-{tile}"))
        check(page, f"charts-{tile}")
