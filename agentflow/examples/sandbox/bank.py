"""A bank that pays any account and logs every request, so that it can judge whether a caller paid twice."""

import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from .journal import Journal
from .records import BankRequest, Faults, Order, Payment
from .refusal import Refusal, parse_or_refuse
from .service import Request, Routes


class Bank:
    def __init__(self, folder: Path, *, honours_keys: bool) -> None:
        self.honours_keys = honours_keys
        self.faults = Faults()
        self._lock = threading.Lock()
        # The log is the only store, so a crash cannot leave a payment without its request.
        self._log = Journal(folder / "bank.jsonl", BankRequest)
        self._payments: list[Payment] = []
        self._by_key: dict[str, Payment] = {}
        for request in self._log.records:
            if request.outcome == "paid":
                self._book(request)
        self.routes: Routes = {
            "GET /payments": lambda request: self.payments(request.query.get("reference")),
            "GET /requests": lambda _: self.requests(),
            "POST /payments": lambda request: self.pay(request.body, request.key),
            "POST /faults": self._set_faults,
        }

    def pay(self, body: bytes, key: str | None) -> Payment:
        with self._lock:
            now = datetime.now(UTC)
            order = None
            try:
                order = parse_or_refuse(Order, body)
                first = self._first_payment(order, key)
            except Refusal as refusal:
                self._log.append(BankRequest(at=now, key=key, outcome="refused", order=order, problem=str(refusal)))
                raise
            if first:
                self._log.append(BankRequest(at=now, key=key, outcome="repeated", order=order, payment_id=first.id))
                return first
            payment_id = f"pay-{len(self._payments) + 1:06}"
            request = BankRequest(at=now, key=key, outcome="paid", order=order, payment_id=payment_id)
            self._log.append(request)
            payment = self._book(request)
        # The money has moved and the caller does not know yet: the moment that crash tests aim for.
        time.sleep(self.faults.delay_seconds)
        return payment

    def payments(self, reference: str | None = None) -> list[Payment]:
        with self._lock:
            return [payment for payment in self._payments if reference in (None, payment.reference)]

    def requests(self) -> list[BankRequest]:
        with self._lock:
            return list(self._log.records)

    def _set_faults(self, request: Request) -> Faults:
        self.faults = parse_or_refuse(Faults, request.body)
        return self.faults

    def _first_payment(self, order: Order, key: str | None) -> Payment | None:
        first = self._by_key.get(key) if key and self.honours_keys else None
        if first and any(getattr(first, field) != value for field, value in order):
            raise Refusal(f"This idempotency key was used for a different payment, {first.id}.")
        return first

    def _book(self, request: BankRequest) -> Payment:
        assert request.order
        assert request.payment_id
        payment = Payment(id=request.payment_id, at=request.at, key=request.key, **request.order.model_dump())
        self._payments.append(payment)
        if payment.key:
            self._by_key.setdefault(payment.key, payment)
        return payment
