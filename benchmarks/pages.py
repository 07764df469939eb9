"""The pages of daily work among 1,000,000 runs, or as many as are named, over HTTP. Exits with 1 on a miss."""

import itertools
import statistics
import sys
import time

from agentflow.site import bootstrap
from agentflow.testing import installation
from benchmarks.serving import client_of, serving

RUNS, TARGET_MS, REQUESTS, REAL = 1_000_000, 100, 60, 60
PEOPLE = {
    "reviewer of all": (["reviewer"], ["finance", "legal", "support", "treasury"]),
    "reviewer of few": (["reviewer"], ["rare"]),
    "operator": (["operator"], []),
    "auditor": (["auditor"], []),
}


def account(who):
    from agentflow.accounts import people
    from agentflow.accounts.models import Account

    name = "sample-" + who.replace(" ", "-")
    return Account.objects.filter(username=name).first() or people.add(name, *PEOPLE[who])


def prepare(runs):
    """A tenth of the runs wait for a person, and each has ten events. Those whose pages are opened are real."""
    from agentflow.engine.models import Run
    from approvals.models import Obligation
    from audit.models import Event
    from benchmarks import year
    from tests.support.driving import Engine
    from tests.support.refunds import define_refund

    reviewer, began = account("reviewer of all"), time.monotonic()
    year.fill(runs, reviewer, more_pending=0.091, more_steps=6)
    engine, refund = Engine(), define_refund().workflow
    for number in range(2 * REAL):
        run = engine.start(refund, {"order": f"A-{number}", "amount": "120.00"})
        if number % 2:
            engine.approve(run, reviewer)
    counts = Run.objects.count(), Obligation.objects.filter(status="pending").count(), Event.objects.count()
    print("Stored {:,} runs, {:,} pending and {:,} events".format(*counts), f"in {time.monotonic() - began:.0f} s")


def pages():
    """For each row: who asks, and the addresses that they take in turn."""
    from agentflow.engine.models import Run
    from approvals.models import Obligation

    real = list(Run.objects.filter(workflow="refund").order_by("-created_at")[: 2 * REAL])
    asked = Obligation.objects.filter(owner_id__in=[each.id for each in real], status="pending")
    return {
        **{f"Inbox, {who}": (who, ["/inbox/"]) for who in PEOPLE},
        "Request": ("reviewer of all", [f"{each.get_absolute_url()}?from=inbox" for each in asked]),
        "Runs": ("operator", ["/runs/"]),
        "Run": ("auditor", [each.get_absolute_url() for each in real]),
        "History": ("auditor", ["/history/"]),
        "History of a run": ("auditor", [f"/history/?run={each.id}" for each in real]),
        "History of a person": ("auditor", [f"/history/?actor={account('reviewer of all').username}"]),
    }


def time_pages(site):
    """Whether all meet the target."""
    slowest = 0
    print(f"{'':<32}{'median':>8}{'p95':>8}  target: p95 under {TARGET_MS} ms")
    for name, (who, addresses) in pages().items():
        times = []
        with client_of(account(who), site) as client:
            for address in itertools.islice(itertools.cycle(addresses), 1 + REQUESTS):
                began = time.monotonic()
                client.get(address).raise_for_status()
                times.append(1000 * (time.monotonic() - began))
        slowest = max(slowest, p95 := statistics.quantiles(times[1:], n=20, method="inclusive")[-1])
        print(f"{name:<32}{statistics.median(times):8.0f}{p95:8.0f}", flush=True)
    return slowest < TARGET_MS


def main():
    with installation.temporary() as variables:
        bootstrap.connect(migrate=True)
        prepare(int(sys.argv[1]) if sys.argv[1:] else RUNS)
        # A scheduler would spend the time counting the copies for the charts.
        with serving(variables, ["web"]) as site:
            return not time_pages(site)


if __name__ == "__main__":
    sys.exit(main())
