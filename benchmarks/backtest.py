"""A backtest over 10,000 stored requests. Exits with 1 if it misses its target."""

import statistics
import sys
import time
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
    from django.db import transaction

    from tests.support.policy import request

    evidence = [{"block": "reasoning", "text": "The parcel came broken. " * 20, "by": "a model", "confidence": None}]
    for start in range(0, REQUESTS, _BATCH):
        with transaction.atomic():
            for n in range(start, start + _BATCH):
                amount = Decimal(n * 7919 % 100_000) / 100
                arguments = {"order": f"A-{n}", "amount": amount, "lines": [{"price": amount / 2}] * 2}
                request(amount, arguments=arguments, labels={"customer": f"sample-{n % 5000}"}, evidence=evidence)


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
    assert report.judged == REQUESTS and not report.errors and all(report.matches.values())
    seconds = statistics.median(took)
    print(f"Backtest of {REQUESTS:,} requests, median  {seconds:.1f} s  target: under {TARGET_SECONDS}")
    print(f"Of that, this process computing      {statistics.median(used):.1f} s")
    return seconds >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
