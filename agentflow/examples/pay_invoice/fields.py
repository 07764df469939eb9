"""Read typed values from an invoice's XML. A value that is malformed or ambiguous is refused, never guessed."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import TypeVar

from lxml import etree

from .document import UnreadableInvoice
from .invoice import compact_account, supplier_key, visible

T = TypeVar("T")

# Our own prefixes: elements are matched by namespace, so a file may use any.
NAMESPACES = {
    "cac": "urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2",
    "cbc": "urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2",
    "rsm": "urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100",
    "ram": "urn:un:unece:uncefact:data:standard:ReusableAggregateBusinessInformationEntity:100",
    "udt": "urn:un:unece:uncefact:data:standard:UnqualifiedDataType:100",
}
# The codes of UNTDID 1001 that EN 16931 counts as credit notes (BR-CL-01).
CREDIT_NOTE_CODES = {"81", "83", "261", "262", "296", "308", "381", "396", "420", "458", "502", "503", "532"}
MAX_TEXT = 500
MAX_REPEATS = 20_000

_DECIMAL = re.compile(r"[+-]?(?:0{0,20}\d{1,15}(?:\.\d{0,20})?|\.\d{1,20})", re.ASCII)
# xs:date, whose zone does not move the day, and CII's formats 102, 203 and 204.
_DATES = (
    re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:T\d\d:\d\d:\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?", re.ASCII),
    re.compile(r"(\d{4})(\d\d)(\d\d)(?:\d{4}|\d{6})?", re.ASCII),
)


@dataclass(frozen=True)
class Node:
    """An element of an invoice. Each `what` is the field's name in a message to a person."""

    element: etree._Element

    def each(self, path: str) -> list["Node"]:
        found = list(islice(self.element.iterfind(path, NAMESPACES), MAX_REPEATS + 1))
        if len(found) > MAX_REPEATS:
            name = etree.QName(found[0]).localname
            raise UnreadableInvoice(f"The invoice has over {MAX_REPEATS:,} {name} elements, which is the limit.")
        return [Node(element) for element in found]

    def group(self, path: str, what: str) -> "Node":
        """The element that the standard requires exactly once."""
        found = self.each(path)
        if len(found) > 1:
            raise UnreadableInvoice(f"The invoice gives its {what} more than once.")
        return required(found[0] if found else None, what)

    def _values(self, path: str) -> list[str]:
        """Each distinct value that is not blank, in the file's order."""
        values = (_text(node.element) for node in self.each(path))
        return list(dict.fromkeys(value for value in values if any(map(visible, value[:MAX_TEXT]))))

    def texts(self, path: str) -> list[str]:
        """For values that only inform: all of them, shortened if very long."""
        return [value if len(value) <= MAX_TEXT else value[: MAX_TEXT - 1] + "…" for value in self._values(path)]

    def first(self, *paths: str) -> str | None:
        return next((value for path in paths for value in self.texts(path)), None)

    def one(self, path: str, what: str) -> str | None:
        """For a value that decides a payment: two different ones are refused."""
        values = self._values(path)
        if len(values) > 1:
            both = f"{_quote(values[0])} and {_quote(values[1])}"
            raise UnreadableInvoice(f"The invoice gives its {what} more than once: {both}.")
        if values and len(values[0]) > MAX_TEXT:
            raise UnreadableInvoice(f"The {what} is over {MAX_TEXT} characters long.")
        return values[0] if values else None

    def currency(self, path: str) -> str:
        code = required(self.one(path, "currency"), "currency")
        if not re.fullmatch("[A-Za-z]{3}", code):
            raise UnreadableInvoice(f"The currency {_quote(code)} is not a three-letter code such as EUR.")
        return code.upper()

    def number(self, path: str, what: str) -> Decimal | None:
        text = self.one(path, what)
        if text is None:
            return None
        if not _DECIMAL.fullmatch(text):
            raise UnreadableInvoice(
                f"The {what} {_quote(text)} is not a plain number such as 1234.50, of up to 15 digits before the point."
            )
        return Decimal(text)

    def amount(self, path: str, what: str, currency: str) -> Decimal | None:
        """A number that must be in the invoice's currency."""
        for node in self.each(path):
            if not node.is_in(currency):
                stated = _quote(node.element.get("currencyID", ""))
                raise UnreadableInvoice(f"The {what} is in {stated}, but the invoice's currency is {currency}.")
        return self.number(path, what)

    def is_in(self, currency: str) -> bool:
        return self.element.get("currencyID", "").strip().upper() in ("", currency)

    def attribute(self, path: str, name: str) -> str | None:
        return next((node.element.get(name, "").strip()[:MAX_TEXT] or None for node in self.each(path)), None)

    def day(self, path: str, what: str) -> date | None:
        text = self.one(path, what)
        if text is None:
            return None
        problem = f"The {what} {_quote(text)} is not a date such as 2026-01-31 (in CII, 20260131)."
        for pattern in _DATES:
            if match := pattern.fullmatch(text):
                try:
                    return date(int(match[1]), int(match[2]), int(match[3]))
                except ValueError as error:
                    raise UnreadableInvoice(problem) from error
        raise UnreadableInvoice(problem)

    def first_day(self, path: str, what: str) -> date | None:
        """For a date that may repeat, as in an invoice with instalments."""
        return next(filter(None, (node.day(".", what) for node in self.each(path))), None)


def required(value: T | None, what: str) -> T:
    if value is None:
        raise UnreadableInvoice(f"The invoice has no {what}.")
    return value


def distinct_accounts(accounts: list[str | None]) -> list[str]:
    """Each account once, as it is first written."""
    written: dict[str, str] = {}
    for account in filter(None, accounts):
        written.setdefault(compact_account(account), account)
    return list(written.values())


def other_than(supplier: str, payee: str | None) -> str | None:
    return payee if payee and supplier_key(payee) != supplier_key(supplier) else None


def tax_totals(amounts: list[Node], currency: str) -> tuple[Decimal | None, Decimal | None]:
    """BT-110 and BT-111. Both syntaxes use one element for the two, in any order, told apart by currency."""
    own = (node.number(".", "tax total") for node in amounts if node.is_in(currency))
    foreign = (node.number(".", "tax total") for node in amounts if not node.is_in(currency))
    return next(own, None), next(foreign, None)


def _text(element: etree._Element) -> str:
    if len(element):
        name = etree.QName(element).localname
        raise UnreadableInvoice(f"The value of {name} on line {element.sourceline} holds XML elements, not just text.")
    # Line breaks and indentation are the file's layout. Spaces within a line are kept as written.
    parts = (part.strip() for part in (element.text or "").replace("\t", " ").splitlines())
    return " ".join(filter(None, parts))


def _quote(value: str) -> str:
    return f"“{value}”" if len(value) <= 40 else f"“{value[:40]}…”"
