"""A purchasing system: what was ordered from whom."""

from decimal import Decimal
from pathlib import Path

from .records import Record, Text
from .refusal import parse_or_refuse
from .service import Routes, Store


class PurchaseOrder(Record):
    number: Text
    supplier: Text
    currency: Text
    amount: Decimal
    """With tax."""


def _folded(number: str) -> str:
    return "".join(number.casefold().split())


class Purchasing:
    def __init__(self, folder: Path) -> None:
        self.orders = Store(folder / "purchasing.jsonl", PurchaseOrder, lambda each: _folded(each.number))
        self.routes: Routes = {
            "GET /purchase-orders": lambda request: self.orders.get(_folded(request.query.get("number", ""))),
            "POST /purchase-orders": lambda request: self.orders.put(parse_or_refuse(PurchaseOrder, request.body)),
        }
