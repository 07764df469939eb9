"""From an admin's first visit to a reviewer's mail, through the real scheduler and a real mail server."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow
from tests.support.telling import MailServer
from tests.support.waiting import until


@pytest.mark.thorough
def test_an_admin_sets_up_mail_and_retries_what_was_refused(site, sign_in):
    page = sign_in("sample-admin")
    follow(page.get_by_role("link", name="Admin", exact=True))
    follow(page.get_by_role("link", name="Channels"))
    follow(page.get_by_role("link", name="sample-reviewer", exact=True))
    page.get_by_label("Mail address").fill("sample-reviewer@example.com")
    check(page, "contact")
    follow(page.get_by_role("button", name="Save"))
    follow(page.get_by_role("link", name="Set up mail"))
    with MailServer() as server:
        server.script = ["554 No"]
        page.get_by_label("SMTP server").fill("127.0.0.1")
        page.get_by_label("Port", exact=True).fill(str(server.port))
        page.get_by_label("Security").select_option("none")
        page.get_by_label("Send from").fill("desk@example.com")
        follow(page.get_by_role("button", name="Save"))
        check(page, "channel-mail")
        channel = page.url
        follow(page.get_by_role("button", name="Send a test"))
        expect(page.get_by_text("first set your own mail address")).to_be_visible()
        expect(page.get_by_role("heading", name="The addresses of sample-admin")).to_be_visible()

        site.start_runs("pay-invoice", site.write_invoice("TOLD-1", supplier="Sample Told"))
        until(lambda: page.goto("/notifications/failures/") and page.get_by_text("1 given up").count())
        check(page, "failures")
        follow(page.get_by_role("button", name="Retry now"))
        [mail] = until(lambda: server.mails)
        assert "Sample Told" in mail["Subject"]

        page.goto(channel)
        page.get_by_label("Send messages").uncheck()
        follow(page.get_by_role("button", name="Save"))
        expect(page.get_by_text("The channel is saved")).to_be_visible()
    page.goto("/demo/mail")
    expect(page.get_by_role("heading", name=mail["Subject"]).first).to_be_visible()
