import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow
from tests.support.installation import approve, pending
from tests.support.waiting import until

KEY = "a-sample-mail-key"


@pytest.mark.thorough
def test_an_auditor_follows_a_handoff_and_no_page_or_log_has_the_credential(site, sign_in):
    assert site.run("credential", "set", "mail", stdin=KEY + "\r\n").returncode == 0
    [run] = site.start_runs("cheap-clerk", "--input", '{"prompt": "Pay my invoice."}')
    auditor, reviewer = site.api("sample-auditor"), site.api("sample-reviewer")
    for _ in ("the choice", "the payment"):
        approve(reviewer, until(lambda: pending(auditor, run), "a request")[0])
    until(lambda: auditor.get(f"/runs/{run['id']}").json()["status"] == "completed", "the run to end")

    page = sign_in("sample-admin")
    page.goto(run["url"])
    expect(page.get_by_role("heading", name="Contract: from cheap-clerk to strong-clerk")).to_be_visible()
    check(page, "handed-over")
    follow(page.locator("#timeline").get_by_role("link", name="Started a child run"))
    page.evaluate("document.querySelectorAll('#commitments details').forEach(fold => fold.open = true)")
    check(page, "successor")
    follow(page.get_by_role("link", name="What the model was shown").last)
    expect(page.locator("main")).to_contain_text("has been done already")
    expect(page.locator("main")).to_contain_text("Sent with the key [credential]")
    check(page, "shown")
    page.goto("/credentials/")
    expect(page.get_by_text("Granted to strong-clerk")).to_be_visible()
    check(page, "credentials")
    assert "Mailing with [credential]" in site.output and KEY not in site.output
