"""Real processes write to long-term memory and purge it, and an admin searches it and deletes from it."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import enter, follow
from tests.support.waiting import until

JOTTINGS = [
    {"text": "The owner cannot eat peanuts.\nSend no <b>nut</b> samples."},
    {"text": "Invoices go to the head office, under " + "A1" * 120, "days": 30},
    {"text": "A food allergy was mentioned again."},
    {"text": "Closed this very moment.", "days": 1e-6},
]


@pytest.mark.thorough
def test_an_entry_is_found_read_and_deleted(site, sign_in):
    agent = site.api("sample-jotter", "--role", "agent")
    for given in JOTTINGS:
        run = agent.post("/runs", json={"workflow": "jot", "input": given, "labels": {"shop": "sample-shop"}}).json()
        assert agent.get(f"/runs/{run['id']}", params={"wait": 50}).json()["status"] == "completed"

    page = sign_in("sample-admin")
    follow(page.get_by_role("link", name="Admin", exact=True))
    follow(page.get_by_role("link", name="Memory", exact=True))
    until(lambda: page.reload() and page.get_by_text("3 entries").count(), "the scheduler to purge an entry")
    check(page, "memory")
    follow(page.get_by_role("link", name="shops/sample-shop"))
    check(page, "namespace")
    page.get_by_label("Words").fill("who has allergies?")
    enter(page.get_by_label("Words"))
    follow(page.get_by_role("link", name="A food allergy"))
    follow(page.get_by_role("link", name="cannot eat peanuts"))
    page.get_by_text("Delete…").click()
    check(page, "entry")
    address = page.url

    plain = sign_in("sample-admin", java_script_enabled=False)
    plain.goto(address)
    plain.get_by_text("Delete…").click()
    follow(plain.get_by_role("button", name="Delete this entry"))
    expect(plain.get_by_role("status")).to_have_text("The entry is deleted.")
    page.reload()
    expect(page.get_by_text("Its text is gone")).to_be_visible()
    check(page, "entry-deleted")
    assert site.run("audit", "verify").returncode == 0
    assert "Recall by meaning works" in site.run("memory", "embed").stdout
