import io
from dataclasses import replace
from datetime import UTC, datetime

import pypdf
import pytest

from agentflow import File
from agentflow.examples.pay_invoice import pay_invoice
from agentflow.examples.pay_invoice.reader import read_invoice
from agentflow.examples.pay_invoice.sample_pdf import as_pdf
from agentflow.examples.pay_invoice.sample_xml import Item, Sample, as_cii, as_ubl
from agentflow.examples.pay_invoice.samples import SUPPLIES
from agentflow.examples.sandbox import client

TODAY = datetime.now(UTC).date()
CHAIRS = Sample(SUPPLIES, "INV-1", 1, [Item("Office chair", 2, "50.00")])
ORDERED = replace(CHAIRS, order="po-7")
PAID = [("INV-1", "120.00")]
TYPED = {"supplier": SUPPLIES.name, "number": "INV-1", "amount": "120.00", "account": SUPPLIES.account}


@pytest.fixture
def submit(agentflow, outside):
    return lambda content: agentflow.start(pay_invoice, {"file": File.from_bytes("sample", content)})


def by_another_writer(attachments, password=None):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(as_pdf(CHAIRS)))
    for name, content in attachments.items():
        writer.add_attachment(name, content)
    if password is not None:
        writer.encrypt(password, "a sample owner")
    writer.write(written := io.BytesIO())
    return written.getvalue()


def shown(run):
    return str(run.requests[0].evidence)


@pytest.mark.parametrize(
    "make",
    [
        lambda xml: as_pdf(CHAIRS, xml),
        lambda xml: by_another_writer({"terms.xml": b"<a/>", "ZUGFeRD-invoice.xml": xml}, password=""),
    ],
)
def test_the_invoice_in_a_pdf_is_paid_and_its_page_is_shown(submit, outside, make):
    run = submit(make(as_cii(CHAIRS, TODAY)))
    assert "Page 1 of 1" in shown(run)
    run.approve()
    assert outside.paid() == PAID


def test_a_pdf_with_no_data_is_a_question_and_a_copy_of_it_is_not_paid_again(submit, outside):
    run = submit(as_pdf(CHAIRS))
    assert (run.requests[0].kind, "Page 1 of 1" in shown(run)) == ("question", True)
    run.answer(TYPED)
    assert "typed the figures in" in shown(run)
    run.approve()
    assert ("already paid" in submit(as_ubl(CHAIRS, TODAY)).note, outside.paid()) == (True, PAID)


UNREADABLE = {
    "damaged": lambda: as_pdf(CHAIRS)[:200],
    "password": lambda: by_another_writer({}, password="a sample password"),
    "several invoices": lambda: by_another_writer({"factur-x.xml": b"<a/>", "xrechnung.xml": b"<b/>"}),
    "ZUGFeRD 1": lambda: as_pdf(CHAIRS, b"<rsm:CrossIndustryDocument/>"),
}


@pytest.mark.parametrize("why", UNREADABLE)
def test_a_pdf_that_cannot_be_read_says_why(submit, why):
    assert why in submit(UNREADABLE[why]()).error


def place_order(**changes):
    order = {"number": "PO-7", "supplier": SUPPLIES.name.upper(), "currency": "EUR", "amount": "120"}
    client.call("/purchase-orders", order | changes)


@pytest.mark.parametrize(
    ("changes", "finding"),
    [({}, "matches"), ({"number": "PO-8"}, "is not known"), ({"amount": "500"}, "of which this is EUR 120.00")],
)
def test_an_order_that_fits_or_is_unknown_goes_on_to_approval(submit, changes, finding):
    place_order(**changes)
    run = submit(as_ubl(ORDERED, TODAY))
    assert (run.step, finding in shown(run)) == ("review", True)


@pytest.mark.parametrize("changes", [{"amount": "119.99"}, {"currency": "CHF"}, {"supplier": "Sample Other Ltd"}])
def test_a_mismatch_is_disputed_and_silence_pays_nothing(agentflow, submit, outside, changes):
    place_order(**changes)
    run = submit(as_ubl(ORDERED, TODAY))
    assert (run.step, outside.subjects()) == ("await_supplier", ["We dispute invoice INV-1"])
    assert "Other" not in shown(run) + str(outside.letters())
    agentflow.move_clock(days=30)
    assert (run.step, outside.paid()) == ("not_paid", [])


def test_an_explanation_goes_to_the_reviewer_with_the_mismatch_as_an_alert(submit):
    place_order(amount="100")
    (run := submit(as_ubl(ORDERED, TODAY))).answer({"message": "Tax was left out."})
    assert (run.requests[0].evidence[0]["block"], "Tax was left out." in shown(run)) == ("alert", True)


def dispute_and_correct(submit, outside):
    place_order()
    run = submit(as_ubl(replace(ORDERED, items=[Item("Office chair", 2, "60.00")]), TODAY))
    run.answer({"message": "Sorry.", "corrected_invoice": File.from_bytes("again.xml", as_ubl(ORDERED, TODAY))})
    run.approve()
    assert outside.paid() == PAID


def test_a_corrected_invoice_is_matched_afresh_and_paid(submit, outside):
    dispute_and_correct(submit, outside)


def test_a_correction_hides_neither_the_dispute_nor_its_order_nor_a_new_account(submit):
    place_order(amount="100")
    run = submit(as_ubl(ORDERED, TODAY))

    def correct(content):
        run.answer({"message": "Corrected.", "corrected_invoice": File.from_bytes("again.xml", content)})

    correct(b"Not an invoice")
    assert (run.step, "could not be read" in shown(run)) == ("await_supplier", True)
    correct(as_ubl(replace(ORDERED, order=None), TODAY))
    assert run.step == "await_supplier"
    moved = replace(ORDERED.supplier, account="DE02120300000000202051")
    correct(as_ubl(replace(ORDERED, supplier=moved, items=[Item("Office chair", 1, "50.00")]), TODAY))
    [alert] = [each for each in run.requests[0].evidence if each["block"] == "alert"]
    assert (alert["block"], alert["now"], "replaces a disputed" in shown(run)) == (
        "alert",
        "DE02120300000000202051",
        True,
    )


def test_a_correction_in_a_pdf_whose_data_is_bad_is_asked_for_again(submit):
    place_order(amount="100")
    run = submit(as_ubl(ORDERED, TODAY))
    cut_short = as_pdf(ORDERED, as_cii(ORDERED, TODAY)[:900])
    run.answer({"message": "Corrected.", "corrected_invoice": File.from_bytes("again.pdf", cut_short)})
    assert (run.step, "cut short" in shown(run)) == ("await_supplier", True)


def test_xml_that_mentions_a_pdf_is_not_taken_for_one(submit):
    assert submit(as_ubl(CHAIRS, TODAY).replace(b"A sample, not", b"Made from %PDF-1.7, not")).step == "review"


def test_both_syntaxes_name_the_order():
    assert [read_invoice(write(ORDERED, TODAY))[1].order for write in (as_ubl, as_cii)] == ["po-7", "po-7"]


@pytest.mark.thorough
def test_a_crash_at_any_boundary_of_a_dispute_pays_once(agentflow, submit, outside):
    def scenario():
        outside.empty()
        dispute_and_correct(submit, outside)
        return outside.letters()

    agentflow.crash_everywhere(scenario)
