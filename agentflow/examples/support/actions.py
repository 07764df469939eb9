"""The support agent's tools. Their docstrings are what the model reads."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from agentflow import NotDone, action

from .. import systems
from .orders import ORDERS, Order


@action(read_only=True)
def find_order(order: str) -> Order:
    """Look up an order by its number."""
    if order not in ORDERS:
        raise NotDone(f"There is no order {order}.")
    return ORDERS[order]


# The limits are code, not instructions: one refund an order, so that a large one cannot pass as many small ones,
# never more than was paid, and only to the account that paid.
@action(idempotent=systems.BANK_HAS_KEYS, once=lambda order: order, timeout=timedelta(minutes=1))
def refund_order(order: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)], *, idempotency_key: str) -> str:
    """Refund an amount in euros, and get the payment's id. An order can be refunded only once."""
    paid = find_order(order)
    if amount > paid.total:
        raise NotDone(f"Only {paid.total} was paid for order {order}.")
    return systems.pay(
        account=paid.account,
        name=paid.customer,
        amount=amount,
        currency=paid.currency,
        reference=f"Refund of order {order}",
        key=idempotency_key,
    )
