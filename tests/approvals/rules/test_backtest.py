"""A draft is judged against past requests, and changes nothing."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from approvals.rules import backtest, document, files
from approvals.rules.models import Policy, Tally
from tests.support.policy import NEVER, SMALL, TO_LEGAL, TODAY, enact, request

ROOT = Path(__file__).resolve().parents[3]
RUNS = ROOT.parent / "shared/data/tau-airline/runs.jsonl"


def tried(*rules, **rest):
    return backtest.run(document.read({"rules": list(rules), **rest}))


def test_it_finds_where_the_draft_differs_from_people(engine, cast):
    answers = [("10", "approve"), ("20", "reject"), ("900", "approve"), ("901", "reject"), ("300", "approve")]
    past = [engine.decide(request(amount), cast.reviewer, choice) for amount, choice in answers]
    edited = engine.decide(request("30", editable=["amount"]), cast.reviewer, arguments={"amount": Decimal(600)})
    request("1", by_rule=False), request("1", action="other"), (odd := request("NaN"))

    report = tried(SMALL, {**NEVER, "actions": "pay_back", "when": "args.amount > 500"})

    assert [each.obligation for each in report.differences] == [past[1].id, past[2].id, edited.id]
    assert (report.judged, report.matches, report.errors[0].obligation) == (8, {"small": 3, "never": 2}, odd.id)
    assert not Policy.objects.exists() and not Tally.objects.exists()


def test_it_replays_totals_as_they_were_counted_live(engine, cast):
    rules = [{**SMALL, "when": "totals.today <= 50"}]
    enact(*rules, totals=[TODAY])
    engine.decide(request("60"), cast.reviewer, "reject")
    live = [request("49"), request("49"), request("1"), request("49", labels={"customer": "another"})]
    engine.move_clock(days=1)
    live.append(request("50"))
    assert [each.status for each in live] == ["approved", "pending", "pending", "approved", "approved"]
    assert tried(*rules, totals=[TODAY]).counts == {("ask", "refused"): 1, ("approve", "none"): 3, ("ask", "none"): 2}


def test_what_an_earlier_policy_required_is_left_out(database):
    enact(TO_LEGAL, {**SMALL, "when": "args.nothing"})
    request("1")
    assert tried(SMALL).counts == {("approve", "none"): 1}


def recorded_writes():
    """Each writing call, and whether it is one of its run's ground-truth actions."""
    for run in map(json.loads, RUNS.read_text().splitlines()):
        for call in (call["function"] for message in run["messages"] for call in message.get("tool_calls") or []):
            if call["name"].startswith(("update_", "cancel_", "book_", "send_")):
                made = {"name": call["name"], "kwargs": json.loads(call["arguments"])}
                yield made, made in run["expected_actions"]


@pytest.mark.thorough
@pytest.mark.skipif(not RUNS.exists(), reason="τ-bench's recorded runs are not in ../shared/data")
def test_the_worked_example(engine, cast):
    for call, is_right in recorded_writes():
        asked = request(0, title=call["name"], action=call["name"], arguments=call["kwargs"], reviewers=["finance"])
        engine.decide(asked, cast.reviewer, "approve" if is_right else "reject")

    report = backtest.run(files.read((ROOT / "docs/administering/airline-rules.toml").read_text())[0])

    approved_and_refused = [(counts[0], counts[2]) for _, counts in report.table()]
    assert approved_and_refused == [(9, 4), (0, 10), (43, 29), (0, 0), (36, 119)]
    # The data's own count of the writes that differ from the ground truth.
    assert (report.judged, sum(refused for _, refused in approved_and_refused)) == (250, 162)
    assert sorted(each.title for each in report.differences) == [
        "send_certificate",
        *["update_reservation_baggages"] * 3,
    ]


def test_it_counts_the_waiting_calls_that_the_draft_would_stop(engine, cast):
    engine.decide(request("900"), cast.reviewer)
    request("900"), request("10")
    assert tried({**NEVER, "when": "args.amount > 500"}).stopped == 1
    assert tried({**NEVER, "when": "totals.today > 500"}, totals=[TODAY]).stopped == 0
