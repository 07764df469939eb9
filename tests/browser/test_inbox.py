"""A reviewer's day, by keyboard alone."""

import pytest
from playwright.sync_api import expect

from tests.browser.looking import check
from tests.browser.moving import follow, press
from tests.support.installation import pending

APPROVE = "#decision-form [value=approve]"
NOTE_INSTEAD_OF_SENDING = """addEventListener(
  "submit",
  (event) => { window.sent ||= !event.defaultPrevented; event.preventDefault(); },
  { signal: (window.spy = new AbortController()).signal },
)"""


@pytest.fixture(scope="module")
def auditor(site):
    return site.api("sample-auditor")


def requests_from(site, auditor, supplier, count):
    files = [site.write_invoice(f"{supplier}-{n}", supplier=f"Sample {supplier} {n}") for n in range(count)]
    return [pending(auditor, run)[0] for run in site.start_runs("pay-invoice", *files)]


def statuses(auditor, requests):
    return sorted(auditor.get(f"/obligations/{each['id']}").json()["status"] for each in requests)


def search(page, words):
    press(page, "/", *words, "Enter")


def ready(page):
    expect(page.locator(APPROVE)).to_be_enabled()


@pytest.mark.thorough
def test_two_keys_lead_from_one_request_to_the_next_and_no_stray_input_decides_it(site, sign_in, auditor):
    requests, page = requests_from(site, auditor, "Routine", 3), sign_in("sample-reviewer")
    search(page, "routine")
    press(page, "j", "Enter")
    ready(page)
    first = page.get_by_role("heading", level=1).inner_text()
    page.clock.install()
    # The clock runs until it is paused, and cannot be paused at a time that has passed.
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 3600"))

    with page.expect_navigation():
        page.keyboard.press("a")
        page.keyboard.down("Enter")
    expect(page.locator("#last-decision")).to_contain_text(f"You approved {first}")
    page.evaluate(NOTE_INSTEAD_OF_SENDING)
    page.keyboard.press("a")
    page.keyboard.press("Space")
    assert not page.evaluate("window.sent"), "keys typed ahead"
    page.clock.run_for(1000)
    page.clock.resume()
    ready(page)
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert not page.evaluate("window.sent"), "a held key"
    page.locator(APPROVE).dispatch_event("click", {"detail": 2})
    assert not page.evaluate("window.sent"), "the second half of a double click"
    page.evaluate("spy.abort()")
    expect(page.locator("#last-decision")).to_contain_text("Done")
    assert statuses(auditor, requests) == ["approved", "pending", "pending"]
    check(page, "next-request")

    press(page, "r", *"number and sum are amiss", "Escape", "r", "Enter")
    expect(page.locator("#last-decision")).to_contain_text("You rejected")
    expect(page.get_by_text("number and sum are amiss")).to_be_visible()
    ready(page)
    press(page, "a", "Enter")
    expect(page.get_by_role("heading", name="No other request matches")).to_be_visible()
    assert statuses(auditor, requests) == ["approved", "approved", "rejected"]


@pytest.mark.thorough
def test_on_a_phone_one_tap_leads_to_the_buttons_and_the_next_request_opens_at_its_top(site, sign_in, auditor):
    requests_from(site, auditor, "Phone", 2)
    page = sign_in("sample-reviewer", viewport={"width": 390, "height": 700})
    page.goto("/inbox/?q=phone")
    follow(page.locator(".row-link").first)
    bar = page.locator(".to-decision").bounding_box()
    assert (bar["x"], bar["width"], bar["y"] + bar["height"]) == (0, 390, pytest.approx(700, abs=1))
    page.get_by_role("link", name="1 warning").click()
    page.wait_for_url("**/*#evidence")
    warning = page.locator(".checks > .alert").bounding_box()
    assert 0 < warning["y"] < bar["y"] - warning["height"]
    page.evaluate("scrollTo(0, 0)")
    jump = page.get_by_role("link", name="Go to your decision")
    expect(jump).to_be_in_viewport()
    expect(page.locator(APPROVE)).not_to_be_in_viewport()
    jump.click()
    expect(page.locator(APPROVE)).to_be_in_viewport()
    page.wait_for_url("**/*#decision")
    follow(page.locator(APPROVE))
    expect(page.locator("#last-decision")).to_be_in_viewport()
    assert "#" not in page.url


@pytest.mark.thorough
def test_on_a_phone_the_filters_are_folded_and_need_no_script(sign_in):
    page = sign_in("sample-reviewer", viewport={"width": 390, "height": 700}, java_script_enabled=False)
    search, fold = page.get_by_label("Search"), page.locator("#filters > summary")
    expect(search).to_be_hidden()
    assert page.locator(".row-link").first.bounding_box()["y"] < 350
    fold.click()
    search.fill("sample")
    follow(page.get_by_role("button", name="Filter", exact=True))
    expect(fold).to_have_text("Filters Search")
    expect(search).to_be_hidden()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(search).to_be_visible()
    expect(fold).to_be_hidden()


@pytest.mark.thorough
def test_on_a_phone_a_contract_and_its_clauses_take_the_whole_width(sign_in):
    page = sign_in("sample-specialist", viewport={"width": 390, "height": 700})
    follow(page.get_by_role("link", name="Review sample-hosting-agreement.txt"))
    for paragraphs in (page.locator("dd:has(> .long)"), page.locator("td:has(> .long)")):
        assert paragraphs.first.bounding_box()["width"] > 300
    check(page, "contract")


@pytest.mark.thorough
def test_claiming_discussing_snoozing_saving_a_filter_and_deciding_together(site, sign_in, auditor):
    requests, page = requests_from(site, auditor, "Batch", 4), sign_in("sample-reviewer")
    search(page, "batch")
    press(page, "s", *"Batches", "Enter")
    press(page, "j", "Enter")
    press(page, "m")
    expect(page.get_by_text("Claimed by you")).to_be_visible()
    press(page, "d", *"Asked the buyer", "Tab", "Enter")
    expect(page.locator("#said")).to_contain_text("Asked the buyer")
    page.keyboard.press("z")
    check(page, "discussion")
    page.keyboard.press("Escape")
    press(page, "n")
    press(page, "z", "Enter")
    expect(page.get_by_text("Snoozed until")).to_be_visible()
    press(page, "g", "i")
    expect(page.get_by_role("link", name="1 snoozed")).to_be_visible()
    check(page, "inbox-in-use")

    press(page, "1")
    press(page, "j", "x", "j", "x", "b")
    ready(page)
    check(page, "bulk")
    boxes = page.get_by_role("checkbox")
    expect(boxes).to_have_count(2)
    boxes.first.focus()
    page.keyboard.press("Enter")  # which must not press "Approve"
    for box in boxes.all():
        expect(box).to_be_focused()
        if not box.is_checked():
            page.keyboard.press("Space")
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
    press(page, "Tab", "Enter")
    expect(page.get_by_role("heading", name="2 of 2 decisions recorded")).to_be_visible()
    check(page, "bulk-done")
    assert statuses(auditor, requests) == ["approved", "approved", "pending", "pending"]
