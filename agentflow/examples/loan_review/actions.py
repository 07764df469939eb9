"""What `loan-review` does to the world: the offer, the compliance check and the payout."""

from datetime import timedelta
from decimal import Decimal

from agentflow import action

from .. import systems
from .application import CURRENCY, Amount


@action(read_only=True)
def is_loan_paid_out(reference: str) -> bool:
    """This spares an officer the duplicate. What stops a second payout is `once`."""
    return any(each["currency"] == CURRENCY for each in systems.get("/payments", {"reference": reference}))


@action(idempotent=True, once=lambda reference: reference.casefold())
def offer_loan(reference: str, applicant: str, amount: Amount, months: int, *, idempotency_key: str) -> Decimal:
    """Gives the amount, which an officer may have changed."""
    text = f"We offer you {CURRENCY} {amount:,.2f} over {months} months, subject to our final checks."
    systems.mail(applicant, f"Your loan {reference}", text, key=idempotency_key)
    return amount


@action(idempotent=True)
def check_compliance(reference: str, applicant: str) -> bool:
    return bool(systems.post("/screenings", {"reference": reference, "name": applicant})["cleared"])


@action(idempotent=systems.BANK_HAS_KEYS, once=lambda reference: reference.casefold(), timeout=timedelta(minutes=1))
def pay_out_loan(
    reference: str, applicant: str, account: str, amount: Decimal, currency: str, *, idempotency_key: str
) -> str:
    return systems.pay(
        account=account, name=applicant, amount=amount, currency=currency, reference=reference, key=idempotency_key
    )
