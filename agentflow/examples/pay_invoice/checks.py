"""What can be checked about an invoice without a person or a model.

Pure functions. `earlier` is always the register's other invoices from the same supplier, oldest first.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import takewhile
from typing import Literal

from babel.numbers import get_currency_precision, is_currency
from pydantic import BaseModel
from stdnum import iban

from ..sandbox.records import Entry
from .invoice import Details, Invoice, compact_account, identity, money

# Codes for how the invoice is settled (UNTDID 4461), where a transfer might be a second payment.
SETTLED_OTHERWISE = {
    "10": "in cash",
    "48": "by card",
    "49": "by direct debit",
    "54": "by card",
    "55": "by card",
    "59": "by direct debit",
    "68": "through an online payment service",
    "97": "by offsetting between the parties",
}
# Codes for the type of document (UNTDID 1001).
CORRECTED = {"384", "471", "472", "473"}
SELF_BILLED = {"389", "471", "473", "500", "501", "527"}
PRO_FORMA = "325"


class Finding(BaseModel):
    """One sentence for the reviewer. An alert also shows the old and the new value."""

    text: str
    level: Literal["passed", "warning", "alert"]
    was: str | None = None
    now: str | None = None


def why_not_payable(invoice: Invoice, details: Details, earlier: Sequence[Entry]) -> str | None:
    """Why this document must never become a payment, or None if a person may approve one."""
    if invoice.kind == "credit_note":
        return f"This is a credit note for {money(invoice.amount, invoice.currency)}, so there is nothing to pay."
    if invoice.amount <= 0:
        return f"The amount due is {money(invoice.amount, invoice.currency)}, so there is nothing to pay."
    if _copies(invoice, earlier, "paid"):
        return f"Invoice {invoice.number} from {invoice.supplier} is already paid."
    if not invoice.account:
        way = _settled_otherwise(details)
        return "The invoice gives no bank account to pay to" + (f": it is settled {way}." if way else ".")
    return None


def check(invoice: Invoice, details: Details, earlier: Sequence[Entry], today: date) -> list[Finding]:
    """Every finding, the most serious first."""
    findings = [
        *_check_totals(invoice, details),
        *_check_amount(invoice),
        *_check_account(invoice, details),
        *_check_account_history(invoice, earlier),
        *_check_copies(invoice, earlier),
        *_check_terms(invoice, details, today),
    ]
    return sorted(findings, key=lambda finding: ("alert", "warning", "passed").index(finding.level))


def _check_totals(invoice: Invoice, details: Details) -> list[Finding]:
    totals = details.totals
    problems = []
    with localcontext(prec=60):  # Room for the longest numbers that the reader accepts.
        # The rules BR-CO-10, 13, 15 and 16 of EN 16931: each total, and what it is made of.
        rules = [
            ("sum of lines", totals.lines, "the lines", [line.net for line in details.lines]),
            (
                "total without tax",
                totals.without_tax,
                "lines, allowances and charges",
                [totals.lines, -(totals.allowances or Decimal(0)), totals.charges],
            ),
            ("total with tax", totals.with_tax, "the net total and tax", [totals.without_tax, totals.tax]),
            (
                "amount due",
                totals.payable,
                "the total, prepayments and rounding",
                [totals.with_tax, -(totals.prepaid or Decimal(0)), totals.rounding, totals.third_party],
            ),
        ]
        smallest_unit = Decimal(10) ** -max(2, get_currency_precision(invoice.currency))
        for name, stated, made_of, parts in rules:
            if stated is None:
                problems.append(f"The totals cannot be checked in full: the invoice gives no {name}.")
            elif not parts or parts[0] is None:
                problems.append(f"The {name} cannot be checked: the amounts that it is made of are missing.")
            else:
                computed = sum(filter(None, parts), Decimal(0))
                if stated not in (computed, computed.quantize(smallest_unit, ROUND_HALF_UP)):
                    problems.append(
                        f"The totals do not add up: the {name} is {money(stated, invoice.currency)}, "
                        f"but {made_of} come to {money(computed, invoice.currency)}."
                    )
    return [_warning(problem) for problem in problems] or [_passed("The totals add up.")]


def _check_amount(invoice: Invoice) -> Iterator[Finding]:
    decimals = f"{invoice.amount:f}".partition(".")[2].rstrip("0")
    if not is_currency(invoice.currency):
        yield _warning(f"{invoice.currency} is not a known currency.")
    elif len(decimals) > max(2, get_currency_precision(invoice.currency)):
        yield _warning(f"The amount has more decimals than {invoice.currency} has.")


def _check_account(invoice: Invoice, details: Details) -> Iterator[Finding]:
    if not invoice.account:
        return
    # National rules are left out: they lean on lists of banks, which go stale and raise false alarms.
    if iban.is_valid(compact_account(invoice.account), check_country=False):
        yield _passed("The account is a valid IBAN.")
    else:
        yield _warning("The account is not a valid IBAN. It may be a domestic number, or mistyped.")
    if len(details.accounts) > 1:
        yield _warning(f"The invoice lists {len(details.accounts)} accounts. The payment goes to the first.")
    if details.payee:
        yield _warning(f"The payee is {details.payee}, not the supplier.")


def _check_account_history(invoice: Invoice, earlier: Sequence[Entry]) -> Iterator[Finding]:
    """Only a payment makes an account trusted. Otherwise a fraudster could vouch for one by sending two invoices."""
    account = invoice.account
    if not earlier:
        yield _warning("This is the first invoice from this supplier, so there is no account to compare with.")
    if not earlier or not account:
        return
    paid, waiting, declined = (
        [entry for entry in reversed(earlier) if entry.status == status and entry.account]
        for status in ("paid", "waiting", "declined")
    )
    waiting_elsewhere = [entry for entry in waiting if not _goes_to(entry, account)]
    declined_elsewhere = [entry for entry in declined if not _goes_to(entry, account)]
    paid_here = any(_goes_to(entry, account) for entry in paid)

    if paid:
        streak = len(list(takewhile(lambda entry: _goes_to(entry, paid[0].account or ""), paid)))
        last = "the last paid invoice" if streak == 1 else f"the last {streak} paid invoices"
        if not _goes_to(paid[0], account):
            aside = ", though an older one was paid to it" if paid_here else ""
            yield _changed(f"The bank account differs from {last}{aside}.", paid[0], account)
        else:
            yield _passed(f"The bank account is the same as on {last}.")
            if waiting_elsewhere:
                yield _warning(f"Invoice {waiting_elsewhere[0].number}, also waiting, gives another bank account.")
    elif unpaid := waiting_elsewhere or declined_elsewhere:
        other = unpaid[0]
        fate = "is also waiting" if other.status == "waiting" else "was declined"
        yield _changed(f"The bank account differs from invoice {other.number}, which {fate}.", other, account)
    else:
        yield _warning("Nothing has been paid to this supplier yet, so the account is not confirmed.")

    declined_here = [entry for entry in declined if _goes_to(entry, account)]
    if declined_here and not paid_here:
        yield _warning(f"This account was on invoice {declined_here[0].number}, which was declined.")


def _check_copies(invoice: Invoice, earlier: Sequence[Entry]) -> Iterator[Finding]:
    if _copies(invoice, earlier, "paid"):
        yield _warning("An invoice with this number is already paid.")
    else:
        yield _passed("When it arrived, it had not been paid before.")
    if waiting := _copies(invoice, earlier, "waiting"):
        copies = "A copy of this invoice is" if len(waiting) == 1 else f"{len(waiting)} copies of this invoice are"
        yield _warning(f"{copies} also waiting. Only the first approved is paid.")
        for copy in waiting:
            if (copy.amount, copy.currency) != (invoice.amount, invoice.currency):
                yield _warning(f"A waiting copy asks for a different amount: {money(copy.amount, copy.currency)}.")
                break
    if _copies(invoice, earlier, "declined"):
        yield _warning("A copy of this invoice was declined before.")


def _check_terms(invoice: Invoice, details: Details, today: date) -> Iterator[Finding]:
    if way := _settled_otherwise(details):
        yield _warning(f"The invoice says it is settled {way}. A transfer might pay it twice.")
    if details.type_code in CORRECTED:
        yield _warning("This corrects an earlier invoice. Check that the original was not paid.")
    if details.type_code in SELF_BILLED:
        yield _warning("This invoice is self-billed: the buyer wrote it, not the supplier.")
    if details.type_code == PRO_FORMA:
        yield _warning("This is a pro forma invoice. The real one may follow under another number.")
    if invoice.due and invoice.due < today:
        yield _warning(f"The invoice is overdue: it was due on {invoice.due.day} {invoice.due:%B %Y}.")


def _copies(invoice: Invoice, earlier: Sequence[Entry], status: str) -> list[Entry]:
    own = identity(invoice.supplier, invoice.number)
    return [entry for entry in earlier if entry.identity == own and entry.status == status]


def _goes_to(entry: Entry, account: str) -> bool:
    return compact_account(entry.account or "") == compact_account(account)


def _settled_otherwise(details: Details) -> str | None:
    return next((SETTLED_OTHERWISE[code] for code in details.payment_means if code in SETTLED_OTHERWISE), None)


def _passed(text: str) -> Finding:
    return Finding(text=text, level="passed")


def _warning(text: str) -> Finding:
    return Finding(text=text, level="warning")


def _changed(text: str, before: Entry, account: str) -> Finding:
    return Finding(text=text, level="alert", was=before.account, now=account)
