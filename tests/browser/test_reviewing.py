import re

import pytest
from playwright.sync_api import expect

from tests.browser.moving import follow, press
from tests.support.installation import approve, pending, sample_invoice


def switch_to(page, name):
    page.locator("header summary").click()
    follow(page.get_by_role("button", name=f"Switch to {name}", exact=True))


def new_request(site, number, **options):
    [run] = site.start_runs("pay-invoice", site.write_invoice(number, **options))
    return pending(site.api("sample-reviewer"), run)[0]


def paid(site, number):
    return [payment for payment in site.bank().get("/payments").json() if payment["reference"] == number]


def test_from_sign_in_to_the_banks_page(site, sign_in):
    page = sign_in("sample-reviewer")
    follow(page.get_by_role("link", name="Pay EUR 12,480.00 to Sample Supplies"))
    alert = page.get_by_role("region", name="Alert 1")
    expect(alert).to_contain_text("The bank account differs from the last 3 paid invoices")
    expect(alert).to_contain_text("GB82 WEST 1234 5698 7654 32")
    expect(page.get_by_role("row", name="Standing desk 12 749.00 8,988.00")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="sample-supplies-42.xml").click()
    assert (
        download.value.path().read_bytes() == (site.home.path / "sample-invoices/sample-supplies-42.xml").read_bytes()
    )

    site.bank().post("/faults", json={"delay_seconds": 2})
    page.get_by_label("Comment").fill("Confirmed by phone.")
    with page.expect_navigation():
        page.get_by_role("button", name="Approve and pay EUR 12,480.00").dblclick()
    receipt = page.locator("#receipt")
    expect(receipt).to_contain_text("Approved by sample-reviewer")
    expect(receipt).to_contain_text("Done")
    site.bank().post("/faults", json={"delay_seconds": 0})

    switch_to(page, "sample-operator")
    expect(page.get_by_role("heading", name="Dashboard")).to_be_visible()
    expect(page.get_by_text("threads busy")).to_be_visible()
    page.goto("/runs/?q=INV-42")
    follow(page.get_by_role("link", name="INV-42"))
    expect(page.locator(".node.current")).to_have_text("paid")

    switch_to(page, "sample-admin")
    page.get_by_label("Person").fill("sample-reviewer")
    follow(page.get_by_role("button", name="Filter"))
    follow(page.get_by_role("link", name="sample-reviewer approved").first)
    expect(page.get_by_text("Confirmed by phone.").first).to_be_visible()

    page.locator("header summary").click()
    follow(page.get_by_role("link", name="Sandbox bank"))
    expect(page.get_by_role("heading", name="Sandbox bank")).to_be_visible()
    expect(page.get_by_text("12,480.00").first).to_be_visible()
    assert [(each["amount"], each["account"]) for each in paid(site, "INV-42")] == [
        ("12480.00", "GB82 WEST 1234 5698 7654 32")
    ]


@pytest.mark.thorough
def test_of_two_reviewers_who_click_at_once_one_decides_and_the_other_is_told(site, sign_in):
    request = new_request(site, "RACE-1")
    pages = [sign_in("sample-reviewer"), sign_in("sample-reviewer-2")]
    for page in pages:
        page.goto(request["url"])
    moment = pages[0].evaluate("Date.now() + 500")
    for page in pages:
        page.evaluate(
            "at => setTimeout(() => document.querySelector('[value=approve]').click(), at - Date.now())", moment
        )

    for page in pages:
        expect(page.get_by_role("heading", name="Decision", exact=True)).to_be_visible()
        expect(page.locator("#receipt")).to_contain_text("Done")
    told = [page.get_by_role("alert").all_inner_texts() for page in pages]
    assert sorted(map(len, told)) == [0, 1]
    assert re.search("has already approved this request, so your decision was not recorded", max(told)[0])
    assert len(paid(site, "RACE-1")) == 1


@pytest.mark.thorough
def test_a_request_settled_elsewhere_says_so_without_moving_a_button_or_wiping_the_comment(site, sign_in):
    request = new_request(site, "OPEN-1")
    page = sign_in("sample-reviewer")
    page.goto(request["url"])
    page.get_by_label("Comment").fill("Half a thought")
    reject = page.get_by_role("button", name="Reject")
    place = reject.bounding_box()

    approve(site.api("sample-reviewer-2"), request)

    expect(page.get_by_text("approved while you had it open")).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    assert reject.bounding_box() == place
    follow(reject)
    expect(page.get_by_role("alert")).to_contain_text("sample-reviewer-2 has already approved")
    expect(page.get_by_text("Half a thought")).to_be_visible()


@pytest.mark.thorough
def test_an_uploaded_invoice_appears_in_an_open_inbox_with_its_markup_as_text(sign_in):
    name = '<img src=x onerror="throw 1"> & Sons'
    inbox, operator = sign_in("sample-reviewer"), sign_in("sample-operator")
    inbox.get_by_label("Search").fill("still typing")
    follow(operator.get_by_role("link", name="Start a run"))
    follow(operator.get_by_role("link", name="pay-invoice", exact=True))
    upload = {"name": "a.xml", "mimeType": "text/xml", "buffer": sample_invoice("LIVE-1", name)}
    operator.get_by_label("Invoice").set_input_files(upload)
    follow(operator.get_by_role("button", name="Start"))

    expect(operator.get_by_role("heading", level=1)).to_contain_text(name)
    expect(operator.get_by_text("Waiting for an approval")).to_be_visible()
    expect(inbox.get_by_role("link", name=f"Pay EUR 119.00 to {name}")).to_be_visible()
    expect(inbox.get_by_label("Search")).to_have_value("still typing")


@pytest.mark.thorough
def test_a_control_that_arrived_by_a_live_update_works(site, sign_in):
    [run] = site.start_runs("pay-invoice", site.write_invoice("PAUSE-1"))
    page = sign_in("sample-operator")
    page.goto(run["url"])
    site.api("sample-operator").post(f"/runs/{run['id']}/pause")
    follow(page.get_by_role("button", name="Resume"))
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


@pytest.mark.thorough
@pytest.mark.parametrize("choice", ["Approve", "Reject"])
def test_deciding_works_without_javascript(site, sign_in, choice):
    request = new_request(site, f"PLAIN-{choice}")
    page = sign_in("sample-reviewer", java_script_enabled=False)
    page.goto(request["url"])
    follow(page.get_by_role("button", name="Reject"))
    expect(page.get_by_role("alert")).to_contain_text("Say why you reject this")
    page.get_by_label("Comment").fill("My reason")
    follow(page.get_by_role("button", name=choice))

    expect(page.locator("#receipt")).to_contain_text("My reason")
    auditor = site.api("sample-auditor")
    step = auditor.get(f"/runs/{request['run']}", params={"wait": 30}).json()["step"]
    assert (step, len(paid(site, f"PLAIN-{choice}"))) == (("paid", 1) if choice == "Approve" else ("not_paid", 0))


@pytest.mark.thorough
def test_a_request_is_decided_by_keyboard_alone(site, sign_in):
    new_request(site, "KEYS-1", supplier="Sample Keyboards")
    page = sign_in("sample-reviewer")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.keyboard.press("/")
    expect(page.get_by_label("Search")).to_be_focused()
    with page.expect_navigation():
        page.keyboard.type("keyboards\n")
    with page.expect_navigation():
        page.keyboard.type("j\n")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    press(page, "c", "Tab", "Enter")
    expect(page.locator("#last-decision")).to_contain_text("Done")
    assert paid(site, "KEYS-1")[0]["name"] == "Sample Keyboards"
