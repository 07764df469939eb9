"""From an admin's first visit to a reviewer's mail, through the real scheduler and a real mail server."""

from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_every_page import SCREENSHOTS
from tests.support.telling import MailServer
from tests.support.waiting import until


def look(page, name):
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        if SCREENSHOTS:
            page.screenshot(path=Path(SCREENSHOTS) / f"{width}-light-{name}.png", full_page=True)
        assert not page.evaluate("document.documentElement.scrollWidth > innerWidth")
    assert [each["id"] for each in Axe().run(page).response["violations"]] == []


@pytest.mark.thorough
def test_an_admin_sets_up_mail_and_retries_what_was_refused(site, sign_in):
    page = sign_in("sample-admin")
    page.locator(".menu > summary").click()
    page.get_by_role("link", name="Notifications").click()
    page.get_by_role("link", name="Channels and people").click()
    page.get_by_role("link", name="sample-reviewer", exact=True).click()
    page.get_by_label("Mail address").fill("sample-reviewer@example.com")
    look(page, "contact")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Set up mail").click()
    with MailServer() as server:
        server.script = ["554 No"]
        page.get_by_label("SMTP server").fill("127.0.0.1")
        page.get_by_label("Port", exact=True).fill(str(server.port))
        page.get_by_label("Security").select_option("none")
        page.get_by_label("Send from").fill("desk@example.com")
        page.get_by_role("button", name="Save").click()
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_text("first set your own mail address")).to_be_visible()
        look(page, "channel-mail")
        channel = page.url

        site.start_runs("pay-invoice", site.write_invoice("TOLD-1", supplier="Sample Told"))
        until(lambda: page.goto("/notifications/failures/") and page.get_by_text("1 given up").count())
        look(page, "failures")
        page.get_by_role("button", name="Retry now").click()
        [mail] = until(lambda: server.mails)
        assert "Sample Told" in mail["Subject"]

        page.goto(channel)
        page.get_by_label("Send messages").uncheck()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("The channel is saved")).to_be_visible()
    page.goto("/demo/mail")
    expect(page.get_by_role("heading", name=mail["Subject"]).first).to_be_visible()
