"""A backtest over 10,000 stored requests. Exits with 1 if it misses its target."""

import copy
import statistics
import sys
import time
import uuid
from datetime import timedelta
from decimal import Decimal

from agentflow.site import bootstrap
from agentflow.testing import installation

REQUESTS, REPEATS, TARGET_SECONDS = 10_000, 3, 5
_BATCH = 500
_EVERY_REFUND = {"actions": "pay_back"}
_TO_LEGAL = {**_EVERY_REFUND, "reviewers": "legal"}
_AMOUNT = {**_EVERY_REFUND, "amount": "args.amount"}
DRAFT = {
    "rules": [
        {**_EVERY_REFUND, "name": "small", "when": "0 < args.amount < 50 and totals.today <= 500", "then": "approve"},
        {**_TO_LEGAL, "name": "large", "when": "sum(line.price for line in args.lines) > 900", "then": "route"},
        {**_TO_LEGAL, "name": "closed", "when": "starts_with(args.order, 'A-99')", "then": "reject"},
    ],
    "totals": [{**_AMOUNT, "name": "today", "per": "customer"}],
    "limits": [{**_AMOUNT, "name": "finance", "group": "finance", "up_to": 800, "above": "board"}],
}


def store_requests() -> None:
    """Copies of one real request, each with its own key and arguments. Opening them one by one takes minutes."""
    from approvals.models import Obligation
    from audit.encryption import keys
    from audit.models import Keyring
    from tests.support.policy import request

    evidence = [{"block": "reasoning", "text": "The parcel came broken. " * 20, "by": "a model", "confidence": None}]
    first, copies = request(1, action="another", evidence=evidence), []
    for n in range(REQUESTS):
        amount, row = Decimal(n * 7919 % 100_000) / 100, copy.copy(first)
        arguments = {"order": f"A-{n}", "amount": amount, "lines": [{"price": amount / 2}] * 2}
        own = {"action": "pay_back", "arguments": arguments, "labels": {"customer": f"sample-{n % 5000}"}}
        row.id, row.action, row.created_at = uuid.uuid4(), "pay_back", first.created_at + timedelta(seconds=n)
        row.status, row.settled_at = "approved" if n % 10 else "rejected", row.created_at + timedelta(hours=1)
        row.keyring = keys.new_keyring(row.id)
        row.request_box = row.cipher.write(first.request | own, row.request_place)
        copies.append(row)
    Keyring.objects.bulk_create([row.keyring for row in copies], _BATCH)
    Obligation.objects.bulk_create(copies, _BATCH)


def main() -> int:
    with installation.temporary():
        bootstrap.connect(migrate=True)
        from approvals.rules import backtest, document

        store_requests()
        took, used = [], []
        for _ in range(REPEATS):
            began, cpu = time.monotonic(), time.process_time()
            report = backtest.run(document.read(DRAFT))
            took.append(time.monotonic() - began)
            used.append(time.process_time() - cpu)
    assert report.judged == REQUESTS and report.differences and not report.errors and all(report.matches.values())
    seconds = statistics.median(took)
    print(f"Backtest of {REQUESTS:,} requests, median  {seconds:.1f} s  target: under {TARGET_SECONDS}")
    print(f"Of that, this process computing      {statistics.median(used):.1f} s")
    return seconds >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
