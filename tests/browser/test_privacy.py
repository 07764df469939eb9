"""An admin holds, previews and erases a data subject of the demo, by the pages and by the commands."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import enter, follow

pytestmark = pytest.mark.thorough


def jot(site, shop):
    given = '{"text": "The owner cannot eat peanuts."}'
    [run] = site.start_runs("jot", "--input", given, "--label", f"shop={shop}")
    assert run["status"] == "completed"
    return run


def preview(page, what):
    page.goto("/privacy/")
    page.get_by_label("Data subject or run").fill(what)
    enter(page.get_by_label("Data subject or run"))


def submit(page, button, reason):
    page.get_by_label("Reason").fill(reason)
    follow(page.get_by_role("button", name=button))


def test_a_data_subject_is_held_and_then_erased_on_the_pages(site, sign_in):
    shop = "sample-<b>leaver</b>"
    run, page = jot(site, shop), sign_in("sample-admin")
    follow(page.get_by_role("link", name="Admin", exact=True))
    follow(page.get_by_role("link", name="Privacy", exact=True))
    follow(page.get_by_role("link", name="Place a hold"))
    page.get_by_label("Data subject or run").fill(f"shop={shop}")
    check(page, "privacy-hold")
    submit(page, "Place the hold", "Matter 12")
    expect(page.get_by_role("status")).to_contain_text("have this label now: 1")
    check(page, "privacy")

    preview(page, f"shop={shop}")
    expect(page.get_by_text("It is under the legal hold")).to_be_visible()
    expect(page.get_by_role("button", name="Erase for good")).to_have_count(0)
    check(page, "privacy-held")
    page.goto("/privacy/")
    follow(page.get_by_role("link", name="Lift"))
    check(page, "privacy-lift")
    submit(page, "Lift the hold", "Settled")

    preview(page, f"shop={shop}")
    expect(page.get_by_text("It destroys 1 run, 1 memory and 1 lifted hold.")).to_be_visible()
    submit(page, "Erase for good", f"{shop} asked")
    expect(page.get_by_text("must not name the data subject").first).to_be_visible()
    check(page, "privacy-preview")

    plain = sign_in("sample-admin", java_script_enabled=False)
    preview(plain, f"shop={shop}")
    submit(plain, "Erase for good", "Ticket 7")
    page.goto(plain.url)
    expect(page.get_by_text("Finished").first).to_be_visible()
    check(page, "privacy-erasure")
    follow(page.get_by_role("link", name=f"Run {run['id'][:8]}"))
    expect(page.get_by_text("This was erased by sample-admin")).to_be_visible()
    assert not re.search("leaver|peanuts", page.content())
    check(page, "privacy-erased-run")

    page.goto("/privacy/")
    follow(page.get_by_role("link", name="jot", exact=True))
    page.get_by_label("Erase runs after").fill("30")
    page.get_by_label("Erase their context after").fill("60")
    follow(page.get_by_role("button", name="Save"))
    expect(page.get_by_text("A context cannot outlast its run.").first).to_be_visible()
    check(page, "privacy-periods")
    page.get_by_label("Erase their context after").fill("7")
    follow(page.get_by_role("button", name="Save"))
    expect(page.get_by_role("row", name="jot 30 7 None")).to_be_visible()


def test_the_commands_erase_a_run_and_the_history_still_verifies(site):
    run = jot(site, "sample-closer")
    assert site.run("privacy", "retain", "jot", "--minimum", "5").returncode == 0
    refused = site.run("privacy", "erase", run["id"])
    assert (refused.returncode, "minimum period of 5 days" in refused.stdout) == (1, True)
    assert site.run("privacy", "retain", "jot", "--minimum", "none").returncode == 0

    code = re.search(r"--confirm (\w+)", site.run("privacy", "erase", run["id"]).stdout)[1]
    erased = site.run("privacy", "erase", run["id"], "--confirm", code, "--reason", "Ticket 8")
    assert (erased.returncode, erased.stdout.partition(".")[0]) == (0, "Erased 1 run and 1 memory")
    assert site.run("audit", "verify").returncode == 0
    bundle = site.run("audit", "bundle", run["id"]).stdout.strip()
    checked = site.run("audit", "verify-bundle", bundle)
    assert (checked.returncode, "erased" in checked.stdout) == (0, True)
