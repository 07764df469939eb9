"""Each example from its start to its end, in the demo."""

import json
import os
import re
from datetime import UTC, datetime

import httpx
import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from agentflow.examples.contract_review import samples as contracts
from tests.browser.looking import check
from tests.browser.moving import follow
from tests.support.installation import Installation
from tests.support.waiting import until

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("examples")) as site:
        site.launch("demo")
        site.auditor = site.api("sample-auditor")
        yield site


def open_request(page, title):
    page.goto("/inbox/")
    link = page.get_by_role("link", name=title)
    expect(link).to_be_visible(timeout=60_000)
    follow(link)
    if os.environ.get("AGENTFLOW_TEST_SCREENSHOTS"):
        check(page, "example-" + re.sub(r"\W+", "-", title))


def press(page, name):
    follow(page.get_by_role("button", name=name))


def ending(site, workflow, step):
    def find():
        runs = site.auditor.get("/runs", params={"workflow": workflow, "status": "completed"}).json()["items"]
        return next((run for run in runs if run["step"] == step), None)

    return until(find, f"{workflow} to end at {step}")


def upload(page, workflow, file):
    page.goto("/dashboard/")
    follow(page.get_by_role("link", name="Start a run"))
    follow(page.get_by_role("link", name=workflow, exact=True))
    page.locator("input[type=file]").set_input_files(file)
    follow(page.get_by_role("main").get_by_role("button", name="Start"))


def test_a_loan_from_the_file_through_documents_and_conditions_to_the_payout(site, sign_in, tmp_path):
    (slip := tmp_path / "slip.txt").write_text("A sample payslip")
    officer = sign_in("sample-specialist")

    def hand_in():
        open_request(officer, "Documents for application L-102")
        officer.locator("input[type=file]").set_input_files(slip)
        press(officer, "Send the answer")

    open_request(officer, "on application L-102")
    expect(officer.get_by_text("Fixed rules, not a model")).to_be_visible()
    check(officer, "loan")
    officer.get_by_label("needed to reject").fill("A payslip, please.")
    press(officer, "Send back")
    hand_in()
    open_request(officer, "Lend DEM 3,400.00")
    officer.get_by_text("Set conditions").click()
    officer.get_by_label("Conditions, one on each line").fill("A guarantor signs")
    press(officer, "Approve with conditions")
    hand_in()
    open_request(officer, "Are the conditions of application L-102 met?")
    press(officer, "They are met")
    for name in ("sample-reviewer", "sample-reviewer-2"):
        assert site.bank().get("/payments", params={"reference": "L-102"}).json() == []
        open_request(page := sign_in(name), "Pay out DEM 3,400.00")
        press(page, "Approve paying out")
    ending(site, "loan-review.application", "paid_out")
    assert len(site.bank().get("/payments", params={"reference": "L-102"}).json()) == 1


def test_papers_from_the_file_to_the_report(site, sign_in):
    open_request(page := sign_in("sample-specialist"), "Sample paper 3")
    press(page, "Include it")
    open_request(page, "Sign off the screening")
    with page.expect_download() as download:
        page.get_by_role("link", name="screening-report.csv").click()
    assert download.value.path().read_text().count("Sample paper") == 3
    press(page, "Sign off")
    ending(site, "literature-review", "finish")


def test_a_contract_through_two_rounds_to_its_sending(site, sign_in):
    open_request(page := sign_in("sample-specialist"), "round 1")
    follow(page.get_by_role("link", name="Edit before approving"))
    edited = contracts.CONTENT.decode().strip().replace("exclusively ", "")
    page.get_by_label("Text").fill(edited)
    press(page, "Review the changes")
    press(page, "Approve as edited")
    open_request(page, "round 2")
    expect(page.get_by_text("What the last round changed")).to_be_visible()
    press(page, "Approve this text")
    open_request(page, "for signature")
    press(page, "Approve and send")
    ending(site, "contract-review", "sent")
    assert [each["text"] for each in site.bank().get("/notices").json() if "signature" in each["subject"]] == [edited]


def test_an_outage_to_its_rollback(site, sign_in):
    open_request(page := sign_in("sample-specialist"), "Roll sample-shop back from deployment 3 to 1")
    expect(page.get_by_text("Take coupons off the total")).to_be_visible()
    press(page, "Approve and roll back")
    ending(site, "incident", "rolled_back")


def test_a_hire_from_signed_webhooks_out_of_order_to_the_first_day(site, sign_in):
    signer = Webhook(site.home.running()["ONBOARDING_SECRET"])

    def send(event, **data):
        body, now = json.dumps({"type": event, "data": {"hire": "H-9", **data}}), datetime.now(UTC)
        headers = {"webhook-id": event, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = signer.sign(event, now, body)
        httpx.post(f"{site.url}/webhooks/people", content=body, headers=headers, trust_env=False).raise_for_status()

    send("documents.signed")
    send("offer.accepted", name="Sample Hire", email="hire@example.com", role="Sales", first_day="2020-01-01")
    open_request(page := sign_in("sample-specialist"), "Order hardware for H-9")
    expect(page.get_by_text("Opened mail, chat, crm.")).to_be_visible()
    press(page, "Approve and order")
    until(lambda: "Order for H-9" in site.bank().get("/notices").text, "the order")
    send("hardware.delivered")
    ending(site, "onboarding", "started")


def test_a_pdf_with_no_data_is_shown_typed_in_and_paid(site, sign_in):
    upload(sign_in("sample-operator"), "pay-invoice", site.home.path / "sample-invoices/sample-cafe-325-no-data.pdf")
    open_request(page := sign_in("sample-reviewer"), "Type in sample-cafe-325")
    expect(page.get_by_role("img", name="Page 1 of 1")).to_have_js_property("naturalWidth", 1400)
    typed = {"Supplier": "Sample Café SARL", "Invoice number": "F-325", "Amount due": "132,00", "Account": "FR14 2004"}
    for label, value in typed.items():
        page.get_by_label(label).fill(value)
    press(page, "Check it")
    open_request(page, "Pay EUR 132.00")
    press(page, "Approve and pay")
    until(lambda: site.bank().get("/payments", params={"reference": "F-325"}).json(), "the payment")
