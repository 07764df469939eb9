"""The verdict, from the bank's ledger and people's own records. It imports nothing of the engine's.

The engine is asked only how each run stands, and what it says is checked against the ledger.
"""

from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from tests.chaos.bills import USD_A_CALL
from tests.chaos.plan import MODEL_CALLS


class Vote(NamedTuple):
    """Written down just before it is sent, with the amount that the request showed."""

    reference: str
    amount: str
    decision: str
    at: datetime


class Counted(NamedTuple):
    """What an agent run's history says of it."""

    replies: int
    leases_lost: int


def judge(orders, votes, written_off, payments, runs):
    """For each way of breaking the promise, the references or runs that broke it.

    `written_off` has the references for which the operator chose the failure path.
    """
    cast = defaultdict(list)
    for vote in votes:
        cast[vote.reference].append(vote)
    owed = set()
    for order in orders:
        for reference in _owed(order, cast, written_off):
            owed |= {reference, f"{reference} refund"} if order.is_returned else {reference}
    paid = Counter(payment.reference for payment in payments)
    return {
        "effects twice": sorted(reference for reference, times in paid.items() if times > 1),
        "effects lost": sorted(owed - paid.keys()),
        "without approval": sorted(
            {each.reference for each in payments if each.reference not in owed or not _is_as_voted(each, cast)}
        ),
        "runs stuck": _stuck(orders, runs),
        "wrong receipts": _misreported(payments, runs),
    }


def judge_agents(errands, bills, runs, counted):
    """The same for agent runs, from the model's own bills. Each names the replies that its request was shown."""
    by_key = {run["key"]: run for run in runs if run["workflow"] == "errand"}
    finished = [key for key in errands if key in by_key and by_key[key]["status"] == "completed"]
    made_again, overspent, unrecorded = [], [], []
    for key in finished:
        own, cost = [bill for bill in bills if bill.key == key], by_key[key]["cost"]
        kept = tuple(by_key[key]["state"]["output"].split())
        # A reply that any request was shown had been committed, so it must be among those that the run ended with.
        is_one_line = all(bill.shown == kept[: bill.turn] for bill in own) and set(kept) <= {bill.id for bill in own}
        if not (is_one_line and len(kept) == counted[key].replies == MODEL_CALLS):
            made_again.append(key)
        if len(own) - MODEL_CALLS > counted[key].leases_lost:
            overspent.append(key)
        known = Decimal(cost["usd"]) / USD_A_CALL
        if not MODEL_CALLS <= known <= len(own) <= known + cost["unknown_calls"]:
            unrecorded.append(key)
    return {
        "agent runs stuck": [key for key in errands if key not in finished],
        "committed model calls made again": made_again,
        "more repeats than lost leases": overspent,
        "costs that differ from the bills": unrecorded,
    }


def _owed(order, cast, written_off):
    invoice, fee = f"{order.key} invoice", f"{order.key} fee"
    decisions = [vote.decision for vote in cast.get(invoice, [])]
    if decisions == ["approve"] * order.quorum and invoice not in written_off:
        yield invoice
        if fee not in written_off:
            yield fee


def _is_as_voted(payment, cast):
    """A fee or a refund has no votes of its own, but it too must wait for those on its invoice."""
    votes = cast[f"{payment.reference.split()[0]} invoice"]
    shown = {Decimal(vote.amount) for vote in votes if vote.reference == payment.reference}
    return all(vote.at < payment.at for vote in votes) and shown <= {Decimal(payment.amount)}


def _stuck(orders, runs):
    unfinished = [f"{run['key'] or run['id']} ({_standing(run)})" for run in runs if run["status"] != "completed"]
    missing = {order.key for order in orders} - {run["key"] for run in runs}
    return sorted(unfinished + [f"{key} (missing)" for key in missing])


def _standing(run):
    cause = f": {run['error']['message']}" if run["error"] else ""
    return f"{run['status']} at {run['step']}{cause}"


def _misreported(payments, runs):
    """A completed run must hold the ids of its own payments, refunds apart, and no others."""
    ids = defaultdict(list)
    for payment in payments:
        if not payment.reference.endswith("refund"):
            ids[payment.reference.split()[0]].append(payment.id)
    completed = [run for run in runs if run["key"] and run["status"] == "completed"]
    return sorted(run["key"] for run in completed if run["state"]["receipts"] != ids[run["key"]])
