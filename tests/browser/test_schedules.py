"""Schedules in a browser, and with real schedulers."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow


@pytest.mark.thorough
def test_a_schedule_is_made_in_the_browser_and_three_schedulers_start_it_once(site, sign_in):
    for _ in range(2):
        site.launch_other("scheduler")
    page = sign_in("sample-operator", timezone_id="Europe/Berlin")
    page.goto("/dashboard/schedules/")
    check(page, "schedules-empty")
    follow(page.get_by_role("link", name="Add a schedule"))
    follow(page.get_by_role("link", name="support", exact=True))
    expect(page.get_by_label("Time zone")).to_have_value("Europe/Berlin")
    page.get_by_label("Name", exact=True).fill("Complaint sweep")
    page.get_by_label("When").fill("* * * *")
    page.get_by_label("When").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("needs five fields")
    check(page, "schedule-mistakes")
    page.get_by_label("When").fill("* * * * *")
    page.get_by_label("Prompt").fill("The espresso machine from order 1001 arrived broken.")
    follow(page.get_by_role("button", name="Show the next times"))
    expect(page.get_by_role("status").filter(has_text="Every minute")).to_be_visible()
    check(page, "schedule-form")
    follow(page.get_by_role("button", name="Add the schedule"))

    # Its run waits for an approval, so the next minute is skipped. Both arrive without a reload.
    try:
        expect(page.get_by_text("may not overlap")).to_be_visible(timeout=150_000)
        check(page, "schedule")
        site.run("schedules", "add", "month-end", "trip", "--cron", "0 18 LW * *", "--zone", "new york")
        follow(page.get_by_role("link", name="← Schedules"))
        follow(page.get_by_role("button", name="Pause month-end"))
        check(page, "schedules")
        listed = site.run("runs", "list", "--started-by", "schedule:complaint-sweep", "--json").stdout.splitlines()
        [run] = map(json.loads, listed)
        assert (run["requested_by"], run["waiting_for"]) == ("sample-operator", "approval")
        site.run("schedules", "pause", "complaint-sweep")
        assert site.run("runs", "cancel", run["key"]).returncode == 0
    finally:
        site.end_others()
        for name in ("complaint-sweep", "month-end"):
            site.run("schedules", "remove", name)
    expect(page.get_by_text("No schedules yet")).to_be_visible()
