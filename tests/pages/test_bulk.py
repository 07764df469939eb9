import re
import uuid

import pytest

from approvals.models import Decision, Obligation
from tests.pages.test_inbox import open_one
from tests.support.refunds import define_refund

ALERT = {"block": "alert", "text": "The account is new", "was": "A", "now": "B"}
FAILED = {"block": "check", "text": "The totals differ", "passed": False}


def decide(client, *obligations, decision="approve", **form):
    items = [f"{each.id}:{each.digest}" for each in obligations]
    return client.post("/inbox/bulk/", {"item": items, "decision": decision, **form})


def boxes(response):
    return {
        digest: bool(tick) for digest, tick in re.findall(r'name="item" value=".*?:(\w+)"( checked)?', response.text)
    }


def test_the_page_shows_each_whole_call_and_offers_only_what_may_be_decided_together(cast, visitor):
    plain = open_one("Item plain", action="pay", arguments={"note": "long " * 500 + "END", "to": {"name": "Nested"}})
    warned, alarming = open_one("Item warned", evidence=[FAILED]), open_one("Item alarming", evidence=[ALERT])
    chosen = [plain, warned, alarming, open_one("Item single", bulk=False), open_one("SECRET", reviewers=["legal"])]
    reviewer = visitor(cast.reviewer)

    page = reviewer.get("/inbox/bulk/", {"chosen": [each.id for each in chosen]})

    assert boxes(page) == {plain.digest: True, warned.digest: False}
    in_order = "long END.*Nested.*The totals differ.*has an alert.*The account is new was A now B.*does not allow"
    assert re.search(in_order, reviewer.words(page)) and "SECRET" not in page.text


def test_a_stale_item_is_reported_and_the_rest_run_once(engine, cast, visitor):
    refund, reviewer = define_refund(asking={"editable": ["amount"]}), visitor(cast.reviewer)
    first, second = (engine.pending(engine.start(refund.workflow, {"order": order}))[0] for order in "AB")
    edited = open_one("Item", quorum=2, arguments={"amount": 1}, editable=["amount"])
    engine.decide(edited, cast.second_reviewer, arguments={"amount": 999})

    for _ in range(2):
        words = reviewer.words(decide(reviewer, first, edited, second))
        engine.work()
        assert "2 of 3 decisions recorded" in words and "has edited this request since you saw it" in words

    assert sorted(order for order, _, _ in refund.calls) == ["A", "B"]
    assert Obligation.objects.get(id=edited.id).is_pending
    assert "It was asked with: Amount 1 Amount 999" in reviewer.read("/inbox/bulk/", chosen=edited.id)


@pytest.mark.parametrize(
    ("terms", "why"),
    [
        ({"bulk": False}, "does not allow deciding this in bulk"),
        ({"evidence": [ALERT]}, "has an alert"),
        ({"kind": "question"}, "needs an answer of its own"),
        ({"barred": ["sample-reviewer"]}, "your own request"),
        ({"reviewers": ["legal"]}, "not yours to see"),
    ],
)
def test_the_server_refuses_an_item_that_the_page_would_not_offer(cast, visitor, terms, why):
    refused, plain, reviewer = open_one("Item", **terms), open_one("Item"), visitor(cast.reviewer)
    assert why in reviewer.words(decide(reviewer, refused, plain))
    assert [each.obligation_id for each in Decision.objects.all()] == [plain.id]


def test_rejecting_together_needs_a_reason_and_a_mistake_keeps_the_ticks(cast, visitor):
    ticked, other, reviewer = open_one("Item"), open_one("Item"), visitor(cast.reviewer)
    sent = {"item": f"{ticked.id}:{ticked.digest}", "decision": "reject"}
    refused = reviewer.post(f"/inbox/bulk/?chosen={ticked.id}&chosen={other.id}", sent)
    assert (refused.status_code, boxes(refused)) == (422, {ticked.digest: True, other.digest: False})
    decide(reviewer, ticked, other, decision="reject", comment="Duplicates")
    assert [(each.choice, each.words["comment"]) for each in Decision.objects.all()] == [("reject", "Duplicates")] * 2


@pytest.mark.parametrize(
    ("items", "why"),
    [([], "Tick at least one"), (["\x00"], "damaged"), ([uuid.UUID(int=n) for n in range(26)], "Up to 25")],
)
def test_a_bad_list_is_refused_by_name(cast, visitor, items, why):
    reviewer = visitor(cast.reviewer)
    assert why in reviewer.words(reviewer.get("/inbox/bulk/", {"chosen": items}, follow=True))
    assert why in reviewer.words(reviewer.post("/inbox/bulk/", {"item": items, "decision": "approve"}))


@pytest.mark.parametrize(("choice", "said"), [("reject", "rejected this"), ("return", "sent this back")])
def test_one_that_was_turned_down_before_says_so_and_starts_unticked(engine, cast, visitor, choice, said):
    earlier = open_one("Item", returnable=True)
    engine.decide(earlier, cast.second_reviewer, choice, comment="No receipt")
    again, reviewer = open_one("Item", previous=Obligation.objects.get(id=earlier.id)), visitor(cast.reviewer)
    page = reviewer.get("/inbox/bulk/", {"chosen": again.id})
    assert boxes(page) == {again.digest: False}
    assert re.search(f"sample-second-reviewer {said}.*No receipt", reviewer.words(page))
