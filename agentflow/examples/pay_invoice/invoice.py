"""What an invoice says, and how its names, accounts and amounts are compared and shown.

BT-n and BG-n are the business terms of EN 16931, the European standard for electronic invoices.
"""

import re
import unicodedata
from datetime import date
from decimal import Decimal
from typing import Literal

from babel.numbers import get_currency_precision
from pydantic import BaseModel


class Invoice(BaseModel):
    """Who asks for how much, by when, and to which account."""

    kind: Literal["invoice", "credit_note"]
    number: str  # BT-1
    supplier: str  # BT-27
    currency: str  # BT-5
    amount: Decimal  # BT-115, as written
    due: date | None = None  # BT-9
    account: str | None = None  # The first BT-84, as written


class Line(BaseModel):
    """One thing that is charged for (BG-25)."""

    name: str | None = None  # BT-153
    quantity: Decimal | None = None  # BT-129
    unit: str | None = None  # BT-130, a UN/ECE code such as HUR
    price: Decimal | None = None  # BT-146
    price_per: Decimal | None = None  # BT-149: how many units the price is for, if not one
    net: Decimal | None = None  # BT-131


class Totals(BaseModel):
    """The totals as the invoice states them (BG-22). None means not stated."""

    lines: Decimal | None = None  # BT-106
    allowances: Decimal | None = None  # BT-107
    charges: Decimal | None = None  # BT-108
    without_tax: Decimal | None = None  # BT-109
    tax: Decimal | None = None  # BT-110
    tax_in_tax_currency: Decimal | None = None  # BT-111
    with_tax: Decimal | None = None  # BT-112
    prepaid: Decimal | None = None  # BT-113
    rounding: Decimal | None = None  # BT-114
    third_party: Decimal | None = None  # Collected for others, in XRechnung's extension (BT-DEX-002)
    payable: Decimal  # BT-115


class Details(BaseModel):
    """The rest of what a reviewer and the checks need."""

    type_code: str | None = None  # BT-3, from UNTDID 1001
    issued: date | None = None  # BT-2
    buyer: str | None = None  # BT-44
    order: str | None = None  # BT-13, the purchase order
    payee: str | None = None  # BT-59, only if it is not the supplier
    payment_reference: str | None = None  # BT-83
    payment_means: list[str] = []  # Each distinct BT-81, from UNTDID 4461
    accounts: list[str] = []  # Each distinct BT-84, as written
    seller_email: str | None = None  # BT-43, or else BT-34 if that is an email address
    tax_currency: str | None = None  # BT-6
    lines: list[Line] = []
    totals: Totals


# Marks, fillers and blanks that draw nothing, though Unicode files them as neither spaces nor controls.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Cyrillic and Greek letters that are drawn like Latin ones.
_LOOK_ALIKES = str.maketrans(
    "АВЕКМНОРСТУХІЈЅавекмнорстухіјѕΑΒΕΖΗΙΚΜΝΟΡΤΥΧαβεζηικμνορτυχ",
    "ABEKMHOPCTYXIJSabekmhopctyxijsABEZHIKMNOPTYXabezhikmnoptyx",
)


def visible(text: str) -> str:
    """The text in one Unicode form, without spaces and without anything that a reader cannot see."""
    decomposed = _BLANKS.sub("", unicodedata.normalize("NFKD", text))
    kept = (char for char in decomposed if not char.isspace() and unicodedata.category(char) not in ("Cc", "Cf"))
    return unicodedata.normalize("NFKC", "".join(kept))


def _fold(text: str) -> str:
    # Folding case can undo the normal form, so it is normalised again.
    return visible(visible(text).casefold())


def supplier_key(supplier: str) -> str:
    """The same for names that differ only in case, spacing, punctuation, or characters that look alike."""
    folded = _fold(visible(supplier).translate(_LOOK_ALIKES))
    return "".join(char for char in folded if not unicodedata.category(char).startswith("P")) or folded


def identity(supplier: str, number: str) -> str:
    """The same for every copy of one invoice."""
    # Neither part holds a space, so two different pairs never join to the same text.
    return f"{supplier_key(supplier)} {_fold(number)}"


def compact_account(account: str) -> str:
    """An account without the spacing and case that vary between invoices."""
    return visible(account).upper()


def with_usual_decimals(amount: Decimal, currency: str) -> Decimal:
    """The same amount with the currency's usual decimals, and more if it has more. It is never rounded."""
    whole, _, decimals = f"{amount:f}".partition(".")
    return Decimal(f"{whole}.{decimals.rstrip('0').ljust(get_currency_precision(currency), '0')}")


def money(amount: Decimal, currency: str) -> str:
    """For example "EUR 12,480.00"."""
    return f"{currency} {with_usual_decimals(amount, currency):,f}"
