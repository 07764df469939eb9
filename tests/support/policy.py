"""Putting rules in force, and free-standing requests for them to judge."""

from datetime import timedelta
from decimal import Decimal

from approvals import obligations
from approvals.rules import changes, document

SMALL = {"name": "small", "actions": "pay_back", "when": "args.amount < 200", "then": "approve"}
TO_LEGAL = {"name": "legal", "actions": "pay_*", "then": "route", "reviewers": "legal"}
NEVER = {"name": "never", "actions": "*", "then": "reject", "reviewers": "legal", "reason": "Refunds are stopped."}
TODAY = {"name": "today", "actions": "pay_back", "amount": "args.amount", "per": "customer"}


def enact(*rules, by=None, **rest):
    return changes.save(document.read({"rules": list(rules), **rest}), None, by)


def request(amount, **terms):
    usual = {
        "title": f"Refund {amount}",
        "asked_by": "sample-agent",
        "started_by": "sample-agent",
        "action": "pay_back",
        "action_version": 1,
        "arguments": {"amount": Decimal(amount)},
        "labels": {"customer": "sample-customer"},
        "reviewers": ["finance"],
        "timeout": timedelta(days=2),
        "by_rule": True,
    }
    return obligations.open_alone(obligations.Request(**usual | terms))
