"""Free-standing requests, the people who decide them, and what is announced of them."""

from contextlib import contextmanager
from datetime import timedelta

from agentflow.accounts import people
from approvals import deciding, delegating, happenings, obligations
from approvals.models import Obligation
from audit import clock

DAY = timedelta(days=1)


def stage(group, quorum=1, **more):
    return {"reviewers": [group], "quorum": quorum, **more}


def open_one(**changes):
    asked = {"title": "Pay", "asked_by": "a test", "started_by": "owner", "action": "pay", "arguments": {"amount": 100}}
    return obligations.open_alone(
        obligations.Request(**asked | {"reviewers": ["finance"], "timeout": 10 * DAY} | changes)
    )


def fresh(obligation):
    return Obligation.objects.get(id=obligation.id)


def approve(obligation, account, **options):
    return deciding.decide(obligation.id, account, "approve", fresh(obligation).digest, **options)


def reviewer(name, *groups):
    return people.add(f"sample-{name}", ["reviewer"], groups)


def change(account, **changes):
    people.change(account, **{"roles": None, "groups": None, "is_active": None} | changes)


def delegate(giver, to, days=5):
    return delegating.give(giver, to, clock.now(), clock.now() + days * DAY)


@contextmanager
def announcements():
    heard = []

    def hear(what, **_):
        heard.append(what)

    happenings.happened.connect(hear)
    try:
        yield heard
    finally:
        happenings.happened.disconnect(hear)
