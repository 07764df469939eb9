"""Naming a delegate and reassigning, in a real browser."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import enter
from tests.support.installation import pending
from tests.support.waiting import until


@pytest.fixture(scope="module")
def colleague(site):
    site.run("user", "add", "sample-colleague", "--role", "reviewer", "--group", "sample-others")
    return "sample-colleague"


@pytest.fixture
def asked(site):
    [run] = site.start_runs("pay-invoice", site.write_invoice(f"AWAY-{uuid.uuid4().hex[:8]}"))
    yield pending(site.api("sample-auditor"), run)[0]
    site.api("sample-operator").post(f"/runs/{run['id']}/cancel")


@pytest.mark.thorough
def test_a_reviewer_names_a_delegate_hands_them_a_request_and_ends_it(sign_in, colleague, asked):
    page = sign_in("sample-reviewer", timezone_id="Europe/Berlin")
    page.goto("/away/")
    page.get_by_label("Delegate", exact=True).select_option(colleague)
    page.get_by_label("Last day").fill((datetime.now(UTC) + timedelta(days=7)).date().isoformat())
    enter(page.get_by_role("button", name="Let them decide for me"))
    expect(page.get_by_role("heading", name=f"{colleague} stands in for you")).to_be_visible()
    check(page, "delegated")

    page.goto(asked["url"])
    enter(page.get_by_role("link", name="Reassign"))
    page.get_by_label("Person").select_option(colleague)
    check(page, "handing")
    enter(page.get_by_role("button", name="Hand it over"))
    expect(page.get_by_text(f"The request is now with {colleague}.")).to_be_visible()
    check(page, "handed")

    page.goto("/away/")
    enter(page.get_by_role("button", name="End it now"))
    expect(page.get_by_text("The delegation has ended.")).to_be_visible()


@pytest.mark.thorough
def test_a_request_that_loses_its_only_reviewer_is_flagged_until_an_admin_moves_it(site, sign_in, colleague, asked):
    admin, auditor = sign_in("sample-admin"), site.api("sample-auditor")

    def move(group):
        admin.goto(asked["url"] + "reassign/")
        admin.get_by_label("Group").select_option(group)
        check(admin, "moving")
        enter(admin.get_by_role("button", name="Move it"))
        expect(admin.get_by_text(f"Now with {group}.").last).to_be_visible()

    move("sample-others")
    site.run("user", "change", colleague, "--group", "sample-elsewhere")
    until(lambda: auditor.get(f"/obligations/{asked['id']}").json()["is_undecidable"], "the flag")
    admin.reload()
    expect(admin.get_by_text("Too few people are able to decide this.")).to_be_visible()
    check(admin, "undecidable")
    operator = sign_in("sample-operator")
    expect(operator.get_by_role("heading", name="Too few people to decide")).to_be_visible()
    check(operator, "stranded")
    move(asked["reviewers"][0])
    expect(admin.get_by_text("Too few people are able to decide this.")).to_have_count(0)
