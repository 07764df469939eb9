"""An operator's and an admin's work in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.moving import follow
from tests.support.installation import pending


@pytest.mark.thorough
def test_a_doubt_is_settled_by_a_button_and_never_by_enter(site, sign_in):
    [doubt] = pending(site.api("sample-operator"), *site.start_runs("doubtful"))
    page = sign_in("sample-operator", java_script_enabled=False)
    page.goto(doubt["url"])
    for label in ("Its result", "Comment"):
        page.get_by_label(label).press("Enter")
    follow(page.get_by_role("button", name="give it up"))
    expect(page.locator("#receipt")).to_contain_text("found that it did not happen, and gave it up")


@pytest.mark.thorough
def test_a_run_is_forked_corrected_and_rolled_back_without_javascript(site, sign_in):
    [trip] = site.start_runs("trip")
    page, admin = (sign_in(name, java_script_enabled=False) for name in ("sample-operator", "sample-admin"))
    page.goto(trip["url"])
    follow(page.get_by_role("link", name="Event 1", exact=True))
    follow(page.get_by_role("link", name="Fork from here"))
    page.get_by_label("Begin paused").check()
    follow(page.get_by_role("button", name="Start a fork at charge"))
    expect(page.get_by_role("button", name="Resume")).to_be_visible()

    admin.goto(page.url)
    follow(admin.get_by_role("link", name="Correct the state"))
    admin.get_by_label("Price").fill("10.10")
    admin.get_by_label("Reason").fill("A slip.")
    follow(admin.get_by_role("button", name="Save the correction"))
    follow(admin.locator(".seq").last)
    expect(admin.locator(".change")).to_have_text(["price Before 480.00 After 10.10"], use_inner_text=True)

    follow(page.get_by_role("link", name="A sample trip"))
    follow(page.get_by_role("link", name="Roll back"))
    follow(page.get_by_role("button", name="Cancel this run and roll it back"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Rollback of A sample trip")


@pytest.mark.thorough
def test_a_live_update_keeps_the_ticks_on_failed_runs(site, sign_in):
    operator, page = site.api("sample-operator"), sign_in("sample-operator")
    site.start_runs("seat", "--input", '{"number": 102}')
    page.goto("/runs/?status=failed&workflow=seat")
    page.get_by_label("Choose Seat 102").check()
    operator.post("/runs", json={"workflow": "seat", "input": {"number": 106}})
    expect(page.get_by_label("Choose Seat 106")).not_to_be_checked()
    follow(page.get_by_role("button", name="Retry the ticked runs"))
    expect(page.get_by_text("Retried 1 run.")).to_be_visible()
