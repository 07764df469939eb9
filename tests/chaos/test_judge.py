"""Each count of the judge can be other than 0, and each makes the command fail."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from agentflow.examples.sandbox.records import Payment
from tests.chaos import plan
from tests.chaos.judge import Vote, judge
from tests.chaos.plan import Order
from tests.chaos.report import Report

VOTED_AT = datetime(2026, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def payment(what, amount="10.50", at=VOTED_AT + SECOND, key="a"):
    order = {"account": "sample", "name": "keyed", "amount": amount, "currency": "EUR", "reference": f"{key} {what}"}
    return Payment(id=what, at=at, key=None, **order)


INVOICE, FEE = payment("invoice"), payment("fee", "1")


def run(payments, **changes):
    state = {"receipts": [each.id for each in payments if each.reference.startswith("a ")]}
    return {"id": "1", "key": "a", "status": "completed", "step": "closed", "error": None, "state": state} | changes


def broken(payments, votes=("approve",), written_off=(), runs=None, **order):
    """What the judge finds of one order. By default it was approved, and its run agrees with the ledger."""
    cast = [Vote("a invoice", "10.50", decision, VOTED_AT) for decision in votes]
    orders = [Order("a", **{"votes": votes, **order.pop("planned", {})}, **order)]
    verdict = judge(orders, cast, set(written_off), payments, [run(payments)] if runs is None else runs)
    return {name: cases for name, cases in verdict.items() if cases}


def test_a_ledger_that_holds_just_what_is_owed_passes():
    assert broken([INVOICE, FEE]) == {}
    assert broken([INVOICE, FEE], votes=("approve", "approve")) == {}
    assert broken([], votes=("reject",)) == {}
    assert broken([], written_off=["a invoice"]) == {}
    assert broken([INVOICE], written_off=["a fee"]) == {}


def test_a_second_payment_is_found():
    assert broken([INVOICE, FEE, FEE]) == {"effects twice": ["a fee"]}


def test_a_missing_payment_is_found_although_its_run_completed():
    assert broken([]) == {"effects lost": ["a fee", "a invoice"]}
    assert broken([INVOICE]) == {"effects lost": ["a fee"]}


@pytest.mark.parametrize(
    "circumstances",
    [
        {"votes": ()},
        {"votes": ("reject",)},
        {"votes": ("approve", "reject")},
        {"votes": ("approve",), "planned": {"votes": ("approve", "approve")}},
        {"written_off": ["a invoice"]},
    ],
)
def test_a_payment_that_people_did_not_allow_is_found(circumstances):
    assert broken([INVOICE, FEE], **circumstances) == {"without approval": ["a fee", "a invoice"]}


def test_an_approval_covers_no_other_amount_no_earlier_payment_and_no_other_order():
    assert broken([payment("invoice", "10.51"), FEE]) == {"without approval": ["a invoice"]}
    assert broken([payment("invoice", at=VOTED_AT - SECOND), FEE]) == {"without approval": ["a invoice"]}
    assert broken([INVOICE, FEE, payment("invoice", key="b")]) == {"without approval": ["b invoice"]}


def test_a_returned_order_owes_one_refund_for_each_payment_and_no_other_order_owes_any():
    refunds = [payment("fee refund", "1"), payment("invoice refund")]
    runs = [run([INVOICE, FEE])]
    assert broken([INVOICE, FEE, *refunds], runs=runs, is_returned=True) == {}
    assert broken([INVOICE, FEE, refunds[0]], runs=runs, is_returned=True) == {"effects lost": ["a invoice refund"]}
    assert broken([INVOICE, FEE, refunds[0]], runs=runs) == {"without approval": ["a fee refund"]}


def test_a_run_that_is_unfinished_or_gone_is_stuck():
    paid = [INVOICE, FEE]
    child = run([], id="2", key=None, status="failed", error={"message": "Oh."})
    assert broken(paid, runs=[run(paid, status="waiting")]) == {"runs stuck": ["a (waiting at closed)"]}
    assert broken(paid, runs=[run(paid), child]) == {"runs stuck": ["2 (failed at closed: Oh.)"]}
    assert broken(paid, runs=[]) == {"runs stuck": ["a (missing)"]}


def test_a_run_that_misses_one_of_its_payments_is_found():
    assert broken([INVOICE, FEE], runs=[run([INVOICE])]) == {"wrong receipts": ["a"]}


def test_harm_a_fault_that_missed_and_a_run_that_proves_nothing_each_fail():
    faults = Counter({"kill web": 2})
    good = Report(faults, faults, pressure={"late answers": 1}, work={}, broken={"faults in the history": []})
    assert (good.exit_code, str(good).splitlines()[-1]) == (0, "PASSED")
    for change, words in [
        ({"broken": {"faults in the history": ["Event 3 was changed."]}}, "Event 3 was changed."),
        ({"landed": Counter({"kill web": 1})}, "1 of “kill web” found no work"),
        ({"pressure": {"late answers": 0}}, "No late answers"),
    ]:
        bad = replace(good, **change)
        assert bad.exit_code == 1 and words in str(bad)


def test_the_seed_decides_the_plan_and_eleven_faults_include_every_kind():
    assert (plan.orders(1, 50), plan.faults(1, 50)) == (plan.orders(1, 50), plan.faults(1, 50))
    assert plan.orders(1, 50) != plan.orders(2, 50) and plan.faults(1, 50) != plan.faults(2, 50)
    assert {fault.name for fault in plan.faults(1, 11)} == set(plan.FAULTS)
