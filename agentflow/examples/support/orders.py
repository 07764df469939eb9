"""A sample shop. The customers are invented, and the IBAN is an example that banks publish."""

import re
from decimal import Decimal

from pydantic import BaseModel

from agentflow import Sensitive

CURRENCY = "EUR"


class Order(BaseModel):
    number: str
    customer: str
    item: str
    total: Decimal
    currency: str = CURRENCY
    account: Sensitive[str] = "DE89 3704 0044 0532 0130 00"


ORDERS = {
    number: Order(number=number, customer=f"Sample Customer {letter}", item=item, total=Decimal(total))
    for number, letter, item, total in [
        ("1001", "A", "Espresso machine", "249.00"),
        ("1002", "B", "Two mugs", "18.50"),
        ("1003", "C", "Desk lamp", "89.90"),
        ("1004", "D", "Headphones", "159.00"),
        ("1005", "E", "Cast-iron pan", "64.00"),
        ("1006", "F", "Rain jacket", "120.00"),
        ("1007", "G", "Notebook", "12.00"),
    ]
}

SAMPLE_COMPLAINTS: list[str] = [
    "The espresso machine from order 1001 arrived with a cracked water tank. I would like my money back.",
    "Both mugs in order 1002 were chipped. Please refund them.",
    "Order 9999 never arrived. Where is my refund?",
]


def number_in(text: str) -> str | None:
    """The order that a text names: a known one, or else a number that follows the word "order"."""
    known = [number for number in re.findall(r"\b[0-9]{4}\b", text) if number in ORDERS]
    named = re.findall(r"\border\b\D{0,12}([0-9]{1,8})\b", text, re.IGNORECASE)
    return next(iter(known + named), None)
