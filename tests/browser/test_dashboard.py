"""The dashboard of a new installation, and of one that it can no longer hear."""

import signal

import pytest
from playwright.sync_api import expect

from tests.browser import apart
from tests.browser.looking import check

pytestmark = pytest.mark.thorough
WHEN_EMPTY = {
    "": "No runs yet",
    "flow/": "No runs in this period",
    "reviews/": "No requests in this period",
    "spend/": "No costs in this period",
    "workers/": "No worker has been heard from",
    "schedules/": "No schedules yet",
}


@pytest.fixture
def site(tmp_path):
    with apart.installed(tmp_path) as site:
        site.start("web")
        site.until_it_answers("/healthz")
        yield site


def test_a_dashboard_with_no_data_says_so(sign_in):
    page = sign_in("sample-operator")
    for address, words in WHEN_EMPTY.items():
        page.goto(f"/dashboard/{address}")
        expect(page.get_by_role("heading", name=words)).to_be_visible()
        expect(page.locator(".plot")).to_have_count(0)
        check(page, f"empty-{address.strip('/') or 'dashboard'}")


def test_a_dashboard_says_that_it_is_stale_while_its_server_is_dead_or_frozen(site, sign_in):
    pages = [sign_in("sample-operator") for _ in range(3)]
    for page, address in zip(pages, ("", "flow/", "workers/"), strict=True):
        page.goto(f"/dashboard/{address}")

    def expect_stale(*, is_stale):
        for page in pages:
            expect(page.get_by_text("this page may be out of date")).to_be_visible(visible=is_stale, timeout=90_000)

    expect_stale(is_stale=False)
    site.parts["web"].kill()
    expect_stale(is_stale=True)
    check(pages[0], "stale")
    site.do("start", "direct", "--input", '{"name": "missed"}')
    site.start("web")
    expect_stale(is_stale=False)
    expect(pages[0].get_by_role("link", name="Sample order missed")).to_be_visible()

    # As behind a network that drops everything: each connection stays open, and nothing comes.
    site.parts["web"].send_signal(signal.SIGSTOP)
    try:
        expect_stale(is_stale=True)
    finally:
        site.parts["web"].send_signal(signal.SIGCONT)
    expect_stale(is_stale=False)
