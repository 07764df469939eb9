"""What the checks tell a reviewer, and how invoices, accounts and amounts are compared."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from agentflow.examples.pay_invoice.checks import Finding, check, why_not_payable
from agentflow.examples.pay_invoice.invoice import Details, Invoice, Line, Totals, identity, money
from agentflow.examples.pay_invoice.reader import read_invoice
from agentflow.examples.sandbox.records import Entry

PUBLISHED = Path(__file__).resolve().parents[3] / "shared" / "data" / "invoices"
TODAY = date(2026, 3, 10)
USUAL = "DE89 3704 0044 0532 0130 00"
NEW = "GB82 WEST 1234 5698 7654 32"


def invoice(**changes):
    usual = {"kind": "invoice", "number": "9", "supplier": "Acme", "currency": "EUR", "amount": 119, "account": USUAL}
    return Invoice(**usual | changes)


def totals(**changes):
    return Totals(**{"lines": 100, "without_tax": 100, "tax": 19, "with_tax": 119, "payable": 119} | changes)


def details(**changes):
    return Details(**{"lines": [Line(net=60), Line(net=40)], "totals": totals()} | changes)


def entry(status, number="1", account=USUAL, amount=119):
    key = identity("Acme", number)
    return Entry(run="r", identity=key, number=number, amount=amount, currency="EUR", account=account, status=status)


def said(level, about=None, with_details=None, earlier=None):
    earlier = [entry("paid")] if earlier is None else earlier
    findings = check(about or invoice(), with_details or details(), earlier, TODAY)
    return [finding.text for finding in findings if finding.level == level]


def test_a_routine_invoice_passes_everything():
    earlier = [entry("paid", "1"), entry("paid", "2")]
    assert why_not_payable(invoice(), details(), earlier) is None
    assert check(invoice(due=TODAY), details(), earlier, TODAY) == [
        Finding(text="The totals add up.", level="passed"),
        Finding(text="The account is a valid IBAN.", level="passed"),
        Finding(text="The bank account is the same as on the last 2 paid invoices.", level="passed"),
        Finding(text="When it arrived, it had not been paid before.", level="passed"),
    ]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"kind": "credit_note"}, "This is a credit note for EUR 119.00, so there is nothing to pay."),
        ({"amount": 0}, "The amount due is EUR 0.00, so there is nothing to pay."),
        ({"amount": -5}, "The amount due is EUR -5.00, so there is nothing to pay."),
        ({"account": None}, "The invoice gives no bank account to pay to."),
        ({"number": "1", "supplier": "ACME", "amount": 7}, "Invoice 1 from ACME is already paid."),
    ],
)
def test_what_must_not_be_paid_says_why(changes, reason):
    assert why_not_payable(invoice(**changes), details(), [entry("paid")]) == reason


@pytest.mark.parametrize("status", ["waiting", "declined", "not_payable"])
def test_an_unpaid_copy_does_not_stop_a_payment(status):
    assert why_not_payable(invoice(), details(), [entry(status, "9")]) is None


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"lines": 101, "allowances": 1}, "the sum of lines is EUR 101.00, but the lines come to EUR 100.00"),
        ({"charges": 5}, "the total without tax is EUR 100.00, but lines, allowances and charges come to EUR 105.00"),
        ({"tax": "19.01"}, "the total with tax is EUR 119.00, but the net total and tax come to EUR 119.01"),
        ({"prepaid": 19}, "the amount due is EUR 119.00, but the total, prepayments and rounding come to EUR 100.00"),
    ],
)
def test_a_total_that_does_not_add_up_is_named(changes, problem):
    assert said("warning", with_details=details(totals=totals(**changes))) == [f"The totals do not add up: {problem}."]


def test_allowances_charges_prepayments_and_rounding_all_count():
    stated = totals(
        allowances=10, charges=4, without_tax=94, with_tax=113, prepaid="12.9", rounding="-0.1", payable=100
    )
    assert "The totals add up." in said("passed", with_details=details(totals=stated))


@pytest.mark.parametrize("changes", [{"lines": []}, {"totals": totals(with_tax=None)}])
def test_missing_amounts_never_pass_as_adding_up(changes):
    assert "The totals add up." not in said("passed", with_details=details(**changes))
    assert "cannot be checked" in said("warning", with_details=details(**changes))[0]


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="the published invoices are not in ../shared/data/invoices")
def test_the_published_invoices_add_up_and_six_accounts_are_doubtful():
    files = [path for path in PUBLISHED.glob("*/*") if path.suffix.lower() == ".xml"]
    texts = [finding.text for path in files for finding in check(*read_invoice(path.read_bytes()), [], TODAY)]
    assert texts.count("The totals add up.") == 44
    assert sum("not a valid IBAN" in text for text in texts) == 6


@pytest.mark.parametrize("account", ["DE88 3704 0044 0532 0130 00", "5402-9681", "<b>ü</b>"])
def test_a_doubtful_account_is_a_warning_not_a_refusal(account):
    assert why_not_payable(invoice(account=account), details(), []) is None
    (warning,) = said("warning", invoice(account=account), earlier=[entry("paid", account=account)])
    assert warning.startswith("The account is not a valid IBAN.")


@pytest.mark.parametrize(
    ("about", "with_details", "expected"),
    [
        (invoice(), details(accounts=[USUAL, NEW]), "The invoice lists 2 accounts."),
        (invoice(), details(payee="Factor AG"), "The payee is Factor AG, not the supplier."),
        (invoice(), details(payment_means=["30", "59"]), "by direct debit. A transfer might pay it twice."),
        (invoice(), details(payment_means=["54"]), "by card. A transfer might pay it twice."),
        (invoice(), details(type_code="384"), "This corrects an earlier invoice."),
        (invoice(), details(type_code="389"), "This invoice is self-billed"),
        (invoice(), details(type_code="325"), "This is a pro forma invoice."),
        (invoice(due=date(2026, 3, 9)), details(), "overdue: it was due on 9 March 2026."),
        (invoice(currency="EUX"), details(), "EUX is not a known currency."),
        (invoice(amount="119.001"), details(), "more decimals than EUR has."),
    ],
)
def test_each_oddity_gets_one_warning(about, with_details, expected):
    (warning,) = said("warning", about, with_details)
    assert expected in warning


def test_a_first_invoice_says_so():
    (warning,) = said("warning", earlier=[])
    assert warning.startswith("This is the first invoice from this supplier")


def test_copies_that_wait_or_were_declined_are_mentioned():
    assert said("warning", earlier=[entry("paid"), entry("waiting", "9", amount=911), entry("declined", "9")]) == [
        "A copy of this invoice is also waiting. Only the first approved is paid.",
        "A waiting copy asks for a different amount: EUR 911.00.",
        "A copy of this invoice was declined before.",
    ]


def test_a_changed_account_is_the_first_finding():
    first = check(invoice(account=NEW), details(payee="X"), [entry("paid", "1"), entry("paid", "2")], TODAY)[0]
    text = "The bank account differs from the last 2 paid invoices."
    assert first == Finding(text=text, level="alert", was=USUAL, now=NEW)


def test_spacing_and_case_in_an_account_are_no_change():
    assert said("alert", invoice(account="de89\u00a0370400440532013000")) == []


@pytest.mark.parametrize("status", ["waiting", "declined", "not_payable"])
def test_only_a_payment_makes_an_account_trusted(status):
    other = entry(status, "2", NEW)
    assert said("alert", invoice(account=NEW), earlier=[entry("paid"), other]) == [
        "The bank account differs from the last paid invoice."
    ]
    assert "the account is not confirmed" in said("warning", invoice(account=NEW), earlier=[other])[0]


def test_with_nothing_paid_the_account_is_compared_with_waiting_invoices():
    earlier = [entry("waiting", "1"), entry("waiting", "2", NEW)]
    first = check(invoice(account=NEW), details(), earlier, TODAY)[0]
    text = "The bank account differs from invoice 1, which is also waiting."
    assert first == Finding(text=text, level="alert", was=USUAL, now=NEW)


def test_the_usual_account_raises_no_alert_because_of_a_suspect_invoice():
    earlier = [entry("paid"), entry("waiting", "2", NEW), entry("declined", "3", NEW)]
    assert said("alert", earlier=earlier) == []
    assert said("warning", earlier=earlier) == ["Invoice 2, also waiting, gives another bank account."]


def test_going_back_to_an_older_account_is_a_change_too():
    assert said("alert", earlier=[entry("paid"), entry("paid", "2", NEW)]) == [
        "The bank account differs from the last paid invoice, though an older one was paid to it."
    ]


@pytest.mark.parametrize(
    "name",
    ["MÜLLER STRASSE", "Mu\u0308ller  Straße ", "Mül\u200bler\u00a0Stra\u00adße\ufe0f", "Ｍu\u200d\u0308ller Straße"],
)
def test_names_that_read_the_same_are_one_supplier(name):
    assert identity(name, "r 1") == identity("Müller Straße", "R1")


def test_different_invoices_never_share_an_identity():
    pairs = [("A 1", "2"), ("A", "1 2"), ("A+1", "2"), ("A", "1:2"), ("Ä", "12"), ("A", "012")]
    assert len({identity(*pair) for pair in pairs}) == len(pairs)


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        ("12480", "EUR", "EUR 12,480.00"),
        ("336.9", "EUR", "EUR 336.90"),
        ("0.12340", "EUR", "EUR 0.1234"),
        ("-1500.00", "JPY", "JPY -1,500"),
        ("1.5", "KWD", "KWD 1.500"),
        ("999999999999999.00000000000000000001", "EUR", "EUR 999,999,999,999,999.00000000000000000001"),
    ],
)
def test_money_is_shown_with_every_digit(amount, currency, shown):
    assert money(Decimal(amount), currency) == shown


@pytest.mark.parametrize("name", ["Sample Supplies GmbH.", "Sample-Supplies, GmbH", "S\u0430mple Supplies Gmb\u041d"])
def test_a_name_that_only_looks_different_is_the_same_supplier(name):
    assert identity(name, "1") == identity("Sample Supplies GmbH", "1")
