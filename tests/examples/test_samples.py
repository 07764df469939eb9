"""The demo's invoices tell the story that they were written for."""

from datetime import date

from agentflow import File
from agentflow.examples.pay_invoice import pay_invoice, samples
from agentflow.examples.pay_invoice.checks import check, why_not_payable
from agentflow.examples.pay_invoice.invoice import identity, money
from agentflow.examples.pay_invoice.reader import read_invoice
from agentflow.examples.sandbox.records import Entry

TODAY = date(2028, 2, 29)


def paid_to(supplier):
    invoices = [read_invoice(content)[0] for _, content in samples.history(TODAY)]
    return [
        Entry(
            run=invoice.number,
            identity=identity(invoice.supplier, invoice.number),
            status="paid",
            **invoice.model_dump(include={"number", "amount", "currency", "account"}),
        )
        for invoice in invoices
        if invoice.supplier == supplier
    ]


def outcome(content):
    invoice, details = read_invoice(content)
    earlier = paid_to(invoice.supplier)
    findings = check(invoice, details, earlier, TODAY)
    concerns = [each.text for each in findings if each.level != "passed" and "first invoice" not in each.text]
    return why_not_payable(invoice, details, earlier) or (money(invoice.amount, invoice.currency), *concerns)


def test_the_history_is_payable_and_raises_no_doubt():
    for _, content in samples.history(TODAY):
        invoice, details = read_invoice(content)
        assert why_not_payable(invoice, details, []) is None
        assert [finding.level for finding in check(invoice, details, [], TODAY)].count("passed") == 3
        assert details.issued < TODAY <= invoice.due


def test_each_waiting_invoice_shows_its_own_case():
    assert [outcome(content) for _, content in samples.waiting(TODAY)] == [
        ("EUR 12,480.00", "The bank account differs from the last 3 paid invoices."),
        ("EUR 1,020.03",),
        ("GBP 1,980.00",),
        ("SEK 20,600.00",),
        (
            "EUR 1,302.75",
            "The totals do not add up: the total with tax is EUR 1,302.75, "
            "but the net total and tax come to EUR 1,212.75.",
        ),
        "This is a credit note for EUR 414.00, so there is nothing to pay.",
        "Invoice INV-41 from Sample Supplies GmbH is already paid.",
    ]


def test_the_samples_are_named_as_samples_and_use_both_syntaxes():
    files = samples.history(TODAY) + samples.waiting(TODAY)
    assert len(dict(files)) == len(files)
    assert all(read_invoice(content)[0].supplier.startswith("Sample ") for _, content in files)
    assert {b"CrossIndustryInvoice" in content for _, content in files} == {True, False}


def test_the_days_trouble_is_a_dispute_and_a_failed_run(agentflow, outside):
    samples.place_orders()
    files = [samples.unordered(TODAY), *samples.troubled(TODAY)]
    unordered, disputed, cut = (agentflow.start(pay_invoice, {"file": File.from_bytes(*each)}) for each in files)
    assert (unordered.step, disputed.step) == ("review", "await_supplier")
    assert cut.error == "The file is cut short: it ends before the invoice does."
